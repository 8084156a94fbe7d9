"""What to try when an upstream refuses a planned request."""

from msgspec.structs import replace

from planners import reasoning
from planners.calibration import is_plausible
from planners.lessons import after_overflow, blamed, heeded
from providers.reply import Failure
from proxy.planning.plan import FullPlan

_MOST_TRIES = {"overflow": 3, "stale_reasoning": 2, "fields": 3}


def remedy(plan: FullPlan, failure: Failure) -> str:
    """Change what the plan knows, and name the remedy. Empty if there is none left."""
    name = {"overflow": "overflow", "too_large": "overflow", "stale_reasoning": "stale_reasoning"}.get(
        failure.kind, "fields"
    )
    apply = {"overflow": _smaller, "stale_reasoning": _without_stale_reasoning, "fields": _without_additions}[
        name
    ]
    if (
        plan.situation.hints.mode == "observe"
        or plan.remedies.count(name) >= _MOST_TRIES[name]
        or not apply(plan, failure)
    ):
        return ""
    plan.remedies.append(name)
    return name


def _smaller(plan: FullPlan, failure: Failure) -> bool:
    situation, sent = plan.situation, plan.sent
    if failure.kind == "too_large":
        situation.lesson = replace(situation.lesson, refused_bytes=len(plan.outgoing.body))
        return True
    if failure.counted and is_plausible(failure.counted, sent.tokens):
        plan.scale = plan.counted_scale = failure.counted / sent.tokens
    situation.lesson = after_overflow(situation.lesson, failure, plan.tokens, sent.dialect.output_limit(sent))
    return True


def _without_stale_reasoning(plan: FullPlan, failure: Failure) -> bool:
    """First the provider's own way with an open round, where there is one. Then no reasoning at all."""
    situation = plan.situation
    if not any(segment.reasoning for segment in plan.sent.messages):
        return False
    gentle = "stale_reasoning" not in plan.remedies and "drop_block" not in plan.report.edits
    plan.edits = (reasoning.gone_stale if gentle else reasoning.without_any)(situation, plan.edits)
    return True


def _without_additions(plan: FullPlan, failure: Failure) -> bool:
    situation = plan.situation
    features = blamed(failure, plan.report.edits, situation.prompt.fields) - situation.lesson.refused
    if features:
        situation.lesson = replace(situation.lesson, refused=situation.lesson.refused | features)
        situation.profile = heeded(situation.profile, situation.lesson)
    return bool(features)
