"""Spans that are recorded and exported by the OpenTelemetry SDK.

The provider is not the global one: FastAPI would then trace the admin API, with its queries and exceptions.
"""

import asyncio
import logging
import threading
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from importlib.metadata import version
from types import TracebackType

from opentelemetry import propagate, trace
from opentelemetry.context import Context
from opentelemetry.sdk.resources import SERVICE_NAME, SERVICE_VERSION, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter
from opentelemetry.trace import SpanKind, StatusCode
from yarl import URL

from providers.endpoints.endpoint import Route
from providers.replies.reply import Reply
from proxy.report import Report
from proxy.tracing import attributes
from proxy.tracing.attributes import Attributes
from proxy.tracing.spans import CURRENT, Span, Tracer

_FLUSH_SECONDS = 5  # a collector that is down must not use up the orchestrator's grace period
_GOOD_ENDINGS = ("done", "cached", "client_left")


class OtelTracer(Tracer):
    """Exports in batches, from a thread."""

    def __init__(self, exporters: Iterable[SpanExporter]) -> None:
        resource, own_version = Resource.create(), version("prefixd")
        if str(resource.attributes[SERVICE_NAME]).startswith("unknown_service"):
            resource = resource.merge(Resource({SERVICE_NAME: "prefixd"}))
        resource = Resource({SERVICE_VERSION: own_version}).merge(resource)
        self._provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        for exporter in exporters:
            self._provider.add_span_processor(BatchSpanProcessor(exporter))
        self.root = _Recorded(self._provider.get_tracer("prefixd", own_version), trace.INVALID_SPAN)
        # It would quote each malformed `tracestate` that a caller sends.
        logging.getLogger("opentelemetry.trace.span").setLevel(logging.ERROR)

    async def close(self) -> None:
        flushing = threading.Thread(target=self._provider.shutdown, name="traces", daemon=True)
        flushing.start()
        await asyncio.to_thread(flushing.join, _FLUSH_SECONDS)


class _Recorded(Span):
    def __init__(self, tracer: trace.Tracer, span: trace.Span, parent: "_Recorded | None" = None) -> None:
        self._tracer, self._span, self._parent = tracer, span, parent
        self._context = trace.set_span_in_context(span, Context())
        self._has_failed, self._attempts = False, 0
        self._stopped: list[tuple[trace.Span, int]] = []  # its attempts, and when each was over

    def begin_request(self, method: str, headers: Iterable[tuple[bytes, bytes]]) -> Span:
        carrier: dict[str, list[str]] = {}
        for name, value in headers:
            if (key := name.decode("latin-1")) in _context_headers():
                carrier.setdefault(key, []).append(value.decode("latin-1"))
        method, caller = attributes.name_method(method), propagate.extract(carrier, Context())
        span = self._tracer.start_span(method, caller, SpanKind.SERVER, {"http.request.method": method})
        return _Request(self._tracer, span, method)

    def begin_step(self, name: str) -> Span:
        return _Recorded(self._tracer, self._start(name, SpanKind.INTERNAL, {}), self)

    def begin_call(self, dialect: str, kind: str, model: str, *, stream: bool = False) -> Span:
        name = f"{attributes.name_operation(dialect)} {attributes.clean_name(model)}".strip()
        described = attributes.describe_call(dialect, kind, model, stream)
        return _Call(self._tracer, self._start(name, SpanKind.CLIENT, described), self)

    def begin_attempt(self, method: str, url: URL) -> Span:
        method = attributes.name_method(method)
        server: Attributes = {"server.address": url.host or "", "server.port": url.port or 0}
        resent: Attributes = {"http.request.resend_count": self._attempts} if self._attempts else {}
        self._note_attempt(server)
        span = self._start(method, SpanKind.CLIENT, {"http.request.method": method, **server, **resent})
        return _Attempt(self._tracer, span, self)

    def propagate(self, headers: Mapping[str, str]) -> Mapping[str, str]:
        replaced = _context_headers()
        sent = {name: value for name, value in headers.items() if name not in replaced}
        propagate.inject(sent, self._context)
        return sent

    def note_failure(self, kind: str) -> None:
        if self._span.is_recording() and not self._has_failed:  # the first is nearest to the cause
            self._has_failed = True
            self._span.set_attribute("error.type", kind)
            self._span.set_status(StatusCode.ERROR)

    def __enter__(self) -> Span:
        self._token = CURRENT.set(self)
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        with suppress(ValueError):  # a coroutine that is collected unfinished exits in another context
            CURRENT.reset(self._token)
        if kind:
            self.note_failure(kind.__name__)
        while self._stopped:
            attempt, end_time = self._stopped.pop()
            attempt.end(end_time)
        self._span.end()

    def _start(self, name: str, kind: SpanKind, described: Attributes) -> trace.Span:
        return self._tracer.start_span(name, self._context, kind, described)

    def _set(self, described: Attributes) -> None:
        if self._span.is_recording():
            self._span.set_attributes(described)

    def _note_attempt(self, server: Attributes) -> None:
        pass


class _Request(_Recorded):
    def __init__(self, tracer: trace.Tracer, span: trace.Span, method: str) -> None:
        super().__init__(tracer, span)
        self._method, self._ending = method, ""
        self._plan: Attributes = {}

    def note_route(self, route: Route) -> None:
        if name := attributes.name_route(route):
            self._span.update_name(f"{self._method} {name}")
            self._set({"http.route": name})

    def note_ending(self, ending: str) -> None:
        self._ending = ending

    def note_report(self, report: Report) -> None:
        """It comes from its last call, from the response cache, or with a background response's bill."""
        self._plan, self._ending = attributes.describe_plan(report), report.ending
        if report.billed_late:
            self._set(attributes.describe_usage(report))

    def note_status(self, status: int) -> None:
        self._set(self._plan | ({"prefixd.ending": self._ending} if self._ending else {}))
        if status:
            self._set({"http.response.status_code": status})
        if status >= 500:
            self.note_failure(str(status))
        elif self._ending.startswith("stream_"):
            self.note_failure(self._ending)


class _Call(_Recorded):
    def note_reply(self, reply: Reply) -> None:
        if reply.model:
            self._set({"gen_ai.response.model": attributes.clean_name(reply.model)})
        if reply.failure:
            self.note_failure(reply.failure.kind)

    def note_report(self, report: Report) -> None:
        if not self._span.is_recording():
            return
        self._set(attributes.describe_plan(report) | attributes.describe_usage(report))
        self._set({"prefixd.ending": report.ending})
        if not report.ending.startswith(_GOOD_ENDINGS):
            self.note_failure(report.ending)
        if self._parent and not report.own:
            self._parent.note_report(report)

    def _note_attempt(self, server: Attributes) -> None:
        self._attempts += 1
        self._set(server)


class _Attempt(_Recorded):
    def note_status(self, status: int) -> None:
        self._set({"http.response.status_code": status})
        if status >= 400:
            self.note_failure(str(status))

    def stop(self) -> None:
        """An answer is judged after it is closed, so the span takes notes until its parent ends."""
        if self._parent and self._parent._span.is_recording():
            self._parent._stopped.append((self._span, time.time_ns()))
        else:
            self._span.end()


def _context_headers() -> set[str]:
    """Baggage is the application's own data: it is passed on unread, like any other header."""
    return {name.lower() for name in propagate.get_global_textmap().fields} - {"baggage"}
