"""The built-in checkpoint provider: raw messages in the store, and reading them back.

A checkpoint holds only the messages added since the one before, so a conversation is a chain of them.
"""

import asyncio
import re
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import suppress
from itertools import chain

from blake3 import blake3
from msgspec.structs import asdict, replace

from proxy.checkpoints.checkpoint import Checkpoint, CheckpointInfo
from proxy.checkpoints.original import Hit, Original, find
from proxy.checkpoints.record import (
    CheckpointRecord,
    UnreadableArchive,
    index_key,
    load,
    pack_pieces,
    piece_key,
    record_key,
    unpack_pieces,
)
from proxy.store import holds
from proxy.store.base import Change, Conflict, Delete, Expect, Put, Store, tenant_prefix
from proxy.store.erasure import finish_erasure
from proxy.store.quota import Quota, space_freed

MAX_CHAIN = 64  # then a checkpoint holds everything again, which bounds the work of the next
_READ_PAGE = 64

Records = list[CheckpointRecord]
Hits = list[Hit]
Items = list[bytes]


class InUse(Exception):
    """A checkpoint cannot be deleted alone, because later ones build on it."""


class Archive:
    """Saves, reads and deletes checkpoints. A `tenant` of None means any, at the cost of a scan."""

    def __init__(self, store: Store, days: float, quota: Quota | None = None) -> None:
        self._store, self._ttl, self._quota = store, days * 86400, quota

    async def save(self, checkpoint: Checkpoint) -> None:
        """The record is written last, so a checkpoint that can be found is complete."""
        tenant, conversation = checkpoint.tenant, checkpoint.conversation
        links = await self._renew(tenant, checkpoint.id)
        if not links:
            links = await self._ancestors(checkpoint)
            links.append(await self._write(checkpoint, checkpoint.start if links else 0))
        index = index_key(tenant, conversation)
        await self._store.write([Put(index, link.id, b"", self._ttl) for link in links])

    async def hold(self, checkpoint: Checkpoint) -> holds.Hold | None:
        """Call before `save`. None if the checkpoint is there to stay."""
        key = record_key(checkpoint.tenant, checkpoint.id)
        return (await holds.acquire(self._store, key, "record", self._ttl, {}))[0]

    async def release(self, checkpoint: CheckpointInfo, hold: holds.Hold) -> None:
        """Delete the checkpoint, whole or partly written, unless another request holds it."""
        if not await holds.release(self._store, hold):
            return
        index = index_key(checkpoint.tenant, checkpoint.conversation)
        (stored,) = await self._store.read([hold.key])
        # Unlisted first, or this could undo the listing by a request that saves it again.
        await self._store.write([Delete(index, checkpoint.id)])
        deletions = _deletions(checkpoint.tenant, checkpoint.id, stored)
        if not await holds.delete_unheld(self._store, hold, deletions):
            await self._store.write([Put(index, checkpoint.id, b"", self._ttl)])
        elif len(deletions) > 1:
            await self._store.write(space_freed(checkpoint.tenant))

    async def get(self, tenant: str | None, checkpoint: str) -> CheckpointRecord | None:
        if tenant is None:
            keys = [key async for key in self._record_keys(None) if key.endswith(f"{{{checkpoint}}}")]
        else:
            keys = [record_key(tenant, checkpoint)]
        for stored in await self._store.read(keys):
            if "record" in stored:
                return load(stored["record"])
        return None

    async def list(self, tenant: str | None, conversation: str | None = None) -> Records:
        """Newest first. Records that this version cannot read are left out."""
        if conversation is None:
            keys = [key async for key in self._record_keys(tenant)]
        else:
            keys = []
            for owner in [tenant] if tenant else await self._owners(conversation):
                (index,) = await self._store.read([index_key(owner, conversation)])
                keys += [record_key(owner, checkpoint) for checkpoint in index]
        records = []
        for start in range(0, len(keys), _READ_PAGE):
            for stored in await self._store.read(keys[start : start + _READ_PAGE]):
                with suppress(KeyError, UnreadableArchive):
                    records.append(load(stored["record"]))
        return sorted(records, key=lambda record: (record.time, record.count), reverse=True)

    async def original(self, record: CheckpointRecord) -> Original:
        """All messages up to this checkpoint. Raises `UnreadableArchive` if any is missing."""
        head, raw = b"", Items()
        for link in await self._chain(record):
            head, *messages = await self._items(link)
            raw[link.start :] = messages
        return Original(record, head, raw)

    async def search(
        self, tenant: str | None, phrase: str, conversation: str | None = None, limit: int = 50
    ) -> Hits:
        """Messages that hold the phrase, from the newest checkpoints first."""
        hits: dict[tuple[str, str, int, str], Hit] = {}
        for record in await self.list(tenant, conversation):
            with suppress(UnreadableArchive):
                for hit in await asyncio.to_thread(find, record, (await self._items(record))[1:], phrase):
                    hits.setdefault((record.tenant, record.conversation, hit.index, hit.excerpt), hit)
            if len(hits) >= limit:
                break
        return [*hits.values()][:limit]

    async def delete(self, record: CheckpointRecord, *, later: bool = False) -> int:
        """Raises `InUse` if later checkpoints build on this one, unless they are to go too."""
        doomed = {record.id}
        relatives = await self.list(record.tenant, record.conversation)
        while heirs := {other.id for other in relatives if other.start and other.previous in doomed} - doomed:
            doomed |= heirs
        if len(doomed) > 1 and not later:
            raise InUse(f"{len(doomed) - 1} later checkpoint(s) build on {record.id}")
        return await self._erase(record.tenant, record.conversation, sorted(doomed))

    async def erase_conversation(self, tenant: str, conversation: str) -> int:
        """Returns the number of checkpoints erased."""
        (index,) = await self._store.read([index_key(tenant, conversation)])
        return await self._erase(tenant, conversation, [*index])

    async def finish_erasure(self, tenant: str) -> None:
        await finish_erasure(self._store, tenant)

    async def _ancestors(self, checkpoint: Checkpoint) -> Records:
        """The chain that this checkpoint can build on, renewed, or none."""
        if not (checkpoint.previous and checkpoint.start):
            return []
        links = await self._renew(checkpoint.tenant, checkpoint.previous)
        usable = (
            0 < len(links) < MAX_CHAIN
            and checkpoint.start <= min(links[-1].count, len(checkpoint.raw))
            # A fork stands alone, so that it outlives the erasure of its parent.
            and all(link.conversation == checkpoint.conversation for link in links)
        )
        return links if usable else []

    async def _renew(self, tenant: str, checkpoint: str) -> Records:
        """Push back the expiry of a checkpoint and its ancestors. Empty unless all of it is there."""
        try:
            record = await self.get(tenant, checkpoint)
            links = await self._chain(record) if record else []
            changes: list[Change] = []
            for key in chain.from_iterable([link.key, *link.piece_keys] for link in links):
                changes += [Expect(key, "held", b""), Put(key, "held", b"", self._ttl)]
            await self._store.write(changes)
        except (UnreadableArchive, Conflict):
            return []
        return links

    async def _write(self, checkpoint: Checkpoint, start: int) -> CheckpointRecord:
        record, packed = await asyncio.to_thread(_pack, checkpoint, start)
        if self._quota:
            await self._quota.admit_checkpoint(record.tenant, sum(map(len, packed)))
        ttl, index = self._ttl, index_key(record.tenant, record.conversation)
        # Listed first, so that erasure also finds what a writer left when it died.
        listed = [Put(record.key, f"piece:{name}", b"", ttl) for name in record.pieces]
        await self._store.write([Put(index, record.id, b"", ttl), *listed])
        for key, data in zip(record.piece_keys, packed, strict=True):
            await self._store.write([Put(key, "data", data, ttl), Put(key, "held", b"", ttl)])
        complete = [Put(record.key, "record", record.dump(), ttl), Put(record.key, "held", b"", ttl)]
        # Conflict if the store was flushed, or the checkpoint erased, while the pieces were written.
        await self._store.write(
            [*(Expect(key, "held", b"") for key in record.piece_keys), *listed, *complete]
        )
        return record

    async def _chain(self, record: CheckpointRecord) -> Records:
        """Oldest first."""
        links = [record]
        while links[0].start:
            earlier = await self.get(record.tenant, links[0].previous)
            if earlier is None or earlier.count < links[0].start or earlier in links:
                raise UnreadableArchive(
                    f"checkpoint {record.id} builds on {links[0].previous}, which is gone"
                )
            links.insert(0, earlier)
        return links

    async def _items(self, record: CheckpointRecord) -> Items:
        """The head, then the messages that this one checkpoint holds."""
        try:
            packed = [(await self._store.read([key]))[0]["data"] for key in record.piece_keys]
            return await asyncio.to_thread(unpack_pieces, packed)
        except (KeyError, ValueError) as error:
            raise UnreadableArchive(f"part of checkpoint {record.id} is missing or damaged") from error

    async def _erase(self, tenant: str, conversation: str, checkpoints: Sequence[str]) -> int:
        erased = 0
        for checkpoint in checkpoints:
            (stored,) = await self._store.read([record_key(tenant, checkpoint)])
            await self._store.write(_deletions(tenant, checkpoint, stored))
            await self._store.write([Delete(index_key(tenant, conversation), checkpoint)])
            erased += "record" in stored
        return erased

    async def _record_keys(self, tenant: str | None) -> AsyncIterator[str]:
        async for key in self._store.scan(f"{tenant_prefix(tenant)}checkpoint:" if tenant else "t:"):
            if re.match(r"t:[^:]+:checkpoint:", key):
                yield key

    async def _owners(self, conversation: str) -> Sequence[str]:
        keys = self._store.scan("t:")
        return [owner async for key in keys if key == index_key(owner := key.split(":")[1], conversation)]


def _deletions(tenant: str, checkpoint: str, fields: Iterable[str]) -> list[Delete]:
    """`fields` are those of the record's key, which name its pieces."""
    names = [field.removeprefix("piece:") for field in fields if field.startswith("piece:")]
    keys = [*(piece_key(tenant, checkpoint, name) for name in names), record_key(tenant, checkpoint)]
    return [Delete(key) for key in keys]


def _pack(checkpoint: Checkpoint, start: int) -> tuple[CheckpointRecord, Items]:
    items = [checkpoint.head, *(checkpoint.raw[index] for index in range(start, len(checkpoint.raw)))]
    packed = pack_pieces(items)
    record = CheckpointRecord(
        **asdict(replace(checkpoint.info(), start=start)),
        count=len(checkpoint.raw),
        size=sum(map(len, items)),
        # Named by content, so that two writers of one checkpoint cannot mix their pieces.
        pieces=[blake3(piece).hexdigest(12) for piece in packed],
    )
    return record, packed
