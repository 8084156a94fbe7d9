"""Writes that no request waits for, merged and sent in batches."""

import asyncio
from collections import OrderedDict
from collections.abc import Hashable, Iterable
from contextlib import suppress
from itertools import count

from proxy.store.base import Add, Append, Change, Conflict, Put, Store, StoreError
from proxy.store.encoding import weight
from proxy.store.errors import OverQuota, Refused, Resting
from proxy.store.metered import charged_tenant

_BATCH_CHANGES, _BATCH_BYTES = 256, 1 << 20
_RETRY_SECONDS = 0.25

Batch = list[tuple[Hashable, Change]]


class WriteBehind:
    """Changes to one field land in order, but what was added together may land in two batches.

    A failed batch is written again, except for counts and log entries that the store may have
    applied already: those are rather lost than doubled. A batch that the store refuses is dropped,
    but one tenant's quota drops only that tenant's changes.
    """

    def __init__(self, store: Store, max_bytes: int = 16 << 20, interval: float = 0.05) -> None:
        self._store, self._max_bytes, self._interval = store, max_bytes, interval
        self._pending: OrderedDict[Hashable, Change] = OrderedDict()
        self._bytes = 0
        self._serial = count()
        self._era = 0  # changes merge only within an era, which a delete or a claim ends
        self._writing = asyncio.Lock()
        self._hurry = asyncio.Event()
        self._task: asyncio.Task[None] | None = None
        self.dropped = 0

    def add(self, changes: Iterable[Change], *, urgent: bool = False) -> None:
        for change in changes:
            self._queue(change)
        self._shed()
        if urgent:
            self._hurry.set()
        if self._task is None and self._pending:
            self._task = asyncio.create_task(self._run())

    async def flush(self) -> None:
        """Write what has been added. If the store fails, that stays queued, and nothing is raised."""
        await self._drain()

    async def close(self) -> None:
        await self._drain()
        if task := self._task:
            task.cancel()
            await asyncio.wait([task])

    def _queue(self, change: Change) -> None:
        slot: Hashable
        if isinstance(change, (Put, Add)):
            slot = (change.key, change.field, self._era)
            earlier = self._pending.get(slot)
            if earlier is not None and type(earlier) is not type(change):
                self._era += 1
                slot = (change.key, change.field, self._era)
            elif earlier is not None:
                self._bytes -= weight(self._pending.pop(slot))
                if isinstance(earlier, Add) and isinstance(change, Add):
                    change = Add(change.key, change.field, earlier.amount + change.amount, change.ttl)
        else:
            slot = next(self._serial)
            self._era += not isinstance(change, Append)
        self._pending[slot] = change
        self._bytes += weight(change)

    def _shed(self) -> None:
        while self._bytes > self._max_bytes:
            self._bytes -= weight(self._pending.popitem(last=False)[1])
            self.dropped += 1

    async def _run(self) -> None:
        try:
            while self._pending:
                self._hurry.clear()
                if not await self._drain():
                    await asyncio.sleep(_RETRY_SECONDS)
                    continue
                with suppress(TimeoutError):
                    async with asyncio.timeout(self._interval):
                        await self._hurry.wait()
        finally:
            self._task = None

    async def _drain(self) -> bool:
        """False if the store is down. What is added meanwhile may be left for the next round."""
        async with self._writing:
            left = len(self._pending)
            if left > _BATCH_CHANGES or self._bytes > _BATCH_BYTES:
                self._era += 1  # a merge would move a change behind the ones counted here
            while left > 0 and self._pending:
                batch = self._take()
                left -= len(batch)
                try:
                    await self._store.write([change for _, change in batch])
                except OverQuota as refusal:
                    others = [each for each in batch if charged_tenant(each[1]) != refusal.tenant]
                    self.dropped += len(batch) - len(others)
                    self._put_back(others, sent=False)
                    left += len(others)
                except (Refused, Conflict):
                    self.dropped += len(batch)
                except StoreError as error:
                    self._put_back(batch, sent=not isinstance(error, Resting))
                    return False
        return True

    def _take(self) -> Batch:
        batch: Batch = []
        floor = self._bytes - _BATCH_BYTES
        while self._pending and len(batch) < _BATCH_CHANGES and self._bytes >= floor:
            batch.append(self._pending.popitem(last=False))
            self._bytes -= weight(batch[-1][1])
        return batch

    def _put_back(self, batch: Batch, *, sent: bool) -> None:
        for slot, change in reversed(batch):
            if sent and isinstance(change, (Add, Append)):
                self.dropped += 1
                continue
            if slot in self._pending:
                slot = next(self._serial)
            self._pending[slot] = change
            self._pending.move_to_end(slot, last=False)
            self._bytes += weight(change)
        self._shed()
