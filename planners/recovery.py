"""What to try when an upstream refuses a planned request."""

from typing import NamedTuple

from msgspec.structs import replace

from planners.calibration import explain_count, is_prompt_size
from planners.compaction.triggers import find_limits
from planners.context import PlanContext
from planners.draft import Change, Draft
from planners.edits import reasoning
from planners.edits.records import is_derived
from planners.edits.render import render
from planners.learned_limits import TEXT_EDITS, apply_limits, learn_window
from planners.plan import Plan
from providers.replies.features import WIRE_NAMES, rejected_features
from providers.replies.reply import Failure

_MOST_TRIES = {"overflow": 3, "stale_reasoning": 2, "fields": 3}
# Of a listed window. A smaller prompt that is refused with no figure was more likely miscounted, and
# must not have all the tenant's other conversations cut at its size.
_CREDIBLE_SHARE = 1 / 8
# A refusal with no figure shows this much: of a known window, or else of our own count.
_OVER_WINDOW, _OVER_ESTIMATE = 1.05, 3
_INSERTIONS = {"records", "rearranged", "compaction", "tools_appended"}
_OPTIONAL_TEXT_EDITS = {
    "records",
    "rearranged",
    "split",
    "instructions_moved",
    "tools_appended",
    "tools_restricted",
}
_NEEDED_EDITS = {"compaction", "reasoning_stripped", "native_compaction_suppressed"}


class Remedy(NamedTuple):
    """The context and the draft from which to plan again."""

    context: PlanContext
    draft: Draft


def find_remedy(plan: Plan, failure: Failure, sent_bytes: int) -> Remedy | None:
    if failure.kind in ("overflow", "too_large"):
        name, apply = "overflow", _shrink
    elif failure.kind == "stale_reasoning" or _blames_native_compaction(plan, failure):
        name, apply = "stale_reasoning", _drop_stale_reasoning
    else:
        name, apply = "fields", _drop_refused_features
    retry = plan.context.retry
    if retry.remedies.count(name) >= _MOST_TRIES[name]:
        return None
    retry = replace(retry, remedies=(*retry.remedies, name), refused_size=sent_bytes)
    return apply(replace(plan.context, retry=retry, head=plan.head), plan.draft, failure)


def withdraw_edits(plan: Plan, failure: Failure) -> Remedy | None:
    """The last resort, after an error that names no cause: send the client's own prompt.

    If that is answered, our edits were at fault. The edits of text are suspected first, and added fields
    only once those are ruled out, since a client's own error must not cost two calls as a rule.
    """
    context, draft, names = plan.context, plan.draft, set(plan.draft.names)
    if failure.kind != "invalid" or names & _NEEDED_EDITS or not all(map(is_derived, draft.edits.records)):
        return None
    if names & _OPTIONAL_TEXT_EDITS:
        suspects = {TEXT_EDITS}
    elif not (TEXT_EDITS in context.learned.refused and (suspects := names & WIRE_NAMES.keys())):
        return None
    retry = replace(context.retry, remedies=(*context.retry.remedies, "unedited"))
    own = Draft(context.prompt, scale=draft.scale, guard=draft.guard)
    change = Change("edits_withdrawn", "the provider refused them", draft.tokens, own.tokens)
    return Remedy(_with_refused(replace(context, retry=retry), suspects), own.with_changes(change))


def confirms_limits(context: PlanContext) -> bool:
    """Whether an answer to this attempt confirms what its remedies assumed about the model."""
    return any(remedy != "stale_reasoning" for remedy in context.retry.remedies)


def _shrink(context: PlanContext, draft: Draft, failure: Failure) -> Remedy | None:
    learned, retry, sent = context.learned, context.retry, draft.prompt
    if failure.kind == "too_large":
        return Remedy(replace(context, learned=replace(learned, refused_bytes=retry.refused_size)), draft)
    counted = failure.counted if is_prompt_size(failure.counted or 0, sent, context.profile) else None
    is_unexplained = not counted and sent.messages.unmeasured > 0
    if is_unexplained:  # what we could not measure is blamed before any text is
        window = failure.limit or find_limits(context).window
        counted = round(max(window * _OVER_WINDOW, draft.tokens) if window else draft.tokens * _OVER_ESTIMATE)
    if counted:
        draft = replace(draft, scale=counted / sent.tokens)
    retry = replace(retry, scales=explain_count(draft.tokens, sent))
    is_credible = not is_unexplained and draft.tokens > (context.profile.window or 0) * _CREDIBLE_SHARE
    if failure.limit or is_credible:
        learned = learn_window(learned, failure, draft.tokens, sent.dialect.output_limit(sent))
    return Remedy(replace(context, learned=learned, retry=retry), draft)


def _drop_stale_reasoning(context: PlanContext, draft: Draft, failure: Failure) -> Remedy | None:
    """First let the provider drop an open tool round's reasoning; next time, strip all of it."""
    has_reasoning = any(segment.reasoning for segment in draft.prompt.messages)
    if not (has_reasoning or reasoning.needs_signatures(context) or _is_natively_compacted(draft)):
        return None
    untried = context.retry.remedies.count("stale_reasoning") == 1 and "drop_block" not in draft.names
    gentle = has_reasoning and untried and failure.kind == "stale_reasoning"
    edits = (reasoning.mark_stale if gentle else reasoning.strip_all)(context, draft.edits)
    stripped = render(context, edits, draft)
    change = Change("reasoning_recovered", "the provider refused it", draft.tokens, stripped.tokens)
    return Remedy(context, stripped.with_changes(change))


def _drop_refused_features(context: PlanContext, draft: Draft, failure: Failure) -> Remedy | None:
    features: set[str] = set()
    if failure.kind in ("late_system", "role_order") and _INSERTIONS.intersection(draft.names):
        features = {failure.kind}
    elif failure.kind == "invalid":
        features = rejected_features(failure.message, draft.names, context.prompt)
    features -= context.learned.refused
    return Remedy(_with_refused(context, features), draft) if features else None


def _with_refused(context: PlanContext, features: set[str]) -> PlanContext:
    learned = replace(context.learned, refused=context.learned.refused | features)
    return replace(context, learned=learned, profile=apply_limits(context.profile, learned))


def _is_natively_compacted(draft: Draft) -> bool:
    return bool(draft.edits.compaction and draft.edits.compaction.items)


def _blames_native_compaction(plan: Plan, failure: Failure) -> bool:
    mentions_it = failure.kind == "invalid" and "compact" in failure.message.lower()
    return mentions_it and _is_natively_compacted(plan.draft)
