"""Choose the cheapest cut that brings a history well below its guards."""

from bisect import bisect_right
from collections.abc import Sequence
from math import inf
from operator import itemgetter

from msgspec import Struct, structs

from planners.compaction.clipping import clip_largest
from planners.compaction.cut import Cut, Stub, Veto
from planners.compaction.digest.assembly import Budget, with_summary, write_digest
from planners.compaction.economy import LEAST_GAIN, TYPICAL_REMAINDER
from planners.compaction.exchanges import exchange_starts, opening_end
from planners.compaction.references import References
from planners.compaction.sizes import Size, size_after, size_of, total
from planners.compaction.stubs import stale_parts
from planners.compaction.tool_output import tool_outputs
from providers.content import Message

__all__ = ["Goal", "plan_cut", "with_summary"]

_TOO_SHORT = 3  # messages
_MIN_GAIN = 0.1  # of the prompt; less does not repay writing the cache again
_BYTES_PER_CHAR = 1.5

# Shares of the room that the guards leave beside the fixed input and the opening.
_STUBS_SUFFICE = 0.6
_TAIL, _LAST_REPLY, _NOTES, _WORDS = 0.15, 0.3, 0.25, 0.35
_LOADED_TOOLS = 0.15
_NOTES_OF_MIDDLE = 0.4  # and of what the notes stand for

# Tokens, however much room there is. A thrifty cut is one that no guard forced.
_MOST_TAIL, _THRIFTY_TAIL, _MOST_LAST_REPLY = 40_000, 1600, 8000
_MOST_NOTES, _MOST_WORDS = 18_000, 60_000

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
    tokens_per_char: float = 0.28  # calibrated for this conversation, as `Message.tokens` is
    archive_tools: tuple[str, ...] = ()  # with which the model can read the checkpoint
    recalled: tuple[tuple[int, Size], ...] = ()  # passages in order, each before a message; a cut drops them


def plan_cut(history: Sequence[Message], current: Cut | None, goal: Goal, checkpoint: str) -> Cut | Veto:
    """The cut to replace `current`, built from the client's own history and never from an earlier digest."""
    ladder = _Ladder(history, current, goal, checkpoint)
    short = len(history) <= _TOO_SHORT
    cut = ladder.clipped_to_fit(ladder.untouched if short else ladder.stubbed() or ladder.digested())
    if not ladder.gains_enough(cut):
        return Veto("too_short" if short else "small_gain")
    return cut if ladder.pays(cut) else Veto("not_cheaper")


def _bounds(goal: Goal, before: Size) -> tuple[Size, Size]:
    """The size to stay well below, and the size that must not be passed."""
    hard = Size(goal.window_tokens or inf, goal.hard_bytes or inf)
    limit = Size(goal.limit_tokens or inf, goal.limit_bytes or inf)
    if goal.reason == "overflow":
        # The provider has refused this prompt, whatever the estimates say of it.
        smaller = before * (1 - _MIN_GAIN)
        if before.bytes > hard.bytes * (1 - _MIN_GAIN):
            hard = hard.capped(Size(inf, smaller.bytes))
        elif not goal.window_tokens:
            limit = limit.capped(smaller)
        elif before.tokens <= hard.tokens:
            hard = hard.capped(Size(smaller.tokens, inf))
    return limit.capped(hard), hard


class _Ladder:
    """One history, measured against one goal."""

    def __init__(self, history: Sequence[Message], current: Cut | None, goal: Goal, checkpoint: str) -> None:
        self.history, self.current, self.goal, self.checkpoint = history, current, goal, checkpoint
        self.thrifty = goal.reason in ("economy", "resume", "manual")
        self.outputs = tool_outputs(history)
        self.start = opening_end(history)
        self.references = References(history)
        starts = exchange_starts(history, self.outputs, self.references.ties)
        self.starts = [self.start, *starts[bisect_right(starts, self.start) :]]
        # The provider reads nothing before the exchange that holds its own summary.
        self.read_from = self.starts[max(bisect_right(self.starts, self.references.summary or 0) - 1, 0)]
        self.digested_to = max(self.read_from, current.end if current and current.digest else 0)
        self.untouched = Cut(self.start, self.start, "", (), checkpoint)
        self.fixed = Size(goal.fixed_tokens, goal.fixed_bytes)
        self.kept = self.fixed + size_of(history[: self.start])
        self.before = self.size(current)
        self.limit, self.hard = _bounds(goal, self.before)
        # An opening that fills the window will be clipped, so there is always some room.
        self.room = (self.limit - self.kept).at_least(self.limit * 0.25)
        self.tail_start = self._tail_start()

    def size(self, cut: Cut | None) -> Size:
        recalled = self._recalled(cut.end if cut else 0, len(self.history))
        return self.fixed + recalled + size_after(self.history, cut, self.goal.tokens_per_char)

    def stubbed(self) -> Cut | None:
        """Step 1, if it is enough. What an earlier cut digested stays digested."""
        stubs = stale_parts(self.history, self.digested_to, self.tail_start, self.checkpoint)
        target = (self.kept + self.room * _STUBS_SUFFICE).capped(self.limit)
        if self.thrifty:
            target = target.capped(Size(self.kept.tokens + TYPICAL_REMAINDER, inf))
        digest = self.current.digest if self.current else ""
        trial = Cut(
            self.start, self.digested_to, digest, stubs, self.checkpoint, self._retained(self.digested_to)
        )
        if not ((stubs or self.read_from > self.start) and self.size(trial).within(target)):
            return None
        cut = self._cut_at(self.digested_to, stubs)
        return cut if self.size(cut).within(self.limit) and self.gains_enough(cut) else None

    def digested(self) -> Cut:
        """Step 2. The notes, and then the user's pastes, give way where that spares the newest messages."""
        cut, full = self._cut_at(self.tail_start), self.hard * _FULL
        if self.size(cut).within(full) or not self.size(structs.replace(cut, digest="")).within(full):
            return cut
        smaller = (self._cut_at(self.tail_start, (), *shares) for shares in ((0.4, 1), (0, 1), (0, 0.25)))
        return next((other for other in smaller if self.size(other).within(full)), cut)

    def clipped_to_fit(self, cut: Cut) -> Cut:
        """Step 4, if it is needed and can help. The last message is spared if others can give the room."""
        size, space = self.size(cut), self.hard - self.fixed
        if size.within(self.hard) or not self.fixed.within(self.hard):
            return cut
        over = size - (self.fixed + space * _AFTER_CLIPPING)
        excess = Size(
            over.tokens if size.tokens > self.hard.tokens else 0,
            over.bytes if size.bytes > self.hard.bytes else 0,
        )
        indexes = [*range(cut.start), *cut.retained, *range(cut.end, len(self.history))]
        if size_of(self.history[-1:]).within(space * 0.5):
            sparing = self._clipped(cut, indexes[:-1], excess)
            if self.size(sparing).within(self.hard * _FULL):
                return sparing
        return self._clipped(cut, indexes, excess)

    def gains_enough(self, cut: Cut) -> bool:
        gain = self.before - self.size(cut)
        if self.goal.reason == "overflow" or not self.before.within(self.hard):
            return gain.tokens > 0 or (gain.bytes > 0 and self.before.bytes > self.hard.bytes)
        if self.goal.reason == "bytes":
            return gain.bytes > self.before.bytes * _MIN_GAIN
        return gain.tokens > self.before.tokens * _MIN_GAIN

    def pays(self, cut: Cut) -> bool:
        """The economy rule has only guessed at what a cut would leave."""
        if self.goal.reason != "economy" or not self.before.within(self.limit):
            return True
        after = self.size(cut)
        rewrite = after - self.kept - size_of(self.history[-1:])
        return (self.before - after).tokens >= rewrite.tokens * LEAST_GAIN

    def _tail_start(self) -> int:
        """The newest exchange stays whatever its size, and those before it while they fit."""
        starts = [at for at in self.starts if self.digested_to <= at < len(self.history)]
        if not starts:
            return self.digested_to
        usual = (self.room * _TAIL).capped(Size(_THRIFTY_TAIL if self.thrifty else _MOST_TAIL, inf))
        # "Yes, do that" needs the reply that it answers.
        budget = usual.at_least((self.room * _LAST_REPLY).capped(Size(_MOST_LAST_REPLY, inf)))
        begin = starts.pop()
        tail = size_of(self.history[begin:]) + self._recalled(begin, len(self.history))
        for earlier in reversed(starts):
            if self.history[begin].role == "assistant":
                budget = usual
            tail += size_of(self.history[earlier:begin]) + self._recalled(earlier, begin)
            if not tail.within(budget):
                break
            begin = earlier
        return begin

    def _recalled(self, start: int, end: int) -> Size:
        """The passages that came back for these messages."""
        passages = self.goal.recalled
        first, last = (bisect_right(passages, at, key=itemgetter(0)) for at in (start, end))
        return total(size for _, size in passages[first:last])

    def _cut_at(self, end: int, stubs: tuple[Stub, ...] = (), notes: float = 1, words: float = 1) -> Cut:
        if end == self.start:
            return structs.replace(self.untouched, stubs=stubs)
        most_notes = min(_MOST_NOTES, size_of(self.history[self.start : end]).tokens * _NOTES_OF_MIDDLE)
        budget = Budget(
            words=int(self._chars(_WORDS, _MOST_WORDS) * words),
            notes=int(self._chars(_NOTES, most_notes) * notes),
            thrifty=self.thrifty,
        )
        retained = self._retained(end)
        digested = list(self.history)
        for index in (*range(self.start, self.read_from), *retained):
            digested[index] = Message(digested[index].role, ())
        digest = write_digest(
            digested, range(self.start, end), self.outputs, budget, self.checkpoint, self.goal.archive_tools
        )
        return Cut(self.start, end, digest, stubs, self.checkpoint, retained)

    def _retained(self, end: int) -> tuple[int, ...]:
        bounds = [*(at for at in self.starts if at < end), end]
        room = (self.room * _LOADED_TOOLS).capped(Size(_THRIFTY_TAIL if self.thrifty else _MOST_TAIL, inf))
        return self.references.retained(bounds, room)

    def _clipped(self, cut: Cut, indexes: list[int], excess: Size) -> Cut:
        return structs.replace(cut, stubs=clip_largest(self.history, indexes, excess, self.checkpoint))

    def _chars(self, share: float, most_tokens: float) -> float:
        room = self.room * share
        return min(min(room.tokens, most_tokens) / self.goal.tokens_per_char, room.bytes / _BYTES_PER_CHAR)
