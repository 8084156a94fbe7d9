"""A lock across replicas that frees itself when its holder dies."""

import asyncio
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from proxy.store.base import Claim, Conflict, Delete, Expect, Put, Store, StoreError

SECONDS = 90


@asynccontextmanager
async def lease(store: Store, key: str) -> AsyncIterator[bool]:
    """Yields whether it was won. It saves duplicate work; memories are guarded by their revisions."""
    holder = secrets.token_hex(8).encode()
    if await store.write([Claim(key, "holder", holder, SECONDS)]) != [holder]:
        yield False
        return
    renewal = asyncio.create_task(_renew(store, key, holder))
    try:
        yield True
    finally:
        renewal.cancel()
        with suppress(Conflict, StoreError):
            await store.write([Expect(key, "holder", holder), Delete(key)])


async def _renew(store: Store, key: str, holder: bytes) -> None:
    while True:
        await asyncio.sleep(SECONDS / 3)
        with suppress(Conflict, StoreError):
            await store.write([Expect(key, "holder", holder), Put(key, "holder", holder, SECONDS)])
