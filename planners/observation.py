"""Compare a request with the one before it in its conversation, and name the first cause of a miss."""

from typing import Literal

from msgspec import Struct

from planners.turn import SHORT, Outline, Turn, shared
from providers.prompt import Prompt

Side = Literal["received", "sent"]


class Observation(Struct, frozen=True):
    reset: str
    tokens: int = 0  # in common, by our own count
    size: int = 0
    messages: int = 0
    lane: str = ""  # where the first differing segment is
    segment: int | None = None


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
    common = _common(old, new, prompt, before.provisional if side == "sent" else 0)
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
    return Observation(reset, common.tokens, common.size, common.messages, common.lane, common.segment)


def _common(old: Outline, new: Outline, prompt: Prompt, provisional: int) -> Observation:
    tools, system, messages = prompt.prefix_tools, prompt.system, prompt.messages
    if old.tools != new.tools:
        same = shared(old.tools, tools.segments)
        return Observation("", tools.tokens_before(same), tools.size_before(same), 0, "tools", same)
    if old.system != new.system:
        same = shared(old.system, system.segments)
        tokens, size = tools.tokens + system.tokens_before(same), tools.size + system.size_before(same)
        return Observation("", tokens, size, 0, "stable", same)
    same = old.shared_messages(messages)
    tokens = prompt.fixed_tokens + messages.tokens_before(same)
    size = tools.size + system.size + messages.size_before(same)
    if same == old.count or 0 < provisional <= same:
        return Observation("", tokens, size, same)
    return Observation("", tokens, size, same, "messages", same)


def departed_digest(old: Outline, lane: str, segment: int) -> bytes:
    """The short digest of the segment that stood where the prefix broke; empty if it is not known."""
    trace = {"tools": old.tools, "stable": old.system}.get(lane, old.newest)
    index = segment - old.settled if lane == "messages" else segment
    return trace[index * SHORT : (index + 1) * SHORT] if index >= 0 else b""
