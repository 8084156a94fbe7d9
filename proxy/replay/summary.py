"""The figures of a replay. The table, `--json` and the HTML report all show these."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from proxy.journal import views
from proxy.journal.opportunities import Ranking
from proxy.replay.runner import MODES, WAYS, Replayed


class Totals(Struct):
    """Of calls that were sent one way."""

    bill: float
    ratio: float | None  # to the direct bill
    estimated_ratio: float | None  # what the proxy, which never sees the direct bill, would have reported
    hit_rate: float | None
    cache_read: int
    cache_write: int
    plain: int
    output: int
    resets: dict[str, int]
    compactions: int
    refused: int


class Group(Struct):
    name: str
    model: str
    calls: int
    ways: dict[str, Totals]


class Summary(Struct):
    source: str
    calls: int
    seconds: int
    ways: dict[str, Totals]
    notes: list[str]
    conversations: list[Group]
    opportunities: list[views.Row]  # what `plan` mode left unsaved


def summarise(source: str, replayed: Sequence[Replayed], notes: list[str]) -> Summary:
    groups = [
        Group(name, turns[0].call.model, len(turns), compared(turns))
        for name, turns in by_conversation(replayed).items()
    ]
    groups.sort(key=lambda group: -group.ways["direct"].bill)
    return Summary(
        source,
        len(replayed),
        round(replayed[-1].call.time),
        compared(replayed),
        notes,
        groups,
        _opportunities(replayed),
    )


def by_conversation(replayed: Sequence[Replayed]) -> dict[str, list[Replayed]]:
    """Where the file names no conversations, they are those that planning recognised."""
    groups: dict[str, list[Replayed]] = defaultdict(list)
    names: dict[str, str] = {}
    for each in replayed:
        report, here = each.results[MODES[0]].report, f"from line {each.call.line}"
        recognised = names.setdefault(report.conversation, here) if report and report.conversation else here
        groups[each.call.label or recognised].append(each)
    return groups


def compared(replayed: Sequence[Replayed]) -> dict[str, Totals]:
    return {way: _totals(replayed, way) for way in WAYS}


def reset_of(each: Replayed, way: str) -> str:
    """Planning also observes each request as it was received, which is how it would have gone direct."""
    report = each.results[way if way in MODES else MODES[0]].report
    if report is None or each.results[way].usage is None:
        return "none"
    return report.reset if way in MODES else report.received_reset


def _opportunities(replayed: Sequence[Replayed]) -> list[views.Row]:
    """A replay's plan ids lead nowhere, so an example is named by its line in the file."""
    ranking = Ranking()
    for each in replayed:
        if report := each.results[MODES[0]].report:
            ranking.add(replace(report, plan=f"line {each.call.line}", time=each.call.time))
    return [*map(views.opportunity, ranking.entries())]


def _totals(replayed: Sequence[Replayed], way: str) -> Totals:
    results = [each.results[way] for each in replayed]
    usages = [result.usage for result in results if result.usage]
    reports = [result.report for result in results if result.report]
    bill, read = sum(result.dollars for result in results), sum(usage.cache_read for usage in usages)
    resets = Counter(reset_of(each, way) for each in replayed)
    return Totals(
        bill=round(bill, 6),
        ratio=_share(bill, sum(each.results["direct"].dollars for each in replayed)),
        estimated_ratio=_share(sum(r.cost or 0 for r in reports), sum(r.direct_cost or 0 for r in reports)),
        hit_rate=_share(read, sum(usage.input for usage in usages)),
        cache_read=read,
        cache_write=sum(usage.cache_write for usage in usages),
        plain=sum(usage.plain for usage in usages),
        output=sum(usage.output for usage in usages),
        resets={reason: count for reason, count in resets.most_common() if reason != "none"},
        compactions=sum(report.compacted for report in reports),
        refused=len(results) - len(usages),
    )


def _share(part: float, whole: float) -> float | None:
    return round(part / whole, 4) if whole else None
