"""The network, behind one narrow class. aiohttp's errors become `TransportError` here and nowhere else."""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator, Callable, Mapping
from functools import lru_cache
from typing import Literal, TypeVar
from urllib.request import getproxies, proxy_bypass

import aiohttp
from yarl import URL

from proxy.settings.server import is_loopback
from proxy.settings.upstreams import UpstreamSettings

Body = bytes | AsyncIterable[bytes] | None
E = TypeVar("E", bound=BaseException)
_SLICE = 1 << 20
# Self-hosted servers close an idle connection after 5 s, and a request that crosses that close is lost.
_POOLED_SECONDS = {"http": 2, "https": 30}
_NEVER_LEFT = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.ClientHttpProxyError)


class TransportError(Exception):
    """After `connect`, the request is known not to have left. After the others it may be billed."""

    def __init__(self, kind: Literal["connect", "timeout", "reset", "oversize"]) -> None:
        super().__init__(kind)
        self.kind = kind


class Response:
    """An upstream's answer, open until `close`."""

    def __init__(self, raw: aiohttp.ClientResponse, idle_timeout: float) -> None:
        self.status = raw.status
        self.headers: Mapping[str, str] = raw.headers
        self.raw_headers = raw.raw_headers
        self.on_close: Callable[[], None] | None = None
        self._raw, self._content = raw, raw.content
        self._idle_timeout = idle_timeout
        self._loop = asyncio.get_running_loop()
        self._waiting_since: float | None = None
        self._watchdog: asyncio.TimerHandle | None = None

    async def next(self) -> bytes:
        """Whatever has arrived, or nothing at the end."""
        if self._watchdog is None and not self._content.is_eof():
            self._watchdog = self._loop.call_later(self._idle_timeout, self._check_silence)
        self._waiting_since = self._loop.time()
        try:
            return await self._content.readany()
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
            raise _translated(error) from None
        finally:
            self._waiting_since = None

    async def read(self, limit: int) -> bytes:
        chunks = []
        while chunk := await self.next():
            chunks.append(chunk)
            if (limit := limit - len(chunk)) < 0:
                raise TransportError("oversize")
        return b"".join(chunks)

    def close(self) -> None:
        """Pool the connection if the answer was whole. Otherwise drop it, which stops the provider."""
        if self._watchdog:
            self._watchdog.cancel()
        self._raw.release()
        if on_close := self.on_close:
            self.on_close = None
            on_close()

    def _check_silence(self) -> None:
        # One timer for a whole response, not one for each chunk. Waiting for a slow client is no silence.
        silent = 0.0 if self._waiting_since is None else self._loop.time() - self._waiting_since
        if silent >= self._idle_timeout:
            self._content.set_exception(TimeoutError())
        else:
            self._watchdog = self._loop.call_later(self._idle_timeout - silent, self._check_silence)


class Transport:
    def __init__(self, settings: UpstreamSettings) -> None:
        self._settings = settings
        self._sessions: dict[str, aiohttp.ClientSession] = {}

    def _connect(self, scheme: str) -> aiohttp.ClientSession:
        self._sessions[scheme] = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_POOLED_SECONDS[scheme]),
            timeout=aiohttp.ClientTimeout(total=None, connect=self._settings.connect_timeout),
            cookie_jar=aiohttp.DummyCookieJar(),  # a jar would carry one tenant's cookies to another
            max_field_size=1 << 16,
        )
        return self._sessions[scheme]

    async def open(
        self, method: str, url: URL, headers: Mapping[str, str], body: Body, *, decode: bool = True
    ) -> Response:
        """Send a request and wait for the head of its answer. With `decode`, the answer is decompressed."""
        data: AsyncIterable[memoryview] | Body = body
        if isinstance(body, bytes) and len(body) > _SLICE:
            data, headers = _slices(body), {**headers, "content-length": str(len(body))}
        try:
            async with asyncio.timeout(self._settings.first_byte_timeout):
                raw = await (self._sessions.get(url.scheme) or self._connect(url.scheme)).request(
                    method,
                    url,
                    headers=headers,
                    data=data,
                    allow_redirects=False,
                    auto_decompress=decode,
                    skip_auto_headers=None if decode else ("accept-encoding", "content-type"),
                    proxy=_outbound_proxy(url.scheme, url.raw_host),
                )
        except (aiohttp.ClientError, OSError) as error:
            raise _translated(error) from None
        return Response(raw, self._settings.idle_timeout)

    async def close(self) -> None:
        for session in self._sessions.values():
            await session.close()


def without_frames(error: E) -> E:
    """An error that is kept ties its frames, and the request's body in them, into a cycle.

    In an outage, such bodies would pile up until the garbage collector's next full pass.
    """
    link: BaseException | None = error
    while link is not None and link.__traceback__:
        link.__traceback__, link = None, link.__cause__ or link.__context__
    return error


def _translated(error: Exception) -> TransportError:
    if isinstance(without_frames(error), _NEVER_LEFT):
        return TransportError("connect")
    return TransportError("timeout" if isinstance(error, TimeoutError) else "reset")


async def _slices(body: bytes) -> AsyncIterator[memoryview]:
    """Encrypting a large body in one piece would stall every other stream."""
    view = memoryview(body)
    for start in range(0, len(view), _SLICE):
        yield view[start : start + _SLICE]
        await asyncio.sleep(0)


@lru_cache(256)
def _outbound_proxy(scheme: str, host: str) -> str | None:
    """`HTTPS_PROXY` and `NO_PROXY`, read once: aiohttp's own `trust_env` costs a thread hop a request."""
    return None if is_loopback(host) or proxy_bypass(host) else getproxies().get(scheme)
