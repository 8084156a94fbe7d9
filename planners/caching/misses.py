"""Compare a request with the one before it in its conversation, and name the first cause of a miss."""

from itertools import chain
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from planners.context import PlanContext
from planners.conversation.matching import Match
from planners.conversation.turn import SHORT, Outline, Turn, count_shared, short_digests
from planners.draft import Draft
from providers.prompt import Prompt
from providers.util.hashing import digest

Side = Literal["received", "sent"]


class Observation(Struct, frozen=True):
    """How a prompt compares with the one before it."""

    reset: str
    tokens: int = 0  # in common, by our own count
    size: int = 0
    messages: int = 0
    lane: str = ""  # where the first differing segment is
    segment: int | None = None
    settings: tuple[str, ...] = ()  # those that changed, if that is the reset


def observe(before: Turn | None, now: Turn, side: Side, prompt: Prompt, expired: bool) -> Observation:
    """`prompt` is the one that `now` outlines on that side."""
    if not now.caching:
        return Observation("cache_disabled")
    if before is None:
        return Observation("cold_start")
    for reset, changed in (
        ("provider_changed", before.upstream != now.upstream),
        ("model_changed", before.model != now.model),
        ("projection_changed", before.dialect != now.dialect),
        ("cache_enabled", not before.caching),
    ):
        if changed:
            return Observation(reset)
    old: Outline = getattr(before, side)
    new: Outline = getattr(now, side)
    common = _common(old, new, prompt, before.provisional if side == "sent" else None)
    key_changed = before.key != now.key if side == "sent" else before.client_key != now.client_key
    reasons = (
        ("stable_changed", old.system != new.system),
        ("tools_changed", old.tools != new.tools),
        ("compaction", side == "sent" and before.compaction != now.compaction and bool(now.compaction)),
        ("message_prefix_changed", bool(common.lane)),
        ("cache_key_changed", key_changed),
        ("settings_changed", before.settings != now.settings),
        ("ttl_expired", expired),
    )
    reset = next((reason for reason, holds in reasons if holds), "none")
    if key_changed:
        return Observation(reset, lane=common.lane, segment=common.segment)
    settings = _changed_settings(before, now) if reset == "settings_changed" else ()
    return Observation(
        reset, common.tokens, common.size, common.messages, common.lane, common.segment, settings
    )


def observe_slide(own: Prompt, held: Prompt) -> Observation:
    """What the client's own prompt had in common with the one before, whose dropped messages we hold."""
    same = count_shared(short_digests(held.messages[: len(own.messages)]), own.messages.segments)
    size = own.prefix_tools.size + own.system.size + own.messages.size_before(same)
    tokens = own.fixed_tokens + own.messages.tokens_before(same)
    return Observation("message_prefix_changed", tokens, size, same, "messages", same)


def as_last_seen(match: Match) -> Turn | None:
    """The turn to compare with. A rewritten history matches an old one, whose other traits are stale."""
    previous, latest = match.previous, match.latest
    if previous is None or latest is None or latest.time <= previous.time:
        return previous
    return replace(
        latest,
        received=replace(previous.received, tools=latest.received.tools, system=latest.received.system),
        sent=replace(previous.sent, tools=latest.sent.tools, system=latest.sent.system),
        compaction=previous.compaction,
        unanswered_reset=previous.unanswered_reset,
    )


def compute_epoch(context: PlanContext, draft: Draft) -> bytes:
    """It changes exactly when a prompt stops being a continuation of the one before."""
    sent, compaction = draft.prompt, draft.edits.compaction
    fields: dict[str, str | bytes] = {
        "provider": context.upstream,
        "model": context.model,
        "dialect": sent.dialect.name,
        "system": sent.system.digests,
        "tools": sent.prefix_tools.digests,
        "caller": context.hints.epoch,
        "client_compaction": context.match.generation,
        "compaction": compaction.id if compaction else "",
    }
    return digest(*chain.from_iterable(fields.items()))


def _changed_settings(before: Turn, now: Turn) -> tuple[str, ...]:
    old, new = before.each_setting, now.each_setting
    if old is None or new is None:
        return ()
    return tuple(name for name in new | old if old.get(name) != new.get(name))


def _common(old: Outline, new: Outline, prompt: Prompt, provisional: int | None) -> Observation:
    tools, system, messages = prompt.prefix_tools, prompt.system, prompt.messages
    if old.tools != new.tools:
        same = count_shared(old.tools, tools.segments)
        return Observation("", tools.tokens_before(same), tools.size_before(same), 0, "tools", same)
    if old.system != new.system:
        same = count_shared(old.system, system.segments)
        tokens, size = tools.tokens + system.tokens_before(same), tools.size + system.size_before(same)
        return Observation("", tokens, size, 0, "stable", same)
    same = old.shared_messages(messages)
    tokens = prompt.fixed_tokens + messages.tokens_before(same)
    size = tools.size + system.size + messages.size_before(same)
    if same == old.count or (provisional is not None and provisional <= same):
        return Observation("", tokens, size, same)
    return Observation("", tokens, size, same, "messages", same)


def departed_digest(old: Outline, lane: str, segment: int) -> bytes:
    """The short digest of the segment that stood where the prefix broke; empty if it is not known."""
    digests = {"tools": old.tools, "stable": old.system}.get(lane, old.newest)
    index = segment - old.settled if lane == "messages" else segment
    return digests[index * SHORT : (index + 1) * SHORT] if index >= 0 else b""
