"""Which messages point at which: results at their calls, and calls at the code or approval behind them."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence

from planners.compaction.sizes import Size, size_of
from providers.content import Message, Part


class References:
    """The references of one history. Ids may recur, so each names the nearest part before it that has it.

    Most are *ties*, which no cut may fall within. A call that runs in the background can be pointed at for
    much longer, so it does not hold up a cut: its exchange is retained instead.
    """

    def __init__(self, history: Sequence[Message]) -> None:
        self._history = history
        self.ties: dict[int, int] = {}  # for a message, the earliest one that it is tied to
        self.summary: int | None = None  # the message with the provider's newest compaction
        self._owners: dict[str, int] = {}
        self._background: set[str] = set()
        self._running: dict[str, int] = {}  # background calls that have not ended
        self._unanswered: dict[str, int] = {}  # calls that the provider has yet to answer
        self._wants: dict[int, set[int]] = defaultdict(set)  # what a message needs retained beside it
        self._loaders: list[tuple[int, tuple[str, ...]]] = []
        for index, message in enumerate(history):
            if message.role == "user":
                self._unanswered.clear()
            for part in message.parts:
                self._read(index, part)
        for index in self._unanswered.values():
            self._tie(len(history) - 1, index)

    def retained(self, bounds: Sequence[int], room: Size) -> tuple[int, ...]:
        """The messages that must outlast a cut of the exchanges between `bounds`.

        Those that load tools which the tail does not call are kept too, newest first, as far as `room` goes.
        """
        end, tail = bounds[-1], self._history[bounds[-1] :]
        called = {part.name for message in tail for part in message.parts if part.kind == "call"}
        wanted = [earlier for index, others in self._wants.items() if index >= end for earlier in others]
        wanted += [*self._running.values(), *([] if self.summary is None else [self.summary])]
        kept: set[int] = set()
        self._add_exchanges(kept, wanted, bounds)
        loaded: set[str] = set()
        for index, names in reversed(self._loaders):
            new = set(names) - loaded
            if new and bounds[0] <= index < end and index not in kept:
                at = bisect_right(bounds, index)
                left = room - size_of(self._history[bounds[at - 1] : bounds[at]])
                if called.isdisjoint(new) and not Size().within(left):
                    continue
                room = left
                self._add_exchanges(kept, [index], bounds)
            loaded |= new
        return tuple(sorted(index for index in kept if self._history[index].role != "system"))

    def _add_exchanges(self, kept: set[int], indexes: Iterable[int], bounds: Sequence[int]) -> None:
        pending = list(indexes)
        while pending:
            if bounds[0] <= (index := pending.pop()) < bounds[-1] and index not in kept:
                at = bisect_right(bounds, index)
                for member in range(bounds[at - 1], bounds[at]):
                    kept.add(member)
                    pending += self._wants.get(member, ())

    def _read(self, index: int, part: Part) -> None:
        for ref in (*part.needs, part.ref) if part.kind == "result" else part.needs:
            if ref in self._background:
                self._wants[index].add(self._owners[ref])
            elif ref in self._owners:  # a result whose call the client has dropped holds nothing together
                self._tie(index, self._owners[ref])
        if part.kind == "tools":
            self._loaders.append((index, part.provides))
        elif part.kind == "summary":
            self.summary = index
        elif part.kind == "result":
            self._read_result(index, part)
        else:
            for ref in (part.ref,) if part.kind == "call" else part.provides:
                self._owners[ref] = index
                (self._background.add if part.background else self._background.discard)(ref)
            if part.kind == "call" and (part.background or part.hosted):
                (self._running if part.background else self._unanswered)[part.ref] = index

    def _read_result(self, index: int, result: Part) -> None:
        self._unanswered.pop(result.ref, None)
        if result.background and result.ref in self._owners:
            self._background.add(result.ref)
            self._running[result.ref] = self._owners[result.ref]
        elif (call := self._running.pop(result.ref, None)) is not None:
            self._wants[call].add(index)  # or it would seem to be running still

    def _tie(self, later: int, earlier: int) -> None:
        self.ties[later] = min(earlier, self.ties.get(later, later))
