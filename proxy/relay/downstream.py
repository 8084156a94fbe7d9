"""The client's end of one request: its body, our response or error, and its disconnection."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable
from types import TracebackType

from starlette.types import Receive, Send

from providers.dialect import Dialect
from providers.endpoints.endpoint import Endpoint
from proxy.errors import Busy, Rejected
from proxy.settings.server import ServerSettings
from proxy.upstream.transport import TransportError

RawHeaders = Iterable[tuple[bytes, bytes]]
JSON = (b"content-type", b"application/json")
_NO_ANSWER = {
    "connect": (502, "could not be reached"),
    "timeout": (504, "was silent for too long"),
    "reset": (502, "closed the connection before it had answered"),
    "oversize": (502, "sent more than prefixd's limits allow"),
}


class ClientLeft(Exception):
    """The client closed its connection, or stopped reading."""


class Downstream:
    """The client's connection. Inside `with client:`, a disconnect raises `ClientLeft` from any await.

    Planning runs outside it, so that it is never cut off half done.
    """

    def __init__(self, receive: Receive, send: Send, settings: ServerSettings) -> None:
        self.status = 0  # once set, there is no second attempt
        self._receive, self._send, self._settings = receive, send, settings
        self._left = self._interrupted = False
        self._interruptible: asyncio.Task[object] | None = None
        self._watcher: asyncio.Task[None] | None = None
        self._writing_since: float | None = None
        self._watchdog: asyncio.TimerHandle | None = None

    async def chunks(self) -> AsyncIterator[bytes]:
        more = True
        while more:
            try:
                async with asyncio.timeout(self._settings.body_timeout):
                    message = await self._receive()
            except TimeoutError:
                raise Rejected(408, "The request's body stopped arriving.", "body_timeout") from None
            if message["type"] == "http.disconnect":
                self._leave()
                raise ClientLeft
            if not (more := message.get("more_body", False)):
                self._watcher = asyncio.create_task(self._watch())
            yield message.get("body", b"")

    async def start(self, status: int, headers: RawHeaders) -> None:
        self.status = status
        try:
            await self._send({"type": "http.response.start", "status": status, "headers": headers})
        except OSError:
            raise ClientLeft from None

    async def write(self, chunk: bytes, more: bool = True) -> None:
        """A response that never gets `more=False` has its connection cut, and so looks broken."""
        if more and self._watchdog is None:
            self._check_reading()
        self._writing_since = time.monotonic()
        try:
            await self._send({"type": "http.response.body", "body": chunk, "more_body": more})
        except OSError:
            raise ClientLeft from None
        finally:
            self._writing_since = None

    async def respond(self, status: int, headers: RawHeaders, body: bytes) -> None:
        await self.start(status, [*headers, (b"content-length", b"%d" % len(body))])
        await self.write(body, more=False)

    def close(self) -> None:
        if self._watcher:
            self._watcher.cancel()
        if self._watchdog:
            self._watchdog.cancel()

    def __enter__(self) -> None:
        if self._left:
            raise ClientLeft
        self._interruptible = asyncio.current_task()

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        task, self._interruptible = self._interruptible, None
        if self._interrupted and task and task.uncancel() == 0 and kind is asyncio.CancelledError:
            raise ClientLeft from None

    async def _watch(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass
        self._leave()

    def _check_reading(self) -> None:
        """A client that stops reading would hold its place, and the provider's call, for ever."""
        waited = 0.0 if self._writing_since is None else time.monotonic() - self._writing_since
        if (left := self._settings.send_timeout - waited) > 0:
            self._watchdog = asyncio.get_running_loop().call_later(left, self._check_reading)
        else:
            self._leave()

    def _leave(self) -> None:
        self._left = True
        if self._interruptible and not self._interrupted:
            self._interrupted = True
            self._interruptible.cancel()


def no_answer(upstream: str, error: TransportError) -> Rejected:
    status, what = _NO_ANSWER[error.kind]
    return Rejected(status, f"Upstream {upstream} {what}.", f"upstream_{error.kind}")


async def send_error(
    client: Downstream, dialect: Dialect, endpoint: Endpoint, error: Rejected, extra: RawHeaders = ()
) -> None:
    if client.status:  # too late: the unfinished response shows the failure
        return
    headers = [*extra]
    if isinstance(error, Busy):
        headers.append((b"retry-after", b"%d" % error.retry_after))
    elif error.status == 429:  # no wait cures it
        headers.append((b"x-should-retry", b"false"))
    body = dialect.replies.error(error.status, str(error), error.code)
    await send_error_body(client, endpoint, error.status, body, headers)


async def send_error_body(
    client: Downstream, endpoint: Endpoint, status: int, body: bytes, extra: RawHeaders = ()
) -> None:
    """`body` is in a dialect's words."""
    body, named = endpoint.word_error(status, body)
    headers = [(name.encode(), value.encode()) for name, value in named.items()]
    await client.respond(status, [JSON, *headers, *extra], body)
