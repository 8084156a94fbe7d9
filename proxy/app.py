"""The ASGI application. Provider routes go straight to the relay; FastAPI serves prefixd's own."""

import time
from collections.abc import Callable

from fastapi import Depends, FastAPI, HTTPException, Request
from fastapi.responses import JSONResponse
from starlette.types import Receive, Scope, Send

from proxy import admin, dashboard
from proxy.access import viewer
from proxy.checkpoints.routes import router as checkpoint_router
from proxy.errors import Rejected
from proxy.journal.routes import router as journal_router
from proxy.relay.headers import by_name
from proxy.services import Services
from proxy.settings import Settings
from proxy.store.base import StoreError
from proxy.tracing.spans import NO_TRACER, Tracer

_PAGES = ("/", "/prefixd", "/prefixd/")
_PROBES = ("/healthz", "/readyz", "/metrics")
_OWN_PATHS = frozenset({*_PAGES, *_PROBES, "/favicon.ico"})


class App(FastAPI):
    """Serves prefixd's own routes with FastAPI, and hands all others to the relay."""

    def __init__(self, services: Services) -> None:
        super().__init__(title="prefixd", openapi_url=None, lifespan=lambda _: services.running())
        self.services = services
        self.state.access = services.access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            path = scope["path"]
            if not (path.rstrip("/") in _OWN_PATHS or path == "/" or path.startswith("/prefixd/")):
                return await self.services.relay(scope, receive, send)
            try:
                self._admit(by_name(scope["headers"]), path)
            except Rejected as refusal:
                return await JSONResponse({"detail": str(refusal)}, refusal.status)(scope, receive, send)
        return await super().__call__(scope, receive, send)

    def _admit(self, headers: dict[str, str], path: str) -> None:
        self.services.access.check_browser(headers, page=path in _PAGES, probe=path in _PROBES)
        if "transfer-encoding" in headers:
            raise Rejected(411, "The admin API needs a Content-Length.")
        size = int(headers.get("content-length", 0))
        if size > self.services.settings.max_body_bytes:
            raise Rejected(413, "The body is larger than `max_body_bytes`.")
        if size:
            # FastAPI reads a body before it asks who sent it.
            try:
                self.services.access.viewer(headers)
            except HTTPException as error:
                raise Rejected(error.status_code, error.detail) from None


def create_app(
    settings: Settings, *, clock: Callable[[], float] = time.time, tracer: Tracer = NO_TRACER
) -> App:
    services = Services(settings, clock, tracer)
    app = App(services)
    app.include_router(admin.open_router(services))
    app.include_router(dashboard.router())
    for router in (
        admin.router(services),
        journal_router(services.journal.reader, services.planning.read_compaction),
        services.memory.router(),
        checkpoint_router(services.checkpointer.archive, services.store),
    ):
        app.include_router(router, prefix="/prefixd/v1", dependencies=[Depends(viewer)])
    app.add_exception_handler(StoreError, _store_is_down)
    return app


async def _store_is_down(request: Request, error: Exception) -> JSONResponse:
    return JSONResponse({"detail": f"The store failed: {error}"}, 503)
