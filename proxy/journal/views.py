"""The journal's entries, shaped as the admin API returns them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from msgspec.structs import asdict

from proxy.journal.activity import Activity
from proxy.journal.explanation import explain
from proxy.journal.sums import Cell
from proxy.journal.totals import NANO, Totals
from proxy.journal.wording import EDITS, TRIPS, cause
from proxy.report import Report

Row = dict[str, Any]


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
