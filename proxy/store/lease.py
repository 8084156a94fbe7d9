"""A lock across replicas that frees itself when its holder dies. It only saves duplicate work."""

import asyncio
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from proxy.store.base import Change, Claim, Conflict, Delete, Expect, Put, Store, StoreError

SECONDS = 90
_FIELD, _DONE = "holder", b"done"


class Lease:
    """One bid for the lock under `key`."""

    def __init__(self, store: Store, key: str, seconds: float = SECONDS) -> None:
        self.holder = secrets.token_hex(8).encode()
        self.work_is_done = False  # the last holder said so, and nobody need take it
        self._store, self._key, self._seconds = store, key, seconds

    async def acquire(self) -> bool:
        (standing,) = await self._store.write([Claim(self._key, _FIELD, self.holder, self._seconds)])
        self.work_is_done = standing == _DONE
        return standing == self.holder

    def ending(self, done_for: float = 0) -> Change:
        """The change that frees it, or that tells others for some seconds that the work is done."""
        return Put(self._key, _FIELD, _DONE, done_for) if done_for else Delete(self._key)

    @asynccontextmanager
    async def hold(self) -> AsyncIterator[bool]:
        """Yields whether it was won, and renews it until the block ends."""
        if not await self.acquire():
            yield False
            return
        renewal = asyncio.create_task(self._renew())
        try:
            yield True
        finally:
            renewal.cancel()
            await self._write_if_held(self.ending())

    async def _renew(self) -> None:
        while True:
            await asyncio.sleep(self._seconds / 3)
            await self._write_if_held(Put(self._key, _FIELD, self.holder, self._seconds))

    async def _write_if_held(self, change: Change) -> None:
        with suppress(Conflict, StoreError):
            await self._store.write([Expect(self._key, _FIELD, self.holder), change])
