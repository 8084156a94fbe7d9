"""Which requests should wait for another that is writing the same prefix."""

from planners.caching.traffic import fixed_is_warm
from planners.plan import Plan
from providers.util.hashing import digest


def cold_prefix(plan: Plan, min_tokens: int) -> bytes:
    """A digest of the large uncached prefix that this request will write; empty if there is none."""
    context, sent, scale = plan.context, plan.draft.prompt, plan.draft.scale
    if plan.sent.reset in ("none", "cache_disabled"):
        return b""
    if context.profile.cache == "markers" and not sent.marks:
        return b""  # nothing will be written
    if not (context.profile.reports_cache or context.profile.lifetime):
        return b""  # no cache that we know of
    if sent.fixed_tokens * scale >= min_tokens and not fixed_is_warm(context, sent, "sent"):
        shared = b""
    elif sent.messages.tokens * scale >= min_tokens and not context.one_shot:
        shared = context.prompt.messages.digest()  # the same long question, asked several times at once
    else:
        return b""
    return digest(context.upstream, context.model, sent.fixed_digest, shared)
