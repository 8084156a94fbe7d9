"""The admin API's read routes for savings, misses, failures, opportunities, conversations and plans."""

import json
from collections.abc import Awaitable, Callable
from typing import Annotated, Literal, NamedTuple

from fastapi import APIRouter, Depends, HTTPException, Query, Response

from planners.edits.model import Compaction
from proxy.access import AnyTenant
from proxy.journal import keys, views
from proxy.journal.conversations import Filter, History, read_history
from proxy.journal.findings import cause_subject, failure_subject
from proxy.journal.opportunities import Example, Subject
from proxy.journal.reader import LISTED_TENANTS, Reader
from proxy.journal.search import search
from proxy.journal.sums import Cell
from proxy.journal.totals import Totals
from proxy.journal.views import Order, Row
from proxy.report import Report

STEPS = (60, 300, 3600, 6 * 3600, keys.DAY)
MAX_POINTS = 96
MAX_HOURS = 90 * 24

Hours = Annotated[int, Query(ge=1, le=MAX_HOURS)]
Limit = Annotated[int, Query(ge=1, le=1000)]
RequestOrder = Literal["time", "cost", "savings"]
ReadCompaction = Callable[[str, str], Awaitable[Compaction | None]]  # by tenant and ledger entry


async def _page(offset: Annotated[int, Query(ge=0)] = 0, limit: Limit = 100) -> slice:
    return slice(offset, offset + limit)


Page = Annotated[slice, Depends(_page)]


class Period(NamedTuple):
    """All of the last hours. It starts on the minute or the hour before them, since the sums do."""

    since: int
    resolution: int
    times: range  # the start of each step of a series. The last is still running


def router(reader: Reader, read_compaction: ReadCompaction) -> APIRouter:
    routes = APIRouter()
    for part in (_totals_routes(reader), _request_routes(reader), _call_routes(reader, read_compaction)):
        routes.include_router(part)
    return routes


def _totals_routes(reader: Reader) -> APIRouter:
    routes = APIRouter()

    async def cells(tenant: str | None, period: Period) -> dict[Cell, Totals]:
        return await reader.sums(tenant, period.resolution, period.since)

    @routes.get("/savings")
    async def savings(tenant: AnyTenant, hours: Hours = 24) -> Row:
        period = _period(reader, hours)
        return {"since": period.since, **views.savings(await cells(tenant, period), period.times)}

    @routes.get("/misses")
    async def misses(tenant: AnyTenant, hours: Hours = 24) -> Row:
        period = _period(reader, hours)
        return {"since": period.since, "causes": views.misses(await cells(tenant, period))}

    @routes.get("/failures")
    async def failures(tenant: AnyTenant, hours: Hours = 24) -> Row:
        period = _period(reader, hours)
        return {"since": period.since, "failures": views.failures(await cells(tenant, period))}

    @routes.get("/opportunities")
    async def opportunities(
        tenant: AnyTenant,
        kind: str | None = None,
        template: str | None = None,
        model: str | None = None,
        hours: Hours = 24,
        limit: Annotated[int, Query(ge=1, le=100)] = 20,
    ) -> Row:
        since = reader.start_of(hours)
        gains = [one for one in await reader.gains(tenant, since) if one.subject.fits(kind, template, model)]
        return {"since": since, **views.opportunities(gains, await reader.ranked(gains, since, limit))}

    @routes.get("/tenants")
    async def tenants(tenant: AnyTenant, page: Page, hours: Hours = 24) -> Row:
        period, names, since = _period(reader, hours), await reader.tenants(tenant), reader.start_of(hours)
        rows = [
            views.tenant(name, await cells(name, period), await reader.gains(name, since))
            for name in names[page]
        ]
        return {"since": period.since, "tenants": rows, "total": len(names)}

    @routes.get("/usage")
    async def usage(tenant: AnyTenant, limit: Limit = 100) -> Row:
        return {"usage": views.usage(await reader.activities(tenant), limit)}

    return routes


def _request_routes(reader: Reader) -> APIRouter:
    routes = APIRouter()

    async def examples(tenant: str | None, subject: Subject, hours: int) -> list[Example]:
        subjects = [(name, subject) for name in (await reader.tenants(tenant))[:LISTED_TENANTS]]
        return await reader.examples(subjects, _period(reader, hours).since)

    @routes.get("/opportunities/{kind}/requests")
    async def with_opportunity(
        tenant: AnyTenant,
        kind: str,
        page: Page,
        template: str | None = None,
        model: str | None = None,
        hours: Hours = 24,
        sort: RequestOrder = "time",
    ) -> Row:
        since = reader.start_of(hours)
        gains = await reader.gains(tenant, since)
        subjects = [(one.tenant, one.subject) for one in gains if one.subject.fits(kind, template, model)]
        return _requests(await reader.examples(subjects, since), sort, page)

    @routes.get("/misses/{reason}/requests")
    async def with_cause(
        tenant: AnyTenant,
        reason: str,
        page: Page,
        prevented: bool = False,
        hours: Hours = 24,
        sort: RequestOrder = "time",
    ) -> Row:
        subject = cause_subject(reason, was_prevented=prevented)
        return _requests(await examples(tenant, subject, hours), sort, page)

    @routes.get("/failures/{kind}/requests")
    async def with_failure(
        tenant: AnyTenant, kind: str, page: Page, hours: Hours = 24, sort: RequestOrder = "time"
    ) -> Row:
        return _requests(await examples(tenant, failure_subject(kind), hours), sort, page)

    return routes


def _call_routes(reader: Reader, read_compaction: ReadCompaction) -> APIRouter:
    routes = APIRouter()

    @routes.get("/search")
    async def find(tenant: AnyTenant, q: Annotated[str, Query(max_length=1000)]) -> Row:
        return views.found(await search(reader, tenant, q))

    @routes.get("/conversations")
    async def conversations(
        tenant: AnyTenant,
        page: Page,
        sort: Order = "time",
        cause: str = "",
        model: str = "",
        failed: bool = False,
        hours: Annotated[int | None, Query(ge=1, le=MAX_HOURS)] = None,
    ) -> Row:
        wanted = Filter(cause, model, failed, _period(reader, hours).since if hours else 0)
        return views.conversations(await reader.activities(tenant), wanted, sort, page)

    @routes.get("/conversations/{conversation}")
    async def turns(tenant: AnyTenant, conversation: str, brief: bool = False) -> Row:
        return views.conversation(await _history(reader, tenant, conversation), brief=brief)

    @routes.get("/conversations/{conversation}/audit")
    async def audit(tenant: AnyTenant, conversation: str) -> Row:
        return {"changes": views.audit(await _history(reader, tenant, conversation))}

    @routes.get("/plans/{plan}")
    async def plan(tenant: AnyTenant, plan: str, time: float | None = None) -> Row:
        return views.plan(await _report(reader, tenant, plan, time))

    @routes.get("/plans/{plan}/digest")
    async def digest(tenant: AnyTenant, plan: str, time: float | None = None) -> Response:
        report = await _report(reader, tenant, plan, time)
        if not report.compacted:
            raise HTTPException(404, "This call did not compact its conversation.")
        if not (compaction := await read_compaction(report.tenant, report.ledger_head)):
            raise HTTPException(410, "The digest of this compaction is not on record.")
        # Escaped to ASCII, since users' text may hold lone surrogates.
        return Response(json.dumps(views.digest(compaction)), media_type="application/json")

    return routes


def _period(reader: Reader, hours: int) -> Period:
    seconds, now = min(hours * keys.HOUR, reader.retention), int(reader.clock())
    step = next(step for step in STEPS if seconds // step <= MAX_POINTS)
    resolution = keys.MINUTE if step < keys.HOUR else keys.HOUR
    since = (now - seconds) // resolution * resolution
    return Period(since, resolution, range(since // step * step, now + 1, step))


def _requests(newest_first: list[Example], order: RequestOrder, page: slice) -> Row:
    ordered = newest_first
    if order != "time":
        ordered = sorted(newest_first, key=lambda one: -((one.cost if order == "cost" else one.saving) or 0))
    return {"requests": [*map(views.example, ordered[page])], "total": len(ordered)}


async def _history(reader: Reader, tenant: str | None, conversation: str) -> History:
    if history := await read_history(reader, tenant, conversation):
        return history
    raise HTTPException(404, "No such conversation is on record.")


async def _report(reader: Reader, tenant: str | None, plan: str, time: float | None) -> Report:
    if report := await reader.plan(tenant, plan, time):
        return report
    raise HTTPException(404, "No such plan is on record.")
