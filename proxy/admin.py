"""The routes about the proxy itself: health, metrics, status, upstreams and erasure."""

import asyncio
from contextlib import suppress
from importlib.metadata import version
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Path, Response
from fastapi.responses import JSONResponse, RedirectResponse
from prometheus_client import CONTENT_TYPE_LATEST

from proxy.access import Viewer, admin, viewer
from proxy.journal.keys import TENANTS
from proxy.services import Services
from proxy.settings.server import NAME_PATTERN
from proxy.store.base import Delete, StoreError
from proxy.store.erasure import delete_tenant_keys, finish_erasure

Id = Annotated[str, Path(pattern=NAME_PATTERN)]

_SHOWN_SETTINGS = ("capture_prompts", "require_proxy_key", "memory_recall", "journal_turns", "journal_days")


def open_router(services: Services) -> APIRouter:
    """For probes and scrapers. Nothing here names a tenant."""
    routes = APIRouter()

    @routes.get("/")
    async def home() -> Response:
        return RedirectResponse("prefixd/")

    @routes.get("/healthz")
    @routes.head("/healthz")
    async def health() -> Response:
        return JSONResponse({"status": "ok"})

    @routes.get("/readyz")
    @routes.head("/readyz")
    async def readiness() -> Response:
        # A dead store leaves us ready: requests still go through, and every replica would fail at once.
        if services.ready:
            return JSONResponse({"status": "ready"})
        return JSONResponse({"status": "draining"}, 503)

    @routes.get("/metrics")
    async def metrics() -> Response:
        for upstream in services.routes.upstreams.values():
            services.metrics.set_circuit_state(upstream.name, upstream.circuits.state())
        return Response(await asyncio.to_thread(services.metrics.render), media_type=CONTENT_TYPE_LATEST)

    return routes


def router(services: Services) -> APIRouter:
    routes, release = APIRouter(), version("prefixd")

    @routes.get("/status")
    async def status(who: Annotated[Viewer, Depends(viewer)]) -> dict[str, Any]:
        return {
            "version": release,
            "mode": services.settings.mode,
            "store": await _store_status(services, who),
            "viewer": {"tenant": who.tenant, "admin": who.is_admin},
            "settings": {name: getattr(services.settings, name) for name in _SHOWN_SETTINGS}
            | {"tenant": who.tenant or services.settings.tenant},
            "worker": {
                "in_flight": services.relay.in_flight,
                "buffered_bytes": services.relay.bodies.held,
                "tasks": len(asyncio.all_tasks()),
                "refused": [] if who.tenant else services.metrics.refusals(),
            },
            **services.planning.status(),
        }

    @routes.get("/upstreams")
    async def upstreams() -> list[dict[str, Any]]:
        return [
            {
                "name": upstream.name,
                "kind": upstream.kind,
                "state": upstream.circuits.state(),
                "failures": upstream.circuits.failures(),
                "active": upstream.concurrency.active,
                "models": upstream.entry.models,
                "fallbacks": [fallback.model_dump() for fallback in upstream.entry.fallbacks],
            }
            for upstream in services.routes.upstreams.values()
        ]

    @routes.delete("/tenants/{tenant}", status_code=204, dependencies=[Depends(admin)])
    async def delete_tenant(tenant: Id) -> None:
        await _erase_tenant(services, tenant)

    @routes.delete(
        "/tenants/{tenant}/conversations/{conversation}", status_code=204, dependencies=[Depends(admin)]
    )
    async def delete_conversation(tenant: Id, conversation: Id) -> None:
        await _settle(services)
        archive = services.checkpointer.archive
        for part in (services.planning, archive, services.memory, services.response_cache, services.journal):
            await part.erase_conversation(tenant, conversation)
        await finish_erasure(services.store, tenant)

    return routes


async def _store_status(services: Services, who: Viewer) -> dict[str, Any]:
    store, max_bytes, refused = services.store, 0, []
    if store.healthy:
        with suppress(StoreError):
            refused = await store.quota.tenants_refused()
            max_bytes = await store.quota.max_bytes()
    return {
        "kind": "sqlite" if services.settings.store.startswith("sqlite") else "redis",
        "healthy": store.healthy,
        "refusing_writes": store.is_refusing_writes,
        "tenant_max_bytes": max_bytes,
        "tenants_at_quota": [tenant for tenant in refused if who.tenant in (None, tenant)],
    }


async def _erase_tenant(services: Services, tenant: str) -> None:
    await services.planning.forget_tenant(tenant)
    await _settle(services)
    await services.planning.erase_handovers(tenant)
    await services.memory.erase_tenant(tenant)
    await services.store.write([Delete(TENANTS, tenant)])
    await delete_tenant_keys(services.store, tenant)
    await finish_erasure(services.store, tenant)


async def _settle(services: Services) -> None:
    """Write what is queued, or it would bring erased data back."""
    await services.journal.flush()
    if not services.store.healthy:
        raise HTTPException(503, "The store is down, so nothing was erased.")
