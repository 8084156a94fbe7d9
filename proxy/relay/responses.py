"""A provider's answer on a planned route. It is read far enough to judge it, then delivered or dropped."""

import asyncio
import time
from contextlib import suppress

from providers.replies.eventstream import BrokenFrame
from providers.replies.failures import classify
from providers.replies.reading import EventTooLarge, ReplyFormat, StreamReader
from providers.replies.reply import Failure, Reply
from providers.replies.usage_fields import COST_HEADER, as_dollars
from providers.util.jsonscan import ALWAYS_PARSABLE_BYTES
from proxy.offload import offload
from proxy.relay.downstream import Downstream, RawHeaders
from proxy.relay.headers import for_client
from proxy.relay.response_cache import Recording
from proxy.upstream.transport import Response, TransportError

_MAX_HELD = 1 << 20  # a Responses stream opens with two copies of the request's tools


class BufferedResponse:
    """A response that was read whole."""

    first_content: float | None = None

    def __init__(self, response: Response, body: bytes, replies: ReplyFormat) -> None:
        self.response, self._body = response, body
        if response.status < 300:
            self.reply = replies.read(body)
            if self.reply.cost is None and COST_HEADER in response.headers:
                self.reply.cost = as_dollars(response.headers[COST_HEADER]) or None  # 0 for an unpriced model
        else:
            self.reply = Reply(failure=classify(response.status, body))

    @property
    def refusal(self) -> Failure | None:
        """A failure that came before any content, so that another attempt is still possible."""
        return None if self.reply.output_bytes else self.reply.failure

    async def deliver(self, client: Downstream, extra: RawHeaders, recording: Recording | None) -> None:
        headers = for_client(self.response.raw_headers, decoded=True)
        if recording:
            recording.add(self._body)
        await client.respond(self.response.status, [*headers, *extra], self._body)


class StreamedResponse:
    """A stream of events, which is read as it is relayed."""

    def __init__(self, response: Response, reader: StreamReader, tenant: str) -> None:
        self.response, self._reader, self._tenant = response, reader, tenant
        self.first_content: float | None = None
        self._held: list[bytes] = []

    @property
    def reply(self) -> Reply:
        return self._reader.reply

    @property
    def refusal(self) -> Failure | None:
        return None if self._reader.content_started else self.reply.failure

    async def hold(self, seconds: float) -> None:
        """Keep back the opening events until content or an error follows them, within bounds."""
        size = 0
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while size < _MAX_HELD and not (self._reader.content_started or self.reply.failure):
                    if not (chunk := await self.response.next()):
                        self._held.append(self._end())
                        return
                    size += len(chunk)
                    self._held.append(self._feed(chunk))  # what is held is too small to need a thread

    async def deliver(self, client: Downstream, extra: RawHeaders, recording: Recording | None) -> None:
        """Raises `TransportError`, leaving the response unfinished, unless the stream reaches its end."""
        headers = for_client(self.response.raw_headers, decoded=True)
        await client.start(self.response.status, [*headers, *extra, (b"x-accel-buffering", b"no")])
        shown, self._held = b"".join(self._held), []
        while True:
            if shown:
                if recording:
                    recording.add(shown)
                await client.write(shown)
            if not (chunk := await self._next()):
                break
            if self._reader.unfinished_bytes > ALWAYS_PARSABLE_BYTES:
                shown = await offload(0, self._tenant, self._feed, chunk)
            else:
                shown = self._feed(chunk)
        rest = self._end()
        if recording:
            recording.add(rest)
        await client.write(rest, more=False)

    async def _next(self) -> bytes:
        """However the connection ends after the closing event, the reply is whole."""
        try:
            return await self.response.next()
        except TransportError:
            if not self.reply.complete:
                raise
            return b""

    def _feed(self, chunk: bytes) -> bytes:
        try:
            shown = self._reader.feed(chunk)
        except EventTooLarge:
            raise TransportError("oversize") from None
        except BrokenFrame:
            raise TransportError("reset") from None
        if self.first_content is None and self._reader.content_started:
            self.first_content = time.perf_counter()
        return shown

    def _end(self) -> bytes:
        rest = self._reader.close()
        if not (self.reply.complete or self.reply.failure):
            raise TransportError("reset")
        return rest


Answer = BufferedResponse | StreamedResponse
