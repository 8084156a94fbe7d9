"""An upstream that does exactly what a test scripts, down to the socket, and a prefixd in front of it."""

import json
import select
import socket
import struct
import threading
from collections import deque
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.application import make_app
from tests.support.loopback import read_body
from tests.support.replies import PATIENCE
from tests.support.running import RunningProxy

CHAT, RESPONSES, MESSAGES = "/v1/chat/completions", "/v1/responses", "/v1/messages"
KEY = {"authorization": "Bearer sk-caller"}
COMPLETION = {
    "choices": [{"index": 0, "message": {"role": "assistant", "content": "Hello"}, "finish_reason": "stop"}],
    "usage": {"prompt_tokens": 70, "completion_tokens": 3, "prompt_tokens_details": {"cached_tokens": 20}},
}


def question(text="Hi", model="gpt-4o", **fields):
    return {"model": model, "messages": [{"role": "user", "content": text}], **fields}


def event(data, name=None):
    head = f"event: {name}\n" if name else ""
    return f"{head}data: {json.dumps(data, ensure_ascii=False)}\n\n".encode()


def word(text):
    return event({"choices": [{"index": 0, "delta": {"content": text}, "finish_reason": None}]})


STOP = event({"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]})
USAGE = event({"choices": [], "usage": COMPLETION["usage"]})
DONE = b"data: [DONE]\n\n"


@dataclass
class Seen:
    method: str
    path: str
    headers: dict
    body: bytes


def answer(status=200, body=COMPLETION, headers=None, after=None):
    payload = body if isinstance(body, bytes) else json.dumps(body).encode()

    def step(handler):
        if after:
            assert after.wait(PATIENCE)
        handler.begin(
            status, {"content-type": "application/json", "content-length": len(payload), **(headers or {})}
        )
        handler.wfile.write(payload)

    return step


def failure(status, message="It failed", kind="server_error", headers=None):
    return answer(status, {"error": {"message": message, "type": kind, "code": kind}}, headers)


def stream(*pieces):
    """Bytes are sent, an `Event` is waited for, and another step ends the stream its own way."""

    def step(handler):
        handler.begin(200, {"content-type": "text/event-stream", "transfer-encoding": "chunked"})
        for piece in pieces:
            if isinstance(piece, threading.Event):
                assert piece.wait(PATIENCE)
            elif callable(piece):
                return piece(handler)
            else:
                handler.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
        return handler.wfile.write(b"0\r\n\r\n")

    return step


def hang_up(handler):
    handler.close_connection = True


def reset(handler):
    handler.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    hang_up(handler)


def stall(handler):
    """Say nothing until prefixd closes the connection."""
    if select.select([handler.connection], [], [], PATIENCE)[0]:
        handler.server.abandoned.set()
    hang_up(handler)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):  # its traceback could land in the next test's output
            super().handle()

    def begin(self, status, headers):
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def _serve(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.server.seen.append(Seen(self.command, self.path, headers, read_body(self)))
        (self.server.steps.popleft() if self.server.steps else answer())(self)

    do_GET = do_POST = do_DELETE = _serve


class Upstream(ThreadingHTTPServer):
    """Plays its steps in order, and after them answers every request with `COMPLETION`."""

    def __init__(self, steps):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.steps, self.seen, self.abandoned = deque(steps), [], threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        self.shutdown()
        self.server_close()


class Clock:
    def __init__(self):
        self.now = 1_800_000_000.0  # the start of a minute

    def __call__(self):
        return self.now


class Bench(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.clock, self.store = Clock(), f"sqlite:///{folder}/state.db"

    def upstream(self, *steps):
        server = Upstream(steps)
        self.callback(server.stop)
        return server

    def dead_url(self):
        """A port that is ours, on which nothing listens."""
        unused = self.enter_context(socket.socket())
        unused.bind(("127.0.0.1", 0))
        return f"http://127.0.0.1:{unused.getsockname()[1]}"

    def proxy(self, to=None, clock=None, **settings):
        url = to.url if to else self.dead_url()
        defaults = {"openai_url": url, "anthropic_url": url, "store": self.store, "retry_wait": 0}
        defaults["store_timeout"] = 10  # a busy machine is no outage
        defaults["hold_seconds"] = PATIENCE  # nor is it a provider that is slow to begin
        running = RunningProxy(make_app(defaults | settings, clock or self.clock))
        self.callback(running.stop)
        running.settle()  # the vocabulary changes sizes, and its loading holds up every thread
        return running


def ask(proxy, body=None, headers=KEY, path=CHAT):
    return proxy.http.post(path, json=body or question(), headers=headers)
