"""The edits of every conversation, as chains of entries that never change once written.

An entry's id is its slot, where the first writer wins, and a digest of its content.
"""

from collections.abc import Iterable

from msgspec.structs import replace

from planners import entries
from planners.edits import NO_EDITS, Edits
from planners.entries import Head
from planners.turn import SHORT, Turn
from providers.hashing import digest_bytes
from providers.lru import Lru
from proxy.planning import keys
from proxy.planning.mirror import Mirror
from proxy.store.provisional import ProvisionalWrites

MOST_COPIED_BYTES = 1024  # an entry this small travels in its turn too
_FIELD = "entry"
_RECORD_BYTES = 16  # the records themselves are shared with the head before


class Ledger:
    """`era` names the store's contents. A head from another era may have lost its entries to a flush."""

    def __init__(self, mirror: Mirror, ttl: float, max_bytes: int) -> None:
        self._mirror = mirror
        # A chain starts afresh after `_max_age`, so its oldest entry outlives every turn that names it.
        self._max_age, self._ttl = ttl / 2, ttl * 1.5
        self._heads: Lru[tuple[str, str], tuple[Head, str]] = Lru(max_bytes)

    async def head(self, tenant: str, head_id: str, era: str, seen: Iterable[Turn]) -> Head:
        """No edits at all if any entry is lost, since the rest make sense only with it."""
        if not head_id:
            return Head()
        if known := self._heads.get((tenant, head_id)):
            return known[0] if known[1] == era else replace(known[0], since=0)
        copies = {turn.head: turn.entry for turn in seen if turn.entry}
        chain, wanted, size = [], head_id, 0
        try:
            while wanted and not (known := self._heads.get((tenant, wanted))):
                raw = copies.get(wanted) or await self._fetch(tenant, wanted)
                chain.append((wanted, entries.decode(raw)))
                wanted, size = chain[-1][1].parent, size + len(raw)
            head = known[0] if known else Head()
            for entry_id, entry in reversed(chain):
                head = entries.apply(head, entry_id, entry)
        except ValueError:
            return Head()
        return self._keep(tenant, head, era, size)

    def next_entry(self, head: Head, edits: Edits, now: float) -> bytes:
        """Empty if `head` holds these edits and will last, or if there are none."""
        if edits == NO_EDITS or (edits == head.edits and now - head.since < self._max_age):
            return b""
        return entries.encode(entries.entry_for(head, edits, now, self._max_age))

    def extended(self, tenant: str, head: Head, slot: str, raw: bytes, era: str) -> Head:
        entry = entries.decode(raw)
        head = entries.apply(head if entry.parent else Head(), entry_id(slot, raw), entry)
        return self._keep(tenant, head, era, len(raw))

    async def claim(self, tenant: str, owner: str, slot: str, raw: bytes, writes: ProvisionalWrites) -> bytes:
        """Store an entry, and return the one that stands in the slot."""
        beside = {keys.OWNER: owner.encode()}
        return await writes.claim(keys.entry(tenant, slot), _FIELD, raw, self._ttl, **beside) or raw

    def forget(self, tenant: str) -> None:
        self._heads.discard_where(lambda key: key[0] == tenant)

    async def _fetch(self, tenant: str, wanted: str) -> bytes:
        slot = wanted.partition(".")[0]
        raw = (await self._mirror.read([keys.entry(tenant, slot)]))[0].get(_FIELD, b"")
        return raw if entry_id(slot, raw) == wanted else b""

    def _keep(self, tenant: str, head: Head, era: str, size: int) -> Head:
        edits = head.edits
        # What it shares with its parent is counted again, because the parent may be evicted first.
        shared = sum(map(len, edits.tools)) + (len(edits.compaction.cut.digest) if edits.compaction else 0)
        self._heads.put(
            (tenant, head.id), (head, era), max(2 * size, shared) + _RECORD_BYTES * len(edits.records)
        )
        return head


def entry_id(slot: str, raw: bytes) -> str:
    return f"{slot}.{digest_bytes(raw)[:SHORT].hex()}"
