"""The journal's entries, shaped as the admin API returns them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from msgspec.structs import asdict

from planners.diagnosis.findings import Opportunity
from proxy.journal.activity import Activity
from proxy.journal.explanation import describe, explain
from proxy.journal.opportunities import Entry, Example
from proxy.journal.sums import Cell
from proxy.journal.totals import NANO, Totals
from proxy.journal.wording import EDITS, TRIPS, cause, dollars, remedy
from proxy.report import Report

Row = dict[str, Any]

LISTED_OPPORTUNITIES = 5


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
        if cell.reason:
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


def opportunities(gains: Sequence[Entry], ranked: Sequence[Entry]) -> Row:
    priced = [entry.gain.saving for entry in gains if entry.gain.priced]
    return {
        "estimated_savings": sum(priced) / NANO if priced or not gains else None,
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
    return row | asdict(at) | {"estimated_savings": saving}


def conversations(activities: Sequence[Activity], limit: int) -> list[Row]:
    rows = []
    for group in _grouped([one for one in activities if one.conversation], "conversation")[:limit]:
        latest = next((one for one in group if not one.own), group[0])
        row = _row(group, latest, "conversation", "upstream", "model", "purpose", "prompt_tokens")
        rows.append(row)
    return rows


def usage(activities: Sequence[Activity], limit: int) -> list[Row]:
    names = ("upstream", "model", "purpose", "identity")
    return [_row(group, group[0], *names) for group in _grouped(activities, *names)[:limit]]


def conversation(reports: Sequence[Report]) -> Row:
    return {
        "tenant": reports[0].tenant,
        "conversation": reports[0].conversation,
        "totals": _sum(map(Totals.of, reports)),
        "turns": [plan(report) for report in reports],
    }


def audit(reports: Sequence[Report]) -> list[Row]:
    return [
        {
            "time": report.time,
            "plan": report.plan,
            **asdict(change),
            "action": EDITS.get(change.kind, change.kind),
            "why": TRIPS.get(change.reason, change.reason),
        }
        for report in reports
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
        "failed": bool(figures["failed"]),
        "estimated_savings": figures["estimated_savings"],
        "explanation": asdict(explain(report)),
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
