"""Request bodies in memory: each one bounded, and all of them together."""

import gzip
import io
import zlib
from collections.abc import Callable, Mapping

import zstandard

from proxy.errors import Busy, Rejected
from proxy.offload import offload
from proxy.relay.downstream import Downstream
from proxy.settings.server import ServerSettings

_STEP = 1 << 20
_SMALL_BYTES, _LARGE_SHARE = 1 << 20, 7 / 8  # large requests leave room for small ones
_READERS: dict[str, Callable[[io.BytesIO], Callable[[int], bytes]]] = {
    "gzip": lambda source: gzip.GzipFile(fileobj=source).read,
    "zstd": lambda source: zstandard.ZstdDecompressor().stream_reader(source, read_across_frames=True).read,
}


class Bodies:
    """The bytes of all request bodies that one worker holds, and the limits on them."""

    def __init__(self, settings: ServerSettings) -> None:
        self.held = 0
        self.limit, self.budget = settings.max_body_bytes, settings.max_buffered_bytes


class Body:
    """One request's body, counted in `Bodies` from its first byte until `release`."""

    __slots__ = ("_bodies", "_held", "encoding", "is_read", "plain", "raw")

    def __init__(self, bodies: Bodies) -> None:
        self._bodies, self._held = bodies, 0
        self.raw = self.plain = b""  # as it came, and decompressed
        self.encoding, self.is_read = "", False

    async def read(self, client: Downstream, headers: Mapping[str, str], tenant: str) -> None:
        if self.is_read:
            return
        self.is_read = True
        encoding = headers.get("content-encoding", "").lower().removeprefix("x-").removeprefix("identity")
        if encoding and encoding not in _READERS:
            raise Rejected(415, "prefixd reads bodies that are plain, gzip or zstd.", "unsupported_encoding")
        if int(headers.get("content-length", 0)) > self._bodies.limit:
            raise _too_large(self._bodies.limit)
        buffer = io.BytesIO()  # it grows in place, and gives up its bytes without a copy
        async for chunk in client.chunks():
            self._append(buffer, chunk)
        self.raw, self.encoding = buffer.getvalue(), encoding
        self.plain = await self._decompress(tenant) if encoding else self.raw

    def hold(self, size: int) -> None:
        """Count more memory. Raises `Busy` past the budget, unless this is the only request."""
        bodies, others = self._bodies, self._bodies.held - self._held
        self._held += size
        bodies.held += size
        if others and bodies.held > bodies.budget * (1 if self._held <= _SMALL_BYTES else _LARGE_SHARE):
            raise _overloaded()

    def release(self) -> None:
        self._bodies.held -= self._held
        self._held, self.raw, self.plain = 0, b"", b""

    def _append(self, buffer: io.BytesIO, piece: bytes) -> None:
        if buffer.tell() + len(piece) > self._bodies.limit:
            raise _too_large(self._bodies.limit)
        self.hold(len(piece))
        if self._held > self._bodies.budget:
            raise _overloaded()
        buffer.write(piece)

    async def _decompress(self, tenant: str) -> bytes:
        read, buffer = _READERS[self.encoding](io.BytesIO(self.raw)), io.BytesIO()
        try:
            while True:
                self._append(buffer, piece := await offload(_STEP, tenant, read, _STEP))
                if len(piece) < _STEP:
                    return buffer.getvalue()
        except (OSError, EOFError, zlib.error, zstandard.ZstdError):
            raise Rejected(400, f"The body is not valid {self.encoding}.", "invalid_encoding") from None


def _overloaded() -> Busy:
    return Busy(503, "prefixd holds too many large requests; see `max_buffered_bytes`.", "overloaded")


def _too_large(limit: int) -> Rejected:
    return Rejected(413, f"Request exceeds the maximum size of {limit} bytes.", "request_too_large")
