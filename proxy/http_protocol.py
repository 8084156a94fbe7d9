"""uvicorn's HTTP/1.1, with a request's head bounded in size and time, and with upgrades declined."""

import asyncio
from typing import Any

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MAX_HEAD_BYTES = 1 << 20


class HttpProtocol(HttpToolsProtocol):
    """The parser skips the body of a request that offers an upgrade, as Java's own client does by default.

    So such a head is parsed again without the offer, which the application still gets to see.
    """

    _head_bytes: int | None = None  # None outside a head
    _offers: tuple[tuple[bytes, bytes], ...] = ()

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._close_unless_a_request_comes()

    def data_received(self, data: bytes) -> None:
        try:
            while data:
                data = self._parse(data)
        except httptools.HttpParserError:
            self.send_400_response("Invalid HTTP request received.")

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._head_bytes = 0

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        if not self.parser.should_upgrade():
            self._unset_keepalive_if_required()
            self.headers += self._offers
            self._offers = ()
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        if self.cycle.response_complete:  # it was refused early, and cannot read that until it has sent all
            self._close_unless_a_request_comes()
        super().on_body(body)

    def on_message_complete(self) -> None:
        if not self.parser.should_upgrade():
            super().on_message_complete()

    def _parse(self, data: bytes) -> bytes:
        """What is left to parse."""
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            return self._without_offer() + data[upgrade.args[0] :]
        if self._head_bytes is not None:
            self._head_bytes += len(data)
            if self._head_bytes > MAX_HEAD_BYTES:
                self.send_400_response("The request's headers are too large.")
        return b""

    def _without_offer(self) -> bytes:
        self._offers = tuple(header for header in self.headers if header[0] == b"upgrade")
        if not self._offers:
            raise httptools.HttpParserError("CONNECT")
        line = b"%b %b HTTP/%b" % (
            self.parser.get_method(),
            self.url,
            self.parser.get_http_version().encode(),
        )
        headers = [b"%b: %b" % header for header in self.headers if header[0] != b"upgrade"]
        self.parser = httptools.HttpRequestParser(self)
        self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # as uvicorn sets its own
        return b"\r\n".join([line, *headers, b"", b""])

    def _close_unless_a_request_comes(self) -> None:
        self._unset_keepalive_if_required()
        self.timeout_keep_alive_task = self.loop.call_later(
            self.timeout_keep_alive, self.timeout_keep_alive_handler
        )


SERVER_OPTIONS: dict[str, Any] = {
    "lifespan": "on",
    "http": HttpProtocol,
    "ws": "none",
    "log_config": None,
    "access_log": False,
    "proxy_headers": False,
    "server_header": False,
    "date_header": False,
}
