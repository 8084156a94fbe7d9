"""The entry to the provider routes: authentication, the limit on open requests, and errors."""

import asyncio
import logging
import time
from contextlib import suppress

from starlette.types import Receive, Scope, Send

from providers.dialects import BY_NAME
from providers.endpoints.endpoint import PLAIN
from proxy.access import Access, Caller
from proxy.errors import Busy, Rejected
from proxy.metrics import Metrics
from proxy.relay.body import Bodies, Body
from proxy.relay.downstream import ClientLeft, Downstream, send_error
from proxy.relay.headers import by_name
from proxy.relay.passthrough import Passthrough
from proxy.relay.planned import PlannedRelay
from proxy.relay.request import HttpRequest, dialect_of, move_key_to_header, route_of
from proxy.settings import Settings
from proxy.tracing.spans import Span, Tracer

log = logging.getLogger(__name__)


class ProxyApp:
    """The ASGI application for every route that goes to a provider."""

    def __init__(
        self,
        settings: Settings,
        access: Access,
        planned: PlannedRelay,
        passthrough: Passthrough,
        metrics: Metrics,
        tracer: Tracer,
    ) -> None:
        self.in_flight = 0
        self.bodies = Bodies(settings)
        self._settings, self._access, self._metrics = settings, access, metrics
        self._planned, self._passthrough, self._tracer = planned, passthrough, tracer

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        client = Downstream(receive, send, self._settings)
        self.in_flight += 1
        self._metrics.in_flight.set(self.in_flight)
        try:
            with (
                self._tracer.root.begin_request(scope["method"], scope["headers"]) as span,
                suppress(ClientLeft),
            ):
                await self._answer(scope, client, span)
        finally:
            client.close()
            self.in_flight -= 1
            self._metrics.in_flight.set(self.in_flight)

    async def _answer(self, scope: Scope, client: Downstream, span: Span) -> None:
        started, headers = time.perf_counter(), by_name(scope["headers"])
        dialect, endpoint, tenant = BY_NAME["chat"], PLAIN, ""
        try:
            route = route_of(scope["raw_path"], query := scope["query_string"].decode("latin-1"), headers)
            span.note_route(route)
            dialect, endpoint = dialect_of(route, headers), route.endpoint
            query = move_key_to_header(route, query, headers)
            caller = self._admit(headers)
            tenant = caller.tenant
            await self._serve(
                client, HttpRequest(scope["method"], route, query, headers, caller, dialect, started)
            )
        except Rejected as refusal:
            self._metrics.count_refusal(refusal.status, refusal.code, tenant)
            span.note_ending(refusal.code or "refused")
            await send_error(client, dialect, endpoint, refusal)
        except ClientLeft:
            self._metrics.count_refusal(499, "client_left", tenant)
            span.note_ending("client_left_waiting")
        except asyncio.CancelledError:
            await send_error(client, dialect, endpoint, Busy(503, "prefixd is shutting down.", "shutdown"))
            raise
        except Exception as error:
            span.note_failure(type(error).__name__)
            self._metrics.internal_errors.inc()
            log.exception("the relay failed")
            failure = Rejected(500, "prefixd failed; see its log.", "internal_error")
            await send_error(client, dialect, endpoint, failure)
        finally:
            span.note_status(client.status)

    def _admit(self, headers: dict[str, str]) -> Caller:
        self._access.check_browser(headers)
        if headers.get("upgrade", "").lower() == "websocket":
            raise Rejected(426, "prefixd speaks HTTP only.", "websocket_unsupported")
        if self.in_flight > self._settings.max_requests:
            raise Busy(503, "prefixd has too many requests in flight; see `max_requests`.", "overloaded")
        caller = self._access.caller(headers)
        if self._settings.tenant_header:
            headers.pop(self._settings.tenant_header.lower(), None)
        return caller

    async def _serve(self, client: Downstream, incoming: HttpRequest) -> None:
        body, field = Body(self.bodies), incoming.route.required_field
        try:
            if incoming.action not in ("generate", "compact"):
                return await self._passthrough.serve(client, incoming, body)
            await body.read(client, incoming.headers, incoming.caller.tenant)
            if field and f'"{field}"'.encode() not in body.plain:  # inside a string its quotes are escaped
                return await self._passthrough.serve(client, incoming, body)
            return await self._planned.serve(client, incoming, body)
        finally:
            body.release()
