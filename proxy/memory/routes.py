"""The admin API's routes for memories and the gardener."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable
from typing import Annotated, Any, TypeVar

import msgspec
from fastapi import APIRouter, Depends, HTTPException, Query, Request
from fastapi.responses import JSONResponse

from planners.memory.model import Fact, Section, Status
from proxy.access import AnyTenant, admin
from proxy.memory import browsing, transfer
from proxy.memory.gardener import Gardener
from proxy.memory.repository import MemoryNotFound, Repository
from proxy.store.base import Conflict, StoreError

T = TypeVar("T")

MAX_BODY = 1 << 20


class NewMemory(Fact, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The body of `POST /memories`."""

    project: str | None = None  # global, or that of the memories it supersedes
    supersedes: tuple[str, ...] = ()


class AsciiJSON(JSONResponse):
    """A memory may hold a lone surrogate, which only an escape can carry."""

    def render(self, content: Any) -> bytes:
        return json.dumps(content, separators=(",", ":")).encode()


async def _errors() -> AsyncIterator[None]:
    try:
        yield
    except (MemoryNotFound, Conflict, ValueError, StoreError) as error:
        statuses = ((MemoryNotFound, 404), (Conflict, 409), (ValueError, 400), (StoreError, 503))
        status = next(status for kind, status in statuses if isinstance(error, kind))
        raise HTTPException(status, str(error).encode(errors="backslashreplace").decode()) from error


Limit = Annotated[int, Query(ge=1, le=1000)]


def router(
    repository: Repository, gardener: Gardener, default_tenant: str | None, clock: Callable[[], float]
) -> APIRouter:
    routes = APIRouter(default_response_class=AsciiJSON, dependencies=[Depends(_errors)])
    admins = [Depends(admin)]

    async def one_tenant(tenant: AnyTenant) -> str:
        if named := tenant or default_tenant:
            return named
        raise HTTPException(400, "Name the tenant with `?tenant=`.")

    Tenant = Annotated[str, Depends(one_tenant)]

    @routes.get("/memories")
    async def find(
        tenant: AnyTenant,
        q: str = "",
        project: str | None = None,
        status: Status | None = None,
        before: str | None = None,
        limit: Limit = 100,
    ) -> AsciiJSON:
        if q.strip():
            return AsciiJSON({"data": await browsing.search(repository, tenant, q, project, limit)})
        newest = await browsing.list_newest(repository, tenant, project, status, before, limit)
        return AsciiJSON({"data": newest})

    @routes.post("/memories", status_code=201, dependencies=admins)
    async def create(tenant: Tenant, request: Request) -> AsciiJSON:
        new = await _read(request, NewMemory)
        fact = Fact(title=new.title, body=new.body, type=new.type, tags=new.tags)
        entry = await repository.add(tenant, fact, new.supersedes, project=new.project, source="api")
        return AsciiJSON(browsing.view(tenant, entry), 201)

    @routes.get("/memories/export")
    async def export(tenant: Tenant, project: str | None = None) -> AsciiJSON:
        return AsciiJSON(await transfer.export(repository, tenant, project))

    @routes.post("/memories/import", dependencies=admins)
    async def import_(tenant: Tenant, request: Request) -> dict[str, int]:
        entries = await asyncio.to_thread(transfer.read, await _body(request, transfer.MAX_BYTES), clock())
        added = await repository.add_missing(tenant, entries)
        return {"imported": added, "existing": len(entries) - added}

    @routes.get("/memories/{id}")
    async def read(tenant: Tenant, id: str) -> AsciiJSON:
        return AsciiJSON(browsing.view(tenant, await repository.get(tenant, id)))

    @routes.post("/memories/{id}/merge", dependencies=admins)
    async def merge(tenant: Tenant, id: str, request: Request) -> AsciiJSON:
        section = await _read(request, Section)
        return AsciiJSON(browsing.view(tenant, await repository.merge(tenant, id, section.text)))

    @routes.delete("/memories/{id}", dependencies=admins)
    async def delete(tenant: Tenant, id: str) -> dict[str, str]:
        await repository.delete(tenant, id)
        return {"deleted": id}

    @routes.get("/gardener/runs")
    async def runs(tenant: AnyTenant, limit: Limit = 30) -> dict[str, Any]:
        return {"data": await gardener.runs(tenant, limit)}

    return routes


async def _read(request: Request, shape: type[T]) -> T:
    return msgspec.convert(transfer.parse_json(await _body(request, MAX_BODY)), shape)


async def _body(request: Request, limit: int) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit:
            raise HTTPException(413, f"This request's body is at most {limit >> 20} MiB.")
    return bytes(body)
