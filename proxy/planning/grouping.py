"""Requests that share a large cold prefix wait for the first one's response, so that it is written once."""

import asyncio
import secrets
from contextlib import suppress

from planners.warmth import fixed_is_warm
from providers.hashing import digest
from proxy.planning import keys
from proxy.planning.mirror import Mirror
from proxy.planning.plan import FullPlan
from proxy.settings.planning import PlanningSettings
from proxy.store.base import Claim, Delete, Put, StoreError

_FIELD, _WARM = "by", b"warm"
_WARM_SECONDS = 60  # by then the prefix's use is on record
_POLL_SECONDS = 0.05


class Grouping:
    def __init__(self, settings: PlanningSettings, mirror: Mirror) -> None:
        self._wait, self._min_tokens, self._mirror = settings.group_wait, settings.group_min_tokens, mirror
        self._groups: dict[str, asyncio.Event] = {}

    async def join(self, plan: FullPlan) -> None:
        """In each process one request of a group watches the store, and the others wait for that one."""
        key = self._cold_prefix(plan)
        if not key:
            return
        with suppress(TimeoutError, StoreError):
            async with asyncio.timeout(self._wait):
                if key in self._groups:
                    await self._groups[key].wait()
                else:
                    await self._lead_or_watch(plan, key)

    def release(self, plan: FullPlan, *, written: bool) -> None:
        key, plan.group = plan.group, ""
        if key:
            self._groups.pop(key).set()
            change = Put(key, _FIELD, _WARM, _WARM_SECONDS) if written else Delete(key)
            self._mirror.write_later([change], urgent=True)

    async def _lead_or_watch(self, plan: FullPlan, key: str) -> None:
        self._groups[key], holder = asyncio.Event(), secrets.token_bytes(8)
        try:
            while True:
                (standing,) = await self._mirror.store.write([Claim(key, _FIELD, holder, self._wait)])
                if standing in (holder, _WARM):
                    plan.group = key if standing == holder else ""
                    return
                await asyncio.sleep(_POLL_SECONDS)
        finally:
            if not plan.group:
                self._groups.pop(key).set()

    def _cold_prefix(self, plan: FullPlan) -> str:
        situation, sent = plan.situation, plan.sent
        if not self._wait or situation.hints.mode == "observe":
            return ""
        if plan.report.reset in ("none", "cache_disabled"):
            return ""
        if situation.profile.cache == "markers" and not sent.marks:
            return ""  # nothing will be written
        if not (situation.profile.reports_cache or situation.profile.lifetime):
            return ""  # no cache that we know of
        if sent.fixed_tokens * plan.scale >= self._min_tokens and not fixed_is_warm(situation, sent, "sent"):
            shared = b""
        elif sent.messages.tokens * plan.scale >= self._min_tokens and not situation.one_shot:
            shared = situation.prompt.messages.digest()  # the same long question, asked several times at once
        else:
            return ""
        name = digest(situation.upstream, situation.model, sent.fixed_digest, shared)
        return keys.lease(situation.tenant, "prefix", name.hex())
