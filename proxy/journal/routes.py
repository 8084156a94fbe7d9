"""The admin API's read routes for savings, misses, opportunities, conversations and plans."""

from typing import Annotated

from fastapi import APIRouter, HTTPException, Query

from proxy.access import AnyTenant
from proxy.journal import keys, views
from proxy.journal.findings import cause_subject
from proxy.journal.reader import LISTED_TENANTS, Reader
from proxy.journal.sums import Cell
from proxy.journal.totals import Totals
from proxy.journal.views import Row
from proxy.report import Report

STEPS = (60, 300, 3600, 6 * 3600, keys.DAY)
MAX_POINTS = 96

Hours = Annotated[int, Query(ge=1, le=90 * 24)]
Limit = Annotated[int, Query(ge=1, le=1000)]


def router(reader: Reader) -> APIRouter:
    routes = APIRouter()

    @routes.get("/savings")
    async def savings(tenant: AnyTenant, hours: Hours = 24) -> Row:
        return views.savings(*await _period(reader, tenant, hours))

    @routes.get("/misses")
    async def misses(tenant: AnyTenant, hours: Hours = 24) -> Row:
        cells, _ = await _period(reader, tenant, hours)
        return {"causes": views.misses(cells)}

    @routes.get("/opportunities")
    async def opportunities(
        tenant: AnyTenant, hours: Hours = 24, limit: Annotated[int, Query(ge=1, le=100)] = 20
    ) -> Row:
        since = reader.start_of(hours)
        gains = await reader.gains(tenant, since)
        return {"since": since, **views.opportunities(gains, await reader.ranked(gains, since, limit))}

    @routes.get("/opportunities/{kind}/requests")
    async def with_opportunity(
        tenant: AnyTenant,
        kind: str,
        template: str | None = None,
        model: str | None = None,
        hours: Hours = 24,
        limit: Limit = 100,
    ) -> Row:
        since = reader.start_of(hours)
        subjects = [
            (entry.tenant, subject)
            for entry in await reader.gains(tenant, since)
            if (subject := entry.subject).kind == kind
            and template in (None, subject.template)
            and model in (None, subject.model)
        ]
        return {"requests": [*map(views.example, await reader.examples(subjects, since, limit))]}

    @routes.get("/misses/{reason}/requests")
    async def with_cause(
        tenant: AnyTenant, reason: str, prevented: bool = False, hours: Hours = 24, limit: Limit = 100
    ) -> Row:
        subject = cause_subject(reason, was_prevented=prevented)
        subjects = [(name, subject) for name in (await reader.tenants(tenant))[:LISTED_TENANTS]]
        return {
            "requests": [*map(views.example, await reader.examples(subjects, reader.start_of(hours), limit))]
        }

    @routes.get("/usage")
    async def usage(tenant: AnyTenant, limit: Limit = 100) -> Row:
        return {"usage": views.usage(await reader.activities(tenant), limit)}

    @routes.get("/conversations")
    async def conversations(tenant: AnyTenant, limit: Limit = 100) -> Row:
        return {"conversations": views.conversations(await reader.activities(tenant), limit)}

    @routes.get("/conversations/{conversation}")
    async def turns(tenant: AnyTenant, conversation: str) -> Row:
        return views.conversation(await _turns(reader, tenant, conversation))

    @routes.get("/conversations/{conversation}/audit")
    async def audit(tenant: AnyTenant, conversation: str) -> Row:
        return {"changes": views.audit(await _turns(reader, tenant, conversation))}

    @routes.get("/plans/{plan}")
    async def plan(tenant: AnyTenant, plan: str) -> Row:
        if report := await reader.plan(tenant, plan):
            return views.plan(report)
        raise HTTPException(404, "No such plan is on record.")

    return routes


async def _period(reader: Reader, tenant: str | None, hours: int) -> tuple[dict[Cell, Totals], range]:
    """The sums of the last hours, and the start of each step in them. The last step is still running."""
    seconds, now = min(hours * keys.HOUR, reader.retention), int(reader.clock())
    step = next(step for step in STEPS if seconds // step <= MAX_POINTS)
    times = range((now - seconds) // step * step + step, now + 1, step)
    return await reader.sums(tenant, keys.MINUTE if step < keys.HOUR else keys.HOUR, times.start), times


async def _turns(reader: Reader, tenant: str | None, conversation: str) -> list[Report]:
    if reports := await reader.turns(tenant, conversation):
        return reports
    raise HTTPException(404, "No such conversation is on record.")
