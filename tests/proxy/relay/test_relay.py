"""What crosses the wire on planned routes when the upstream is well."""

import gzip
import json
import threading

import pytest
import zstandard

from tests.proxy.scripted import (
    CHAT,
    COMPLETION,
    DONE,
    KEY,
    MESSAGES,
    RESPONSES,
    STOP,
    USAGE,
    answer,
    ask,
    event,
    failure,
    question,
    stream,
    word,
)
from tests.support import Conversation, Reply, assert_extends, eventually, filler

ODD_BODY = rb'{ "messages":[{"content":"a\ud835\u0000 <|endoftext|>","role":"user"}] ,"n":1e0,"model":"o3"}'
COMPRESS = {"gzip": gzip.compress, "zstd": zstandard.compress}


def test_observe_mode_changes_no_byte(bench):
    upstream = bench.upstream()
    reply = bench.proxy(upstream, mode="observe").http.post(CHAT, content=ODD_BODY, headers=KEY)
    assert reply.json() == COMPLETION
    assert upstream.seen[0].body == ODD_BODY


@pytest.mark.parametrize("encoding", COMPRESS)
def test_a_compressed_body_is_planned_and_in_observe_mode_sent_as_it_came(bench, encoding):
    upstream, packed = bench.upstream(), COMPRESS[encoding](ODD_BODY)
    proxy, headers = bench.proxy(upstream), KEY | {"content-encoding": encoding}
    assert "x-prefixd-plan" in proxy.http.post(CHAT, content=packed, headers=headers).headers
    proxy.http.post(CHAT, content=packed, headers=headers | {"x-prefixd-mode": "observe"})
    planned, observed = upstream.seen
    assert "content-encoding" not in planned.headers
    assert json.loads(planned.body)["messages"] == json.loads(ODD_BODY)["messages"]
    assert (observed.body, observed.headers["content-encoding"]) == (packed, encoding)


def test_a_large_body_arrives_whole(bench):
    upstream, body = bench.upstream(), json.dumps(question("word " * 1_000_000)).encode()
    bench.proxy(upstream, mode="observe").http.post(CHAT, content=body, headers=KEY).raise_for_status()
    assert upstream.seen[0].body == body
    assert upstream.seen[0].headers["content-length"] == str(len(body))


def test_only_end_to_end_headers_cross(bench):
    returned = {
        "x-codex-turn-state": "t",
        "keep-alive": "timeout=5",
        "connection": "x-private",
        "x-private": "1",
    }
    upstream = bench.upstream(answer(headers=returned | {"set-cookie": "tenant=a"}))
    proxy = bench.proxy(upstream)
    sent = {
        "x-new": "1",
        "x-prefixd-session": "s",
        "connection": "x-hop",
        "x-hop": "1",
        "proxy-authorization": "p",
    }
    reply = ask(proxy, headers=KEY | sent)
    proxy.http.cookies.clear()
    ask(proxy)
    first, second = (seen.headers for seen in upstream.seen)
    assert (first["x-new"], first["authorization"]) == ("1", KEY["authorization"])
    assert not {"x-prefixd-session", "x-hop", "proxy-authorization"} & set(first)
    assert "cookie" not in second
    assert reply.headers["x-codex-turn-state"] == "t"
    assert not {"keep-alive", "x-private"} & set(reply.headers)


@pytest.mark.parametrize(
    "path", ["/chat/completions", "/v1/chat/completions/", "/v1//chat/completions", "/v1/v1/chat/completions"]
)
def test_base_urls_work_however_they_are_written(bench, path):
    upstream = bench.upstream()
    assert "x-prefixd-plan" in ask(bench.proxy(upstream), path=f"{path}?beta=true").headers
    assert upstream.seen[0].path == f"{CHAT}?beta=true"


def test_an_azure_clients_path_is_planned_and_kept(bench):
    upstream, path = bench.upstream(), "/openai/deployments/mine/chat/completions?api-version=1"
    assert "x-prefixd-plan" in ask(bench.proxy(upstream), path=path).headers
    assert upstream.seen[0].path == path


def test_a_compressed_reply_is_read_and_relayed(bench):
    packed = gzip.compress(json.dumps(COMPLETION).encode())
    proxy = bench.proxy(bench.upstream(answer(body=packed, headers={"content-encoding": "gzip"})))
    assert ask(proxy).json() == COMPLETION
    eventually(lambda: proxy.metric("prefixd_tokens_total", **{"class": "cache_read"}) == 20)


def test_a_stream_cut_anywhere_arrives_unchanged_and_its_usage_is_read(bench):
    whole = (word("naïve\u2028🙂") + STOP + USAGE + DONE).replace(b"\n", b"\r\n")
    proxy = bench.proxy(bench.upstream(stream(*(bytes([byte]) for byte in whole))))
    assert ask(proxy, question(stream=True, stream_options={"include_usage": True})).content == whole
    eventually(lambda: proxy.metric("prefixd_tokens_total", **{"class": "plain"}) == 50)


def test_usage_that_we_asked_for_is_hidden(bench):
    upstream = bench.upstream(stream(word("a"), STOP, USAGE, DONE))
    proxy = bench.proxy(upstream)
    assert ask(proxy, question(stream=True)).content == word("a") + STOP + DONE
    assert json.loads(upstream.seen[0].body)["stream_options"] == {"include_usage": True}
    eventually(lambda: proxy.metric("prefixd_tokens_total", **{"class": "cache_read"}) == 20)


@pytest.mark.parametrize(
    "opening", [{"input_tokens": 50, "cache_read_input_tokens": 20, "output_tokens": 1}, {}]
)
def test_usage_is_merged_field_by_field_and_never_added(bench, opening):
    closing = {"input_tokens": 50, "output_tokens": 9} | ({} if opening else {"cache_read_input_tokens": 20})
    events = [
        {"type": "message_start", "message": {"id": "m", "content": [], "usage": opening}},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": closing},
        {"type": "message_stop"},
    ]
    proxy = bench.proxy(bench.upstream(stream(*(event(data, data["type"]) for data in events))))
    ask(proxy, question(model="claude-sonnet-5-5", stream=True), path=MESSAGES).raise_for_status()
    eventually(lambda: proxy.metric("prefixd_requests_total"))
    classes = ("plain", "cache_read", "output")
    assert [proxy.metric("prefixd_tokens_total", **{"class": name}) for name in classes] == [50, 20, 9]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.independent("store_url")
def test_odd_characters_are_stored_and_sent_alike_on_every_turn(
    start_proxy, provider, dialect, store_url, stream
):
    odd = "\ud835 \u2028 \x00 <|endoftext|>"
    replicas = [start_proxy(store=store_url, max_tokens=3000) for _ in range(2)]
    chat = Conversation(dialect, replicas[0], system=f"Be brief {odd}", stream=stream)
    provider.handler = lambda request: Reply(filler(odd, 700))
    for number in range(8):
        chat.say(f"Question {number} {odd}")
    before, chat.proxy = provider.last, replicas[1]
    assert "prefixd:" in before.text
    chat.history.pop()
    chat.send()
    assert_extends(before, provider.last)
    (saved, *_) = replicas[1].http.get("/prefixd/v1/checkpoints").json()["checkpoints"]
    assert (
        json.dumps(f"Question 2 {odd}")
        in replicas[1].http.get(f"/prefixd/v1/checkpoints/{saved['id']}/export").text
    )
    assert sum(replica.metric("prefixd_planner_errors_total") for replica in replicas) == 0


def test_each_chunk_is_relayed_before_the_next_exists(bench):
    gates = [threading.Event() for _ in range(3)]
    pieces = [piece for number, gate in enumerate(gates) for piece in (word(str(number)), gate)]
    proxy = bench.proxy(bench.upstream(stream(*pieces, STOP, DONE)), hold_seconds=60)
    with proxy.http.stream("POST", CHAT, json=question(stream=True)) as reply:
        chunks = reply.iter_bytes()
        for number, gate in enumerate(gates):
            assert next(chunks) == word(str(number))
            gate.set()


def test_opening_events_are_not_held_for_ever(bench):
    gate = threading.Event()
    proxy = bench.proxy(bench.upstream(stream(b": ping\n\n", gate, word("a"), STOP, DONE)), hold_seconds=0.05)
    with proxy.http.stream("POST", CHAT, json=question(stream=True)) as reply:
        chunks = reply.iter_bytes()
        assert next(chunks) == b": ping\n\n"
        gate.set()
        assert b"".join(chunks) == word("a") + STOP + DONE


@pytest.mark.parametrize("status", [400, 401, 404, 429, 500, 529])
def test_a_providers_error_is_passed_on_unchanged_and_not_retried(bench, status):
    headers = {"retry-after": "7", "x-should-retry": "true", "request-id": "r1"}
    upstream = bench.upstream(answer(status, b'{"error": {"message":"No"} }', headers))
    reply = ask(bench.proxy(upstream))
    assert (reply.status_code, reply.content) == (status, b'{"error": {"message":"No"} }')
    assert headers.items() <= dict(reply.headers).items()
    assert len(upstream.seen) == 1


def test_a_redirect_is_not_followed(bench):
    elsewhere = bench.upstream()
    reply = ask(bench.proxy(bench.upstream(failure(307, headers={"location": elsewhere.url + CHAT}))))
    assert (reply.status_code, elsewhere.seen) == (307, [])


def test_a_websocket_upgrade_gets_426(bench):
    upgrade = {"connection": "Upgrade", "upgrade": "websocket", "sec-websocket-version": "13"}
    assert bench.proxy().http.get(RESPONSES, headers=upgrade).status_code == 426


def test_our_errors_are_in_the_callers_dialect(bench):
    proxy = bench.proxy()
    chat, messages = (proxy.http.post(path, content=b"{nope") for path in (CHAT, MESSAGES))
    assert (chat.status_code, messages.status_code) == (400, 400)
    assert set(chat.json()) == {"error"}
    assert messages.json()["type"] == "error"


def test_an_offer_of_cleartext_http2_is_ignored(bench):
    upstream, offer = (
        bench.upstream(),
        {"connection": "Upgrade, HTTP2-Settings", "upgrade": "h2c", "http2-settings": "AA"},
    )
    assert ask(bench.proxy(upstream), headers=KEY | offer).json() == COMPLETION
    assert not set(offer) & set(upstream.seen[0].headers)
