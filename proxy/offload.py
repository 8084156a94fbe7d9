"""Threads for work that grows with a request's size, so that the event loop keeps serving streams.

Parsing takes several times the memory of its input, and threads share one interpreter lock, so large
jobs run one at a time. Tenants take turns, so that none waits for the whole of another's backlog.
"""

import asyncio
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar, TypeVarTuple
from weakref import WeakValueDictionary

from providers.util.rawjson import LARGE_BYTES

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")


class _Pool:
    def __init__(self, name: str, threads: int, tenant_threads: int) -> None:
        self._executor, self._tenant_threads = ThreadPoolExecutor(threads, name), tenant_threads
        self._turns: WeakValueDictionary[Hashable, asyncio.Semaphore] = WeakValueDictionary()

    async def run(self, tenant: str, work: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        loop = asyncio.get_running_loop()
        async with self._turns.setdefault((loop, tenant), asyncio.Semaphore(self._tenant_threads)):
            return await loop.run_in_executor(self._executor, work, *arguments)


_ORDINARY, _LARGE = _Pool("ordinary", 3, 2), _Pool("large", 1, 1)


async def offload(size: int, tenant: str, work: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    """Call `work` in a thread. `size` is the number of bytes that it may parse."""
    return await (_LARGE if size > LARGE_BYTES else _ORDINARY).run(tenant, work, *arguments)
