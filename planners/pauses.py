"""Choose the longer cache lifetime when a conversation's own pauses make it cheaper."""

from planners.turn import Pauses, Turn
from providers.prices import rates_for
from providers.profile import Profile


def after(previous: Turn | None, profile: Profile, now: float) -> Pauses:
    short, long = profile.lifetime, profile.long_lifetime
    if previous is None or short is None or long is None:
        return Pauses()
    pauses, gap = previous.pauses, now - previous.time
    if short.seconds < gap <= long.seconds:
        pauses = Pauses(pauses.count + 1, pauses.tokens + previous.tokens, pauses.long)
    if not pauses.count:
        return pauses
    rates = rates_for(profile, previous.tokens)
    saved = pauses.tokens * (rates.cache_write - rates.cache_read)
    surcharge = previous.tokens * (rates.cache_write_long - rates.cache_write)
    # One pause in a long run of quick turns says little about the next.
    habitual = pauses.count > 1 or previous.calls <= 3
    # Changing over writes the whole prefix again, which is free of regret only when it has expired.
    may_choose = pauses.long or gap > short.seconds
    return Pauses(pauses.count, pauses.tokens, habitual and may_choose and saved > surcharge)


def calls_worth_making(profile: Profile, tokens: int) -> int:
    """How many keep-warm calls together cost less than writing the prefix again."""
    rates = rates_for(profile, tokens)
    return int((rates.cache_write - rates.cache_read) / rates.cache_read) if rates.cache_read else 0
