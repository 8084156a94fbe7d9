"""CPU for one call to Redis, sent straight to a connection as prefixd does, and through redis-py's client."""

import asyncio
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.speed.rig import Rig
from proxy.store.base import Put
from proxy.store.redis import RedisStore
from tests.support.redis_server import RedisServer

CALLS, ROUNDS = 1280, 7
KEYS = [f"t:bench:{number}" for number in range(6)]  # about what a request reads, and then writes
CHANGES = [Put(key, "turn", bytes(400), 60, keep=8) for key in KEYS]


async def rows(rig: Rig) -> AsyncIterator[dict[str, str]]:
    with tempfile.TemporaryDirectory() as folder, RedisServer(Path(folder)) as server:
        direct, through_client = RedisStore(server.url), RedisStore(server.url)
        await direct.write(CHANGES)  # loads the scripts
        await direct.read(KEYS)
        through_client._wire.ask = lambda command: through_client.client.execute_command(*command)
        for name, argument in (("read", KEYS), ("write", CHANGES)):
            calls = [partial(getattr(store, name), argument) for store in (direct, through_client)]
            for at_once in (1, 64):
                each = max(1, int(CALLS * rig.scale) // at_once)
                rounds = [[await _cpu_each(call, at_once, each) for call in calls] for _ in range(ROUNDS)]
                ours, theirs = (f"{median(times) * 1000:.2f} ms" for times in zip(*rounds, strict=True))
                yield {"Call": name, "At once": str(at_once), "Direct": ours, "Through the client": theirs}
        await direct.close()
        await through_client.close()


async def _cpu_each(call: Callable[[], Awaitable[object]], at_once: int, each: int) -> float:
    async def one_after_another() -> None:
        for _ in range(each):
            await call()

    before = time.process_time()
    await asyncio.gather(*(one_after_another() for _ in range(at_once)))
    return (time.process_time() - before) / at_once / each
