"""One request to an upstream through httpx, and its answer. httpx's errors become `TransportError` here."""

import asyncio
from collections.abc import Callable, Mapping
from typing import Literal

import httpx
from yarl import URL

from proxy.http_client import ExactRequest, Payload, read_headers, without_frames
from proxy.settings.upstreams import UpstreamSettings

_NO_AUTH = httpx.Auth()  # spares httpx a look for a password in the URL
_NEVER_LEFT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError)


class TransportError(Exception):
    """After `connect`, the request is known not to have left. After the others it may be billed."""

    def __init__(self, kind: Literal["connect", "timeout", "reset", "oversize"]) -> None:
        super().__init__(kind)
        self.kind = kind


class Response:
    """An upstream's answer, open until `close`."""

    def __init__(self, response: httpx.Response, decode: bool) -> None:
        self.status = response.status_code
        self.headers, self.raw_headers = read_headers(response)
        self.on_close: Callable[[], None] | None = None
        self._response = response
        self._chunks = response.aiter_bytes() if decode else response.aiter_raw()

    async def next(self) -> bytes:
        """Whatever has arrived, or nothing at the end."""
        try:
            return await self._chunks.__anext__()
        except StopAsyncIteration:
            return b""
        except httpx.RequestError as error:
            raise _translate(error) from None

    async def read(self, limit: int) -> bytes:
        chunks = []
        while chunk := await self.next():
            chunks.append(chunk)
            if (limit := limit - len(chunk)) < 0:
                raise TransportError("oversize")
        return b"".join(chunks)

    async def close(self) -> None:
        if on_close := self.on_close:
            self.on_close = None
            on_close()
        await self._response.aclose()


class Transport:
    """Sends a URL, headers and a body exactly as they are given, within the settings' timeouts."""

    def __init__(self, client: httpx.AsyncClient, settings: UpstreamSettings) -> None:
        self._client, self._first_byte_timeout = client, settings.first_byte_timeout
        self._timeout = {"connect": settings.connect_timeout, "read": settings.idle_timeout}

    async def open(
        self, method: str, url: URL, headers: Mapping[str, str], body: Payload, *, decode: bool = True
    ) -> Response:
        """Send a request and wait for the head of its answer. With `decode`, the answer is decompressed."""
        request = ExactRequest(method, url, headers, body, {"timeout": self._timeout, "verbatim": not decode})
        try:
            async with asyncio.timeout(self._first_byte_timeout):
                return Response(await self._client.send(request, stream=True, auth=_NO_AUTH), decode)
        except (httpx.RequestError, TimeoutError) as error:
            raise _translate(error) from None


def _translate(error: Exception) -> TransportError:
    if isinstance(without_frames(error), _NEVER_LEFT):
        return TransportError("connect")
    return TransportError("timeout" if isinstance(error, TimeoutError | httpx.TimeoutException) else "reset")
