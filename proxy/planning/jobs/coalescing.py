"""Requests that share a large cold prefix wait for the first one's response, so that it is written once."""

import asyncio
from contextlib import suppress

from planners.caching.coalescing import cold_prefix
from planners.plan import Plan
from proxy.planning.call import Call
from proxy.planning.state import keys
from proxy.planning.state.overlay import StoreOverlay
from proxy.settings.planning import PlanningSettings
from proxy.store.base import StoreError
from proxy.store.lease import Lease

_WARM_SECONDS = 60  # by then the prefix's use is in the traffic statistics
_POLL_SECONDS = 0.05


class Coalescing:
    """In each process one request for a prefix asks the store, and the others wait for that one."""

    def __init__(self, settings: PlanningSettings, overlay: StoreOverlay) -> None:
        self._wait, self._min_tokens, self._overlay = settings.group_wait, settings.group_min_tokens, overlay
        self._waiting: dict[str, asyncio.Event] = {}
        self._leaders: dict[str, tuple[str, Lease]] = {}  # by plan id

    async def wait(self, call: Call, plan: Plan | None) -> None:
        if not (self._wait and plan and (prefix := cold_prefix(plan, self._min_tokens))):
            return
        key = keys.lease(plan.context.tenant, "prefix", prefix.hex())
        with suppress(TimeoutError, StoreError):
            async with asyncio.timeout(self._wait):
                await (self._waiting[key].wait() if key in self._waiting else self._lead_or_poll(call, key))

    def release(self, call: Call, *, written: bool) -> None:
        if call.plan_id in self._leaders:
            key, lease = self._leaders.pop(call.plan_id)
            self._waiting.pop(key).set()
            self._overlay.write_later([lease.ending(_WARM_SECONDS * written)], urgent=True)

    async def _lead_or_poll(self, call: Call, key: str) -> None:
        self._waiting[key], lease = asyncio.Event(), Lease(self._overlay.store, key, self._wait)
        try:
            while not await lease.acquire():
                if lease.work_is_done:
                    return
                await asyncio.sleep(_POLL_SECONDS)
            self._leaders[call.plan_id] = key, lease
        finally:
            if call.plan_id not in self._leaders:
                self._waiting.pop(key).set()
