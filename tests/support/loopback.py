"""A small threaded HTTP/1.1 server on loopback, which hands every request to one function."""

import json
import socket
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.received import Received
from tests.support.replies import new_id


class LoopbackServer(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, answer):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer = answer
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.connections = set()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        self.shutdown()
        self.server_close()
        for connection in list(self.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


def read_body(handler):
    if "transfer-encoding" not in handler.headers:
        return handler.rfile.read(int(handler.headers.get("content-length", 0)))
    body = b""
    while size := int(handler.rfile.readline(), 16):
        body += handler.rfile.read(size + 2)[:-2]
    handler.rfile.readline()
    return body


def frame(reply):
    """A `Raw`'s headers, and its body as bytes or as an iterable of them."""
    body = json.dumps(reply.body).encode() if isinstance(reply.body, dict | list) else reply.body
    if isinstance(body, bytes):
        framing = {"content-type": "application/json", "content-length": len(body)}
    else:
        framing = {"content-type": "text/event-stream", "transfer-encoding": "chunked"}
    headers = framing | {"request-id": new_id("req")} | reply.headers
    return {name: str(value) for name, value in headers.items()}, body


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.connections.add(self.connection)
        with suppress(ConnectionError):
            super().handle()
        self.server.connections.discard(self.connection)

    def log_message(self, *_):
        pass

    def _answer(self):
        headers = {name.lower(): ", ".join(self.headers.get_all(name)) for name in self.headers}
        reply = self.server.answer(Received(self.command, self.path, headers, read_body(self)))
        headers, body = frame(reply)
        self.send_response(reply.status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        if isinstance(body, bytes):
            self.wfile.write(body)
            return
        for chunk in body:
            self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n")

    do_GET = do_POST = do_PUT = do_DELETE = _answer
