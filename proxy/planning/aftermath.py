"""What follows an answer: it is priced, remembered and learnt from, and may start background work."""

from dataclasses import dataclass

from planners.calibration import reconciled
from planners.system_text import SystemText
from planners.turn import Turn
from providers.catalog import Catalog
from providers.prices import cost
from providers.reply import Reply
from providers.usage import Usage
from proxy.planning import accounting, keys
from proxy.planning.capture import capture
from proxy.planning.chains import Chains
from proxy.planning.keep_warm import KeepWarm
from proxy.planning.learning import Learning
from proxy.planning.mirror import Mirror
from proxy.planning.plan import FullPlan, Plan
from proxy.planning.preparation import Preparation
from proxy.planning.turns import Turns
from proxy.store.base import Put

_RENEWALS = 8  # how often in its lifetime a conversation's own key is written again


@dataclass(frozen=True, kw_only=True)
class Aftermath:
    catalog: Catalog
    mirror: Mirror
    turns: Turns
    chains: Chains
    learning: Learning
    preparation: Preparation
    keep_warm: KeepWarm
    ttl: float
    capture_prompts: bool

    async def handle(self, plan: Plan, reply: Reply) -> None:
        report, received = plan.report, plan.request.received
        report.usage = usage = reconciled(reply, sum(report.lanes.values()))
        report.cost = cost(self.catalog.profile(report.kind, report.model, report.dialect), usage)
        self.chains.extend(plan, reply)
        if isinstance(plan, FullPlan):
            await self._planned(plan, reply, usage)
            return
        report.direct_cost = report.cost
        if received.stateful and received.prompt:
            await self.learning.from_chained(received, SystemText(received.prompt).template)

    async def _planned(self, plan: FullPlan, reply: Reply, usage: Usage) -> None:
        situation = plan.situation
        asked = self.turns.times_answered(situation, plan.comparison.turn)
        turn = accounting.answered(plan, reply, usage, asked)
        self._remember(plan, turn)
        accounting.settle(plan, usage)
        self.learning.from_answer(situation, plan.sent, turn)
        if {"overflow", "fields"} & set(plan.remedies):
            self.learning.from_refusal(situation)
        if reply.complete:
            self.preparation.consider(plan, turn.tokens + usage.output)
            self.keep_warm.watch(plan, turn)
        if turn.reply_ids and not turn.unique_from:
            await self.learning.from_ids(situation, plan.sent, turn)
        if self.capture_prompts:
            plan.report.diff = await capture(self.mirror, plan)

    def _remember(self, plan: FullPlan, turn: Turn) -> None:
        situation, previous = plan.situation, plan.situation.lineage.previous
        changes = self.turns.stored(situation, turn)
        period = self.ttl / _RENEWALS
        same = previous and previous.conversation == turn.conversation
        if not (previous and same and previous.time // period == turn.time // period):
            key = keys.conversation(situation.tenant, turn.conversation)
            changes.append(Put(key, keys.OWNER, turn.conversation.encode(), self.ttl + period))
        # Any earlier turn tells another replica the same edits, but only this one tells it whose they are.
        urgent = not previous or bool(plan.edits.records and not turn.unique_from)
        self.mirror.write_later(changes, urgent=urgent)
