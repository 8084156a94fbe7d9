"""Each side is cut at each phase, and both ends are checked."""

import gc
import json
import socket
import threading
import time
from contextlib import suppress

import httpx2
import pytest

from proxy.planning.parsing import ParsedRequest
from proxy.relay.sender import Job
from proxy.upstream.dispatch import UpstreamCall
from tests.proxy.scripted import (
    CHAT,
    DONE,
    STOP,
    answer,
    ask,
    event,
    failure,
    hang_up,
    question,
    reset,
    stall,
    stream,
    word,
)
from tests.support.heap import find_instances
from tests.support.replies import PATIENCE
from tests.support.running import eventually

HOLD_A_BODY = {Job, ParsedRequest, UpstreamCall}


def ended(proxy, ending):
    eventually(lambda: proxy.metric("prefixd_requests_total", ending=ending) == 1, ending)
    proxy.settle()
    services = proxy.app.services
    assert services.relay.bodies.held == 0
    assert not any(upstream.concurrency.active for upstream in services.routes.upstreams.values())


def raw_request(proxy, body, length=None):
    client = socket.create_connection(("127.0.0.1", proxy.port), PATIENCE)
    head = f"POST {CHAT} HTTP/1.1\r\nhost: localhost\r\ncontent-length: {length or len(body)}\r\n\r\n"
    client.sendall(head.encode() + body)
    return client


@pytest.mark.parametrize(
    ("rest", "settings", "ending"),
    [
        ([hang_up], {}, "stream_reset"),
        ([], {}, "stream_reset"),  # HTTP ends well, but the events do not
        ([STOP, hang_up], {}, "stream_reset"),
        ([stall], {"idle_timeout": 1}, "stream_timeout"),
        ([b"data: " + b"x" * 600, b"x" * 600, stall], {"max_event_bytes": 1000}, "stream_oversize"),
    ],
)
def test_a_stream_that_dies_upstream_looks_broken(bench, rest, settings, ending):
    gate = threading.Event()
    upstream = bench.upstream(stream(word("a"), gate, *rest))
    proxy = bench.proxy(upstream, retry_on=["lost"], **settings)
    with proxy.http.stream("POST", CHAT, json=question(stream=True)) as reply:
        chunks = reply.iter_bytes()
        assert next(chunks) == word("a")
        gate.set()
        with pytest.raises(httpx2.RemoteProtocolError):
            list(chunks)
    ended(proxy, ending)
    assert len(upstream.seen) == 1


def test_a_connection_that_breaks_after_the_closing_event_has_served(bench):
    proxy = bench.proxy(bench.upstream(stream(word("a") + STOP + DONE, hang_up)))
    assert ask(proxy, question(stream=True)).content == word("a") + STOP + DONE
    ended(proxy, "done")


def test_a_stream_without_its_second_choice_looks_broken(bench):
    proxy = bench.proxy(bench.upstream(stream(word("a") + STOP)))
    with pytest.raises(httpx2.RemoteProtocolError):
        ask(proxy, question(stream=True, n=2))


def test_an_error_after_content_is_relayed_and_counted(bench):
    error = event({"error": {"type": "overloaded_error", "message": "Overloaded"}})
    upstream = bench.upstream(stream(word("a"), error))
    proxy = bench.proxy(upstream)
    assert ask(proxy, question(stream=True)).content == word("a") + error
    ended(proxy, "stream_error")
    assert proxy.metric("prefixd_upstream_failures_total", kind="overloaded") == 1
    assert len(upstream.seen) == 1


@pytest.mark.parametrize(
    ("step", "status", "ending"),
    [
        (reset, 502, "upstream_reset"),
        (stream(hang_up), 502, "upstream_reset"),
        (stall, 504, "upstream_timeout"),
    ],
)
def test_a_request_that_may_be_billed_is_not_sent_again(bench, step, status, ending):
    upstream = bench.upstream(step)
    proxy = bench.proxy(upstream, first_byte_timeout=1 if step is stall else 600)
    assert ask(proxy).status_code == status
    ended(proxy, ending)
    assert len(eventually(lambda: upstream.seen)) == 1


def test_a_client_that_leaves_in_mid_stream_stops_the_upstream(bench):
    upstream = bench.upstream(stream(word("a"), stall))
    proxy = bench.proxy(upstream)
    with proxy.http.stream("POST", CHAT, json=question(stream=True)) as reply:
        next(reply.iter_bytes())
    eventually(upstream.abandoned.is_set)
    ended(proxy, "client_left_streaming")


def test_a_client_that_leaves_after_the_last_event_was_served(bench):
    proxy = bench.proxy(bench.upstream(stream(word("a") + STOP + DONE, stall)))
    with proxy.http.stream("POST", CHAT, json=question(stream=True)) as reply:
        next(reply.iter_bytes())
    ended(proxy, "done")


def test_a_client_that_leaves_while_waiting_stops_the_upstream(bench):
    upstream = bench.upstream(stall)
    proxy = bench.proxy(upstream)
    with raw_request(proxy, json.dumps(question()).encode()):
        eventually(lambda: upstream.seen)
        assert set(map(type, find_instances(*HOLD_A_BODY).values())) == HOLD_A_BODY
    eventually(upstream.abandoned.is_set)
    ended(proxy, "client_left_waiting")


def test_half_a_request_is_never_sent(bench):
    upstream = bench.upstream()
    proxy = bench.proxy(upstream, body_timeout=1)
    with raw_request(proxy, b'{"model"', length=100) as stalled:
        raw_request(proxy, b'{"model"', length=100).close()
        assert stalled.recv(100).startswith(b"HTTP/1.1 408")
    eventually(lambda: proxy.metric("prefixd_rejected_requests_total", code="client_left") == 1)
    assert (upstream.seen, proxy.app.services.relay.bodies.held) == ([], 0)


def test_a_slow_reader_is_not_taken_for_a_silent_upstream(bench):
    big = word("x" * 100_000)
    proxy = bench.proxy(bench.upstream(stream(*[big] * 200, STOP, DONE)), idle_timeout=4)
    with proxy.http.stream("POST", CHAT, json=question(stream=True)) as reply:
        time.sleep(4.5)
        assert len(reply.read()) == 200 * len(big) + len(STOP + DONE)


def test_a_client_that_stops_reading_loses_its_place(bench):
    proxy = bench.proxy(bench.upstream(stream(*[word("x" * 100_000)] * 500, STOP, DONE)), send_timeout=0.2)
    with proxy.http.stream("POST", CHAT, json=question(stream=True)) as reply:
        ended(proxy, "client_left_streaming")
        with pytest.raises(httpx2.RemoteProtocolError):
            reply.read()


@pytest.mark.parametrize(
    ("step", "settings"),
    [
        (answer(), {}),
        (failure(529), {}),
        (reset, {}),
        (stall, {"first_byte_timeout": 0.3}),
        (stream(word("a"), hang_up), {}),
        (stream(word("a"), stall), {"idle_timeout": 0.3}),
        (None, {}),
    ],
    ids=["done", "error", "reset", "stall", "cut", "idle", "unreachable"],
)
@pytest.mark.sampled
def test_a_body_is_freed_without_waiting_for_the_garbage_collector(bench, request, step, settings):
    """The second request meets an open circuit."""
    upstream = bench.upstream(step) if step else None
    proxy = bench.proxy(upstream, breaker_failures=1, **settings)
    gc.collect()
    of_other_tests = find_instances(*HOLD_A_BODY)
    gc.disable()
    request.addfinalizer(gc.enable)
    for _ in range(2):
        with suppress(httpx2.RemoteProtocolError):
            ask(proxy, question(stream=True))
    proxy.settle()
    eventually(lambda: find_instances(*HOLD_A_BODY).keys() <= of_other_tests.keys())
