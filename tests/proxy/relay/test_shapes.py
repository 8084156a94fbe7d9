"""Whatever a body's shape, it is planned, relayed or refused by name, in bounded memory."""

import asyncio
import gzip
import json
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest
import zstandard

from providers.dialects import BY_NAME
from providers.parsing.reader import MOST_BODY_VALUES, Reader
from providers.parsing.segmenter import Segmenter, TooComplex
from providers.parsing.tokens import TokenCounter
from proxy.offload import offload
from tests.proxy.scripted import (
    CHAT,
    COMPLETION,
    DONE,
    KEY,
    answer,
    ask,
    event,
    failure,
    question,
    stream,
    word,
)
from tests.support import eventually, shapes
from tests.support.received import ROUTES
from tests.support.shapes import HI, OK, PLANNED, REFUSED, TOO_COMPLEX, array, calls, request, said

SMALL, LARGE = 3_600_000, 4_500_000  # either side of the size past which a body is scanned in slices


def post(proxy, dialect, body):
    return proxy.http.post(ROUTES[dialect], content=body, headers=KEY)


def new_reader():
    return Reader(Segmenter(TokenCounter(), 1 << 24, 200), 1 << 26, 100_000)


@pytest.mark.sampled
def test_a_request_too_complex_to_plan_goes_out_as_it_came(bench, dialect):
    upstream = bench.upstream()
    proxy = bench.proxy(upstream)
    for name, shape in TOO_COMPLEX.items():
        body = shape(dialect, SMALL).encode()
        reply = post(proxy, dialect, body)
        assert (name, reply.status_code, reply.headers["x-prefixd-epoch"]) == (name, 200, "none")
        assert upstream.seen.pop().body == body


@pytest.mark.parametrize("name", TOO_COMPLEX)
def test_it_is_never_parsed(name):
    body, reader, dialect = (
        TOO_COMPLEX[name]("messages", 2 * LARGE).encode(),
        new_reader(),
        BY_NAME["messages"],
    )
    tracemalloc.start()
    try:
        with pytest.raises(TooComplex):
            reader.read(dialect, body, "tenant")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 4 * len(body)


def test_it_still_loses_our_own_field_and_falls_back_to_another_model(bench):
    first, second = bench.upstream(failure(500)), bench.upstream()
    upstreams = [
        {"name": "a", "url": first.url, "models": ["*"], "fallbacks": [{"upstream": "b", "model": "other"}]},
        {"name": "b", "url": second.url},
    ]
    extra = f'"extra":{array("0", LARGE)},"note":"\\uD800",'
    reply = post(
        bench.proxy(upstreams=upstreams), "chat", request("chat", HI, fields=f'{extra}"prefixd":{{}},')
    )
    assert reply.status_code == 200
    assert second.seen[0].body.decode() == request("chat", HI, fields=extra).replace("gpt-5.6", "other")


def test_a_body_past_a_limit_is_refused_by_name_however_dense(bench):
    upstream = bench.upstream()
    proxy = bench.proxy(upstream, max_messages=100)
    named = ["max_messages", "top-level fields", "a name of less than", "max_nesting", "`prefixd` field"]
    bodies = [shape("messages", LARGE) for shape in REFUSED.values()]
    bodies.append(request("messages", *[HI] * 101, fields=f'"extra":{array("0", LARGE)},'))
    for body, words in zip(bodies, [*named, "max_messages"], strict=True):
        reply = post(proxy, "messages", body)
        assert reply.status_code == 400
        assert words in reply.json()["error"]["message"]
    assert upstream.seen == []


@pytest.mark.parametrize(
    "damage", [('"Hi"', "Hi"), ("100", "NaN"), ("]}", "]"), ("]}", "]}]"), (":100", ":")]
)
def test_a_large_body_is_checked_like_a_small_one(damage):
    body = request("chat", HI, fields=" " * LARGE).replace(*damage).encode()
    with pytest.raises(ValueError) as raised:
        new_reader().read(BY_NAME["chat"], body, "tenant")
    assert raised.typename == "InvalidJson"


@pytest.mark.sampled
def test_a_request_within_the_limits_is_planned_whatever_its_shape(bench, dialect):
    upstream = bench.upstream()
    proxy = bench.proxy(upstream, max_tokens=5000, capture_prompts=True)
    for name, shape in PLANNED.items():
        reply = post(proxy, dialect, shape(dialect, 25_000).encode())
        assert (name, reply.status_code) == (name, 200)
        assert reply.headers["x-prefixd-epoch"] != "none", name
        assert json.loads(upstream.seen.pop().body)["model"] == shapes.MODELS[dialect]
    assert proxy.metric("prefixd_planner_errors_total") == 0


def test_rows_in_a_tool_result_are_only_text(dialect):
    rows = json.dumps(array('["a",2]', LARGE))
    body = request(dialect, HI, *calls(dialect, "{}")).replace('"ok"', rows).encode()
    assert len(new_reader().read(BY_NAME[dialect], body, "tenant").messages) == 3


def test_a_history_that_grows_too_complex_does_so_for_every_replica_at_once():
    padding = f'"Hi","padding":{array("0", MOST_BODY_VALUES // 5)}'
    warm, history, verdicts = new_reader(), [], []

    def is_planned(reader):
        try:
            return bool(reader.read(BY_NAME["chat"], request("chat", *history).encode(), "tenant"))
        except TooComplex:
            return False

    for _ in range(10):
        history += [said("user", padding), OK, HI, OK]
        verdicts.append(is_planned(warm))
    assert verdicts == [True] * 9 + [False]
    assert not is_planned(new_reader())
    del history[-4:]
    assert is_planned(new_reader())


@pytest.mark.parametrize("size", [(1 << 20) - 1, 1 << 20, (2 << 20) + 1])
def test_a_compressed_body_arrives_whole_wherever_its_frames_end(bench, size):
    upstream, body = bench.upstream(), request("chat", HI).encode().rjust(size)
    proxy = bench.proxy(upstream)
    for encoding, compress in (("gzip", gzip.compress), ("zstd", zstandard.compress)):
        content = compress(body[:-20]) + compress(b"") + compress(body[-20:])
        proxy.http.post(CHAT, content=content, headers={"content-encoding": encoding}).raise_for_status()
        assert json.loads(upstream.seen.pop().body)["messages"] == [json.loads(HI)]


@pytest.mark.parametrize(
    "body",
    [
        request("chat", HI).rjust(1_400_000),
        request("chat", *[HI, OK] * 2000, HI),
        PLANNED["records"]("chat", 440_000),
        PLANNED["paragraphs of input"]("chat", 26_000),
    ],
    ids=["many bytes", "many pieces", "records", "many lines"],
)
def test_large_requests_are_shed_while_small_ones_still_find_room(bench, body):
    gate = threading.Event()
    upstream = bench.upstream(answer(after=gate))
    proxy = bench.proxy(upstream, max_buffered_bytes=2_900_000)
    with ThreadPoolExecutor() as pool:
        first = pool.submit(post, proxy, "chat", body)
        eventually(lambda: upstream.seen)
        statuses = [post(proxy, "chat", body).status_code, ask(proxy).status_code]
        gate.set()
    assert [first.result().status_code, *statuses] == [200, 503, 200]
    eventually(lambda: proxy.app.services.relay.bodies.held == 0)


async def test_large_jobs_run_one_at_a_time_and_tenants_take_turns():
    gate, order = threading.Event(), []

    def work(name):
        assert gate.wait(20)
        order.append(name)

    jobs = [asyncio.create_task(offload(LARGE, name[0], work, name)) for name in ("a1", "a2", "a3", "b1")]
    assert await asyncio.create_task(offload(100, "a", len, "small")) == 5
    gate.set()
    await asyncio.gather(*jobs)
    assert order == ["a1", "b1", "a2", "a3"]


def test_a_dense_body_on_an_unplanned_route_finds_its_models_upstream(bench):
    usual, named = bench.upstream(), bench.upstream()
    proxy = bench.proxy(usual, upstreams=[{"name": "local", "url": named.url, "models": ["embed*"]}])
    body = f'{{"input":{array("[1,2]", SMALL)},"note":"\\ud800","model":"embed-1"}}'.encode()
    proxy.http.post("/v1/embeddings", content=body, headers={"content-type": "Application/JSON"})
    assert ([seen.body for seen in named.seen], usual.seen) == ([body], [])


@pytest.mark.parametrize("streamed", [False, True])
def test_a_dense_reply_arrives_whole_and_is_accounted(bench, streamed):
    dense = {"choices": [{"index": 0, "logprobs": [0] * 400_000}], "usage": COMPLETION["usage"]}
    pieces = (word("a"), event(dense), DONE) if streamed else (json.dumps(dense).encode(),)
    proxy = bench.proxy(bench.upstream(stream(*pieces) if streamed else answer(body=pieces[0])))
    assert ask(proxy, question(stream=streamed)).content == b"".join(pieces)
    eventually(lambda: proxy.metric("prefixd_tokens_total", **{"class": "cache_read"}) == 20)


def test_a_body_that_was_not_read_is_not_recorded(bench, tmp_path):
    proxy = bench.proxy(bench.upstream(), record=str(tmp_path / "calls.jsonl"))
    post(
        proxy, "chat", request("chat", HI, fields=f'"extra":{{"api_key":"SECRET","a":{array("0", SMALL)}}},')
    )
    ask(proxy, question("Kept"))
    proxy.stop()
    (line,) = (tmp_path / "calls.jsonl").read_text().splitlines()
    assert json.loads(line)["body"] == question("Kept")
