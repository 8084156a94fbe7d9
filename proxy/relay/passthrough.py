"""Routes that are not planned: models, embeddings, token counts, files. Bytes go both ways as they are."""

import asyncio
import time
from codecs import BOM_UTF8
from contextlib import suppress
from dataclasses import replace

from providers.parsing.reader import fields_of
from providers.util import rawjson
from providers.util.jsonscan import ALWAYS_PARSABLE_BYTES
from providers.util.loose_json import as_text, load
from proxy.errors import Rejected
from proxy.http_client import Payload
from proxy.logs import log_request
from proxy.metrics import Metrics
from proxy.offload import offload
from proxy.relay.body import Body
from proxy.relay.downstream import ClientLeft, Downstream
from proxy.relay.errors import no_answer, send_error
from proxy.relay.headers import for_client, for_upstream, query_for
from proxy.relay.request import HttpRequest
from proxy.relay.sender import CLIENT_LEFT
from proxy.settings import Settings
from proxy.upstream.dispatch import Dispatcher, UpstreamCall
from proxy.upstream.routing import Destination, Routes
from proxy.upstream.transport import Response, TransportError

_LONGEST_MODEL = 4096
_BLOCKED = (
    "BLOCKED_MISSING_PREREQUISITE: the provider would compact history that has no checkpoint, and "
    "`checkpoint_required` is set. Send the whole history to /v1/responses, or turn the setting off."
)


class Passthrough:
    def __init__(self, settings: Settings, routes: Routes, dispatcher: Dispatcher, metrics: Metrics) -> None:
        self._settings, self._routes, self._dispatcher, self._metrics = settings, routes, dispatcher, metrics

    def needs_body(self, incoming: HttpRequest) -> bool:
        """Whether the upstream depends on a model that the body may name."""
        return self._routes.by_model and "json" in incoming.headers.get("content-type", "").lower()

    async def serve(self, client: Downstream, incoming: HttpRequest, body: Body | None = None) -> None:
        if self._settings.checkpoint_required and incoming.route.api_path == "/v1/responses/compact":
            raise Rejected(400, _BLOCKED, "checkpoint_required")
        model = await _model(body.plain, incoming.caller.tenant) if body else ""
        destination = self._routes.destinations(incoming.dialect.name, model, incoming.caller)[0]
        # No model's circuit hears how these calls end, so none is asked.
        destination = replace(destination, model="")
        url = destination.upstream.url(incoming.route.path, query_for(incoming.query, destination))
        headers = for_upstream(incoming.headers, destination, decoded=False)
        payload = body.raw if body else await _payload(client, incoming)
        call = UpstreamCall(
            destination, url, headers, payload, incoming.caller.tenant, incoming.method, decode=False
        )
        try:
            with client:
                await self._relay(client, call)
            ending = "done"
        except ClientLeft:
            ending = "client_left_streaming" if client.status else "client_left_waiting"
        except TransportError as error:
            ending = f"stream_{error.kind}" if client.status else f"upstream_{error.kind}"
            if not client.status:
                await send_error(client, incoming.dialect, no_answer(destination.upstream.name, error))
        self._account(incoming, destination, client.status or CLIENT_LEFT, ending)

    async def _relay(self, client: Downstream, call: UpstreamCall) -> None:
        response = await self._open(call)
        try:
            await client.start(response.status, for_client(response.raw_headers, decoded=False))
            while chunk := await response.next():
                await client.write(chunk)
            await client.write(b"", more=False)
        finally:
            await response.close()

    async def _open(self, call: UpstreamCall) -> Response:
        """Only a failure to connect is retried: after any other, part of a streamed body is gone."""
        causes = {"connect"} & set(self._settings.retry_on)
        retries = 0
        while True:
            try:
                return await self._dispatcher.open(call)
            except TransportError as error:
                self._dispatcher.record_failure(call, error)
                if (pause := self._dispatcher.retry_pause(call, error.kind, causes, retries, {})) is None:
                    raise
            retries += 1
            await asyncio.sleep(pause)

    def _account(self, incoming: HttpRequest, destination: Destination, status: int, ending: str) -> None:
        self._metrics.relayed.labels(destination.upstream.name, status, ending).inc()
        log_request(
            {
                "tenant": incoming.caller.tenant,
                "upstream": destination.upstream.name,
                "route": f"{incoming.method} {incoming.route.api_path[:100]}",
                "status": status,
                "ending": ending,
                "ms": round((time.perf_counter() - incoming.started) * 1000),
            }
        )


async def _payload(client: Downstream, incoming: HttpRequest) -> Payload:
    if "transfer-encoding" in incoming.headers or int(incoming.headers.get("content-length", 0)):
        return client.chunks()
    async for _ in client.chunks():
        pass
    return None


async def _model(body: bytes, tenant: str) -> str:
    with suppress(ValueError, RecursionError):  # what is no JSON object names no model
        body = body.removeprefix(BOM_UTF8)
        large = len(body) > ALWAYS_PARSABLE_BYTES
        fields = await offload(0, tenant, fields_of, body) if large else rawjson.member_views(body)
        return as_text(load(bytes(memoryview(fields.get("model", b""))[:_LONGEST_MODEL])))
    return ""
