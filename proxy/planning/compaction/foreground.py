"""Check the guards before a request goes out, and compact it if one has tripped."""

from planners.calibration import certain_tokens
from planners.compaction import triggers
from planners.compaction.cut import Veto
from planners.compaction.proposal import apply_compaction
from planners.compaction.triggers import Limits
from planners.context import PlanContext
from planners.draft import Draft
from proxy.checkpoints import NotSaved
from proxy.planning.call import Call
from proxy.planning.compaction.background import BackgroundCompaction
from proxy.planning.compaction.cuts import Cuts
from proxy.planning.state import keys
from proxy.planning.state.overlay import StoreOverlay
from proxy.planning.state.tenant import compaction_field
from proxy.store.base import Delete


class Compactor:
    """Compacts while the request waits, unless a cut was prepared in the background."""

    def __init__(self, overlay: StoreOverlay, cuts: Cuts, background: BackgroundCompaction) -> None:
        self._overlay, self._cuts, self._background = overlay, cuts, background

    async def guard(self, call: Call, context: PlanContext, draft: Draft) -> Draft:
        limits = triggers.find_limits(context)
        draft = draft.with_guard(limits=limits.by_guard())
        if not (reason := triggers.find_reason(context, draft, limits)):
            return draft
        draft = draft.with_guard(trip=reason)
        if reason == "overflow":
            limits = triggers.tighten(context, draft, limits)
        elif vetoed_at := triggers.standing_veto(context, draft, limits):
            return draft.with_guard(compaction="vetoed:no_growth", vetoed_at=vetoed_at)
        draft = await self._compact(call, context, draft, limits)
        if context.compaction_requested and draft.guard.compaction != "blocked":
            served = Delete(keys.tenant_state(context.tenant), compaction_field(context.conversation))
            await call.writes.when_kept(lambda: self._overlay.write_now([served]))
        return draft

    async def _compact(self, call: Call, context: PlanContext, draft: Draft, limits: Limits) -> Draft:
        reason = draft.guard.trip
        if reason != "overflow" and (prepared := await self._background.load_prepared(context, draft)):
            draft = await call.compute(apply_compaction, context, draft, prepared)
            if not triggers.tripped_guard(context, draft, limits):
                return draft.with_guard(compaction="adopted")
        proposed = await self._cuts.propose(call, context, draft, limits, reason)
        if isinstance(proposed, Veto):
            size = certain_tokens(context, draft)
            return draft.with_guard(compaction=f"vetoed:{proposed.reason}", vetoed_at=size)
        if reason == "economy" and self._background.adds_summary(context, draft):
            return draft.with_guard(compaction="deferred")  # nothing forces it, so it waits for a summary
        try:
            saved = await self._cuts.save(call, context, draft, proposed, reason)
        except NotSaved as failure:
            obstacle = "" if triggers.fits(context, draft, limits) else str(failure)
            return draft.with_guard(compaction="blocked", obstacle=obstacle)
        return await call.compute(apply_compaction, context, draft.with_guard(compaction="done"), saved)
