"""Request bodies in memory: each one bounded, and all of them together."""

import asyncio
import gzip
import io
import zlib
from collections.abc import Callable, Mapping
from typing import NamedTuple

import zstandard

from providers.rawjson import LARGE_BYTES
from proxy.planning.contract import Rejected
from proxy.relay.client import Client
from proxy.settings.server import ServerSettings
from proxy.upstream.refusal import Busy

_STEP = 1 << 20
_READERS: dict[str, Callable[[io.BytesIO], Callable[[int], bytes]]] = {
    "gzip": lambda source: gzip.GzipFile(fileobj=source).read,
    "zstd": lambda source: zstandard.ZstdDecompressor().stream_reader(source, read_across_frames=True).read,
}


class Body(NamedTuple):
    plain: bytes
    raw: bytes  # as it came
    encoding: str


class Bodies:
    """One worker's account of the bytes that it holds."""

    def __init__(self, settings: ServerSettings) -> None:
        self.held = 0
        self._limit, self._budget = settings.max_body_bytes, settings.max_buffered_bytes
        self._inflating = asyncio.Semaphore(2)

    async def read(self, client: Client, headers: Mapping[str, str]) -> Body:
        """The caller gives the body back with `release`."""
        encoding = headers.get("content-encoding", "").lower().removeprefix("x-").removeprefix("identity")
        if encoding and encoding not in _READERS:
            raise Rejected(415, "prefixd reads bodies that are plain, gzip or zstd.", "unsupported_encoding")
        if int(headers.get("content-length", 0)) > self._limit:
            raise _too_large(self._limit)
        size, chunks = 0, []
        try:
            async for chunk in client.chunks():
                if size + len(chunk) > self._limit:
                    raise _too_large(self._limit)
                size += self._hold(len(chunk))
                chunks.append(chunk)
            # A large join lets go of the interpreter's lock.
            raw = await asyncio.to_thread(b"".join, chunks) if size > LARGE_BYTES else b"".join(chunks)
            if not encoding:
                return Body(raw, raw, "")
            async with self._inflating:
                plain = await asyncio.to_thread(_inflate, raw, encoding, self._limit)
            self._hold(len(plain))
            return Body(plain, raw, encoding)
        except BaseException:
            self.held -= size
            raise

    def release(self, body: Body) -> None:
        self.held -= len(body.raw) + (len(body.plain) if body.encoding else 0)

    def _hold(self, size: int) -> int:
        if self.held + size > self._budget:
            raise Busy(503, "prefixd holds too many large requests; see `max_buffered_bytes`.", "overloaded")
        self.held += size
        return size


def _inflate(raw: bytes, encoding: str, limit: int) -> bytes:
    read, pieces, size = _READERS[encoding](io.BytesIO(raw)), [], 0
    try:
        while piece := read(_STEP):
            if (size := size + len(piece)) > limit:
                raise _too_large(limit)
            pieces.append(piece)
    except (OSError, EOFError, zlib.error, zstandard.ZstdError):
        raise Rejected(400, f"The body is not valid {encoding}.", "invalid_encoding") from None
    return b"".join(pieces)


def _too_large(limit: int) -> Rejected:
    return Rejected(413, f"Request exceeds the maximum size of {limit} bytes.", "request_too_large")
