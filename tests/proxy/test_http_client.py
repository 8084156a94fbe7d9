"""What httpx would change or get wrong by itself, as the server at the other end sees it."""

import asyncio
import gc
import gzip
import logging
import socket
import threading
from contextlib import suppress

import httpx
import httpx2
import pytest
from yarl import URL

from proxy import http_client
from proxy.checkpoints.webhook import Webhook
from proxy.http_client import ExactRequest, HttpClient
from proxy.settings import Settings
from proxy.upstream.transport import Transport, TransportError
from tests.proxy.checkpoints.samples import checkpoint
from tests.proxy.scripted import DONE, KEY, STOP, answer, ask, hang_up, question, reset, stall, stream, word
from tests.support.heap import find_instances
from tests.support.running import eventually


@pytest.fixture
async def http():
    async with HttpClient() as client:
        yield client


async def send(http, url, headers=None, body=b"{}", decode=True, **settings):
    transport = Transport(http, Settings(**settings))
    response = await transport.open("POST", URL(url, encoded=True), headers or {}, body, decode=decode)
    try:
        return response.status, await response.read(1 << 20)
    finally:
        await response.close()


@pytest.mark.parametrize("reused", [False, True], ids=["new connection", "pooled connection"])
@pytest.mark.parametrize("step", [hang_up, reset])
def test_a_server_that_hangs_up_on_a_post_is_not_called_again(bench, step, reused):
    upstream = bench.upstream(*[answer()] * reused, step)
    proxy = bench.proxy(upstream, retry_on=["connect"])
    replies = [ask(proxy) for _ in range(1 + reused)]
    assert (replies[-1].json()["error"]["code"], len(upstream.seen)) == ("upstream_reset", 1 + reused)
    assert proxy.metric("prefixd_upstream_failures_total", kind="connect") == 0


async def test_only_a_request_that_never_left_is_a_connect_error(bench, http):
    with pytest.raises(httpx.ConnectError):
        await http.post(bench.dead_url(), content=b"{}")
    with pytest.raises(httpx.ReadError):
        await http.post(bench.upstream(hang_up).url, content=b"{}")


async def test_a_connection_that_takes_too_long_never_left(http):
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(TransportError, match="connect"):
        await send(http, f"https://127.0.0.1:{silent.getsockname()[1]}/", connect_timeout=0.05)


@pytest.mark.parametrize("target", ['/v1/a%2Fb/../c%zz?q="<a>"&e=%7e+&&', "/v1/x?" + "q" * 60_000], ids=len)
async def test_an_address_and_headers_go_out_as_written(bench, http, target):
    upstream = bench.upstream()
    await send(http, upstream.url + target, {"x-name": "Zoë", "user-agent": "mine"}, decode=False)
    (seen,) = upstream.seen
    assert (seen.path, seen.headers["x-name"].encode("latin-1").decode()) == (target, "Zoë")
    assert seen.headers["user-agent"] == "mine"
    assert seen.headers.keys() == {"host", "accept", "content-length", "user-agent", "x-name"}


@pytest.mark.parametrize("named", [False, True])
async def test_a_large_body_goes_out_with_its_length(bench, http, named):
    upstream, body = bench.upstream(), bytes(range(256)) * 10_000
    await send(http, upstream.url, {"content-length": str(len(body))} if named else {}, body)
    (seen,) = upstream.seen
    assert (seen.body == body, seen.headers["content-length"]) == (True, str(len(body)))


@pytest.mark.parametrize("decode", [True, False])
async def test_a_compressed_answer_is_decoded_once_or_not_at_all(bench, http, decode):
    packed = gzip.compress(b"Hello")
    upstream = bench.upstream(answer(body=packed, headers={"content-encoding": "gzip"}))
    assert await send(http, upstream.url, decode=decode) == (200, b"Hello" if decode else packed)


async def test_httpxs_own_methods_offer_what_the_relay_offers(bench, http):
    upstream = bench.upstream(answer(body=gzip.compress(b"Hello"), headers={"content-encoding": "gzip"}))
    assert (await http.post(upstream.url, content=b"{}")).text == "Hello"
    await send(http, upstream.url)
    assert upstream.seen[0].headers == upstream.seen[1].headers


async def test_a_password_in_a_webhooks_address_is_sent_as_a_header(bench, http):
    upstream = bench.upstream()
    await http.post(upstream.url.replace("//", "//me:pass@") + "/hook?a=b%26c")
    (seen,) = upstream.seen
    assert (seen.path, seen.headers["authorization"]) == ("/hook?a=b%26c", "Basic bWU6cGFzcw==")


@pytest.mark.parametrize("location", ["/elsewhere", "http://[broken", "//:x"])
async def test_a_redirect_is_an_answer_like_any_other(bench, http, location):
    upstream = bench.upstream(answer(307, b"Moved", {"location": location}))
    assert (await send(http, upstream.url), len(upstream.seen)) == ((307, b"Moved"), 1)


async def test_no_cookie_is_kept(bench, http):
    upstream = bench.upstream(answer(headers={"set-cookie": "session=one-tenants"}))
    for _ in range(2):
        await http.post(upstream.url.replace("127.0.0.1", "localhost"))
    assert "cookie" not in upstream.seen[1].headers


async def test_no_address_is_logged(bench, http, caplog):
    with caplog.at_level(logging.DEBUG):
        await http.post(bench.upstream().url + "/hook?token=hunter2")
    assert "hunter2" not in caplog.text


async def test_the_environments_proxy_is_used_but_not_for_loopback(bench, http, monkeypatch):
    outbound, local = bench.upstream(), bench.upstream()
    monkeypatch.setenv("http_proxy", outbound.url)
    monkeypatch.setenv("no_proxy", "other.invalid")
    await send(http, "http://provider.invalid/v1/models")
    await send(http, local.url + "/v1/models")
    assert [seen.path for seen in outbound.seen] == ["http://provider.invalid/v1/models"]
    assert len(local.seen) == 1


async def test_the_webhook_is_not_sent_through_the_environments_proxy(bench, http, monkeypatch):
    outbound, hook = bench.upstream(), bench.upstream()
    monkeypatch.setattr(http_client, "_find_proxy", lambda *_: outbound.url)  # as if it were not on loopback
    await Webhook(http, hook.url, "secret", bench.clock).save([], checkpoint(["Hi"]).info(), False)
    assert (len(hook.seen), outbound.seen) == (1, [])


async def test_a_stream_goes_on_after_a_cancelled_read(bench, http):
    go_on = threading.Event()
    upstream = bench.upstream(stream(go_on, b"late"))
    response = await Transport(http, Settings()).open("POST", URL(upstream.url), {}, b"{}")
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(response.next(), 0.01)
    go_on.set()
    assert await response.read(100) == b"late"
    await response.close()


async def test_another_httpx_transport_can_be_handed_in():
    echo = httpx.MockTransport(
        lambda request: httpx.Response(201, content=request.headers["x-a"].encode() + request.content)
    )
    async with httpx.AsyncClient(transport=echo) as client:
        assert await send(client, "http://provider.invalid/v1/x", {"x-a": "Oh "}, b"Hi") == (201, b"Oh Hi")


@pytest.mark.parametrize(
    "step",
    [answer(), stream(word("a"), STOP, DONE), reset, stall, stream(word("a"), hang_up), None],
    ids=["whole", "stream", "reset", "stall", "cut", "unreachable"],
)
@pytest.mark.sampled
def test_a_request_is_freed_without_the_garbage_collector(bench, request, step):
    proxy = bench.proxy(bench.upstream(step) if step else None, first_byte_timeout=0.3)
    gc.collect()
    gc.disable()
    request.addfinalizer(gc.enable)
    of_other_tests = find_instances(ExactRequest)
    with suppress(httpx2.RemoteProtocolError):
        ask(proxy, question(stream=True), KEY)
    proxy.settle()
    eventually(lambda: find_instances(ExactRequest).keys() <= of_other_tests.keys(), seconds=2)
