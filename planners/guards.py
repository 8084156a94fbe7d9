"""The limits on a prompt's size, and whether one has been passed."""

from collections.abc import Iterable
from itertools import islice

from msgspec import Struct

from planners.compaction.economy import Outlook, worth_compacting
from planners.edits import Edits
from planners.situation import Situation
from planners.turn_making import lifetime_seconds
from providers.prompt import Segment

DEFAULT_PERCENT = 85
_REAL_GROWTH = 1.1
_MOST_CALLS = 500  # more say nothing new about how long a conversation will go on


class Limits(Struct, frozen=True):
    bytes: int
    percent: int | None  # in tokens
    tokens: int | None
    window: int | None
    refused_bytes: int | None

    @property
    def token_limit(self) -> int | None:
        return min(filter(None, (self.percent, self.tokens)), default=None)

    def tripped(self, tokens: int, size: int) -> str:
        if size > self.bytes:
            return "bytes"
        if self.percent and tokens > self.percent:
            return "percent"
        return "tokens" if self.tokens and tokens > self.tokens else ""

    def fits(self, tokens: int, size: int) -> bool:
        return tokens <= (self.window or tokens) and size < (self.refused_bytes or size + 1)

    def by_guard(self) -> dict[str, int]:
        guards = {"bytes": self.bytes, "percent": self.percent, "tokens": self.tokens}
        return {guard: limit for guard, limit in guards.items() if limit}


def limits(situation: Situation) -> Limits:
    policy, lesson, prompt = situation.policy, situation.lesson, situation.prompt
    # What the upstream itself has said overrules the price list, but not a smaller setting.
    window = min(filter(None, (policy.window, lesson.window)), default=situation.profile.window)
    if window and lesson.reserves_output:
        window = max(window - prompt.dialect.output_limit(prompt), window // 8)
    # An agent that compacts by itself never will if we go first, and its bodies would grow without end.
    stands_down = situation.hints.self_compacting and situation.hints.mode != "economy"
    percent = policy.max_percent or (None if stands_down else DEFAULT_PERCENT)
    return Limits(
        min(policy.max_bytes, int(lesson.refused_bytes * 0.85) if lesson.refused_bytes else policy.max_bytes),
        int(window * percent / 100) if window and percent else None,
        policy.max_tokens,
        window,
        lesson.refused_bytes,
    )


def thrift(situation: Situation, edits: Edits, tokens: int, scale: float, cold: bool) -> str:
    """In `economy` mode: `resume` or `economy` if a cut would lower the bill."""
    if situation.hints.mode != "economy" or situation.opens or situation.hints.purpose == "compaction":
        return ""
    if cold:
        return "resume" if tokens > situation.policy.resume_tokens else ""
    return "economy" if worth_compacting(_outlook(situation, edits, tokens, scale), situation.profile) else ""


def _outlook(situation: Situation, edits: Edits, tokens: int, scale: float) -> Outlook:
    prompt, messages, compaction = situation.prompt, situation.prompt.messages, edits.compaction
    opening = next(index for index, segment in enumerate(messages) if segment.role == "assistant")
    kept = round((prompt.fixed_tokens + _tokens(messages[:opening])) * scale)
    exchanges, end = [], len(messages)
    for start in islice(messages.exchanges(), _MOST_CALLS):
        exchanges.append(round(_tokens(messages[start:end]) * scale))
        end = start
        if compaction and start < compaction.archived:
            break
    return Outlook(
        tokens=tokens,
        kept_tokens=kept,
        exchanges=tuple(exchanges),
        reply_tokens=round(_tokens(s for s in messages[end:] if s.role == "assistant") * scale),
        remainder=max(compaction.tokens_after - kept - exchanges[-1], 1) if compaction else 0,
        long_lived=_is_long_lived(situation),
    )


def _is_long_lived(situation: Situation) -> bool:
    """Whether the client asks for the longer cache lifetime, or we do for it."""
    long, previous = situation.profile.long_lifetime, situation.lineage.previous
    ours = situation.policy.long_ttl and previous is not None and previous.pauses.long
    return long is not None and (
        ours or lifetime_seconds(situation.profile, situation.prompt) == long.seconds
    )


def _tokens(segments: Iterable[Segment]) -> int:
    return sum(segment.tokens for segment in segments)


def still_vetoed(situation: Situation, reason: str, tokens: int) -> bool:
    """A pass that gained nothing is tried again only after a new user message or real growth."""
    previous, messages = situation.lineage.previous, situation.prompt.messages
    if previous is None or not previous.vetoed_at or tokens > previous.vetoed_at * _REAL_GROWTH:
        return False
    new_user_message = any(segment.role == "user" for segment in messages[situation.lineage.reach :])
    return reason in ("economy", "resume") or not new_user_message
