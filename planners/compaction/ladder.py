"""Choose the cheapest cut that brings a history well below its guards."""

from collections.abc import Sequence
from math import inf

from msgspec import Struct, structs

from planners.compaction.clipping import clip_largest
from planners.compaction.cut import Cut, Stub, Veto
from planners.compaction.digest import Budget, with_summary, write_digest
from planners.compaction.economy import NOTES_TOKENS, TAIL_TOKENS
from planners.compaction.exchanges import exchange_starts, opening_end
from planners.compaction.sizes import Size, size_after, size_of
from planners.compaction.stubs import stale_parts
from planners.compaction.voices import tool_outputs
from providers.content import Message

__all__ = ["Goal", "plan_cut", "with_summary"]

_TOO_SHORT = 3  # messages
_MIN_GAIN = 0.1  # of the prompt; less does not repay writing the cache again
_BYTES_PER_CHAR = 1.5

# Shares of the room that a guard leaves beside the fixed input and the opening.
_STUBS_SUFFICE = 0.6
_TAIL, _NOTES, _WORDS = 0.15, 0.25, 0.35
_MOST_TAIL, _MOST_NOTES, _MOST_WORDS = 40_000, 16_000, 60_000  # tokens, however wide the window

# Shares of the window.
_FULL = 0.97  # sizes are estimates
_AFTER_CLIPPING = 0.7  # leaves room for the next turns


class Goal(Struct, frozen=True):
    reason: str  # bytes, percent, tokens, overflow, economy, resume or manual
    fixed_tokens: int  # instructions and tools, which no cut touches
    fixed_bytes: int
    limit_tokens: int | None  # the guards that apply
    limit_bytes: int | None
    window_tokens: int | None  # what must fit; only this or `hard_bytes` permits clipping recent texts
    hard_bytes: int | None = None  # a size that the upstream is known to refuse
    tokens_per_char: float = 0.28


def plan_cut(history: Sequence[Message], current: Cut | None, goal: Goal, checkpoint: str) -> Cut | Veto:
    """The cut to replace `current`. It is built from the client's own history, never from an earlier digest."""
    ladder = _Ladder(history, current, goal, checkpoint)
    short = len(history) <= _TOO_SHORT
    cut = ladder.untouched if short else ladder.stubbed() or ladder.digested()
    if not ladder.size(cut).within(ladder.hard):
        cut = ladder.clipped(cut)
    if ladder.gains_enough(cut):
        return cut
    return Veto("too_short" if short else "small_gain")


class _Ladder:
    """One history, measured against one goal."""

    def __init__(self, history: Sequence[Message], current: Cut | None, goal: Goal, checkpoint: str) -> None:
        self.history, self.current, self.goal, self.checkpoint = history, current, goal, checkpoint
        self.fixed = Size(goal.fixed_tokens, goal.fixed_bytes)
        self.before = self.size(current)
        self.hard = Size(goal.window_tokens or inf, (goal.hard_bytes or inf) - 1)
        self.limit = Size(goal.limit_tokens or inf, goal.limit_bytes or inf).capped(self.hard)
        if goal.reason == "overflow" and self.before.within(self.hard):
            # The provider has refused what seemed to fit, so the estimate is too low.
            self.limit = self.limit.capped(self.before)
            if goal.window_tokens:
                self.hard = Size(self.before.tokens * (1 - _MIN_GAIN), self.hard.bytes)
        self.start = opening_end(history)
        self.digested_to = max(self.start, current.end if current else 0)
        self.untouched = Cut(self.start, self.start, "", (), checkpoint)
        self.outputs = tool_outputs(history)
        self.kept = self.fixed + size_of(history[: self.start])
        # An opening that fills the window will be clipped, so there is always some room.
        room, least = self.limit - self.kept, self.limit * 0.25
        self.room = Size(max(room.tokens, least.tokens), max(room.bytes, least.bytes))
        self.thrifty = goal.reason in ("economy", "resume", "manual")
        self.tail_start = self._tail_start()

    def size(self, cut: Cut | None) -> Size:
        return self.fixed + size_after(self.history, cut, self.goal.tokens_per_char)

    def stubbed(self) -> Cut | None:
        """Step 1, if it is enough. What an earlier cut digested stays digested."""
        stubs = stale_parts(self.history, self.digested_to, self.tail_start, self.checkpoint)
        digest = self.current.digest if self.current else ""
        target = (self.kept + self.room * _STUBS_SUFFICE).capped(self.limit)
        if self.thrifty:
            target = target.capped(Size(self.kept.tokens + TAIL_TOKENS + NOTES_TOKENS, inf))
        cut = Cut(self.start, self.digested_to, digest, stubs, self.checkpoint)
        if not (stubs and self.size(cut).within(target) and self.gains_enough(cut)):
            return None
        return self._cut_at(self.digested_to, stubs)

    def digested(self) -> Cut:
        """Step 2. The notes, then the user's pastes, give way if that spares the newest messages."""
        cut = self._cut_at(self.tail_start)
        for notes, words in ((0.5, 1), (0.1, 1), (0, 0.25)):
            if self.size(cut).within(self.hard * _FULL):
                return cut
            smaller = self._cut_at(self.tail_start, notes=notes, words=words)
            if self.size(smaller).within(self.hard * _FULL):
                return smaller
        return cut

    def clipped(self, cut: Cut) -> Cut:
        """Step 4. The last message is spared if clipping the others leaves it room."""
        over = self.size(cut) - self.hard
        target = self.fixed + (self.hard - self.fixed) * _AFTER_CLIPPING
        excess = self.size(cut) - Size(
            target.tokens if over.tokens > 0 else inf, target.bytes if over.bytes > 0 else inf
        )
        indexes = [*range(cut.start), *range(cut.end, len(self.history))]
        if size_of(self.history[-1:]).within((self.hard - self.fixed) * 0.5):
            sparing = structs.replace(
                cut, stubs=clip_largest(self.history, indexes[:-1], excess, self.checkpoint)
            )
            if self.size(sparing).within(self.hard * _FULL):
                return sparing
        return structs.replace(cut, stubs=clip_largest(self.history, indexes, excess, self.checkpoint))

    def gains_enough(self, cut: Cut) -> bool:
        gain = self.before - self.size(cut)
        if self.goal.reason == "overflow" or not self.before.within(self.hard):
            return gain.tokens > 0 or gain.bytes > 0
        if self.goal.reason == "bytes":
            return gain.bytes > self.before.bytes * _MIN_GAIN
        return gain.tokens > self.before.tokens * _MIN_GAIN

    def _tail_start(self) -> int:
        """The newest exchange stays whatever its size, and those before it while they fit."""
        budget = (self.room * _TAIL).capped(Size(TAIL_TOKENS if self.thrifty else _MOST_TAIL, inf))
        starts = [at for at in exchange_starts(self.history, self.outputs) if at >= self.digested_to]
        if not starts:
            return self.digested_to
        begin = starts.pop()
        tail = size_of(self.history[begin:])
        while starts and (tail := tail + size_of(self.history[starts[-1] : begin])).within(budget):
            begin = starts.pop()
        return begin

    def _cut_at(self, end: int, stubs: tuple[Stub, ...] = (), notes: float = 1, words: float = 1) -> Cut:
        if end == self.start:
            return structs.replace(self.untouched, stubs=stubs)
        budget = Budget(
            words=int(self._chars(_WORDS, _MOST_WORDS) * words),
            notes=int(self._chars(_NOTES, NOTES_TOKENS if self.thrifty else _MOST_NOTES) * notes),
        )
        digest = write_digest(self.history, self.start, end, self.outputs, budget, self.checkpoint)
        return Cut(self.start, end, digest, stubs, self.checkpoint)

    def _chars(self, share: float, most_tokens: int) -> float:
        room = self.room * share
        return min(min(room.tokens, most_tokens) / self.goal.tokens_per_char, room.bytes / _BYTES_PER_CHAR)
