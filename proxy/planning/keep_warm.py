"""Refresh the cache of a paused conversation, for as long as that costs less than losing it.

The prompt and the caller's credential wait in this process's memory, and nowhere else.
"""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass

from msgspec.structs import replace

from planners.pauses import calls_worth_making
from planners.recognition import CONTINUED, SIBLINGS
from planners.turn import Turn
from planners.turn_making import lifetime_seconds
from providers.lru import Lru
from providers.prices import cost
from providers.usage import Usage
from proxy.planning import keys
from proxy.planning.contract import CallFailed
from proxy.planning.mirror import Mirror
from proxy.planning.plan import FullPlan
from proxy.planning.side_calls import SideCall, SideCalls, side_call
from proxy.planning.turns import field_of, siblings
from proxy.settings.planning import PlanningSettings

log = logging.getLogger(__name__)

JOB = "keep_warm"
_DUE = 0.9  # of the cache's lifetime
_POLL_SECONDS = 0.25
_TIMEOUT = 60
_LEAST_OUTPUT = 16  # where a call must generate something


@dataclass(slots=True)
class _Paused:
    call: SideCall
    key: str
    turn: Turn
    lifetime: int
    refreshed: float
    calls_left: int
    dollars_left: float


class KeepWarm:
    def __init__(
        self, settings: PlanningSettings, mirror: Mirror, calls: SideCalls, clock: Callable[[], float]
    ) -> None:
        self._settings, self._mirror, self._calls, self._clock = settings, mirror, calls, clock
        self._paused: Lru[tuple[str, str], _Paused] = Lru(settings.memory_cache_bytes)
        self._task: asyncio.Task[None] | None = None

    def start(self) -> None:
        if self._settings.keep_warm_calls:
            self._task = asyncio.create_task(self._run())

    async def close(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])

    def watch(self, plan: FullPlan, turn: Turn) -> None:
        situation, sent = plan.situation, plan.sent
        hints, profile, name = situation.hints, situation.profile, (situation.tenant, situation.conversation)
        if not self._task:
            return
        self._paused.discard(name)
        lifetime = lifetime_seconds(profile, sent)
        may_resume = hints.scope == "root" and hints.purpose == "general" and not situation.one_shot
        is_cached = hints.caching and not turn.unwritten and turn.tokens >= profile.min_tokens
        if not (lifetime and may_resume and is_cached) or hints.mode == "observe":
            return
        dialect = sent.dialect
        prompt = dialect.prewarm(sent) if profile.prewarm else dialect.side_call(sent, _LEAST_OUTPUT)
        calls = min(self._settings.keep_warm_calls, calls_worth_making(profile, turn.tokens))
        if prompt and calls:
            call = side_call(plan, prompt, JOB, "general")
            key = keys.turns(situation.tenant, situation.prompt.messages.digest())
            paused = _Paused(call, key, turn, lifetime, turn.time, calls, self._settings.keep_warm_dollars)
            self._paused.put(name, paused, len(call.body))

    def forget(self, tenant: str, conversation: str | None = None) -> None:
        self._paused.discard_where(lambda name: name[0] == tenant and conversation in (None, name[1]))

    async def _run(self) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            now = self._clock()
            due = [item for item in self._paused.items() if now > item[1].refreshed + item[1].lifetime * _DUE]
            results = await asyncio.gather(
                *(self._refresh(paused, now) for _, paused in due), return_exceptions=True
            )
            for (name, paused), goes_on in zip(due, results, strict=True):
                if isinstance(goes_on, BaseException) and not isinstance(goes_on, CallFailed):
                    log.error("a keep-warm call failed with %s", type(goes_on).__name__)
                if goes_on is not True and self._paused.get(name) is paused:
                    self._paused.discard(name)

    async def _refresh(self, paused: _Paused, now: float) -> bool:
        """Whether another call may follow."""
        expected = cost(paused.call.profile, Usage(cache_read=paused.turn.tokens)) or 0.0
        if (
            now > paused.refreshed + paused.lifetime
            or expected > paused.dollars_left
            or await self._resumed(paused)
        ):
            return False
        answer = await self._calls.make(paused.call, _TIMEOUT)
        paused.refreshed, paused.calls_left = now, paused.calls_left - 1
        paused.dollars_left -= answer.cost or 0.0
        packed = self._mirror.pack(replace(paused.turn, warm_until=now + paused.lifetime))
        ttl = self._settings.ledger_days * 86400
        self._mirror.write_later([self._mirror.put(paused.key, field_of(paused.turn), packed, ttl, SIBLINGS)])
        return paused.calls_left > 0

    async def _resumed(self, paused: _Paused) -> bool:
        """Another replica may have taken the next turn."""
        turns = siblings((await self._mirror.read([paused.key]))[0])
        field = field_of(paused.turn)
        return any(
            name in turns and turns[name].time > paused.turn.time for name in (field, field + CONTINUED)
        )
