"""Routes that are not planned: models, embeddings, files, stored responses. Bytes go both ways as they are.

Only a token count is changed, to the prompt that would be sent.
"""

import asyncio
import time
from codecs import BOM_UTF8
from contextlib import suppress
from dataclasses import replace
from functools import partial
from urllib.parse import unquote

from providers import routes
from providers.endpoints.endpoint import Headers
from providers.parsing.reader import fields_of
from providers.util import rawjson
from providers.util.jsonscan import ALWAYS_PARSABLE_BYTES
from providers.util.loose_json import Object, as_text, load
from providers.util.rawjson import LARGE_BYTES
from proxy.http_client import Payload
from proxy.logs import log_request
from proxy.metrics import Metrics
from proxy.offload import offload
from proxy.planning.service import Planning
from proxy.relay import counts
from proxy.relay.body import Body
from proxy.relay.downstream import ClientLeft, Downstream, no_answer, send_error
from proxy.relay.headers import for_client, for_upstream, query_for
from proxy.relay.holders import Holders
from proxy.relay.request import HttpRequest
from proxy.relay.sender import CLIENT_LEFT, restate, target_of
from proxy.relay.watcher import ObjectWatcher
from proxy.settings import Settings
from proxy.tracing.spans import current_span
from proxy.upstream.destination import Destination
from proxy.upstream.dispatch import Dispatcher, UpstreamCall
from proxy.upstream.routing import Routes
from proxy.upstream.transport import Response, TransportError

_LONGEST_FIELD = 4096
_REFUSED_BODY = (400, 422)


class Passthrough:
    """Relays a request and its response without reading them."""

    def __init__(
        self,
        settings: Settings,
        routes: Routes,
        holders: Holders,
        planning: Planning,
        dispatcher: Dispatcher,
        metrics: Metrics,
    ) -> None:
        self._settings, self._routes, self._holders = settings, routes, holders
        self._planning, self._dispatcher, self._metrics = planning, dispatcher, metrics

    async def serve(self, client: Downstream, incoming: HttpRequest, body: Body) -> None:
        """The body is read whole only if something depends on it."""
        is_json = "json" in incoming.headers.get("content-type", "").lower()
        if incoming.action == "count" or (is_json and self._routes.has_choice):
            await body.read(client, incoming.headers, incoming.caller.tenant)
        destination = await self._choose_destination(incoming, body)
        if destination.account and destination.account.signs_body:
            await body.read(client, incoming.headers, incoming.caller.tenant)
        payload = (body.raw or None) if body.is_read else await _payload(client, incoming)
        call = self._build_call(incoming, destination, payload)
        edited = await self._edit_count(incoming, destination, body, call)
        try:
            with client:
                await self._relay(client, incoming, *await self._open_first_accepted(edited, call))
            ending = "done"
        except ClientLeft:
            ending = "client_left_streaming" if client.status else "client_left_waiting"
        except TransportError as error:
            ending = f"stream_{error.kind}" if client.status else f"upstream_{error.kind}"
            failure = no_answer(destination.upstream.name, error)
            await send_error(client, incoming.dialect, incoming.route.endpoint, failure)
        self._account(incoming, destination, client.status or CLIENT_LEFT, ending)

    async def _choose_destination(self, incoming: HttpRequest, body: Body) -> Destination:
        """The holder of an id that the request names, or else the upstream of its model."""
        path, dialect, caller = incoming.route.api_path, incoming.dialect, incoming.caller
        named = await _routing_fields(body.plain, caller.tenant) if body.plain else {}
        model = incoming.route.choose_model(as_text(named.get("model")))
        model = model or unquote(routes.model_in_path(path))
        ids = routes.ids_in(named)
        if incoming.action == "relay":
            ids = [*map(unquote, routes.ids_in_path(path)), *ids]
        replies_of = dialect if incoming.route.dialect and dialect.stores_replies and not model else None
        if holder := await self._holders.find(caller.tenant, ids, replies_of):
            return self._routes.at_holder(holder, incoming.wanting(model))
        return self._routes.destinations(incoming.wanting(model))[0]

    def _build_call(self, incoming: HttpRequest, destination: Destination, payload: Payload) -> UpstreamCall:
        url = destination.url_of(incoming.route, query_for(incoming, destination))
        headers, watched = for_upstream(incoming.headers, destination, decoded=False), self._watches(incoming)
        if watched:
            headers.pop("accept-encoding", None)
        # No model's circuit hears how these calls end, so none is asked.
        destination = replace(destination, model="")
        return UpstreamCall(
            destination, url, headers, payload, incoming.caller.tenant, incoming.method, decode=watched
        )

    def _watches(self, incoming: HttpRequest) -> bool:
        is_plain = incoming.action == "relay" and not incoming.route.endpoint.exclusive
        if not is_plain or incoming.method not in ("GET", "POST"):
            return False
        if self._routes.has_choice:
            return routes.describes_stored_object(incoming.route.api_path)
        return incoming.dialect.runs_in_background

    async def _edit_count(
        self, incoming: HttpRequest, destination: Destination, body: Body, call: UpstreamCall
    ) -> UpstreamCall | None:
        if incoming.action != "count":
            return None
        large, unwrap = len(body.plain) > LARGE_BYTES, partial(counts.unwrap, incoming.dialect, body.plain)
        counted = await offload(0, call.tenant, unwrap) if large else unwrap()
        request = await self._planning.read(
            incoming.dialect, counted.request, call.tenant, incoming.headers, incoming.route
        )
        body.hold(request.parsed.overhead)
        headers = for_upstream(incoming.headers, destination, decoded=True)
        target = target_of(self._dispatcher, incoming, destination, headers)
        outgoing = await self._planning.preview(request, target)
        compute = request.parsed.compute

        def restated(asked: bytes, added: Headers) -> tuple[bytes, Headers]:
            return restate(incoming, destination, headers, counted.wrap(asked), added)

        own, own_headers = await compute(restated, request.parsed.body, {})
        if own is not body.plain:  # prefixd's own field is never forwarded
            call.headers, call.body, call.decode = own_headers, own, True
        if outgoing is None:
            return None
        edited, edited_headers = await compute(restated, outgoing.body, outgoing.headers)
        return replace(call, headers=edited_headers, body=edited, decode=True)

    async def _open_first_accepted(
        self, edited: UpstreamCall | None, own: UpstreamCall
    ) -> tuple[UpstreamCall, Response]:
        """If the edited body is refused, the client's own decides."""
        if edited:
            response = await self._open(edited)
            if response.status not in _REFUSED_BODY:
                return edited, response
            await response.close()
            own.charged = True
        return own, await self._open(own)

    async def _relay(
        self, client: Downstream, incoming: HttpRequest, call: UpstreamCall, response: Response
    ) -> None:
        watched = response.status < 300 and self._watches(incoming)
        content_type = response.headers.get("content-type", "").lower() if watched else ""
        take = partial(self._take_object, incoming, call.destination)
        watcher = ObjectWatcher(content_type, self._settings.max_event_bytes, call.tenant, take)
        try:
            await client.start(response.status, for_client(response.raw_headers, decoded=call.decode))
            while chunk := await response.next():
                await watcher.feed(chunk)
                await client.write(chunk)
            await watcher.end()
            await client.write(b"", more=False)
        finally:
            await response.close()

    async def _take_object(self, incoming: HttpRequest, destination: Destination, found: Object) -> None:
        dialect, tenant = incoming.dialect, incoming.caller.tenant
        reply = dialect.replies.read_object(found) if dialect.runs_in_background else None
        await self._holders.note(
            tenant, destination, [*routes.ids_in(found), *(reply.stored if reply else ())]
        )
        if reply:
            await asyncio.shield(self._planning.bill_background_response(tenant, reply))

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
        current_span().note_ending(ending)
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


async def _routing_fields(body: bytes, tenant: str) -> Object:
    """The top-level fields that name a model or an id."""
    with suppress(ValueError, RecursionError):  # what is no JSON object names neither
        body = body.removeprefix(BOM_UTF8)
        large = len(body) > ALWAYS_PARSABLE_BYTES
        fields = await offload(0, tenant, fields_of, body) if large else rawjson.member_views(body)
        return {
            name: load(bytes(memoryview(raw)[:_LONGEST_FIELD]))
            for name, raw in fields.items()
            if name == "model" or routes.is_id_field(name)
        }
    return {}
