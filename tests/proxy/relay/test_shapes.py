"""Whatever a body's shape, it is planned, relayed or refused by name, in bounded memory."""

import json
import tracemalloc

import pytest

from providers.dialects import BY_NAME
from providers.reader import MOST_BODY_VALUES, Reader
from providers.segments import Segmenter, TooComplex
from providers.tokens import TokenCounter
from tests.proxy.scripted import KEY, failure
from tests.support import shapes
from tests.support.received import ROUTES
from tests.support.shapes import HI, OK, PLANNED, REFUSED, TOO_COMPLEX, array, calls, request, said

SMALL, LARGE = 3_600_000, 4_500_000  # either side of the size past which a body is scanned in slices


def post(proxy, dialect, body):
    return proxy.http.post(ROUTES[dialect], content=body, headers=KEY)


def new_reader():
    return Reader(Segmenter(TokenCounter(), 1 << 24, 200), 1 << 26, 100_000)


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
