"""Whether to refresh a paused conversation's cache, and how often."""

from typing import NamedTuple

from planners.caching.pauses import choose_refreshes
from planners.caching.ttl import lifetime_seconds
from planners.conversation.turn import Turn
from planners.plan import Plan
from providers.prompt import Prompt

_LEAST_OUTPUT = 16  # where a call must generate something


class Refresh(NamedTuple):
    """The call that keeps a prefix cached."""

    prompt: Prompt
    lifetime: int
    calls: int  # the most that are expected to pay


def plan_refresh(plan: Plan, turn: Turn) -> Refresh | None:
    context, sent = plan.context, plan.draft.prompt
    hints, profile = context.hints, context.profile
    lifetime = lifetime_seconds(profile, sent)
    may_resume = hints.scope == "root" and hints.purpose == "general" and not context.one_shot
    is_cached = hints.caching and not turn.unwritten and turn.tokens >= profile.min_tokens
    if not (lifetime and may_resume and is_cached):
        return None
    prompt = sent.dialect.prewarm(sent) if profile.prewarm else sent.dialect.side_call(sent, _LEAST_OUTPUT)
    calls = choose_refreshes(context, turn.calls_tool, lifetime, turn.tokens)
    return Refresh(prompt, lifetime, calls) if prompt and calls else None
