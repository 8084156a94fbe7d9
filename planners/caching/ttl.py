"""How long a cache entry lives."""

from planners.context import PlanContext
from planners.conversation.turn import fixed_digests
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
