from dataclasses import dataclass

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1 import trace_pb2

from proxy.tracing.environment import open_tracer
from tests.support import Raw, RunningProxy, eventually
from tests.support.application import make_app
from tests.support.loopback import LoopbackServer


def plain(value):
    inner = getattr(value, value.WhichOneof("value"))
    return list(map(plain, inner.values)) if value.HasField("array_value") else inner


@dataclass
class Span:
    name: str
    kind: str
    trace: str
    id: str
    parent: str
    start: int
    end: int
    is_error: bool
    values: dict  # its attributes, and those of its resource

    def __getitem__(self, name):
        return self.values.get(name)


class Collector:
    """An OTLP/HTTP receiver."""

    def __init__(self):
        self.spans, self.requests = [], []
        self.server = LoopbackServer(self._answer)

    def named(self, start):
        return sorted(
            (span for span in self.spans if span.name.startswith(start)), key=lambda span: span.start
        )

    def under(self, parent):
        return [span for span in self.named("") if span.parent == parent.id]

    def wait_for_requests(self, count=1):
        """A request's span ends after those under it, so they are here too."""
        eventually(lambda: sum(span.kind == "SERVER" for span in self.spans) >= count)
        return [span for span in self.named("") if span.kind == "SERVER"]

    def outline(self, span):
        return span.name, span["error.type"], *map(self.outline, self.under(span))

    def _answer(self, request):
        assert request.path == "/v1/traces"
        self.requests.append(request)
        self.spans += [
            Span(
                span.name,
                trace_pb2.Span.SpanKind.Name(span.kind).removeprefix("SPAN_KIND_"),
                *(each.hex() for each in (span.trace_id, span.span_id, span.parent_span_id)),
                span.start_time_unix_nano,
                span.end_time_unix_nano,
                span.status.code == span.status.STATUS_CODE_ERROR,
                {each.key: plain(each.value) for each in (*source.resource.attributes, *span.attributes)},
            )
            for source in ExportTraceServiceRequest.FromString(request.raw).resource_spans
            for scope in source.scope_spans
            for span in scope.spans
        ]
        return Raw(200, b"", {"content-type": "application/x-protobuf"})


@pytest.fixture
def collector(monkeypatch):
    collector = Collector()
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.server.url)
    monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "20")
    yield collector
    collector.server.stop()


@pytest.fixture
def start_traced(collector, proxy_settings, clock):
    proxies = []

    def start(**settings):
        proxies.append(RunningProxy(make_app(proxy_settings(settings), clock, tracer=open_tracer())))
        proxies[-1].settle()
        return proxies[-1]

    yield start
    for proxy in proxies:
        proxy.stop()
