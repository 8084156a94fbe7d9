"""The figures of a replay. The table, `--json` and the HTML report all show these."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import inf

from msgspec import Struct
from msgspec.structs import replace

from providers.replies.usage import Usage
from proxy.journal import views
from proxy.journal.opportunities import Ranking
from proxy.replay.choices import OPTIONS
from proxy.replay.modes import Result
from proxy.replay.runner import MODES, WAYS, Replayed

CONVERSATIONS_PLOTTED = 50

Turn = tuple[int, int, int, str]  # tokens read, written and plain; its reset, or `refused`


class Totals(Struct):
    """Of calls that were sent one way."""

    bill: float
    ratio: float | None  # to the direct bill
    answered_ratio: float | None  # the same, over the calls that were answered both ways
    answered_direct_bill: float  # of those calls
    saved: float  # on them
    pause_savings: float  # the part of that which the proxy would put down to its cover for pauses
    estimated_ratio: float | None  # what the proxy, which never sees the direct bill, would have reported
    hit_rate: float | None
    cache_read: int
    cache_write: int
    plain: int
    output: int
    resets: dict[str, int]
    compactions: int
    refused: int


class Recorded(Struct):
    """The usage in agents' logs, at the same prices."""

    bill: float
    hit_rate: float | None
    input: int


class Group(Struct):
    name: str
    model: str
    calls: int
    ways: dict[str, Totals]
    recorded: Recorded | None


class Advice(Struct):
    """On one mode or option."""

    name: str
    saved: float  # by a mode, against direct; by an option, against `plan` without it
    verdict: str
    does: str
    gives_up: str
    command: str


class Summary(Struct):
    source: str
    calls: int
    seconds: int
    headline: list[str]
    ways: dict[str, Totals]
    recorded: Recorded | None
    advice: list[Advice]
    notes: list[str]
    conversations: list[Group]
    opportunities: list[views.Row]  # what `plan` mode left unsaved


@dataclass(slots=True)
class _Bills:
    """Two bills, over the calls that were answered both ways. A refusal costs nothing, and is no saving."""

    bill: float = 0.0
    other: float = 0.0

    def add(self, result: Result, other: Result) -> None:
        if result.usage and other.usage:
            self.bill, self.other = self.bill + result.bill, self.other + other.bill

    @property
    def saved(self) -> float:
        return round(self.other - self.bill, 6)


@dataclass(slots=True)
class _Sums:
    bill: float = 0.0
    answered: _Bills = field(default_factory=_Bills)
    estimated: _Bills = field(default_factory=_Bills)
    pause_savings: float = 0.0
    read: int = 0
    written: int = 0
    plain: int = 0
    output: int = 0
    compactions: int = 0
    refused: int = 0
    resets: Counter[str] = field(default_factory=Counter)

    def add(self, result: Result, direct: Result, reset: str) -> None:
        usage = result.usage or Usage()
        self.bill += result.bill
        self.answered.add(result, direct)
        self.read, self.written = self.read + usage.cache_read, self.written + usage.cache_write
        self.plain, self.output = self.plain + usage.plain, self.output + usage.output
        self.refused += result.usage is None
        self.resets[reset] += 1
        if report := result.report:
            self.compactions += report.compacted
            self.estimated.bill += (report.cost or 0) + result.keep_warm_dollars
            self.estimated.other += report.direct_cost or 0
            self.pause_savings += report.pause_savings - result.keep_warm_dollars

    @property
    def input(self) -> int:
        return self.read + self.written + self.plain

    def totals(self, direct_bill: float) -> Totals:
        return Totals(
            bill=round(self.bill, 6),
            ratio=_share(self.bill, direct_bill),
            answered_ratio=_share(self.answered.bill, self.answered.other),
            answered_direct_bill=round(self.answered.other, 6),
            saved=self.answered.saved,
            pause_savings=round(self.pause_savings, 6),
            estimated_ratio=_share(self.estimated.bill, self.estimated.other),
            hit_rate=_share(self.read, self.input),
            cache_read=self.read,
            cache_write=self.written,
            plain=self.plain,
            output=self.output,
            resets={reason: count for reason, count in self.resets.most_common() if reason != "none"},
            compactions=self.compactions,
            refused=self.refused,
        )


class Tally:
    """The sums of some calls, for each way."""

    def __init__(self, model: str = "") -> None:
        self.model, self.calls = model, 0
        self._ways, self._logged = {way: _Sums() for way in WAYS}, _Sums()

    def add(self, each: Replayed) -> None:
        self.calls += 1
        for way, sums in self._ways.items():
            sums.add(each.results[way], each.results["direct"], reset_of(each, way))
        if logged := each.call.logged:
            self._logged.add(Result(logged.usage, each.logged_dollars or 0), Result(), "none")

    @property
    def direct_bill(self) -> float:
        return self._ways["direct"].bill

    def ways(self) -> dict[str, Totals]:
        return {way: sums.totals(self.direct_bill) for way, sums in self._ways.items()}

    def recorded(self) -> Recorded | None:
        sums = self._logged
        return (
            Recorded(round(sums.bill, 6), _share(sums.read, sums.input), sums.input) if sums.input else None
        )


class Figures:
    """Adds up batches of replayed calls, and keeps little of each."""

    def __init__(self) -> None:
        self.total = Tally()
        self.options = {option.name: _Bills() for option in OPTIONS}  # `plan`, and it the other way
        self.tried: set[str] = set()
        self.bills = {way: array("d") for way in WAYS}  # of each call
        self.turns: dict[str, dict[str, list[Turn]]] = defaultdict(lambda: {way: [] for way in WAYS})
        self.first, self.last = inf, -inf  # the times of those calls
        self._conversations: dict[str, Tally] = {}
        self._ranking = Ranking()

    def add(self, replayed: Sequence[Replayed], start: float) -> None:
        names: dict[str, str] = {}
        for each in replayed:
            name = _conversation_of(each, names)
            if name not in self._conversations:
                self._conversations[name] = Tally(each.call.model)
            self._conversations[name].add(each)
            self.total.add(each)
            self.first, self.last = (
                min(self.first, start + each.call.time),
                max(self.last, start + each.call.time),
            )
            if report := each.results[MODES[0]].report:  # its id leads nowhere, so its place stands for it
                self._ranking.add(replace(report, plan=str(each.call.place), time=each.call.time))
            for way in WAYS:
                self.bills[way].append(each.results[way].bill)
                self.turns[name][way].append(_turn(each, way))
            for option in self.options.keys() & each.results.keys():
                self.options[option].add(each.results[MODES[0]], each.results[option])
                self.tried.add(option)
        for name in self._costliest()[CONVERSATIONS_PLOTTED:]:
            self.turns.pop(name, None)

    def groups(self) -> list[Group]:
        tallies = ((name, self._conversations[name]) for name in self._costliest())
        return [Group(name, each.model, each.calls, each.ways(), each.recorded()) for name, each in tallies]

    def opportunities(self) -> list[views.Row]:
        return [*map(views.opportunity, self._ranking.entries())]

    def _costliest(self) -> list[str]:
        return sorted(self._conversations, key=lambda name: -self._conversations[name].direct_bill)


def reset_of(each: Replayed, way: str) -> str:
    """Planning also observes each request as it was received, which is how it would have gone direct."""
    report = each.results[way if way in MODES else MODES[0]].report
    if report is None or each.results[way].usage is None:
        return "none"
    return report.reset if way in MODES else report.received_reset


def _conversation_of(each: Replayed, names: dict[str, str]) -> str:
    """Where the file names no conversations, they are those that planning recognised."""
    report, here = each.results[MODES[0]].report, f"from {each.call.place}"
    recognised = names.setdefault(report.conversation, here) if report and report.conversation else here
    return each.call.label or recognised


def _turn(each: Replayed, way: str) -> Turn:
    if usage := each.results[way].usage:
        return usage.cache_read, usage.cache_write, usage.plain, reset_of(each, way)
    return 0, 0, 0, "refused"


def _share(part: float, whole: float) -> float | None:
    return round(part / whole, 4) if whole else None
