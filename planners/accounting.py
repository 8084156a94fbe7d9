"""What an answered call cost, what it would have cost direct, and what it showed about the conversation."""

from msgspec import Struct
from msgspec.structs import replace

from planners.caching import baseline
from planners.caching.traffic import fixed_is_warm
from planners.caching.ttl import lifetime_seconds
from planners.calibration import answered_size, learn_scale, reconcile_usage
from planners.conversation.chain import ChainedPlan
from planners.conversation.matching import MOST_REPLY_IDS, fingerprint, is_unique
from planners.conversation.turn import Turn
from planners.plan import Plan
from providers.profiles.prices import Charge, rates_for, relative_cost
from providers.profiles.profile import Profile
from providers.replies.reply import Reply
from providers.replies.usage import Usage

_MISSED = 0.5  # of an expected hit; providers round down, and count differently from us
_LEAST_HIT = 1024
_BILL_NEUTRAL = {"stream_usage", "cache_key", "native_compaction_suppressed"}


class Bill(Struct, frozen=True):
    """The usage of one call, and its price in dollars. Prices are None for a model that has none."""

    usage: Usage = Usage(source="estimated")
    cost: float | None = None
    direct_cost: float | None = None  # an estimate for the same request without prefixd
    pause_savings: float = 0.0  # what our longer lifetime or keep-warm calls saved it, less the dearer write
    provider_missed: bool = False  # nothing changed, yet the provider read little from its cache
    charge: Charge | None = None


UNBILLED = Bill(Usage(source="pending"))  # of a response that is still running in the background


def usage_of(plan: Plan, reply: Reply) -> Usage:
    """Gateways do not say for how long they wrote, so then it is for as long as was asked."""
    usage, profile = reconcile_usage(reply, plan.draft.tokens), plan.context.profile
    long, is_untold = profile.long_lifetime, usage.cache_write and not usage.cache_write_long
    if long and is_untold and lifetime_seconds(profile, plan.draft.prompt) == long.seconds:
        return replace(usage, cache_write_long=usage.cache_write)
    return usage


def price_call(plan: Plan, charge: Charge) -> Bill:
    profile, usage = plan.context.profile, charge.prompt_usage
    expected = plan.sent.tokens * _scale(plan, usage) if plan.sent.reset == "none" else 0
    missed = _fell_short(profile, usage, expected)
    provider_missed = missed and profile.reports_cache and usage.source == "provider" and _was_cacheable(plan)
    if (dollars := charge.dollars) is None:
        return Bill(charge.usage, provider_missed=provider_missed, charge=charge)
    same_bill = _BILL_NEUTRAL.issuperset(plan.draft.names) and plan.sent.reset == plan.received.reset
    direct = dollars
    if not same_bill:
        unedited = _direct_cost(plan, usage, usage.cache_read / expected if missed else 1)
        direct = max(0, dollars + (unedited - relative_cost(profile, usage)) * charge.factor)
    pauses = _pause_savings(plan, usage) * charge.factor
    return Bill(charge.usage, dollars, direct, pauses, provider_missed, charge)


def price_relayed(chained: ChainedPlan | None, charge: Charge) -> Bill:
    """It went out as it came, so it cost what it would have direct."""
    missed = False
    if chained and chained.sent.reset == "none" and chained.profile.cache != "markers":
        is_told = chained.profile.reports_cache and charge.usage.source == "provider"
        missed = is_told and _fell_short(chained.profile, charge.prompt_usage, chained.sent.tokens)
    return Bill(charge.usage, charge.dollars, charge.dollars, provider_missed=missed, charge=charge)


def complete_turn(plan: Plan, reply: Reply, usage: Usage, times_answered: int) -> Turn:
    """The plan's turn, with what the reply adds to it."""
    turn = plan.turn
    if counted := answered_size(reply, plan.draft, plan.context.profile):
        scale = learn_scale(counted, plan.draft.prompt, known=turn.scale)
        turn = replace(turn, tokens=counted, counted=True, scale=scale)
    return replace(
        turn,
        unanswered_reset="",
        calls_tool=reply.calls_tool,
        asked=times_answered + 1,
        reply_ids=tuple(fingerprint(token) for token in reply.ids[:MOST_REPLY_IDS] if is_unique(token)),
        reply_text=fingerprint(reply.text) if reply.complete else b"",
        spent=turn.spent + usage.input + usage.output,
    )


def _fell_short(profile: Profile, usage: Usage, expected: float) -> bool:
    large = expected >= max(profile.min_tokens, profile.block_tokens, _LEAST_HIT) * 2
    return large and usage.cache_read < expected * _MISSED


def _scale(plan: Plan, usage: Usage) -> float:
    return usage.input / (plan.draft.prompt.tokens or 1)


def _direct_cost(plan: Plan, usage: Usage, hit_ratio: float) -> float:
    context = replace(plan.context, prompt=plan.context.unheld) if plan.context.unheld else plan.context
    direct = baseline.direct_usage(
        context,
        plan.received,
        plan.draft.edits,
        plan.draft.prompt,
        usage,
        hit_ratio=hit_ratio,
        lifetime=lifetime_seconds(context.profile, context.prompt),
        fixed_is_warm=fixed_is_warm(context, context.prompt, "received"),
    )
    return relative_cost(context.profile, direct)


def _pause_savings(plan: Plan, usage: Usage) -> float:
    context, sent, previous = plan.context, plan.draft.prompt, plan.context.match.previous
    rates = rates_for(context.profile, usage.input)
    premium = (
        usage.cache_write_long
        * (rates.cache_write_long - rates.cache_write)
        * ("long_ttl" in plan.draft.names)
    )
    own_lifetime, bridged = lifetime_seconds(context.profile, context.prompt), 0.0
    if (
        previous
        and own_lifetime
        and previous.time + own_lifetime < context.now
        and not previous.has_expired(context.now)
    ):
        # Other conversations may have kept the instructions cached anyway.
        shared = sent.fixed_tokens * _scale(plan, usage) * fixed_is_warm(context, sent, "sent")
        bridged = max(0, usage.cache_read - shared) * (rates.cache_write - rates.cache_read)
    return (bridged - premium) / 1e6


def _was_cacheable(plan: Plan) -> bool:
    """Without a marker, a provider that needs one was never asked to cache."""
    previous, sent = plan.context.match.previous, plan.draft.prompt
    if previous and previous.unwritten:
        return False
    is_marked = bool(sent.messages.marked or sent.dialect.request_marks(sent))
    return is_marked or plan.context.profile.cache != "markers"
