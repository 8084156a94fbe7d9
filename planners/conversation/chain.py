"""Compare a request whose history the provider holds with the one that it continues.

Such a history can only grow, so a turn is outlined without it: by what each request must send anew.
"""

from dataclasses import replace

from msgspec import Struct, structs

from planners.caching.misses import Observation, observe
from planners.caching.ttl import lifetime_seconds
from planners.conversation.hints import Hints
from planners.conversation.turn import SHORT, TURN_VERSION, Turn, outline
from planners.edits.system_text import SystemText
from planners.plan import Plan, key_digest, setting_digests
from providers.profiles.profile import Profile
from providers.prompt import Prompt, Segments


class ChainedPlan(Struct, frozen=True):
    """A request that is relayed as it came, and how it compares."""

    prompt: Prompt  # only what precedes the held history
    profile: Profile
    before: Turn | None
    turn: Turn
    line_ids: bytes  # of its instructions, if they are new
    received: Observation  # as it would compare had we not edited the first request of its chain
    sent: Observation


def plan_chained(
    prompt: Prompt, hints: Hints, before: Turn | None, upstream: str, model: str, profile: Profile, now: float
) -> ChainedPlan:
    prompt, lifetime = _before_history(prompt, profile), lifetime_seconds(profile, prompt)
    fixed, key = outline(prompt), key_digest(prompt)
    system = None if before and before.received.system == fixed.system else SystemText(prompt)
    template, values = (system.template, system.value_ids) if system else (before.template, before.values)  # type: ignore[union-attr]
    turn = Turn(
        version=TURN_VERSION,
        conversation="",
        time=now,
        identity=b"",
        variant=b"",
        template=template,
        values=values,
        dialect=prompt.dialect.name,
        upstream=upstream,
        model=model,
        received=fixed,
        sent=fixed,
        key=key,
        client_key=key,
        settings=_settings(prompt),
        each_setting={} if prompt.dialect.chain_holds_set_up else setting_digests(prompt),
        caching=hints.caching,
        warm_until=now + lifetime if lifetime else None,
    )
    expired = bool(before and before.has_expired(now))
    received, sent = (
        observe(before, turn, "received", prompt, expired),
        observe(before, turn, "sent", prompt, expired),
    )
    if before and sent.reset == "none":
        received, sent = (structs.replace(seen, tokens=before.tokens) for seen in (received, sent))
    return ChainedPlan(prompt, profile, before, turn, system.line_ids if system else b"", received, sent)


def start_chain(plan: Plan, turn: Turn) -> Turn:
    """A planned turn, as a request that chains from it is to see it."""
    context = plan.context
    received, sent = (
        outline(_before_history(each, context.profile)) for each in (context.prompt, plan.draft.prompt)
    )
    # A key of ours only routes, and a chained request gets none.
    return structs.replace(
        turn, received=received, sent=sent, key=turn.client_key, entry=b"", direct_ends=(), compaction=""
    )


def _before_history(prompt: Prompt, profile: Profile) -> Prompt:
    dialect, nothing = prompt.dialect, Segments([])
    if dialect.chain_holds_set_up:
        return replace(prompt, tools=nothing, system=nothing, messages=nothing)
    # Instructions that are sent as a message join the history.
    field = [
        each
        for each in prompt.system[:1]
        if profile.instructions_cached and dialect.instructions_as_message(each.raw)
    ]
    return replace(prompt, system=Segments(field), messages=nothing)


def _settings(prompt: Prompt) -> bytes:
    return b"" if prompt.dialect.chain_holds_set_up else prompt.dialect.settings_digest(prompt)[:SHORT]
