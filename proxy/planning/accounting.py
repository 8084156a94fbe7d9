"""What a call cost, what it would have cost direct, and what it showed about the conversation."""

from msgspec.structs import replace

from planners import baseline
from planners.calibration import is_plausible, learned_scale
from planners.recognition import fingerprint, is_unique
from planners.turn import Turn
from planners.turn_making import lifetime_seconds
from planners.warmth import fixed_is_warm
from providers.prices import cost, rates_for
from providers.reply import Reply
from providers.usage import Usage
from proxy.planning.plan import FullPlan

_MISSED = 0.5  # of an expected hit; providers round down, and count differently from us
_LEAST_HIT = 1024
_MOST_REPLY_IDS = 4
_BILL_NEUTRAL = {"stream_usage", "cache_key", "native_compaction_suppressed"}


def settle(plan: FullPlan, usage: Usage) -> None:
    """Complete the report of a call that was billed."""
    situation, report, comparison = plan.situation, plan.report, plan.comparison
    profile, previous = situation.profile, situation.lineage.previous
    scale = usage.input / (plan.sent.tokens or 1)
    expected = comparison.sent.tokens * scale if report.reset == "none" else 0
    missed = (
        expected >= max(profile.min_tokens, profile.block_tokens, _LEAST_HIT) * 2
        and usage.cache_read < expected * _MISSED
    )
    if missed and profile.reports_cache and usage.source == "provider" and _was_cacheable(plan):
        report.reset = "provider_miss"
    if report.cost is None:
        return
    report.direct_cost = report.cost
    if not _BILL_NEUTRAL.issuperset(report.edits) or comparison.sent.reset != comparison.received.reset:
        direct = baseline.direct_usage(
            situation,
            comparison.received,
            plan.edits,
            plan.sent,
            usage,
            luck=usage.cache_read / expected if missed else 1.0,
            lifetime=lifetime_seconds(profile, situation.prompt),
            fixed_is_warm=fixed_is_warm(situation, situation.prompt, "received"),
        )
        report.direct_cost = cost(profile, direct)
    if previous and report.reset not in ("none", "cache_disabled"):
        rates = rates_for(profile, usage.input)
        held = previous.tokens
        if report.reset == "message_prefix_changed":  # `previous` may be as old as the message that changed
            settled = plan.sent.messages.tokens_before(plan.sent.messages.newest_exchange)
            held = max(held, round((plan.sent.fixed_tokens + settled) * scale))
        lost = max(0, min(held, usage.input) - usage.cache_read)
        price = rates.cache_write if usage.cache_write else rates.input
        report.miss_cost = lost * (price - rates.cache_read) / 1e6


def answered(plan: FullPlan, reply: Reply, usage: Usage, asked: int) -> Turn:
    turn, estimate = plan.comparison.turn, plan.sent.tokens
    reported = reply.context_tokens or (reply.usage.input if reply.usage else 0)
    if is_plausible(reported, estimate) and reported:
        turn = replace(turn, tokens=reported, counted=True, scale=learned_scale(reported, estimate))
    return replace(
        turn,
        unanswered_reset="",
        asked=asked + 1,
        reply_ids=tuple(fingerprint(token) for token in reply.ids[:_MOST_REPLY_IDS] if is_unique(token)),
        reply_text=fingerprint(reply.text) if reply.complete else b"",
        spent=turn.spent + usage.input + usage.output,
    )


def _was_cacheable(plan: FullPlan) -> bool:
    """Without a marker, a provider that needs one was never asked to cache."""
    previous = plan.situation.lineage.previous
    if previous and previous.unwritten:
        return False
    return plan.situation.profile.cache != "markers" or bool(
        plan.sent.messages.marked or plan.sent.dialect.request_marks(plan.sent)
    )
