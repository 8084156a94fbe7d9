"""The client's end of one request: its body, our response, and its leaving."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from types import TracebackType

from starlette.types import Receive, Send

from proxy.planning.contract import Rejected

RawHeaders = Iterable[tuple[bytes, bytes]]


class ClientLeft(Exception):
    pass


class Client:
    """Inside `with client:`, the client's leaving interrupts whatever is awaited with `ClientLeft`.

    Planning runs outside it, so that it is never cut off half done.
    """

    def __init__(self, receive: Receive, send: Send, patience: float) -> None:
        self.status = 0  # once set, there is no second attempt
        self._receive, self._send, self._patience = receive, send, patience
        self._left = self._interrupted = False
        self._interruptible: asyncio.Task[object] | None = None
        self._watcher: asyncio.Task[None] | None = None

    async def chunks(self) -> AsyncIterator[bytes]:
        more = True
        while more:
            try:
                async with asyncio.timeout(self._patience):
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
        try:
            await self._send({"type": "http.response.body", "body": chunk, "more_body": more})
        except OSError:
            raise ClientLeft from None

    async def respond(self, status: int, headers: RawHeaders, body: bytes) -> None:
        await self.start(status, [*headers, (b"content-length", b"%d" % len(body))])
        await self.write(body, more=False)

    def close(self) -> None:
        if self._watcher:
            self._watcher.cancel()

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

    def _leave(self) -> None:
        self._left = True
        if self._interruptible and not self._interrupted:
            self._interrupted = True
            self._interruptible.cancel()
