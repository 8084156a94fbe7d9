"""The limits on a prompt's size, and whether one has been passed."""

from itertools import islice

from msgspec import Struct

from planners.compaction.economy import Outlook, worth_compacting
from planners.edits import Edits
from planners.situation import Situation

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
    prompt, compaction = situation.prompt, edits.compaction
    if situation.hints.mode != "economy" or situation.opens or situation.hints.purpose == "compaction":
        return ""
    if cold:
        return "resume" if tokens > situation.policy.resume_tokens else ""
    opening = next(index for index, segment in enumerate(prompt.messages) if segment.role == "assistant")
    kept = prompt.fixed_tokens + sum(segment.tokens for segment in prompt.messages[:opening])
    outlook = Outlook(
        tokens=tokens,
        kept_tokens=round(kept * scale),
        calls=sum(1 for _ in islice(prompt.messages.exchanges(), _MOST_CALLS)),
        calls_since_cut=calls_since(situation, compaction.archived) if compaction else 0,
        tokens_after_cut=compaction.tokens_after if compaction else 0,
        cold=False,
    )
    return "economy" if worth_compacting(outlook, situation.profile) else ""


def calls_since(situation: Situation, length: int) -> int:
    calls = 0
    for start in situation.prompt.messages.exchanges():
        if start < length:
            break
        calls += 1
    return calls


def still_vetoed(situation: Situation, reason: str, tokens: int) -> bool:
    """A pass that gained nothing is tried again only after a new user message or real growth."""
    previous, messages = situation.lineage.previous, situation.prompt.messages
    if previous is None or not previous.vetoed_at or tokens > previous.vetoed_at * _REAL_GROWTH:
        return False
    new_user_message = any(segment.role == "user" for segment in messages[situation.lineage.reach :])
    return reason in ("economy", "resume") or not new_user_message
