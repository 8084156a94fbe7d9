"""Whether a cut would pay for itself."""

from msgspec import Struct

from providers.profile import Profile, Rates

# What a cut for economy leaves besides the opening and the user's words.
TAIL_TOKENS = 3000
NOTES_TOKENS = 7000
_FUTURE = 0.5  # the calls still to come, as a share of the calls so far


class Outlook(Struct, frozen=True):
    """Numbers only: the check runs on every request."""

    tokens: int  # the prompt as it would be sent now
    kept_tokens: int  # fixed input plus the opening user messages: stays, and stays cached unless cold
    calls: int  # assistant turns in the whole conversation so far
    calls_since_cut: int  # 0 before the first cut
    tokens_after_cut: int  # 0 before the first cut
    cold: bool  # the cache must be written again anyway


def worth_compacting(outlook: Outlook, profile: Profile) -> bool:
    after = outlook.kept_tokens + TAIL_TOKENS + NOTES_TOKENS
    if outlook.tokens - after < (after - outlook.kept_tokens) / 2:
        return False
    read_now, write_now = _prices(profile, outlook.tokens)
    read_after, write_after = _prices(profile, after)
    if outlook.cold:
        return after * write_after < outlook.tokens * write_now
    rewrite = (after - outlook.kept_tokens) * (write_after - read_after)
    saving = outlook.tokens * read_now - after * read_after
    cycle = outlook.calls_since_cut if outlook.tokens_after_cut else outlook.calls
    return saving * min(cycle / 2, outlook.calls * _FUTURE) > rewrite


def _prices(profile: Profile, tokens: int) -> tuple[float, float]:
    rates: Rates | None = next((r for r in reversed(profile.rates) if tokens > r.above), None)
    if rates is None:
        return profile.read, profile.lifetime.write if profile.lifetime else 1.0
    return rates.cache_read, rates.cache_write
