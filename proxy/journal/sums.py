"""Totals by minute and by hour. They are added up in process, then added to the store's counters."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import asdict

from proxy.journal import keys
from proxy.journal.failures import failure_kind
from proxy.journal.opportunities import OTHER
from proxy.journal.totals import Totals
from proxy.report import Report
from proxy.store.base import Add

MODELS_A_DAY = 100  # for each tenant and process: clients choose the names
MINUTES_KEPT = 9 * keys.HOUR
FAILED = "failed:"  # a reason that starts so goes on with the kind of failure and the status


class Cell(NamedTuple):
    """Either the totals of one model and purpose, or with `reason` those of one cause or failure."""

    time: int
    upstream: str = ""
    model: str = ""
    purpose: str = ""
    reason: str = ""


class Sums:
    def __init__(self, retention: float) -> None:
        self._ttls = {keys.MINUTE: MINUTES_KEPT, keys.HOUR: retention}
        self._pending: defaultdict[tuple[str, Cell], Totals] = defaultdict(Totals)
        self._models: defaultdict[str, set[str]] = defaultdict(set)
        self._day = 0

    def note(self, report: Report, totals: Totals) -> None:
        minute = int(report.time) // keys.MINUTE * keys.MINUTE
        model = self._model(report, known_good=not totals.failed)
        self._pending[report.tenant, Cell(minute, report.upstream, model, report.purpose)] += totals
        if totals.misses:
            cause = Totals(misses=1, miss_cost=totals.miss_cost, unpriced=totals.unpriced)
            self._pending[report.tenant, Cell(minute, reason=report.reset)] += cause
        elif totals.prevented:
            self._pending[report.tenant, Cell(minute, reason=report.received_reset)] += Totals(prevented=1)
        elif totals.failed:
            reason = f"{FAILED}{failure_kind(report)}:{report.status}"
            self._pending[report.tenant, Cell(minute, reason=reason)] += Totals(failed=1)

    def drain(self) -> Iterator[Add]:
        pending, self._pending = self._pending, defaultdict(Totals)
        spread: defaultdict[tuple[str | None, int, Cell], Totals] = defaultdict(Totals)
        for (tenant, cell), totals in pending.items():
            for step in self._ttls:
                floored = cell._replace(time=cell.time // step * step)
                spread[tenant, step, floored] += totals
                spread[None, step, floored] += totals
        for (owner, step, cell), totals in spread.items():
            key, place = keys.sums(owner, step, cell.time), json.dumps(cell)
            for counter, amount in asdict(totals).items():
                if amount:
                    yield Add(key, f"{counter} {place}", amount, self._ttls[step])

    def _model(self, report: Report, *, known_good: bool) -> str:
        """A name earns its own row by a successful call, while there is room."""
        if (day := int(report.time) // keys.DAY) > self._day:
            self._day = day
            self._models.clear()
        seen = self._models[report.tenant]
        if known_good and len(seen) < MODELS_A_DAY:
            seen.add(report.model)
        return report.model if report.model in seen else OTHER


def cells(pages: Iterable[dict[str, bytes]]) -> dict[Cell, Totals]:
    """Read back what `Sums.drain` added."""
    counters: defaultdict[str, dict[str, int]] = defaultdict(dict)
    for page in pages:
        for field, amount in page.items():
            counter, place = field.split(" ", 1)
            counters[place][counter] = int(amount)
    return {Cell(*json.loads(place)): Totals(**amounts) for place, amounts in counters.items()}
