"""The distribution of the time between a conversation's requests, including those that never came."""

from bisect import bisect_left

from msgspec import Struct

GAPS_VERSION = 1
# Seconds. Lifetimes, and the times that keep-warm calls extend them to, fall on these edges.
EDGES = (270, 300, 570, 840, 1110, 1380, 1800, 2460, 3000, 3600, 5040, 6840, 10800, 21600, 43200)
_MEMORY = 4000  # older requests count for half each time this many have been counted


class Gaps(Struct, frozen=True, array_like=True):
    """What followed the replies of one kind."""

    replies: float = 0
    returns: tuple[float, ...] = (0,) * len(EDGES)  # those followed within each edge, and not the one before

    @property
    def endings(self) -> float:
        """Replies that nothing followed within any lifetime, or not yet."""
        return max(0, self.replies - sum(self.returns))

    def between(self, low: float, high: float) -> float:
        return sum(count for edge, count in zip(EDGES, self.returns, strict=True) if low < edge <= high)

    def with_return(self, seconds: float) -> "Gaps":
        index = bisect_left(EDGES, seconds)
        return Gaps(self.replies, tuple(count + (n == index) for n, count in enumerate(self.returns)))

    def scaled(self, factor: float) -> "Gaps":
        return Gaps(self.replies * factor, tuple(count * factor for count in self.returns))


class GapStats(Struct, frozen=True):
    """A tool's result comes sooner than a person's answer, so the two are counted apart."""

    version: int = GAPS_VERSION
    after_text: Gaps = Gaps()
    after_call: Gaps = Gaps()
    growth: float = 0  # the tokens that all returning requests added

    @property
    def replies(self) -> float:
        return self.after_text.replies + self.after_call.replies

    @property
    def endings(self) -> float:
        return self.after_text.endings + self.after_call.endings

    def after(self, calls_tool: bool) -> Gaps:
        return self.after_call if calls_tool else self.after_text

    def with_reply(self, calls_tool: bool) -> "GapStats":
        weight = 0.5 if self.replies >= _MEMORY else 1
        text, call = self.after_text.scaled(weight), self.after_call.scaled(weight)
        text, call = (
            Gaps(text.replies + (not calls_tool), text.returns),
            Gaps(call.replies + calls_tool, call.returns),
        )
        return GapStats(self.version, text, call, self.growth * weight)

    def with_return(self, called_tool: bool, seconds: float, added_tokens: float) -> "GapStats":
        gaps = self.after(called_tool).with_return(seconds)
        text, call = (self.after_text, gaps) if called_tool else (gaps, self.after_call)
        return GapStats(self.version, text, call, self.growth + added_tokens)
