"""Conversations, put together from their running totals and from the calls that are still kept."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from proxy.journal import keys
from proxy.journal.activity import Activity
from proxy.journal.reader import Reader
from proxy.journal.totals import Totals, failed, missed
from proxy.report import Report


class History(NamedTuple):
    """One conversation. The journal drops its oldest calls of a day, but its totals count them all."""

    reports: list[Report]  # those kept, the oldest first
    numbers: list[int | None]  # of each among all of the client's calls, from 1; None for one of our own
    totals: Totals

    def notable(self) -> Report:
        """The call most worth explaining: the last that failed or missed, first requests aside."""
        asked = [report for report in self.reports if not report.own] or self.reports
        troubled = (
            one for one in reversed(asked) if failed(one) or (missed(one) and one.reset != "cold_start")
        )
        return next(troubled, asked[-1])


class Filter(NamedTuple):
    """Which conversations to list. An empty field lets all pass."""

    cause: str = ""
    model: str = ""
    failed: bool = False
    since: float = 0

    def admits(self, group: Sequence[Activity]) -> bool:
        return (
            group[0].time >= self.since
            and (not self.cause or any(self.cause in one.causes for one in group))
            and (not self.model or any(one.model == self.model for one in group))
            and (not self.failed or any(one.totals.failed for one in group))
        )


async def read_history(reader: Reader, tenant: str | None, conversation: str) -> History | None:
    if not (reports := await reader.turns(tenant, conversation)):
        return None
    counted = [one for one in await reader.activities(reports[0].tenant) if one.conversation == conversation]
    # Calls reach the store before the totals that count them.
    until = max((one.time for one in counted), default=0)
    running = total(counted) + sum((Totals.of(one) for one in reports if one.time > until), Totals())
    totals = running if running.calls >= len(reports) else sum(map(Totals.of, reports), Totals())
    return History(reports, _number(reports, counted, until), totals)


def total(activities: Iterable[Activity]) -> Totals:
    return sum((one.totals for one in activities), Totals())


def _number(reports: list[Report], counted: list[Activity], until: float) -> list[int | None]:
    asked = [one for one in counted if not one.own]
    dropped = sum((Counter(one.days) for one in asked), Counter[int]())
    dropped.subtract(_day(report.time) for report in reports if not report.own and report.time <= until)
    if not all(one.days for one in asked):  # the first release did not count by the day
        dropped = Counter({0: dropped.total() + sum(one.totals.calls for one in asked if not one.days)})
    numbers: list[int | None] = []
    kept = 0
    for report in reports:
        kept += not report.own
        earlier = sum(calls for day, calls in dropped.items() if day <= _day(report.time))
        numbers.append(None if report.own else max(earlier, 0) + kept)
    return numbers


def _day(time: float) -> int:
    return int(time) // keys.DAY
