"""What the `OTEL_*` variables turn on, in this process and in `prefixd serve`."""

import json
import os
from importlib.metadata import EntryPoints

import pytest

from proxy.tracing import environment
from proxy.tracing.environment import NoTraces, open_tracer
from proxy.tracing.spans import NO_TRACER
from tests.support import Conversation, Gate, ProxyProcess, Raw, eventually
from tests.support.loopback import LoopbackServer


def notices(proxy):
    lines = (json.loads(line) for line in proxy.log.read_text().splitlines() if line.startswith("{"))
    return [line["event"] for line in lines if "OTEL" in line["event"] or "traces" in line["event"]]


@pytest.mark.parametrize("variable", ["OTEL_SDK_DISABLED=TRUE", "OTEL_TRACES_EXPORTER=none"])
def test_they_can_be_turned_off(collector, monkeypatch, variable):
    monkeypatch.setenv(*variable.split("="))
    assert open_tracer() is NO_TRACER


@pytest.mark.parametrize(
    ("variable", "words"),
    [
        ("OTEL_EXPORTER_OTLP_ENDPOINT=", "not OTEL_EXPORTER_OTLP_ENDPOINT"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL=http/json", "must be http/protobuf or grpc"),
        ("OTEL_TRACES_EXPORTER=otlp, nonesuch", "an exporter named nonesuch"),
        ("OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT=SECRET", "failed with ValueError; check the OTEL_\\* variables$"),
    ],
)
def test_what_stands_in_their_way_is_named(collector, monkeypatch, variable, words):
    monkeypatch.setenv(*variable.split("="))
    with pytest.raises(NoTraces, match=words):
        open_tracer()


@pytest.mark.parametrize(("protocol", "words"), [("", "`otel` extra"), ("grpc", "otlp-proto-grpc")])
def test_a_missing_package_is_named(collector, monkeypatch, protocol, words):
    monkeypatch.setattr(environment, "entry_points", lambda group: EntryPoints())
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", protocol)
    with pytest.raises(NoTraces, match=words):
        open_tracer()


def test_what_is_left_is_exported_at_shutdown(collector, monkeypatch, start_traced):
    monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "3600000")
    talk = Conversation("chat", start_traced())
    talk.say("Hi")
    assert not collector.spans
    talk.proxy.stop()
    assert collector.wait_for_requests()


@pytest.mark.slow
def test_two_workers_each_export_all_their_spans(collector, monkeypatch, spawn_proxy):
    monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "3600000")
    monkeypatch.setenv("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", "17")
    monkeypatch.setenv("OTEL_SERVICE_NAME", "gateway")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-team=7")
    monkeypatch.setenv("OTEL_EXPERIMENTAL_RESOURCE_DETECTORS", "process")
    monkeypatch.setenv("OTEL_PROPAGATORS", "tracecontext,nonesuch")
    proxy, plans = spawn_proxy(workers=2), []

    def reach_both_workers():
        response = Conversation("chat", proxy).say("Hi", headers={"connection": "close"})
        plans.append(response.headers["x-prefixd-plan"])
        return len({span["process.pid"] for span in collector.spans}) == 2

    eventually(reach_both_workers)
    proxy.stop()

    requests = collector.wait_for_requests(0)
    assert sorted(span["prefixd.plan"] for span in requests) == sorted(plans)
    assert {span["service.name"] for span in requests} == {"gateway"}
    assert collector.requests[0].headers["x-team"] == "7" and proxy.process.returncode == 0
    assert notices(proxy) == [
        "exporting OpenTelemetry traces",
        "OTEL_PROPAGATORS names nonesuch, for which no package is installed",
    ]


@pytest.mark.slow
def test_without_the_extra_two_workers_serve_and_one_notice_is_given(collector, proxy_settings, tmp_path):
    hidden = tmp_path / "hidden" / "opentelemetry_exporter_otlp_proto_http-1.0.dist-info"
    hidden.mkdir(parents=True)
    (hidden / "METADATA").write_text("Name: opentelemetry-exporter-otlp-proto-http\nVersion: 1.0\n")
    path = os.pathsep.join(filter(None, [str(hidden.parent), os.environ.get("PYTHONPATH")]))
    proxy = ProxyProcess(
        proxy_settings({"workers": 2}), tmp_path, environment=os.environ | {"PYTHONPATH": path}
    )
    try:
        Conversation("chat", proxy).say("Hi")
    finally:
        proxy.stop()

    (notice,) = notices(proxy)
    assert "no traces are exported" in notice and "`otel` extra" in notice and not collector.spans


@pytest.mark.slow
def test_a_collector_that_hangs_holds_up_neither_requests_nor_the_shutdown(monkeypatch, spawn_proxy):
    gate = Gate()
    silent = LoopbackServer(lambda request: gate.hold() or Raw(200))
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", silent.url)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "3600")
    monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "20")
    talk = Conversation("chat", spawn_proxy())
    talk.say("One")
    gate.wait_until_reached()
    talk.say("Two")
    talk.proxy.stop()
    gate.open()
    silent.stop()
    assert talk.proxy.process.returncode == 0
