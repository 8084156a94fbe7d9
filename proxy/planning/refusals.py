"""What to try when an upstream refuses a planned request."""

from msgspec.structs import replace

from planners import reasoning
from planners.calibration import is_plausible
from planners.lessons import after_overflow, blamed, heeded
from planners.records import is_derived
from providers.reply import Failure
from proxy.planning.plan import FullPlan
from proxy.report import Change

_MOST_TRIES = {"overflow": 3, "stale_reasoning": 2, "fields": 3}
# Of a listed window. A smaller prompt that is refused with no figure was more likely miscounted, for the
# files in it say, and must not have all the tenant's other conversations cut at its size.
_CREDIBLE_SHARE = 1 / 8
_TEXT_EDITS = {"records", "instructions_moved", "tools_appended", "tools_restricted"}
_NEEDED_EDITS = {"compaction", "reasoning_stripped", "native_compaction_suppressed"}


def remedy(plan: FullPlan, failure: Failure) -> str:
    """Change what the plan knows, and name the remedy. Empty if there is none left."""
    if failure.kind in ("overflow", "too_large"):
        name, apply = "overflow", _smaller
    elif failure.kind == "stale_reasoning" or _blames_native_compaction(plan, failure):
        name, apply = "stale_reasoning", _without_stale_reasoning
    else:
        name, apply = "fields", _without_additions
    may_try = plan.situation.hints.mode != "observe" and plan.remedies.count(name) < _MOST_TRIES[name]
    if not (may_try and apply(plan, failure)):
        return ""
    plan.remedies.append(name)
    return name


def may_go_unedited(plan: FullPlan, failure: Failure) -> bool:
    """The last resort, for a refusal whose words tell nothing, of a prompt whose text we changed."""
    names = set(plan.report.edits)
    only_derived = all(map(is_derived, plan.edits.records))
    return (
        failure.kind == "invalid" and bool(names & _TEXT_EDITS) and not names & _NEEDED_EDITS and only_derived
    )


def _is_natively_compacted(plan: FullPlan) -> bool:
    return bool(plan.edits.compaction and plan.edits.compaction.items)


def _blames_native_compaction(plan: FullPlan, failure: Failure) -> bool:
    return failure.kind == "invalid" and _is_natively_compacted(plan) and "compact" in failure.message.lower()


def _smaller(plan: FullPlan, failure: Failure) -> bool:
    situation, sent = plan.situation, plan.sent
    if failure.kind == "too_large":
        situation.lesson = replace(situation.lesson, refused_bytes=len(plan.outgoing.body))
        return True
    if failure.counted and is_plausible(failure.counted, sent.tokens):
        plan.scale = plan.counted_scale = failure.counted / sent.tokens
    if failure.limit or plan.tokens > (situation.profile.window or 0) * _CREDIBLE_SHARE:
        output = sent.dialect.output_limit(sent)
        situation.lesson = after_overflow(situation.lesson, failure, plan.tokens, output)
    return True


def _without_stale_reasoning(plan: FullPlan, failure: Failure) -> bool:
    """First the provider's own way with an open round, where there is one. Then nothing signed at all."""
    has_reasoning, tokens = any(segment.reasoning for segment in plan.sent.messages), plan.tokens
    if not (has_reasoning or _is_natively_compacted(plan)):
        return False
    untried = "stale_reasoning" not in plan.remedies and "drop_block" not in plan.report.edits
    gentle = has_reasoning and untried and failure.kind == "stale_reasoning"
    plan.adopt((reasoning.gone_stale if gentle else reasoning.without_any)(plan.situation, plan.edits))
    change = Change("reasoning_recovered", "the provider refused it", tokens, plan.tokens)
    plan.report.changes = [*plan.report.changes, change]
    return True


def _without_additions(plan: FullPlan, failure: Failure) -> bool:
    situation = plan.situation
    features = blamed(failure, plan.report.edits, situation.prompt.fields) - situation.lesson.refused
    if features:
        situation.lesson = replace(situation.lesson, refused=situation.lesson.refused | features)
        situation.profile = heeded(situation.profile, situation.lesson)
    return bool(features)
