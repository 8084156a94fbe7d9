"""Refresh the cache of a paused conversation, for as long as that costs less than losing it.

The prompt and the caller's credential wait in this process's memory, and nowhere else.
"""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass
from math import inf

from msgspec.structs import replace

from planners.caching.keep_warm import plan_refresh
from planners.caching.pauses import DUE
from planners.conversation.turn import Turn
from planners.plan import Plan
from providers.profiles.prices import cost
from providers.replies.usage import Usage
from providers.util.lru import Lru
from proxy.errors import CallFailed
from proxy.internal_calls import KEEP_WARM, InternalCall, InternalCalls
from proxy.planning.call import Call
from proxy.planning.jobs.prefix_calls import make_prefix_call
from proxy.planning.state import keys
from proxy.planning.state.turns import TurnStore
from proxy.settings.planning import PlanningSettings

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.25
_TIMEOUT = 60


@dataclass(slots=True)
class _Paused:
    call: InternalCall
    key: str
    turn: Turn
    lifetime: int
    refreshed: float
    calls_left: int
    dollars_left: float
    in_flight: bool = False

    @property
    def due(self) -> float:
        return self.refreshed + self.lifetime * DUE


class KeepWarm:
    """Watches answered conversations, and refreshes each in a task of its own when it is due."""

    def __init__(
        self, settings: PlanningSettings, turns: TurnStore, calls: InternalCalls, clock: Callable[[], float]
    ) -> None:
        self._settings, self._turns, self._calls, self._clock = settings, turns, calls, clock
        self._paused: Lru[tuple[str, str], _Paused] = Lru(settings.memory_cache_bytes)

    def watch(self, call: Call, plan: Plan, turn: Turn) -> None:
        if not self._settings.keep_warm_calls:
            return
        context, settings = plan.context, self._settings
        self._paused.discard(name := (context.tenant, context.conversation))
        if refresh := plan_refresh(plan, turn):
            internal = make_prefix_call(call, plan, refresh.prompt, KEEP_WARM, "general")
            key = keys.turns(context.tenant, context.prompt.messages.digest())
            paused = _Paused(
                internal, key, turn, refresh.lifetime, turn.time, refresh.calls, settings.keep_warm_dollars
            )
            self._paused.put(name, paused, len(internal.body))

    def forget(self, tenant: str, conversation: str | None = None) -> None:
        self._paused.discard_where(lambda name: name[0] == tenant and conversation in (None, name[1]))

    async def run_forever(self) -> None:
        async with asyncio.TaskGroup() as refreshes:
            while True:
                await asyncio.sleep(_POLL_SECONDS)
                self._start_due(refreshes)

    def next_due(self) -> float:
        return min((paused.due for _, paused in self._paused.items()), default=inf)

    async def refresh_due(self) -> None:
        """In place of `run_forever`, for a caller that moves the clock itself."""
        async with asyncio.TaskGroup() as refreshes:
            self._start_due(refreshes)

    def _start_due(self, refreshes: asyncio.TaskGroup) -> None:
        now = self._clock()
        for name, paused in self._paused.items():
            if not paused.in_flight and now > paused.due:
                paused.in_flight = True
                refreshes.create_task(self._refresh_or_drop(name, paused, now))

    async def _refresh_or_drop(self, name: tuple[str, str], paused: _Paused, now: float) -> None:
        try:
            paused.in_flight = not await self._refresh(paused, now)
        except CallFailed:
            pass
        except Exception:
            log.exception("a keep-warm call failed")
        if paused.in_flight and self._paused.get(name) is paused:
            self._paused.discard(name)

    async def _refresh(self, paused: _Paused, now: float) -> bool:
        """Whether another call may follow."""
        expected = cost(paused.call.profile, Usage(cache_read=paused.turn.tokens)) or 0.0
        too_late = now > paused.refreshed + paused.lifetime
        too_dear = expected > paused.dollars_left
        if too_late or too_dear or await self._turns.has_successor(paused.key, paused.turn):
            return False
        answer = await self._calls.send(paused.call, _TIMEOUT)
        paused.refreshed, paused.calls_left = now, paused.calls_left - 1
        paused.dollars_left -= answer.cost or 0.0
        self._turns.save_again(paused.key, replace(paused.turn, warm_until=now + paused.lifetime))
        return paused.calls_left > 0
