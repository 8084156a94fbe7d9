"""How long a cache entry lives, and when the longer lifetime is cheaper."""

from planners.context import PlanContext
from planners.conversation.turn import Pauses, Turn, fixed_digests
from providers.profiles.prices import rates_for
from providers.profiles.profile import Profile
from providers.prompt import Prompt


def lifetime_seconds(profile: Profile, prompt: Prompt) -> int | None:
    """How long the provider keeps the end of this prompt; None if it is not known to expire."""
    if long := profile.long_lifetime:
        by_marker = profile.cache == "markers" and prompt.marks[-1:] == [long.name]
        if by_marker or prompt.dialect.cache_options(prompt).ttl == long.name:
            return long.seconds
    return profile.lifetime.seconds if profile.lifetime else None


def is_cold(context: PlanContext, sent: Prompt) -> bool:
    """Whether the provider will have to read the whole history again, whatever we do."""
    before = context.match.previous or context.match.parent
    if before is None or before.has_expired(context.now):
        return True
    same_cache = (before.upstream, before.model) == (context.upstream, context.model)
    return not same_cache or (before.sent.tools, before.sent.system) != fixed_digests(sent)


def count_pauses(previous: Turn | None, profile: Profile, now: float) -> Pauses:
    """A conversation's pauses so far, and whether they make the longer lifetime cheaper."""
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
    # A single pause in a long run of quick turns is unlikely to recur.
    habitual = pauses.count > 1 or previous.calls <= 3
    # Changing over writes the whole prefix again, so it waits until the prefix has expired anyway.
    may_choose = pauses.long or gap > short.seconds
    return Pauses(pauses.count, pauses.tokens, habitual and may_choose and saved > surcharge)
