"""Prepare a compaction in the background as a limit nears, for a later request to swap in."""

import asyncio
import logging
import secrets
from collections.abc import Callable
from contextlib import suppress

import msgspec
from msgspec import Struct

from planners import guards, reasoning
from planners.compaction.cut import Veto
from planners.edits import Compaction
from planners.guards import Limits
from planners.inheritance import may_read_summary
from providers import rawjson
from proxy.checkpoints import NotSaved
from proxy.planning import keys
from proxy.planning.contract import CallFailed
from proxy.planning.cuts import Cuts
from proxy.planning.mirror import Mirror
from proxy.planning.plan import FullPlan
from proxy.planning.summariser import Summariser
from proxy.store.base import Claim, Conflict, Delete, Expect, Put, StoreError

log = logging.getLogger(__name__)

VERSION = 1
_FIELD, _JOB_FIELD = "prepared", "preparing"
_SUMMARY_LEAD = 0.85  # of a limit: a model needs a few turns' head start
_SLACK_SECONDS = 60
_MOST_JOBS = 64


class _Prepared(Struct, frozen=True):
    version: int
    history: bytes  # the digest of the messages that it was made from
    replaces: str  # the compaction that was in force
    variant: bytes
    compaction: Compaction


class Preparation:
    """A job outlives its request's report, so `count_failure` is told of each stage that fails in it."""

    def __init__(
        self,
        mirror: Mirror,
        cuts: Cuts,
        summariser: Summariser,
        ttl: float,
        count_failure: Callable[[str], None],
    ) -> None:
        self._count_failure = count_failure
        self._mirror, self._cuts, self._summariser, self._ttl = mirror, cuts, summariser, ttl
        self._jobs: dict[tuple[str, str], asyncio.Task[None]] = {}

    def adds_summary(self, plan: FullPlan) -> bool:
        return _has_next_turn(plan) and self._summariser.can_serve(plan)

    def consider(self, plan: FullPlan, tokens: int) -> None:
        """`tokens` is the size of the conversation with its reply."""
        situation = plan.situation
        name = (situation.tenant, situation.conversation)
        if not _has_next_turn(plan) or plan.vetoed_at or name in self._jobs or len(self._jobs) >= _MOST_JOBS:
            return
        limits = guards.limits(situation)
        lead = _SUMMARY_LEAD if self._summariser.can_serve(plan) else 1
        if reason := plan.deferred or limits.tripped(int(tokens / lead), int(len(plan.outgoing.body) / lead)):
            self._jobs[name] = asyncio.create_task(self._job(plan, limits, reason))
            self._jobs[name].add_done_callback(lambda _: self._jobs.pop(name))

    async def ready(self, plan: FullPlan) -> Compaction | None:
        """What was prepared, unless the history has changed under it."""
        situation = plan.situation
        (stored,) = await self._mirror.read([keys.conversation(situation.tenant, situation.conversation)])
        try:
            prepared = msgspec.convert(rawjson.loads(stored.get(_FIELD, b"")), _Prepared)
        except ValueError:
            return None
        compaction = prepared.compaction
        current = (VERSION, situation.prompt.messages.digest(compaction.archived), _in_force(plan))
        may_see = not compaction.private or may_read_summary(situation, prepared.variant, compaction.archived)
        refused = compaction.items and "stale_reasoning" in plan.remedies
        usable = may_see and not refused and reasoning.is_readable(situation, compaction)
        if not usable or (prepared.version, prepared.history, prepared.replaces) != current:
            return None
        return compaction if await self._cuts.is_archived(situation.tenant, compaction) else None

    async def cancel(self, tenant: str | None = None, conversation: str | None = None) -> None:
        jobs = [
            job
            for (owner, name), job in self._jobs.items()
            if tenant in (None, owner) and conversation in (None, name)
        ]
        for job in jobs:
            job.cancel()
        await asyncio.gather(*jobs, return_exceptions=True)

    async def settle(self) -> None:
        await asyncio.gather(*self._jobs.values(), return_exceptions=True)

    async def _job(self, plan: FullPlan, limits: Limits, reason: str) -> None:
        with plan.guarded("preparation"):
            with suppress(StoreError, NotSaved, Conflict):
                await self._under_lease(plan, limits, reason)
            return
        self._count_failure("preparation")

    async def _under_lease(self, plan: FullPlan, limits: Limits, reason: str) -> None:
        situation, store, holder = plan.situation, self._mirror.store, secrets.token_bytes(8)
        lease = keys.lease(situation.tenant, "compaction", situation.conversation)
        seconds = self._summariser.timeout + _SLACK_SECONDS
        if await self.ready(plan) or await store.write([Claim(lease, "by", holder, seconds)]) != [holder]:
            return
        try:
            if not await self.ready(plan):  # the holder before may have finished just now
                await self._prepare(plan, limits, reason, holder)
        finally:
            await store.write([Expect(lease, "by", holder), Delete(lease)])

    async def _prepare(self, plan: FullPlan, limits: Limits, reason: str, holder: bytes) -> None:
        situation, store = plan.situation, self._mirror.store
        proposed = await self._cuts.proposed(plan, limits, reason)
        if isinstance(proposed, Veto):
            return
        key = keys.conversation(situation.tenant, situation.conversation)
        owner = Put(key, keys.OWNER, situation.conversation.encode(), self._ttl)
        await store.write([owner, Put(key, _JOB_FIELD, holder, self._ttl)])
        compaction = await self._summarised(plan, await self._cuts.saved(plan, proposed, reason))
        prepared = _Prepared(
            VERSION, situation.prompt.messages.digest(), _in_force(plan), situation.variant, compaction
        )
        stored = Put(key, _FIELD, rawjson.dumps(msgspec.to_builtins(prepared)), self._ttl)
        # A conversation that any replica erased meanwhile must not get its text back.
        await store.write([Expect(key, _JOB_FIELD, holder), stored])

    async def _summarised(self, plan: FullPlan, compaction: Compaction) -> Compaction:
        try:
            return await self._summariser.improved(plan, compaction)
        except (CallFailed, TimeoutError) as error:
            why = str(error) or "out of time"
            log.warning("the digest after plan %s has no summary: %s", plan.report.plan, why)
            self._count_failure("summary")
            return compaction


def _has_next_turn(plan: FullPlan) -> bool:
    hints = plan.situation.hints
    return (
        hints.mode != "observe"
        and hints.scope != "child"
        and not plan.situation.one_shot
        and hints.purpose != "compaction"
    )


def _in_force(plan: FullPlan) -> str:
    return plan.edits.compaction.id if plan.edits.compaction else ""
