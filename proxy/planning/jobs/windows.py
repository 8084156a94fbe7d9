"""Ask a provider's model list for a model's context window."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from providers.profiles.model_list import LIST_PATH, entry_path, listed_window
from providers.profiles.profile import Profile
from providers.util.lru import Lru
from proxy.errors import CallFailed
from proxy.offload import offload
from proxy.planning.interface import Target

_TIMEOUT = 2
_FRESH_SECONDS, _RETRY_SECONDS = 600, 60
_MOST_BYTES = 1 << 18
_FITS_ANY_WINDOW = 1000  # tokens


class Windows:
    """Caches windows for all tenants, but failures for each, since its key may be at fault."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._listed: Lru[tuple[str, str], tuple[int, float]] = Lru(_MOST_BYTES)
        self._asked: Lru[tuple[str, str, str], tuple[asyncio.Task[None], float]] = Lru(_MOST_BYTES)

    async def look_up(self, tenant: str, target: Target, profile: Profile, tokens: int) -> int | None:
        """Asks a self-hosted server always, and any other only for a window that is unknown and could matter.

        Where that has never given one, only a tenant's first request waits for the answer.
        """
        if profile.window and not profile.lists_window:
            return None
        key, now = (target.name, target.model), self._clock()
        listed = self._listed.get(key)
        is_fresh = listed is not None and now - listed[1] <= _FRESH_SECONDS
        if not is_fresh and (profile.lists_window or tokens > _FITS_ANY_WINDOW):
            asked = earlier = self._asked.get((tenant, *key))
            if asked is None or now - asked[1] > (_RETRY_SECONDS if profile.lists_window else _FRESH_SECONDS):
                task = asyncio.create_task(self._ask(tenant, target, profile))
                asked = self._asked.put((tenant, *key), (task, now))
            if profile.lists_window or earlier is None:
                await asyncio.shield(asked[0])
                listed = self._listed.get(key)
        return listed[0] if listed else None

    async def _ask(self, tenant: str, target: Target, profile: Profile) -> None:
        with suppress(CallFailed):
            body = await target.client.get(LIST_PATH, _TIMEOUT)
            window = await offload(len(body), tenant, listed_window, body, target.model, profile)
            if not window and (path := await offload(len(body), tenant, entry_path, body, target.model)):
                body = await target.client.get(path, _TIMEOUT)
                window = await offload(len(body), tenant, listed_window, body, target.model, profile)
            if window:
                self._listed.put((target.name, target.model), (window, self._clock()))
