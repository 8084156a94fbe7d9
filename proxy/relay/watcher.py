"""Reads a relayed answer about a stored object as it passes, for its ids and for what it was billed."""

from collections.abc import Awaitable, Callable

from providers.replies.sse import EventTooLarge, Framer, fields
from providers.routes import described_object
from providers.util.jsonscan import ALWAYS_PARSABLE_BYTES
from providers.util.loose_json import Object
from proxy.offload import offload


class ObjectWatcher:
    """Hands `take` the object of a JSON answer, or of each event of a stream. Gives up past `max_bytes`."""

    def __init__(
        self, content_type: str, max_bytes: int, tenant: str, take: Callable[[Object], Awaitable[None]]
    ) -> None:
        self._max_bytes, self._tenant, self._take = max_bytes, tenant, take
        self._framer = Framer(max_bytes) if "event-stream" in content_type else None
        self._body = bytearray() if "json" in content_type else None

    async def feed(self, chunk: bytes) -> None:
        if self._body is not None:
            self._body += chunk
            if len(self._body) > self._max_bytes:
                self._body = None
        elif self._framer:
            try:
                for event in self._framer.feed(chunk):
                    await self._read(fields(event)[1])
            except EventTooLarge:
                self._framer = None

    async def end(self) -> None:
        await self._read(fields(self._framer.close())[1] if self._framer else bytes(self._body or b""))

    async def _read(self, data: bytes) -> None:
        large = len(data) > ALWAYS_PARSABLE_BYTES
        found = await offload(0, self._tenant, described_object, data) if large else described_object(data)
        if found:
            await self._take(found)
