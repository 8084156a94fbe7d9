"""The spans that the real exporter sends to a collector on loopback."""

import json
import time

import httpx2
import pytest

from planners.caching.finishers import FINISHERS
from tests.support import Conversation, Gate, Raw, Reply, eventually, filler
from tests.support.clouds import AWS_SECRETS, REGION
from tests.support.received import ROUTES
from tests.support.running import free_port

TRACE, CALLER = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
PARENT = {"traceparent": f"00-{TRACE}-{CALLER}-01"}
GPT, CLAUDE = "gpt-5.4", "claude-sonnet-4-6"
CHAT, READ, PLAN, SENT = "POST /v1/chat/completions", ("read", None), ("plan", None), ("POST", None)
CHUNK = b'data: {"choices":[{"index":0,"delta":{"content":"Hello"}}]}\n\n'
LAST_CHUNK = b'data: {"choices":[{"index":0,"delta":{},"finish_reason":"stop"}]}\n\ndata: [DONE]\n\n'


def open_stream(proxy):
    body = {"model": GPT, "messages": [{"role": "user", "content": "Hi"}], "stream": True}
    return proxy.http.stream("POST", ROUTES["chat"], json=body)


def test_a_request_continues_the_callers_trace_and_hands_it_on(start_traced, collector, provider, dialect):
    others = {"tracestate": "vendor=1", "baggage": "a=b%20c;p , d=e"}
    talk = Conversation(dialect, start_traced(), headers=PARENT | others)
    talk.say("Hi")

    (request,) = collector.wait_for_requests()
    call = (f"chat {talk.model}", None, PLAN, SENT)
    assert collector.outline(request) == (f"POST {ROUTES[dialect]}", None, READ, call)
    assert {span.trace for span in collector.spans} == {TRACE} and request.parent == CALLER
    assert not any(span.is_error for span in collector.spans) and request["service.name"] == "prefixd"
    _, call = collector.under(request)
    plan, attempt = collector.under(call)
    assert request.start <= plan.start < plan.end <= attempt.start < attempt.end <= call.end <= request.end
    assert attempt["http.response.status_code"] == request["http.response.status_code"] == 200
    assert provider.last.headers.items() >= (others | {"traceparent": f"00-{TRACE}-{attempt.id}-01"}).items()


@pytest.mark.parametrize("stream", [False, True])
def test_a_call_has_the_providers_counts_and_the_reset(start_traced, collector, provider, stream):
    talk = Conversation("messages", start_traced(), model=CLAUDE, system=filler("rules", 3000), stream=stream)
    responses = []
    for talk.tools in ([], [], ["search"]):
        responses.append(talk.say("Go on"))
        requests = collector.wait_for_requests(len(responses))

    calls = collector.named("chat")
    assert [span["prefixd.reset"] for span in requests] == ["cold_start", "none", "tools_changed"]
    assert calls[0]["gen_ai.usage.cache_write.input_tokens"] > 3000
    assert calls[1]["gen_ai.usage.cache_read.input_tokens"] > 3000
    for call, response, received in zip(calls, responses, provider.received, strict=True):
        expected = {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": "anthropic",
            "gen_ai.request.model": CLAUDE,
            "gen_ai.response.model": CLAUDE,
            "gen_ai.request.stream": stream,
            "gen_ai.conversation.id": response.headers["x-prefixd-conversation"],
            "gen_ai.usage.input_tokens": received.usage.input,
            "gen_ai.usage.output_tokens": received.usage.output,
            "gen_ai.usage.cache_read.input_tokens": received.usage.read,
            "gen_ai.usage.cache_creation.input_tokens": received.usage.written,
            "server.address": "127.0.0.1",
            "prefixd.plan": response.headers["x-prefixd-plan"],
            "prefixd.reset": response.headers["x-prefixd-reset"],
        }
        assert {name: call[name] for name in expected} == expected
        assert call["prefixd.cost"] > 0 and bool(call["gen_ai.response.time_to_first_chunk"]) == stream
    assert [span for span in collector.named("") if span["gen_ai.usage.input_tokens"]] == calls


def test_each_retry_and_each_new_plan_has_its_span(start_traced, collector, provider):
    provider.fail(429)
    provider.then(Raw(200, iter([b'data: {"error":{"type":"server_error","message":"Oh."}}\n\n'])))
    provider.fail(400, "Unknown parameter: 'prompt_cache_key'.")
    proxy = start_traced(retry_wait=0, retries=3, retry_on=["rate_limit", "stream"], hold_seconds=60)
    Conversation("chat", proxy, model=GPT, system=filler("rules", 1500), stream=True).say("Hi")

    (request,) = collector.wait_for_requests()
    attempts = (("POST", "429"), ("POST", "server"), ("POST", "400"), PLAN, SENT)
    assert collector.outline(request) == (CHAT, None, READ, (f"chat {GPT}", None, PLAN, *attempts))
    sent = [span for span in collector.named("POST") if span.kind == "CLIENT"]
    assert [span["http.request.resend_count"] for span in sent] == [None, 1, 2, 3]
    assert [each.headers["traceparent"].split("-")[2] for each in provider.received] == [s.id for s in sent]
    assert sent[0].end <= sent[1].start and [span.is_error for span in sent] == [True, True, True, False]


def test_a_fallback_is_a_second_call(start_traced, collector, provider):
    main = {"name": "main", "url": f"http://127.0.0.1:{free_port()}", "models": ["*"], "fallbacks": ["spare"]}
    proxy = start_traced(upstreams=[main, {"name": "spare", "url": provider.url, "key": "sk-spare"}])
    Conversation("chat", proxy, model=GPT).say("Hi")

    (request,) = collector.wait_for_requests()
    failed, answered = (
        (f"chat {GPT}", "fallback", PLAN, ("POST", "connect")),
        (f"chat {GPT}", None, PLAN, SENT),
    )
    assert collector.outline(request) == (CHAT, None, READ, failed, answered)
    assert [span["prefixd.upstream"] for span in (*collector.named("chat"), request)] == [
        "main",
        "spare",
        "spare",
    ]


@pytest.mark.parametrize(
    ("ending", "errors"),
    [
        ("done", (None, None, None)),
        ("stream_reset", ("stream_reset", "stream_reset", "reset")),
        ("client_left_streaming", (None, None, None)),
    ],
)
def test_a_streams_spans_end_when_it_does(start_traced, collector, provider, ending, errors):
    gate = Gate()

    def events():
        yield CHUNK
        gate.hold()
        if ending != "done":
            raise ConnectionError
        yield LAST_CHUNK

    provider.then(Raw(200, events()))
    with open_stream(start_traced()) as response:
        chunks = response.iter_raw()
        next(chunks)
        eventually(lambda: collector.named("plan"))
        assert {span.name for span in collector.spans} == {"read", "plan"}
        still_open = time.time_ns()
        if ending == "done":
            gate.open()
            list(chunks)
        elif ending == "stream_reset":
            gate.open()
            with pytest.raises(httpx2.TransportError):
                list(chunks)

    (request,) = collector.wait_for_requests()
    gate.open()
    call = collector.under(request)[-1]
    spans = (request, call, collector.under(call)[-1])
    assert tuple(span["error.type"] for span in spans) == errors
    assert request["prefixd.ending"] == ending and all(span.end > still_open for span in spans)


def test_a_summary_is_a_call_in_the_trace_that_caused_it(start_traced, collector, provider):
    talk = Conversation("chat", start_traced(max_tokens=3000, summariser="own"), model=GPT)
    while not any(span["prefixd.job"] for span in collector.spans):
        assert len(talk.history) < 60
        talk.say(filler(f"turn{len(talk.history)}", 500))
        collector.wait_for_requests(len(talk.history) // 2)

    summary = next(span for span in collector.spans if span["prefixd.job"])
    (attempt,) = collector.under(summary)
    (asked,) = (each for each in provider.received if attempt.id in each.headers["traceparent"])
    assert (summary["prefixd.job"], summary["gen_ai.usage.input_tokens"]) == ("summary", asked.usage.input)
    (request,) = (span for span in collector.wait_for_requests() if span.trace == summary.trace)
    assert request["prefixd.purpose"] == "general" and not request["prefixd.job"]


def test_a_keep_warm_call_is_a_trace_of_its_own(start_traced, collector, provider, clock):
    proxy, headers = start_traced(keep_warm_calls=1), PARENT | {"tracestate": "vendor=1"}
    talk = Conversation("messages", proxy, model=CLAUDE, system=filler("rules", 20_000), headers=headers)
    for turn in (1, 2):
        talk.say("Go on")
        collector.wait_for_requests(turn)
    clock.advance(280)

    call = eventually(lambda: next((span for span in collector.spans if span["prefixd.job"]), None))
    assert (call["prefixd.job"], call.parent) == ("keep_warm", "") and call.trace != TRACE
    assert call["gen_ai.usage.cache_read.input_tokens"] == provider.last.usage.read > 20_000
    assert call.trace in provider.last.headers["traceparent"] and "tracestate" not in provider.last.headers


def test_other_routes_refusals_and_cached_responses(start_traced, collector, provider):
    proxy = start_traced(response_cache_seconds=60, upstream=provider.url)
    talk = Conversation("chat", proxy, model=GPT, temperature=0)
    for path in ("/healthz", "/v1/models", "/v1/files/file-1", "/elsewhere"):
        proxy.http.get(path)
    proxy.http.get("/v1/models", headers={"upgrade": "websocket"})
    talk.fork().say("Hi")
    collector.wait_for_requests(5)
    talk.say("Hi")

    requests = collector.wait_for_requests(6)
    assert [(s.name, s["http.response.status_code"], s["prefixd.ending"], s.is_error) for s in requests] == [
        ("GET /v1/models", 200, "done", False),
        ("GET /v1/files/*", 404, "done", False),
        ("GET", 404, "done", False),
        ("GET /v1/models", 426, "websocket_unsupported", False),
        (CHAT, 200, "done", False),
        (CHAT, 200, "cached", False),
    ]
    assert collector.outline(requests[1])[2:] == (("GET", "404"),)
    assert collector.outline(requests[-1])[2:] == (READ,)


def test_no_text_key_or_session_is_exported(
    start_traced, collector, provider, monkeypatch, expect_errors, caplog
):
    def fail(*given):
        raise ValueError("SECRET in a planner")

    expect_errors("cache_key", "internal error", "the relay failed")
    monkeypatch.setitem(FINISHERS, "cache_key", fail)
    proxy = start_traced(capture_prompts=True, upstream=f"{provider.url}/v1?key=SECRET", retries=0)
    headers = {"x-prefixd-session": "SECRET", "baggage": "SECRET", "tracestate": "SECRET", **PARENT}
    talk = Conversation("chat", proxy, system="SECRET", key="sk-SECRET", headers=headers, user="SECRET")
    provider.then(Reply("SECRET", [("SECRET", {"a": "SECRET"})]))
    talk.say("SECRET")
    talk.system = "SECRET, but longer"
    provider.fail(500, "SECRET")
    talk.answer_tools("SECRET", expect=500)
    proxy.http.post(ROUTES["chat"], content=b'{"SECRET', headers=headers)
    proxy.http.get("/v1/conversations/conv_SECRET?after=SECRET")
    proxy.http.get("/prefixd/v1/conversations?session=SECRET")
    monkeypatch.setattr(proxy.app.services.planning, "read", fail)
    talk.send(expect=500)

    requests = collector.wait_for_requests(5)
    assert [span["error.type"] for span in requests] == [None, "500", None, None, "ValueError"]
    assert requests[0]["prefixd.planner_errors"] == ["cache_key"]
    assert not any(b"SECRET" in request.raw for request in collector.requests)
    assert not any("SECRET" in record.getMessage() for record in caplog.records)


def test_odd_names_and_headers_cost_no_span(start_traced, collector, provider):
    provider.say("Hi")
    body = json.dumps({"model": "gpt-\ud800" + "x" * 400, "messages": [{"role": "user", "content": "Hi"}]})
    start_traced().http.post(ROUTES["chat"], content=body, headers={"traceparent": b"00-\xff-no-01"})

    (request,) = collector.wait_for_requests()
    (call,) = collector.named("chat gpt-?xx")
    assert request.parent == "" and len(call["gen_ai.request.model"]) == 256
    assert request.trace in provider.last.headers["traceparent"]


def test_the_callers_choice_not_to_sample_is_kept(start_traced, collector, provider):
    talk = Conversation("chat", start_traced())
    talk.say("One", headers={"traceparent": f"00-{TRACE}-{CALLER}-00"})
    talk.say("Two")

    collector.wait_for_requests()
    assert TRACE not in {span.trace for span in collector.spans}
    assert provider.received[0].headers["traceparent"].split("-")[1::2] == [TRACE, "00"]


def test_a_signed_call_to_a_cloud_hands_the_trace_on_too(start_traced, collector, cloud, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "AKIDPROXY")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", AWS_SECRETS["AKIDPROXY"])
    monkeypatch.setenv("AWS_REGION", REGION)
    body = {
        "anthropic_version": "bedrock-2023-05-31",
        "max_tokens": 9,
        "messages": [{"role": "user", "content": "Hi"}],
    }
    path = f"/model/us.anthropic.{CLAUDE}/invoke"
    assert start_traced(bedrock_url=cloud.url).http.post(path, json=body, headers=PARENT).status_code == 200

    collector.wait_for_requests()
    (call,) = collector.named("chat")
    assert call["gen_ai.provider.name"] == "aws.bedrock"
    assert collector.under(call)[-1].id in cloud.seen[-1].headers["traceparent"]


def test_without_a_tracer_the_callers_header_passes_as_it_is(start_proxy, provider):
    talk = Conversation("chat", start_proxy())
    talk.say("One", headers=PARENT)
    talk.say("Two")
    assert [each.headers.get("traceparent") for each in provider.received] == [PARENT["traceparent"], None]
