"""The journal's entries, shaped as the admin API returns them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal

from msgspec import to_builtins
from msgspec.structs import asdict

from planners.diagnosis.findings import Location, Opportunity
from planners.edits.model import Compaction
from proxy.journal.activity import Activity
from proxy.journal.conversations import Filter, History, total
from proxy.journal.diffs import mark_diff
from proxy.journal.explanation import describe, explain, name_place
from proxy.journal.failures import FAILURES, failure_kind
from proxy.journal.opportunities import Entry, Example, rank
from proxy.journal.search import Found
from proxy.journal.sums import FAILED, Cell
from proxy.journal.totals import NANO, Totals, failed
from proxy.journal.wording import EDITS, TRIPS, cause, dollars, remedy
from proxy.report import Report

Row = dict[str, Any]

Order = Literal["time", "cost", "miss_cost", "calls"]

LISTED_OPPORTUNITIES = 5
_BRIEF_FIELDS = (
    *("plan", "time", "own", "identity", "purpose", "model", "status", "ending", "reset", "received_reset"),
    *("lanes", "limits", "compaction", "cost", "miss_cost"),
)


def savings(cells: dict[Cell, Totals], times: range) -> Row:
    """Totals, a point for every step of `times`, and a row for each model and purpose."""
    points = dict.fromkeys(times, Totals())
    models: defaultdict[tuple[str, str, str], Totals] = defaultdict(Totals)
    for cell, totals in cells.items():
        time = cell.time // times.step * times.step
        if not cell.reason and time in points:
            points[time] += totals
            models[cell.upstream, cell.model, cell.purpose] += totals
    ranked = sorted(models.items(), key=lambda item: (item[1].cost, item[1].calls), reverse=True)
    return {
        "step": times.step,
        "totals": _sum(points.values()),
        "series": [{"time": time, **totals.figures()} for time, totals in points.items()],
        "models": [
            {"upstream": upstream, "model": model, "purpose": purpose, **totals.figures()}
            for (upstream, model, purpose), totals in ranked
        ],
    }


def misses(cells: dict[Cell, Totals]) -> list[Row]:
    causes: defaultdict[str, Totals] = defaultdict(Totals)
    for cell, totals in cells.items():
        if cell.reason and not cell.reason.startswith(FAILED):
            causes[cell.reason] += totals
    ranked = sorted(causes.items(), key=lambda item: (item[1].miss_cost, item[1].misses), reverse=True)
    return [
        {
            "reason": reason,
            **cause(reason)._asdict(),
            "misses": totals.misses,
            "prevented": totals.prevented,
            "estimated_cost": None if totals.unpriced and not totals.miss_cost else totals.miss_cost / NANO,
        }
        for reason, totals in ranked
    ]


def failures(cells: dict[Cell, Totals]) -> list[Row]:
    """The most frequent first."""
    statuses: defaultdict[str, Counter[int]] = defaultdict(Counter)
    for cell, totals in cells.items():
        if cell.reason.startswith(FAILED):
            _, kind, status = cell.reason.split(":")
            statuses[kind][int(status)] += totals.failed
    return [
        {"kind": kind, **FAILURES[kind]._asdict(), "calls": calls.total(), "statuses": sorted(calls)}
        for kind, calls in sorted(statuses.items(), key=lambda item: -item[1].total())
    ]


def tenant(name: str, cells: dict[Cell, Totals], gains: Sequence[Entry]) -> Row:
    return {
        "tenant": name,
        **_sum(totals for cell, totals in cells.items() if not cell.reason),
        "estimated_opportunities": opportunities(gains, [])["estimated_savings"],
    }


def opportunities(gains: Sequence[Entry], ranked: Sequence[Entry]) -> Row:
    priced = [entry.gain.saving for entry in gains if entry.gain.priced]
    return {
        "estimated_savings": sum(priced) / NANO if priced or not gains else None,
        "total": len(rank(list(gains))),
        "opportunities": [{"tenant": entry.tenant, **opportunity(entry)} for entry in ranked],
    }


def opportunity(entry: Entry) -> Row:
    subject, gain, examples, _ = entry
    return {
        **subject._asdict(),
        **remedy(subject.kind)._asdict(),
        "summary": describe(subject.kind, gain.calls, gain.tokens, examples[0].at if examples else None),
        "calls": gain.calls,
        "tokens": gain.tokens,
        "cost": gain.cost / NANO if gain.cost or gain.priced else None,
        "estimated_savings": gain.saving / NANO if gain.priced else None,
        "examples": [*map(example, examples)],
    }


def list_opportunities(rows: Sequence[Row], before_id: str = "prefixd explain") -> Iterator[str]:
    """The first rows of a ranking, as lines for a terminal."""
    for row in rows[:LISTED_OPPORTUNITIES]:
        saving = row["estimated_savings"]
        money = f"{dollars(saving)} of {dollars(row['cost'])} on " if saving else "On "
        yield f"- {money}{row['model']}. {row['summary']}"
        yield f"  {row['advice']}"
        yield from (f"  Example: {before_id} {one['plan']}" for one in row["examples"][:1])


def example(found: Example | Opportunity) -> Row:
    row = asdict(found)
    at, saving = row.pop("at"), row.pop("saving")
    return row | asdict(at) | {"place": name_place(at), "estimated_savings": saving}


def conversations(activities: Sequence[Activity], wanted: Filter, order: Order, page: slice) -> Row:
    """One page, with the models and the causes that there are to filter by."""
    listed = [one for one in activities if one.conversation]
    groups = [group for group in _grouped(listed, "conversation") if wanted.admits(group)]
    if order != "time":
        groups.sort(key=lambda group: getattr(total(group), order), reverse=True)
    reasons = sorted({reason for one in listed for reason in one.causes})
    return {
        "conversations": [*map(_conversation_row, groups[page])],
        "total": len(groups),
        "models": sorted({one.model for one in listed}),
        "causes": {reason: cause(reason).title for reason in reasons},
    }


def _conversation_row(group: Sequence[Activity]) -> Row:
    latest = next((one for one in group if not one.own), group[0])
    row = _row(group, latest, "conversation", "upstream", "model", "purpose", "prompt_tokens")
    return row | {"causes": dict(sum((Counter(one.causes) for one in group), Counter[str]()).most_common())}


def found(result: Found) -> Row:
    rows = [
        {name: getattr(history.reports[-1], name) for name in ("tenant", "conversation", "time")}
        | {name: getattr(history.notable(), name) for name in ("upstream", "model", "purpose")}
        | history.totals.figures()
        for history in result.conversations
    ]
    return {"plan": result.plan and plan(result.plan), "conversations": rows, "more": result.more}


def usage(activities: Sequence[Activity], limit: int) -> list[Row]:
    names = ("upstream", "model", "purpose", "identity")
    return [_row(group, group[0], *names) for group in _grouped(activities, *names)[:limit]]


def conversation(history: History, *, brief: bool) -> Row:
    reports, numbers, totals = history
    turns = map(_brief if brief else plan, reports)
    return {
        "tenant": reports[0].tenant,
        "conversation": reports[0].conversation,
        "totals": totals.figures(),
        "dropped": max(0, totals.calls - len(reports)),
        "notable": history.notable().plan,
        "turns": [turn | {"number": number} for turn, number in zip(turns, numbers, strict=True)],
    }


def digest(compaction: Compaction) -> Row:
    cut = compaction.cut
    return {
        "digest": cut.digest,
        "native": bool(compaction.items),
        "start": cut.start,
        "end": cut.end,
        "stubs": [{"message": stub.index, "text": stub.text} for stub in cut.stubs],
        "checkpoint": cut.checkpoint,
    }


def audit(history: History) -> list[Row]:
    return [
        {
            "time": report.time,
            "plan": report.plan,
            "number": number,
            **asdict(change),
            "action": EDITS.get(change.kind, change.kind),
            "why": TRIPS.get(change.reason, change.reason),
        }
        for report, number in zip(history.reports, history.numbers, strict=True)
        for change in report.changes
    ]


def plan(report: Report) -> Row:
    """Every field is spelled out, though the stored form leaves out defaults."""
    figures = Totals.of(report).figures()
    return {
        **asdict(report),
        "usage": asdict(report.usage),
        "changes": [asdict(change) for change in report.changes],
        "opportunities": [*map(example, report.opportunities)],
        "spans": [asdict(span) for span in report.spans],
        "place": name_place(Location(report.broke_lane, report.broke_segment, report.broke_line)),
        "marked_diff": to_builtins(mark_diff(report.diff)),
        "failed": bool(figures["failed"]),
        "failure": failure_kind(report) if failed(report) else None,
        "estimated_savings": figures["estimated_savings"],
        "explanation": asdict(explain(report)),
    }


def _brief(report: Report) -> Row:
    """Enough to list and to plot a call."""
    title = "" if report.reset == "none" else cause(report.reset).title
    return {name: getattr(report, name) for name in _BRIEF_FIELDS} | {
        "usage": asdict(report.usage),
        "failed": failed(report),
        "title": FAILURES[failure_kind(report)].title if failed(report) else title,
    }


def _grouped(activities: Iterable[Activity], *names: str) -> list[list[Activity]]:
    groups: defaultdict[tuple[str, ...], list[Activity]] = defaultdict(list)
    for one in activities:
        groups[one.tenant, *(getattr(one, name) for name in names)].append(one)
    return list(groups.values())


def _row(group: Sequence[Activity], latest: Activity, *names: str) -> Row:
    return {
        **{name: getattr(latest, name) for name in ("tenant", *names, "plan", "time")},
        "started": min(one.started for one in group),
        **_sum(one.totals for one in group),
    }


def _sum(totals: Iterable[Totals]) -> Row:
    return sum(totals, Totals()).figures()
