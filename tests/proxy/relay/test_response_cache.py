import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx2
import pytest

from tests.proxy.scripted import (
    COMPLETION,
    DONE,
    KEY,
    STOP,
    answer,
    ask,
    event,
    failure,
    hang_up,
    question,
    stream,
    word,
)
from tests.support.running import eventually

RESULT = "x-prefixd-response-cache"


def test_it_is_off_by_default(bench):
    upstream = bench.upstream()
    proxy = bench.proxy(upstream)
    ask(proxy), ask(proxy)
    assert len(upstream.seen) == 2


def test_a_tenants_identical_request_is_answered_by_any_replica_until_it_expires(bench):
    upstream = bench.upstream()
    one, two = (bench.proxy(upstream, response_cache_seconds=60) for _ in range(2))
    assert ask(one).headers[RESULT] == "miss"
    one.settle()
    bench.clock.now += 30
    hit = ask(two)
    assert (hit.json(), hit.headers[RESULT], hit.headers["age"], len(upstream.seen)) == (
        COMPLETION,
        "hit",
        "30",
        1,
    )
    assert two.metric("prefixd_cost_dollars_total") == 0 < two.metric("prefixd_direct_cost_dollars_total")
    assert ask(two, headers={"authorization": "Bearer sk-other"}).headers[RESULT] == "miss"
    assert ask(two, headers=KEY | {"openai-beta": "x"}).headers[RESULT] == "miss"
    bench.clock.now += 30
    assert ask(two).headers[RESULT] == "miss"


def test_a_stream_replays_as_a_stream_apart_from_the_plain_form(bench):
    upstream = bench.upstream(stream(word("a"), STOP, DONE))
    proxy = bench.proxy(upstream, response_cache_seconds=60)
    first, second = (ask(proxy, question(stream=True)) for _ in range(2))
    assert (second.content, second.headers["content-type"]) == (first.content, "text/event-stream")
    assert (ask(proxy).json(), len(upstream.seen)) == (COMPLETION, 2)


@pytest.mark.parametrize(
    "step",
    [
        failure(500),
        stream(word("a"), hang_up),
        stream(word("a"), event({"error": {"message": "Overloaded"}})),
        stream(word("a" * 2000), STOP, DONE),
        answer(headers={"cache-control": "no-store"}),
    ],
)
def test_only_small_complete_storable_successes_are_kept(bench, step):
    upstream = bench.upstream(step)
    proxy = bench.proxy(upstream, response_cache_seconds=60, response_cache_max_bytes=1000)
    with suppress(httpx2.RemoteProtocolError):
        ask(proxy, question(stream=True))
    assert ask(proxy, question(stream=True)).headers[RESULT] == "miss"
    assert len(upstream.seen) == 2


def test_cache_control_is_honoured(bench):
    proxy = bench.proxy(bench.upstream(), response_cache_seconds=60)

    def asked(control):
        reply = ask(proxy, headers=KEY | {"cache-control": control})
        proxy.settle()  # it is stored after the reply
        return reply.headers.get(RESULT, reply.status_code)

    assert [asked(c) for c in ("no-store", "only-if-cached", "no-cache", "no-cache")] == [
        200,
        504,
        "miss",
        "miss",
    ]
    bench.clock.now += 10
    assert [asked(c) for c in ("only-if-cached", "max-age=20", "No-Store", "max-age=5")] == [
        "hit",
        "hit",
        200,
        "miss",
    ]


@pytest.mark.parametrize(
    ("status", "calls", "statuses"), [(200, 1, [200] * 4), (500, 4, [500, 200, 200, 200])]
)
def test_identical_requests_in_flight_share_a_success_but_not_a_failure(bench, status, calls, statuses):
    gate = threading.Event()
    upstream = bench.upstream(answer(status, after=gate))
    proxy = bench.proxy(upstream, response_cache_seconds=60)
    with ThreadPoolExecutor(4) as pool:
        replies = [pool.submit(ask, proxy)]
        eventually(lambda: upstream.seen)
        replies += [pool.submit(ask, proxy) for _ in range(3)]
        eventually(lambda: proxy.app.services.relay.in_flight == 4)
        gate.set()
    assert [reply.result().status_code for reply in replies] == statuses
    assert min(calls, 2) <= len(upstream.seen) <= calls
