"""Whether a cut would pay for itself."""

from msgspec import Struct

from providers.prices import rates_for
from providers.profile import Profile

TYPICAL_REMAINDER = 7000  # tokens of digest and tail that a first cut leaves
LEAST_GAIN = 0.5  # a cut must remove this much for each token that it writes again
_MOST_REMAINDER = 20_000  # more than this was a huge last message, which the next cut will digest


class Outlook(Struct, frozen=True):
    """Numbers only: the check runs on every request."""

    tokens: int  # the prompt as it would be sent now
    kept_tokens: int  # fixed input plus the opening user messages: stays, and stays cached unless cold
    calls: int  # assistant turns in the whole conversation so far
    calls_since_cut: int  # 0 before the first cut
    tokens_after_cut: int  # 0 before the first cut
    cold: bool  # the cache must be written again anyway


def worth_compacting(outlook: Outlook, profile: Profile) -> bool:
    """Cut once carrying the removable tokens has cost as much as writing the cache again will.

    They piled up over the calls since the last cut, so on average each was read on half of those. With
    steady growth this is the cheapest rhythm, and a conversation that ends right after a cut has lost no
    more than it had already spent on waiting.
    """
    remainder, calls = TYPICAL_REMAINDER, outlook.calls
    if outlook.tokens_after_cut:
        remainder = min(
            max(outlook.tokens_after_cut - outlook.kept_tokens, TYPICAL_REMAINDER), _MOST_REMAINDER
        )
        calls = outlook.calls_since_cut
    after = outlook.kept_tokens + remainder
    if outlook.tokens - after < remainder * LEAST_GAIN:
        return False
    now, then = rates_for(profile, outlook.tokens), rates_for(profile, after)
    if outlook.cold:
        return after * then.cache_write < outlook.tokens * now.cache_write
    saving = outlook.tokens * now.cache_read - after * then.cache_read
    return saving * calls / 2 > remainder * (then.cache_write - then.cache_read)
