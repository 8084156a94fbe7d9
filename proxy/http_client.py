"""The HTTP client for every outgoing call: httpx, over a transport built on aiohttp.

httpx's own transport takes milliseconds of CPU a request once hundreds of connections are open. The
`httpx-aiohttp` package reports a server that hangs up on a POST as `ConnectError`, which invites a retry of a
call that may have been billed.
"""

import asyncio
import logging
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Mapping
from functools import cached_property, lru_cache
from typing import Any, TypeVar
from urllib.request import getproxies, proxy_bypass

import aiohttp
import httpx
from yarl import URL

from proxy.settings.server import is_loopback

Payload = bytes | AsyncIterable[bytes] | None
E = TypeVar("E", bound=BaseException)
_SLICE = 1 << 20
# Self-hosted servers close an idle connection after 5 s, and a request that crosses that close is lost.
_POOLED_SECONDS = {"http": 2, "https": 30}
_AIOHTTP_ERRORS = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError)
# The first match wins. Only the first three mean that the request never left.
_TRANSLATIONS: tuple[tuple[type[Exception], type[httpx.TransportError]], ...] = (
    (aiohttp.ClientConnectorError, httpx.ConnectError),
    (aiohttp.ConnectionTimeoutError, httpx.ConnectTimeout),
    (aiohttp.ClientHttpProxyError, httpx.ProxyError),
    (TimeoutError, httpx.ReadTimeout),
    (Exception, httpx.ReadError),
)


class HttpClient(httpx.AsyncClient):
    """Keeps no cookies, follows no redirects, and has no timeout but those that a request names."""

    def __init__(self) -> None:
        super().__init__(transport=AiohttpTransport(), timeout=None)
        self.headers.clear()  # httpx would offer encodings that aiohttp cannot decode
        logging.getLogger("httpx").setLevel(logging.WARNING)  # it logs each URL, which may hold a token

    @property  # type: ignore[misc]
    def cookies(self) -> httpx.Cookies:
        return _NO_COOKIES


class _NoCookies(httpx.Cookies):
    def extract_cookies(self, response: httpx.Response) -> None:
        """A jar would carry one tenant's cookies to another, and filling it is most of httpx's cost."""


_NO_COOKIES = _NoCookies()


class ExactRequest(httpx.Request):
    """A request that goes out as it is given, where httpx would quote its URL anew and add headers.

    Converting headers to httpx's types and back costs as much as the rest of httpx, so it is done on demand.
    """

    def __init__(
        self, method: str, url: URL, headers: Mapping[str, str], body: Payload, extensions: Mapping[str, Any]
    ) -> None:
        self.method, self.exact_url, self.exact_headers, self.body = method, url, headers, body
        self.url, target = _split_url(url)
        self.stream = _Upload(body)
        self.extensions = {"target": target, **extensions}  # where httpx's own transport looks for the path

    @cached_property
    def headers(self) -> httpx.Headers:  # type: ignore[override]
        return httpx.Headers(self.exact_headers, encoding="utf-8")


class _Upload(httpx.AsyncByteStream):
    def __init__(self, body: Payload) -> None:
        self._body = body

    def __aiter__(self) -> AsyncIterator[bytes]:
        return aiter(
            self._body if isinstance(self._body, AsyncIterable) else httpx.ByteStream(self._body or b"")
        )


class AiohttpTransport(httpx.AsyncBaseTransport):
    """Sends httpx's requests through aiohttp. It reads these extensions of a request:

    - `timeout`: httpx's `connect`, and its `read` for silence within the body. The caller times the head.
    - `verbatim`: offer no compression, decompress nothing, and add no content type.
    - `direct`: ignore `HTTP_PROXY` and `HTTPS_PROXY`.
    """

    def __init__(self) -> None:
        self._sessions: dict[str, aiohttp.ClientSession] = {}

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        data: Payload | AsyncIterable[memoryview]
        if isinstance(request, ExactRequest):
            url, headers, data = request.exact_url, request.exact_headers, request.body
        else:  # httpx has made a header of any user name and password
            url = URL(str(request.url), encoded=True).with_user(None)
            headers, data = dict(request.headers.items()), await request.aread() or None
        if isinstance(data, bytes) and len(data) > _SLICE:
            headers, data = {**headers, "content-length": str(len(data))}, _slice(data)
        options = request.extensions
        timeouts, verbatim = options["timeout"], options.get("verbatim")
        try:
            raw = await (self._sessions.get(url.scheme) or self._start_session(url.scheme)).request(
                request.method,
                url,
                headers=headers,
                data=data,
                allow_redirects=False,
                auto_decompress=not verbatim,
                skip_auto_headers=("accept-encoding", "content-type") if verbatim else None,
                proxy=None if options.get("direct") else _find_proxy(url.scheme, url.raw_host),
                timeout=_limit_connecting(timeouts.get("connect")),
            )
        except _AIOHTTP_ERRORS as error:
            raise _translate(error) from None
        return _Response(raw, _Body(raw, timeouts.get("read")))

    async def aclose(self) -> None:
        for session in self._sessions.values():
            await session.close()

    def _start_session(self, scheme: str) -> aiohttp.ClientSession:
        self._sessions[scheme] = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_POOLED_SECONDS[scheme]),
            cookie_jar=aiohttp.DummyCookieJar(),
            max_field_size=1 << 16,
        )
        return self._sessions[scheme]


class _Body(httpx.AsyncByteStream):
    """A response's chunks as they arrive. Unlike a generator, it can be read on after a cancelled read."""

    def __init__(self, raw: aiohttp.ClientResponse, max_silence: float | None) -> None:
        self._raw, self._content, self._max_silence = raw, raw.content, max_silence
        self._loop = asyncio.get_running_loop()
        self._waiting_since: float | None = None
        self._watchdog: asyncio.TimerHandle | None = None
        self._check_silence()

    def __aiter__(self) -> "_Body":
        return self

    async def __anext__(self) -> bytes:
        self._waiting_since = self._loop.time()
        try:
            if chunk := await self._content.readany():
                return chunk
        except _AIOHTTP_ERRORS as error:
            raise _translate(error) from None
        finally:
            self._waiting_since = None
        raise StopAsyncIteration

    async def aclose(self) -> None:
        """Pool the connection if the response was whole. Otherwise drop it, which stops the provider."""
        if self._watchdog:
            self._watchdog.cancel()
        self._raw.release()

    def _check_silence(self) -> None:
        # One timer for a whole response, not one for each chunk. Waiting for a slow reader is no silence.
        if self._max_silence is None or self._content.is_eof():
            return
        silent = 0.0 if self._waiting_since is None else self._loop.time() - self._waiting_since
        if silent >= self._max_silence:
            self._content.set_exception(TimeoutError())
        else:
            self._watchdog = self._loop.call_later(self._max_silence - silent, self._check_silence)


class _Response(httpx.Response):
    """Gives out `_Body` itself. aiohttp has decoded it, and httpx would pass it through four generators."""

    has_redirect_location = False  # httpx would parse `Location`, and fail on a malformed one

    def __init__(self, raw: aiohttp.ClientResponse, body: _Body) -> None:
        super().__init__(raw.status, stream=body)
        del self.headers
        self.raw, self._body = raw, body

    @cached_property
    def headers(self) -> httpx.Headers:  # type: ignore[override]
        return httpx.Headers(self.raw.raw_headers)

    def aiter_raw(self, chunk_size: int | None = None) -> AsyncIterator[bytes]:
        return self._body

    aiter_bytes = aiter_raw

    async def aclose(self) -> None:
        # httpx's wrapper of the stream points back here, and that cycle would keep the request's body alive.
        self.is_closed, self.stream = True, self._body
        await self._body.aclose()


def read_headers(response: httpx.Response) -> tuple[Mapping[str, str], Iterable[tuple[bytes, bytes]]]:
    """A response's headers by name and as they came, without converting them where aiohttp has both."""
    if isinstance(response, _Response):
        return response.raw.headers, response.raw.raw_headers
    return response.headers, response.headers.raw


def without_frames(error: E) -> E:
    """An error that is kept ties its frames, and the request's body in them, into a cycle.

    In an outage, such bodies would pile up until the garbage collector's next full pass.
    """
    link: BaseException | None = error
    while link is not None and link.__traceback__:
        link.__traceback__, link = None, link.__cause__ or link.__context__
    return error


def _translate(error: Exception) -> httpx.TransportError:
    """With the type's name only, since aiohttp's message quotes the URL."""
    translated = next(ours for theirs, ours in _TRANSLATIONS if isinstance(error, theirs))
    return translated(type(without_frames(error)).__name__)


async def _slice(body: bytes) -> AsyncIterator[memoryview]:
    """Encrypting a large body in one piece would stall every other stream."""
    view = memoryview(body)
    for start in range(0, len(view), _SLICE):
        yield view[start : start + _SLICE]
        await asyncio.sleep(0)


@lru_cache(8)
def _limit_connecting(seconds: float | None) -> aiohttp.ClientTimeout:
    return aiohttp.ClientTimeout(total=None, connect=seconds)


@lru_cache(256)
def _split_url(url: URL) -> tuple[httpx.URL, bytes]:
    return httpx.URL(str(url.origin())), url.raw_path_qs.encode()


@lru_cache(256)
def _find_proxy(scheme: str, host: str) -> str | None:
    """`HTTPS_PROXY` and `NO_PROXY`, read once: aiohttp's own `trust_env` costs a thread hop a request."""
    return None if is_loopback(host) or proxy_bypass(host) else getproxies().get(scheme)
