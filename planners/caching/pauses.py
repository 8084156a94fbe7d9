"""The cheapest way through pauses: the short lifetime, the long one, or some keep-warm calls.

Each is insurance, priced by the gaps that this traffic has shown. Costs are per token of the prefix.
"""

from math import sqrt
from typing import NamedTuple

from planners.caching.gaps import EDGES, Gaps, GapStats
from planners.context import PlanContext
from planners.conversation.turn import Pauses
from providers.profiles.prices import rates_for
from providers.profiles.profile import Rates
from providers.prompt import Prompt

DUE = 0.9  # the share of a lifetime after which a keep-warm call is made
_OWN_ENDINGS = 3  # conversations after which a template's own gaps are believed, and not the tenant's
_FAMILY_WEIGHT = 20  # in requests, against a conversation's own pauses
_LEAST_SILENCES, _FIRST_CALLS = 6, 2  # until that many replies went unanswered in time, that many calls
# The best of many numbers of calls looks better than it is, so their gain is taken this many standard
# deviations low. It is more where the long lifetime is the alternative, since changing to that later is dear.
_DOUBT, _DOUBT_AGAINST_LONG = 1.0, 1.645


class Refreshes(NamedTuple):
    """A number of keep-warm calls for each pause."""

    calls: int
    cost: float  # of those calls, and of writing the prefix again for those who come later still


def are_gaps_counted(context: PlanContext) -> bool:
    """Only where there is a choice to make."""
    profile, policy = context.profile, context.policy
    has_choice = (policy.long_ttl and profile.long_lifetime) or policy.keep_warm_calls
    return bool(profile.lifetime and has_choice) and context.hints.caching


def uses_tenants_gaps(context: PlanContext) -> bool:
    """Agents' instructions differ by project, so new ones are judged by the others that were new."""
    is_young = context.traffic is None or context.traffic.gaps.endings < _OWN_ENDINGS
    return is_young and context.hints.scope == "root" and context.hints.purpose == "general"


def with_arrival(stats: GapStats, context: PlanContext, extends: bool) -> GapStats:
    """Count the gap before this request. One that changes its prefix had nothing to lose by waiting."""
    previous, messages = context.match.previous, context.prompt.messages
    if previous is None or context.match.repeat:
        return stats
    added = messages.tokens - messages.tokens_before(messages.newest_exchange)
    return stats.with_return(previous.calls_tool, (context.now - previous.time) * extends, added)


def choose_lifetime(context: PlanContext, sent: Prompt, extends: bool) -> Pauses:
    """The conversation's pauses so far, and whether its prefix is to be kept for the longer lifetime."""
    profile, previous = context.profile, context.match.previous
    short, long = profile.lifetime, profile.long_lifetime
    if not (short and long and context.policy.long_ttl):
        return Pauses()
    own = previous.pauses if previous else Pauses()
    paused = previous is not None and extends and short.seconds < context.now - previous.time <= long.seconds
    is_warm = previous is not None and extends and not previous.has_expired(context.now)
    if own.long and is_warm:
        return Pauses(own.count + paused, long=True)
    stats, rates = _known_gaps(context, extends), rates_for(profile, sent.tokens)
    saving = _saving_a_request(context, stats, rates)
    if previous and own.count + paused > 1:
        own_savings = (own.count + paused) * (rates.cache_write - rates.cache_read)
        saving = max(saving, (own_savings + _FAMILY_WEIGHT * saving) / (previous.calls + _FAMILY_WEIGHT))
    calls = (stats.replies + 1) / (stats.endings + 1)
    growth = stats.growth / max(1, stats.replies - stats.endings)
    at_stake = calls * sent.tokens + growth * calls * (calls - 1)
    # Changing over writes the prefix again, which costs the full price while it is still cached.
    premium = sent.tokens * (rates.cache_write_long - (rates.cache_read if is_warm else rates.cache_write))
    premium += growth * (calls - 1) * (rates.cache_write_long - rates.cache_write)
    return Pauses(own.count + paused, long=saving * at_stake > premium)


def choose_refreshes(context: PlanContext, calls_tool: bool, lifetime: int, tokens: int) -> int:
    """How many keep-warm calls are worth making if the next request is late."""
    gaps, rates = _known_gaps(context, extends=True).after(calls_tool), rates_for(context.profile, tokens)
    if not _is_long(context, lifetime) and gaps.between(lifetime, EDGES[-1]) + gaps.endings < _LEAST_SILENCES:
        return min(_FIRST_CALLS, _most_calls(context, lifetime, rates))
    return _cheapest(context, gaps, lifetime, rates, _DOUBT).calls


def _known_gaps(context: PlanContext, extends: bool) -> GapStats:
    stats = context.traffic.gaps if context.traffic else GapStats()
    return with_arrival(context.tenant_gaps if uses_tenants_gaps(context) else stats, context, extends)


def _saving_a_request(context: PlanContext, stats: GapStats, rates: Rates) -> float:
    """What the longer lifetime saves in pauses, against the short one with the best number of calls."""
    short, long = context.profile.lifetime, context.profile.long_lifetime
    assert short and long
    saving = 0.0
    for gaps in (stats.after_text, stats.after_call):
        saving += _cheapest(context, gaps, short.seconds, rates, _DOUBT_AGAINST_LONG).cost
        saving -= _cheapest(context, gaps, long.seconds, rates, _DOUBT).cost
    return saving / (stats.replies + 1)


def _cheapest(context: PlanContext, gaps: Gaps, lifetime: int, rates: Rates, doubt: float) -> Refreshes:
    rewrite, late, spent = _rewrite_price(context, lifetime, rates), gaps.between(lifetime, EDGES[-1]), 0.0
    options = []
    for calls in range(_most_calls(context, lifetime, rates) + 1):
        bridged = gaps.between(lifetime, lifetime * (calls * DUE + 1))
        options.append(Refreshes(calls, spent + (late - max(0, bridged - doubt * sqrt(bridged))) * rewrite))
        spent += (gaps.between(lifetime * DUE * (calls + 1), EDGES[-1]) + gaps.endings) * rates.cache_read
    return min(options, key=lambda option: option.cost)


def _most_calls(context: PlanContext, lifetime: int, rates: Rates) -> int:
    """Never more than would together cost as much as writing the prefix again."""
    break_even = int(_rewrite_price(context, lifetime, rates) / rates.cache_read) if rates.cache_read else 0
    return min(context.policy.keep_warm_calls, break_even)


def _rewrite_price(context: PlanContext, lifetime: int, rates: Rates) -> float:
    return (rates.cache_write_long if _is_long(context, lifetime) else rates.cache_write) - rates.cache_read


def _is_long(context: PlanContext, lifetime: int) -> bool:
    long = context.profile.long_lifetime
    return long is not None and lifetime == long.seconds
