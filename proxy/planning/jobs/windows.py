"""Ask a server's model list for a model's context window."""

import asyncio
from collections.abc import Callable

from providers.profiles.model_list import listed_window
from providers.util.lru import Lru
from proxy.errors import CallFailed
from proxy.planning.interface import Target

_TIMEOUT = 2
_FRESH_SECONDS, _RETRY_SECONDS = 600, 60
_MOST_BYTES = 1 << 18


class Windows:
    """Caches windows for all tenants, but failures for each, since its key may be at fault."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._listed: Lru[tuple[str, str], tuple[int, float]] = Lru(_MOST_BYTES)
        self._asked: Lru[tuple[str, str, str], tuple[asyncio.Task[None], float]] = Lru(_MOST_BYTES)

    async def look_up(self, tenant: str, target: Target) -> int | None:
        key, now = (target.name, target.model), self._clock()
        listed = self._listed.get(key)
        if listed is None or now - listed[1] > _FRESH_SECONDS:
            asked = self._asked.get((tenant, *key))
            if asked is None or now - asked[1] > _RETRY_SECONDS:
                asked = self._asked.put((tenant, *key), (asyncio.create_task(self._ask(target)), now))
            await asyncio.shield(asked[0])
            listed = self._listed.get(key)
        return listed[0] if listed else None

    async def _ask(self, target: Target) -> None:
        try:
            window = listed_window(await target.client.get("/v1/models", _TIMEOUT), target.model)
        except CallFailed:
            return
        if window:
            self._listed.put((target.name, target.model), (window, self._clock()))
