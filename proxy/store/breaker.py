"""Resting a store that keeps failing, and timing calls fairly on a busy event loop."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import TypeVar

from proxy.store.base import StoreError

T = TypeVar("T")
log = logging.getLogger(__name__)

FAILURES_TO_OPEN = 3
FIRST_REST, LONGEST_REST = 0.25, 8.0
_SLICES = 4


class Breaker:
    """While it is open, only its own probe goes to the store, so no request waits to find out."""

    def __init__(self, name: str, probe: Callable[[], Awaitable[object]]) -> None:
        self._name, self._probe = name, probe
        self._rest = FIRST_REST
        self._prober: asyncio.Task[None] | None = None
        self.failures = 0
        self.cause = ""

    @property
    def open(self) -> bool:
        return self._prober is not None

    def succeeded(self) -> None:
        self.failures, self._rest = 0, FIRST_REST

    def failed(self, cause: str) -> None:
        self.failures, self.cause = self.failures + 1, cause
        if self.failures >= FAILURES_TO_OPEN and self._prober is None:
            log.warning("store %s are suspended: %s", self._name, cause)
            self._prober = asyncio.create_task(self._probe_until_it_answers())

    def stop(self) -> None:
        if self._prober:
            self._prober.cancel()

    async def _probe_until_it_answers(self) -> None:
        while self._prober:
            await asyncio.sleep(self._rest)
            self._rest = min(self._rest * 2, LONGEST_REST)
            try:
                await self._probe()
            except StoreError as error:
                self.cause = str(error)
            else:
                self.failures, self._prober = 0, None
        log.warning("store %s have resumed", self._name)


async def within(seconds: float, work: Awaitable[T]) -> T:
    """A time limit that runs in slices, so that a stall of our own loop uses up only one of them."""
    loop = asyncio.get_running_loop()
    timer: asyncio.TimerHandle

    def tick(left: int) -> None:
        nonlocal timer
        if left:
            timer = loop.call_later(seconds / _SLICES, tick, left - 1)
        else:
            limit.reschedule(loop.time())

    timer = loop.call_later(seconds / _SLICES, tick, _SLICES - 1)
    try:
        async with asyncio.timeout(None) as limit:
            return await work
    finally:
        timer.cancel()
