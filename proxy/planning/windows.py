"""Windows that self-hosted servers state in their model lists."""

import asyncio
from collections.abc import Callable

from providers.lru import Lru
from providers.model_list import listed_window
from proxy.planning.contract import CallFailed, Target

_TIMEOUT = 2
_FRESH_SECONDS = 600
_MOST_BYTES = 1 << 18


class Windows:
    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._asked: Lru[tuple[str, str], tuple[asyncio.Task[int | None], float]] = Lru(_MOST_BYTES)

    async def of(self, target: Target) -> int | None:
        key, now = (target.name, target.model), self._clock()
        asked = self._asked.get(key)
        if asked is None or now - asked[1] > _FRESH_SECONDS:
            asked = self._asked.put(key, (asyncio.create_task(_ask(target)), now))
        return await asyncio.shield(asked[0])


async def _ask(target: Target) -> int | None:
    try:
        return listed_window(await target.calls.get("/v1/models", _TIMEOUT), target.model)
    except CallFailed:
        return None
