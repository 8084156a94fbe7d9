"""The last steps of a plan, which the ledger does not hold: cache fields, the observation, the bytes."""

from msgspec.structs import replace

from planners.edits import NO_EDITS
from planners.finishers import FINISHERS
from planners.finishers.bearings import Bearings
from planners.render import Draft
from planners.turn_making import bearings_for, compare
from planners.validation import check_markers
from providers import rawjson
from proxy.planning import outgoing
from proxy.planning.contract import Rejected
from proxy.planning.ledger import MOST_COPIED_BYTES
from proxy.planning.plan import FullPlan

UNSEEN_HISTORY = (
    "BLOCKED_MISSING_PREREQUISITE: the provider would drop history that has no checkpoint, and "
    "`checkpoint_required` forbids that. Send the whole history with each request and leave compaction to "
    "prefixd, or turn `checkpoint_required` off."
)


async def finish(plan: FullPlan, entry: bytes) -> None:
    """`entry` is the ledger entry that this request made, if any."""
    await plan.request.received.compute(_finish, plan, entry)


def _finish(plan: FullPlan, entry: bytes) -> None:
    situation, draft = plan.situation, plan.draft
    observing = situation.hints.mode == "observe"
    bearings = bearings_for(situation, NO_EDITS if observing else plan.edits, draft.prompt, plan.scale)
    if not observing:
        draft = _finished(plan, bearings, draft)
    if plan.target.model != plan.request.model:
        draft = draft.amended(draft.prompt.with_field("model", rawjson.dumps(plan.target.model)))
    comparison = compare(situation, bearings, draft)
    copy = entry if len(entry) <= MOST_COPIED_BYTES else b""
    turn = replace(comparison.turn, head=plan.head.id, entry=copy, vetoed_at=plan.vetoed_at)
    plan.sent, plan.comparison = draft.prompt, replace(comparison, turn=turn)
    outgoing.prepare(plan, draft, bearings.epoch)


def _finished(plan: FullPlan, bearings: Bearings, draft: Draft) -> Draft:
    situation = plan.situation
    if situation.policy.checkpoint_required:
        held = draft.prompt.dialect.without_provider_compaction(draft.prompt)
        if held is None:
            raise Rejected(400, UNSEEN_HISTORY, "checkpoint_required")
        draft = draft if held is draft.prompt else draft.amended(held, "native_compaction_suppressed")
    for name, finisher in FINISHERS.items():
        with plan.guarded(name):
            finished = finisher(situation, bearings, draft)
            if finished.prompt is not draft.prompt:
                check_markers(situation.prompt, finished.prompt, situation.profile)
            draft = finished
    return draft
