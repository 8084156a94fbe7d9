"""What tokens cost under a profile, and what a provider charges for a reply."""

import math
from collections.abc import Callable
from typing import NamedTuple

from providers.profiles.profile import Profile, Rates
from providers.replies.reply import Reply
from providers.replies.usage import Pass, Usage, sum_usage

_TYPICAL_OUTPUT_MULTIPLE = 5.0


class Charge(NamedTuple):
    """What one call was billed."""

    usage: Usage
    dollars: float | None  # None if some model that ran has no price
    prompt_usage: Usage  # of the passes over the prompt that was sent, which an advisor's are not
    factor: float  # the dollars charged for each of `relative_cost`, to price another prompt alike


def rates_for(profile: Profile, input_tokens: int) -> Rates:
    """The rates of a prompt of this size. For an unpriced model they are relative, with input at 1."""
    for rates in reversed(profile.rates):
        if input_tokens > rates.above:
            return rates
    if profile.rates:
        return profile.rates[0]
    write = profile.lifetime.write if profile.lifetime else 1.0
    write_long = profile.long_lifetime.write if profile.long_lifetime else write
    return Rates(1.0, profile.read, write, write_long, _TYPICAL_OUTPUT_MULTIPLE)


def cost(profile: Profile, usage: Usage) -> float | None:
    """Dollars, or None when the model has no price."""
    return relative_cost(profile, usage) if profile.rates else None


def relative_cost(profile: Profile, usage: Usage) -> float:
    """The cost at `rates_for`."""
    rates = rates_for(profile, usage.input)
    return (
        usage.plain * rates.input
        + usage.cache_read * rates.cache_read
        + (usage.cache_write - usage.cache_write_long) * rates.cache_write
        + usage.cache_write_long * rates.cache_write_long
        + usage.output * rates.output
    ) / 1e6


def charge_for(reply: Reply, usage: Usage, asked: Profile, profile_of: Callable[[str], Profile]) -> Charge:
    """`usage` is the reply's, with estimates for what it lacks. A stated cost comes first."""
    is_alias = reply.model and (asked.learns_model or not asked.rates)
    answering = named if is_alias and (named := profile_of(reply.model)).rates else asked
    passes = reply.passes or [Pass(usage, tiers=reply.tiers)]
    costs = [_pass_cost(profile_of(each.model) if each.model else answering, each) for each in passes]
    dollars = reply.cost
    if dollars is None and None not in costs:
        dollars = sum(filter(None, costs), 0.0)
    prompt_usage, advice = usage, 0.0
    if any(each.kind == "advice" for each in passes):
        prompt_usage = sum_usage(each for each in passes if each.kind != "advice")
        advice = sum(paid or 0 for each, paid in zip(passes, costs, strict=True) if each.kind == "advice")
    relative = relative_cost(asked, prompt_usage)
    factor = max((dollars or 0) - advice, 0) / relative if relative else 0
    return Charge(usage, dollars, prompt_usage, factor)


def _pass_cost(profile: Profile, run: Pass) -> float | None:
    if run.free:
        return 0.0
    dollars = cost(profile, run.usage)
    return dollars and dollars * math.prod(profile.service_tiers.get(tier, 1) for tier in run.tiers)
