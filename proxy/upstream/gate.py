"""A cap on one upstream's open calls, with a bounded wait."""

import asyncio

from proxy.upstream.refusal import Busy


class Gate:
    def __init__(self, name: str, size: int, patience: float) -> None:
        self.active = 0
        self._name, self._patience = name, patience
        self._places = asyncio.Semaphore(size)

    async def enter(self, *, background: bool) -> None:
        if self._places.locked():
            await self._wait(background)
        else:
            await self._places.acquire()
        self.active += 1

    def leave(self) -> None:
        self.active -= 1
        self._places.release()

    async def _wait(self, background: bool) -> None:
        try:
            async with asyncio.timeout(self._patience):
                # Our own calls stay out of the queue, so that every waiting user goes first.
                while background and self._places.locked():
                    await asyncio.sleep(0.05)
                await self._places.acquire()
        except TimeoutError:
            message = f"prefixd has too many open calls to upstream {self._name}; see `upstream_max_active`."
            raise Busy(503, message, "upstream_busy") from None
