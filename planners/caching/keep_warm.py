"""Whether to refresh a paused conversation's cache, and how often."""

from typing import NamedTuple

from planners.caching.ttl import lifetime_seconds
from planners.conversation.turn import Turn
from planners.plan import Plan
from providers.profiles.prices import rates_for
from providers.prompt import Prompt

_LEAST_OUTPUT = 16  # where a call must generate something


class Refresh(NamedTuple):
    """The call that keeps a prefix cached."""

    prompt: Prompt
    lifetime: int
    most_calls: int  # more would together cost more than writing the prefix again


def plan_refresh(plan: Plan, turn: Turn) -> Refresh | None:
    context, sent = plan.context, plan.draft.prompt
    hints, profile = context.hints, context.profile
    lifetime = lifetime_seconds(profile, sent)
    may_resume = hints.scope == "root" and hints.purpose == "general" and not context.one_shot
    is_cached = hints.caching and not turn.unwritten and turn.tokens >= profile.min_tokens
    if not (lifetime and may_resume and is_cached):
        return None
    prompt = sent.dialect.prewarm(sent) if profile.prewarm else sent.dialect.side_call(sent, _LEAST_OUTPUT)
    rates = rates_for(profile, turn.tokens)
    calls = int((rates.cache_write - rates.cache_read) / rates.cache_read) if rates.cache_read else 0
    return Refresh(prompt, lifetime, calls) if prompt and calls else None
