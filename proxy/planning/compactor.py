"""Check the guards before a request goes out, and compact it if one has tripped."""

from msgspec.structs import replace

from planners import cutting, guards, reasoning
from planners.compaction.cut import Veto
from planners.edits import Compaction
from planners.guards import Limits
from planners.turn_making import is_cold
from proxy.checkpoints import NotSaved, blocked_message
from proxy.planning import keys
from proxy.planning.contract import Rejected
from proxy.planning.cuts import Cuts
from proxy.planning.mirror import Mirror
from proxy.planning.plan import FullPlan
from proxy.planning.preparation import Preparation
from proxy.planning.tenant_state import manual_field
from proxy.report import Change
from proxy.store.base import Delete

_EACH_TRY = 0.5


class Compactor:
    def __init__(self, mirror: Mirror, cuts: Cuts, preparation: Preparation) -> None:
        self._mirror, self._cuts, self._preparation = mirror, cuts, preparation

    async def guard(self, plan: FullPlan, overflowed: bool) -> None:
        situation, report = plan.situation, plan.report
        limits = guards.limits(situation)
        report.limits = limits.by_guard()
        reason = "overflow" if overflowed else _reason(plan, limits)
        if not reason:
            return
        report.trip = reason
        if overflowed:
            limits = _tightened(plan, limits)
        previous = situation.lineage.previous
        may_wait = reason != "manual" and _fits(plan, limits, reason)
        if previous and may_wait and guards.still_vetoed(situation, reason, plan.tokens):
            plan.vetoed_at, report.compaction = previous.vetoed_at, "vetoed:no_growth"
            return
        try:
            report.compaction = await self._compact(plan, limits, reason)
        except NotSaved as failure:
            report.compaction = "blocked"
            if situation.policy.checkpoint_required and not _fits(plan, limits, reason):
                raise Rejected(400, blocked_message(failure.reason), "checkpoint_required") from None
        if plan.known.manual and report.compaction != "blocked":
            served = Delete(keys.tenant_state(situation.tenant), manual_field(situation.conversation))
            await plan.writes.when_kept(lambda: self._mirror.write_now([served]))

    async def _compact(self, plan: FullPlan, limits: Limits, reason: str) -> str:
        if reason != "overflow" and (prepared := await self._preparation.ready(plan)):
            await plan.request.received.compute(_apply, plan, prepared, reason)
            if not limits.tripped(plan.tokens, plan.draft.prompt.size):
                return "adopted"
        proposed = await self._cuts.proposed(plan, limits, reason)
        if isinstance(proposed, Veto):
            plan.vetoed_at = plan.tokens
            return f"vetoed:{proposed.reason}"
        if reason == "economy" and self._preparation.adds_summary(plan):
            plan.deferred = reason  # nothing forces this cut, so it can wait a turn for its summary
            return "deferred"
        saved = await self._cuts.saved(plan, proposed, reason)
        await plan.request.received.compute(_apply, plan, saved, reason)
        return "done"


def _reason(plan: FullPlan, limits: Limits) -> str:
    situation, prompt = plan.situation, plan.draft.prompt
    if tripped := limits.tripped(plan.tokens, prompt.size):
        return tripped
    if plan.known.manual and not plan.remedies:
        return "manual"
    if situation.hints.mode != "economy":
        return ""
    return guards.thrift(situation, plan.edits, plan.tokens, plan.scale, is_cold(situation, prompt))


def _tightened(plan: FullPlan, limits: Limits) -> Limits:
    """A refusal need not say by how much the prompt was too large, so each further try aims much lower."""
    share, prompt = _EACH_TRY ** (plan.remedies.count("overflow") - 1), plan.draft.prompt
    if limits.refused_bytes and limits.refused_bytes == len(plan.outgoing.body):
        fixed = prompt.size - prompt.messages.size
        return replace(limits, refused_bytes=round(fixed + (limits.refused_bytes - fixed) * share))
    fixed, window = round(prompt.fixed_tokens * plan.scale), min(limits.window or plan.tokens, plan.tokens)
    return replace(limits, window=round(fixed + (window - fixed) * share))


def _fits(plan: FullPlan, limits: Limits, reason: str) -> bool:
    return reason != "overflow" and limits.fits(plan.tokens, plan.draft.prompt.size)


def _apply(plan: FullPlan, compaction: Compaction, reason: str) -> None:
    before, tokens = plan.edits, plan.tokens
    plan.adopt(reasoning.after_edit(plan.situation, before, cutting.with_compaction(before, compaction)))
    plan.edits = replace(plan.edits, compaction=replace(compaction, tokens_after=plan.tokens))
    changes = [Change("compaction", reason, tokens, plan.tokens, compaction.cut.checkpoint)]
    if plan.edits.stale_before > before.stale_before:
        changes.append(
            Change("reasoning_stripped", "what preceded it was compacted", plan.tokens, plan.tokens)
        )
    plan.report.changes = plan.report.changes + changes
