"""What tokens cost under a profile."""

from providers.profiles.profile import Profile, Rates
from providers.replies.usage import Usage

_TYPICAL_OUTPUT_MULTIPLE = 5.0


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
    if not profile.rates:
        return None
    rates = rates_for(profile, usage.input)
    return (
        usage.plain * rates.input
        + usage.cache_read * rates.cache_read
        + (usage.cache_write - usage.cache_write_long) * rates.cache_write
        + usage.cache_write_long * rates.cache_write_long
        + usage.output * rates.output
    ) / 1e6
