"""What a client can do to a connection before the application hears of it."""

import socket
import time
from contextlib import suppress

import pytest
from starlette.requests import Request
from starlette.responses import Response

from proxy.http_protocol import MAX_HEAD_BYTES
from tests.support import RunningProxy

HEAD = b"POST / HTTP/1.1\r\nhost: x\r\n"
OFFER = b"connection: Upgrade, HTTP2-Settings\r\nupgrade: h2c\r\nhttp2-settings: AA\r\n"
LAST = HEAD + b"connection: close\r\ncontent-length: 4\r\n\r\nlast"


async def echo(scope, receive, send):
    if scope["type"] == "lifespan":
        for step in ("startup", "shutdown"):
            await receive()
            await send({"type": f"lifespan.{step}.complete"})
        return
    request = Request(scope, receive)
    body = await request.body()
    await Response(b"<%b %b>" % (body, request.headers.get("upgrade", "").encode()))(scope, receive, send)


@pytest.fixture
def connect(request):
    def connected(**options):
        server = RunningProxy(echo, **options)
        request.addfinalizer(server.stop)
        client = socket.create_connection(("127.0.0.1", server.port), 20)
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        request.addfinalizer(client.close)
        return client

    return connected


def until_closed(client):
    received = b""
    with suppress(ConnectionResetError):
        while chunk := client.recv(1 << 16):
            received += chunk
    return received


@pytest.mark.parametrize("step", [1, 1000])
@pytest.mark.parametrize(
    "body", [b"content-length: 2\r\n\r\nhi", b"transfer-encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n"]
)
def test_a_request_that_offers_an_upgrade_keeps_its_body_and_its_connection(connect, body, step):
    client, sent = connect(), HEAD + OFFER + body + LAST
    for at in range(0, len(sent), step):
        client.sendall(sent[at : at + step])
    first, second = until_closed(client).split(b"HTTP/1.1 200")[1:]
    assert (first.endswith(b"<hi h2c>"), second.endswith(b"<last >")) == (True, True)


@pytest.mark.parametrize("headers", [b"", OFFER])
def test_a_tunnel_is_refused(connect, headers):
    client = connect()
    client.sendall(b"CONNECT 127.0.0.1:1 HTTP/1.1\r\n" + headers + b"\r\n")
    assert until_closed(client).startswith(b"HTTP/1.1 400")


def test_an_endless_header_is_refused(connect):
    client = connect(timeout_keep_alive=600)
    client.sendall(HEAD + b"x: " + b"x" * MAX_HEAD_BYTES)
    assert until_closed(client).startswith(b"HTTP/1.1 400")


@pytest.mark.parametrize("sent", [b"", HEAD])
def test_a_connection_that_brings_no_whole_head_is_closed(connect, sent):
    client = connect(timeout_keep_alive=0.1)
    client.sendall(sent)
    assert until_closed(client) == b""


def test_a_request_that_has_begun_outlasts_that_limit(connect):
    client = connect(timeout_keep_alive=1)
    client.sendall(LAST[:-2])
    time.sleep(1.3)
    client.sendall(LAST[-2:])
    assert until_closed(client).endswith(b"<last >")
