import gzip
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import zstandard

from tests.proxy.scripted import CHAT, MESSAGES, RESPONSES, answer, ask, question
from tests.support.running import eventually

BOMB = json.dumps(question("x" * 3_000_000)).encode()
SMALL = json.dumps(question()).encode()


@pytest.mark.parametrize(
    ("content", "encoding", "status"),
    [
        (BOMB, "identity", 413),
        ([BOMB], "identity", 413),
        (gzip.compress(BOMB), "gzip", 413),
        (zstandard.compress(BOMB), "zstd", 413),
        (gzip.compress(SMALL)[:-6], "gzip", 400),
        (zstandard.compress(SMALL)[:-6], "zstd", 400),
        (SMALL, "gzip", 400),
        (SMALL, "zstd", 400),
        (SMALL, "br", 415),
        (b"", "identity", 400),
    ],
    ids=range(10),
)
def test_a_bad_body_is_refused_and_leaves_nothing_behind(bench, content, encoding, status):
    upstream = bench.upstream()
    proxy = bench.proxy(upstream, max_body_bytes=100_000)
    reply = proxy.http.post(CHAT, content=content, headers={"content-encoding": encoding})
    assert (reply.status_code, upstream.seen) == (status, [])
    assert reply.json()["error"]["message"]
    assert ask(proxy).status_code == 200
    eventually(lambda: proxy.app.services.relay.bodies.held == 0)


def test_a_body_near_the_limit_gets_its_dialects_overflow_error(bench):
    proxy, text = bench.proxy(bench.upstream(), max_body_bytes=100_000), "word " * 19_000
    assert ask(proxy, question(text)).json()["error"]["code"] == "context_length_exceeded"
    assert ask(proxy, question(text + "Summarise.")).status_code == 200
    assert "prompt is too long" in ask(proxy, question(text), path=MESSAGES).json()["error"]["message"]
    streamed = ask(proxy, {"model": "gpt-5.5", "input": text, "stream": True}, {}, RESPONSES)
    assert streamed.status_code == 200
    assert "response.failed" in streamed.text


@pytest.mark.parametrize(
    ("settings", "code"),
    [
        ({"max_requests": 1}, "overloaded"),
        ({"max_buffered_bytes": len(SMALL) + 10}, "overloaded"),
        ({"upstream_max_active": 1, "queue_seconds": 0.05}, "upstream_busy"),
    ],
)
def test_load_past_a_limit_is_shed_until_there_is_room(bench, settings, code):
    gate = threading.Event()
    upstream = bench.upstream(answer(after=gate))
    proxy = bench.proxy(upstream, **settings)
    with ThreadPoolExecutor() as pool:
        first = pool.submit(ask, proxy)
        eventually(lambda: upstream.seen)
        shed = ask(proxy)
        assert proxy.http.get("/healthz").status_code == 200
        gate.set()
    assert (shed.status_code, shed.json()["error"]["code"], shed.headers["retry-after"]) == (503, code, "1")
    proxy.settle()
    assert (first.result().status_code, ask(proxy).status_code) == (200, 200)


def test_a_conversation_stops_at_its_token_budget(bench):
    proxy, body = bench.proxy(bench.upstream(), conversation_tokens=100), question()
    statuses = []
    for turn in range(3):
        reply = ask(proxy, body)
        statuses.append(reply.status_code)
        body["messages"] += [
            {"role": "assistant", "content": "Hello"},
            {"role": "user", "content": f"{turn}"},
        ]
    assert statuses == [200, 200, 429]
    assert reply.headers["x-should-retry"] == "false"
    assert ask(proxy, question("Another conversation")).status_code == 200


@pytest.mark.parametrize("path", [CHAT, RESPONSES, MESSAGES])
@pytest.mark.parametrize(
    ("history", "extra", "named"),
    [
        ("M,M,M,M", "0", "max_messages"),
        ("M", "[" * 30 + "]" * 30, "max_nesting"),
        ("M", "[" * 200_000 + "]" * 200_000, "max_nesting"),
        ('{"role":"user","content":' + '{"a":' * 200_000 + "0" + "}" * 200_001, "0", "max_nesting"),
    ],
    ids=["messages", "nested", "past the stack", "past the stack in a message"],
)
def test_too_many_messages_or_too_deep_a_body_is_refused(bench, path, history, extra, named):
    upstream, key = bench.upstream(), "input" if path == RESPONSES else "messages"
    history = history.replace("M", '{"role":"user","content":"Hi"}')
    proxy = bench.proxy(upstream, max_messages=3, max_nesting=20)
    reply = proxy.http.post(path, content=f'{{"model":"m","{key}":[{history}],"extra":{extra}}}')
    assert (reply.status_code, upstream.seen) == (400, [])
    assert named in reply.json()["error"]["message"]
