"""Whether a cut would pay for itself."""

from msgspec import Struct

from providers.profiles.prices import rates_for
from providers.profiles.profile import Profile, Rates

TYPICAL_REMAINDER = 7000  # tokens of digest and tail that a first cut leaves
LEAST_GAIN = 0.5  # a cut must remove this much for each token that it writes again
_MOST_REMAINDER = 20_000  # a cut that a guard forced can leave far more than the next one will
_LEAST_WRITE = 1.25  # of the input price: where writing is cheaper, more cuts lose context and save nothing
_FIRST_STAKE = 0.08  # of the bill so far: the most that is lost if the conversation ends at its first cut
_LARGE_TOKENS = 4000
_TOKENS_A_CALL, _MOST_CALLS_IN_USE = 800, 12  # how fast an agent works through a large result


class Outlook(Struct, frozen=True, kw_only=True):
    """Numbers only: the check runs on every request."""

    tokens: int  # the prompt as it would be sent now
    kept_tokens: int  # the fixed input and the opening, which stay, and stay cached
    exchanges: tuple[int, ...]  # the tokens of each, newest first, back to the newest at the last cut
    reply_tokens: int = 0  # the part of those that the model wrote
    remainder: int = 0  # what the last cut left beside `kept_tokens` and its newest exchange; 0 before one
    long_lived: bool = False  # the cache is written at the price of its longer lifetime


def worth_compacting(outlook: Outlook, profile: Profile) -> bool:
    """Before the cut is made, on a guess at what it will leave."""
    return _pays(outlook, profile, _guess(outlook))


def worth_keeping(outlook: Outlook, profile: Profile, tokens_after: int) -> bool:
    """A cut can leave far more than was guessed, as when the user has pasted much. It is priced again."""
    remainder = tokens_after - outlook.kept_tokens - outlook.exchanges[0]
    return remainder <= max(2 * TYPICAL_REMAINDER, _guess(outlook)) or _pays(outlook, profile, remainder)


def _guess(outlook: Outlook) -> int:
    return min(max(outlook.remainder, TYPICAL_REMAINDER), _MOST_REMAINDER)


def _pays(outlook: Outlook, profile: Profile, remainder: int) -> bool:
    """Cut once carrying the removable tokens has cost as much as writing the cache again will.

    They piled up over the calls since the last cut, so on average each was read on half of those. With
    steady growth this is the cheapest rhythm, and a conversation that ends right after a cut has lost no
    more than it had already spent on waiting.
    """
    after = outlook.kept_tokens + remainder
    if outlook.tokens - after < remainder * LEAST_GAIN or _in_use(outlook.exchanges):
        return False
    now, then = rates_for(profile, outlook.tokens), rates_for(profile, after)
    saving = outlook.tokens * now.cache_read - after * then.cache_read
    price = remainder * (max(_write(outlook, then), then.input * _LEAST_WRITE) - then.cache_read)
    if not outlook.remainder and price - saving > _spent(outlook, then) * _FIRST_STAKE:
        return False
    return saving * len(outlook.exchanges) / 2 > price


def _in_use(exchanges: tuple[int, ...]) -> bool:
    """An agent works from a large result for some calls, and a cut keeps only the newest exchange whole."""
    return any(
        tokens > max(_LARGE_TOKENS, exchanges[0], calls * _TOKENS_A_CALL)
        for calls, tokens in enumerate(exchanges[1 : _MOST_CALLS_IN_USE + 1], 1)
    )


def _spent(outlook: Outlook, rates: Rates) -> float:
    """Roughly what a conversation that was never cut has cost."""
    read = len(outlook.exchanges) * (outlook.kept_tokens + outlook.tokens) / 2
    return (
        outlook.tokens * _write(outlook, rates)
        + read * rates.cache_read
        + outlook.reply_tokens * rates.output
    )


def _write(outlook: Outlook, rates: Rates) -> float:
    return rates.cache_write_long if outlook.long_lived else rates.cache_write
