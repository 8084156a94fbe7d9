"""Planning, as the shell sees it. `contract` gives the order of the calls."""

import asyncio
import logging
import time
from collections.abc import Callable, Mapping
from typing import Any

from planners.inheritance import inherit
from planners.policy import Policy
from planners.render import Draft
from providers.catalog import Catalog
from providers.dialect import Dialect
from providers.reply import Failure
from proxy.checkpoints import Checkpointer
from proxy.planning import erasure, refusals
from proxy.planning.aftermath import Aftermath
from proxy.planning.chains import Chains
from proxy.planning.compactor import Compactor
from proxy.planning.contract import BackgroundModel, Outcome, Outgoing, Rejected, Target
from proxy.planning.cuts import Cuts
from proxy.planning.finishing import UNSEEN_HISTORY
from proxy.planning.firsts import Firsts
from proxy.planning.grouping import Grouping
from proxy.planning.keep_warm import KeepWarm
from proxy.planning.learning import Learning
from proxy.planning.ledger import Ledger
from proxy.planning.lookup import Known, Lookup
from proxy.planning.mirror import Mirror
from proxy.planning.pipeline import Pipeline
from proxy.planning.plan import FullPlan, Plan, Request
from proxy.planning.preparation import Preparation
from proxy.planning.recall import Recall
from proxy.planning.relayed import new_report, relayed_plan
from proxy.planning.request import Intake, Readable
from proxy.planning.side_calls import SideCalls
from proxy.planning.situating import Situating
from proxy.planning.summariser import Summariser
from proxy.planning.tenant_state import Secrets
from proxy.planning.turns import Turns
from proxy.planning.vocabulary import Vocabulary
from proxy.report import Change, Report, Reporter
from proxy.settings import Settings
from proxy.store.base import Store, tenant_prefix
from proxy.store.provisional import ProvisionalWrites
from proxy.store.tenants import is_credential_hash
from proxy.store.write_behind import WriteBehind

__all__ = ["Plan", "Planning", "Request"]

log = logging.getLogger(__name__)

# Loading the vocabulary would slow the first requests, so it gets what the imports have left of this.
_START_SECONDS = 1.5


class Planning:
    def __init__(
        self,
        settings: Settings,
        store: Store,
        writer: WriteBehind,
        catalog: Catalog,
        checkpointer: Checkpointer,
        report: Reporter,
        *,
        background: BackgroundModel | None = None,
        recall: Recall | None = None,
        count_failure: Callable[[str], None] = lambda stage: None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._settings, self._report, self._clock = settings, report, clock
        self._store, self._writer = store, writer
        ttl = settings.ledger_days * 86400
        budget = settings.memory_cache_bytes
        self._vocabulary = Vocabulary()
        self._intake = Intake(settings, self._vocabulary.counter)
        self._mirror = mirror = Mirror(store, writer, budget // 8, clock)
        turns, self._ledger = Turns(mirror, ttl), Ledger(mirror, ttl, budget // 8)
        self._firsts = Firsts(mirror, ttl, budget // 24, clock)
        self._learning = Learning(mirror, self._firsts, ttl)
        secrets, side_calls = Secrets(), SideCalls(report, clock)
        self._lookup = Lookup(mirror, turns, self._ledger, secrets)
        policy = Policy(**{name: getattr(settings, name) for name in Policy.__struct_fields__})
        self._situating = Situating(
            policy, catalog, self._intake.segmenter, mirror, self._firsts, self._learning, clock
        )
        self._cuts = Cuts(checkpointer)
        summariser = Summariser(settings, side_calls, background)
        self._preparation = Preparation(mirror, self._cuts, summariser, ttl, count_failure)
        compactor = Compactor(mirror, self._cuts, self._preparation)
        self._pipeline = Pipeline(mirror, turns, self._ledger, secrets, compactor, recall)
        self._chains = Chains(mirror, ttl)
        self._grouping = Grouping(settings, mirror)
        self._keep_warm = KeepWarm(settings, mirror, side_calls, clock)
        self._aftermath = Aftermath(
            catalog=catalog,
            mirror=mirror,
            turns=turns,
            chains=self._chains,
            learning=self._learning,
            preparation=self._preparation,
            keep_warm=self._keep_warm,
            ttl=ttl,
            capture_prompts=settings.capture_prompts,
        )

    async def start(self) -> None:
        self._vocabulary.start()
        self._keep_warm.start()
        await asyncio.to_thread(self._vocabulary.wait, max(0, _START_SECONDS - time.process_time()))

    async def close(self) -> None:
        await self._keep_warm.close()
        await self._preparation.cancel()
        await self._cuts.close()

    async def settle(self) -> None:
        """Wait for all background work, for callers that need the same result on every run."""
        await asyncio.to_thread(self._vocabulary.wait)
        await self._preparation.settle()

    def status(self) -> dict[str, Any]:
        return {"tokenizer": self._vocabulary.status()}

    async def read(self, dialect: Dialect, body: bytes, tenant: str, headers: Mapping[str, str]) -> Request:
        received = await self._intake.receive(dialect, body, tenant, headers)
        request = Request(received, None, received.model, received.stream, received.tokens, received.stateful)
        if received.readable is None:
            if self._settings.checkpoint_required and received.hints.mode != "observe":
                raise Rejected(400, UNSEEN_HISTORY, "checkpoint_required")
            link = await self._chains.link(received)
            request.conversation, request.upstream = link.conversation, link.upstream
            request.spent_tokens = link.spent
            return request
        try:
            request.known = known = await self._lookup.known(received, received.readable)
        except Exception as error:  # `plan` counts it
            log.error("a conversation could not be looked up: %s", type(error).__name__)
            return request
        request.conversation = known.conversation
        if previous := known.lineage.previous:
            request.upstream, request.spent_tokens = previous.upstream, previous.spent
        return request

    async def plan(self, request: Request, target: Target) -> Plan:
        report, readable = new_report(request, target, self._clock()), request.received.readable
        if readable and request.known:
            unplanned = Plan(request=request, target=target, report=report, outgoing=Outgoing(b""))
            writes = ProvisionalWrites(self._store, self._writer)
            with unplanned.guarded("pipeline"):
                async with writes.undone_on_error():
                    return await self._full_plan(unplanned, readable, request.known, writes)
        elif readable:
            report.planner_errors = ["lookup"]
        return await request.received.compute(relayed_plan, request, target, report)

    async def replan(self, plan: Plan, failure: Failure) -> Plan | None:
        """None when nothing that we could change would help."""
        if isinstance(plan, FullPlan):
            with plan.guarded("replan"):
                refused = plan.outgoing.body
                if remedy := refusals.remedy(plan, failure):
                    if failure.limit:
                        self._learning.from_refusal(plan.situation)
                    await self._pipeline.run(plan, overflowed=remedy == "overflow")
                    return plan if plan.outgoing.body != refused else None
                if refusals.may_go_unedited(plan, failure):
                    await plan.writes.undo()
                    return self._unedited(plan)
        return None

    async def responding(self, plan: Plan) -> None:
        if isinstance(plan, FullPlan):
            with plan.guarded("commit"):
                await plan.writes.keep()
            self._grouping.release(plan, written=True)

    async def finish(self, plan: Plan, outcome: Outcome) -> Report:
        report, reply = plan.report, outcome.reply
        report.status, report.ending = outcome.status, outcome.ending
        report.seconds, report.first_token_seconds = outcome.seconds, outcome.first_token_seconds
        # An error at the very start of a stream comes with status 200, but nothing was generated.
        answered = reply.usage or (outcome.status == 200 and (reply.output_bytes or not reply.failure))
        if isinstance(plan, FullPlan):
            self._grouping.release(plan, written=False)
            with plan.guarded("commit"):
                await (plan.writes.keep() if answered or _awaits_retry(plan, outcome) else plan.writes.undo())
        if answered:
            with plan.guarded("accounting"):
                await self._aftermath.handle(plan, reply)
        self._report(report)
        return report

    async def erase_conversation(self, tenant: str, conversation: str) -> None:
        await self._preparation.cancel(tenant, conversation)
        self._keep_warm.forget(tenant, conversation)
        self._drop_caches(tenant)
        await erasure.erase_conversation(self._mirror.store, tenant, conversation)

    async def forget_tenant(self, tenant: str) -> None:
        await self._preparation.cancel(tenant)  # or a summary would be stored afterwards
        self._keep_warm.forget(tenant)
        self._drop_caches(tenant)

    async def _full_plan(
        self, base: Plan, readable: Readable, known: Known, writes: ProvisionalWrites
    ) -> FullPlan:
        situation = await self._situating.situation(
            base.request.received, readable, known, base.target, writes
        )
        edits = inherit(situation, known.head.edits)
        plan = FullPlan(
            **vars(base),
            writes=writes,
            known=known,
            situation=situation,
            head=known.head,
            edits=edits,
            draft=Draft(situation.prompt),
        )
        await self._pipeline.run(plan)
        await self._grouping.join(plan)
        return plan

    def _unedited(self, refused: FullPlan) -> Plan:
        self._grouping.release(refused, written=False)
        tokens, report = refused.tokens, refused.report
        report.reset = report.received_reset
        plan = relayed_plan(refused.request, refused.target, report)
        report.changes = [
            Change("edits_withdrawn", "the provider refused them", tokens, report.received_tokens)
        ]
        return plan

    def _drop_caches(self, tenant: str) -> None:
        self._intake.clear()
        self._ledger.forget(tenant)
        for cache in (self._mirror, self._firsts):
            cache.forget(tenant_prefix(tenant))


def _awaits_retry(plan: FullPlan, outcome: Outcome) -> bool:
    """A call that was lost may have been cached, so its edits are kept, unless its key could be made up."""
    known = plan.known
    was_answered_before = bool(known.lineage.parent or known.habit or known.model)
    return not outcome.refused and (was_answered_before or not is_credential_hash(plan.report.tenant))
