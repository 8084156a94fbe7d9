"""prefixd's own calls: summaries, keep-warm, memory, model lists."""

import asyncio
from collections.abc import Mapping
from dataclasses import replace

from providers.replies.failures import classify
from providers.replies.reply import Failure
from proxy.errors import Busy, CallFailed
from proxy.http_client import without_frames
from proxy.upstream.dispatch import TRANSIENT, Dispatcher, UpstreamCall
from proxy.upstream.routing import Destination
from proxy.upstream.transport import TransportError

# No SDK stands behind these calls to retry them, so more is retried than for a client.
_RETRIED = ("connect", *TRANSIENT)
_MAX_ANSWER = 32 << 20
_BYTES_A_TOKEN = 4


def json_headers(dialect: str, credentials: Mapping[str, str]) -> dict[str, str]:
    """For a call that has no client's headers to go by."""
    version = {"anthropic-version": "2023-06-01"} if dialect == "messages" else {}
    return {"content-type": "application/json", **credentials, **version}


class InternalClient:
    def __init__(
        self,
        dispatcher: Dispatcher,
        destination: Destination,
        headers: Mapping[str, str],
        tenant: str,
        query: str = "",
    ) -> None:
        self._dispatcher, self._destination, self._headers = dispatcher, destination, headers
        self._tenant, self._query = tenant, query

    async def post(self, path: str, body: bytes, headers: Mapping[str, str], timeout: float) -> bytes:
        return await self._call("POST", path, body, headers, timeout)

    async def get(self, path: str, timeout: float) -> bytes:
        return await self._call("GET", path, None, {}, timeout)

    async def _call(
        self, method: str, path: str, body: bytes | None, extra: Mapping[str, str], timeout: float
    ) -> bytes:
        # This is not the caller's request, so it must not carry that request's idempotency key.
        headers = {name: value for name, value in self._headers.items() if name != "idempotency-key"}
        # A server without a model list is no reason to rest a model.
        destination = self._destination if body else replace(self._destination, model="")
        url = destination.upstream.url(path, self._query)
        tokens = len(body or b"") // _BYTES_A_TOKEN
        call = UpstreamCall(
            destination, url, {**headers, **extra}, body, self._tenant, method, tokens, background=True
        )
        try:
            async with asyncio.timeout(timeout):
                return await self._with_retries(call)
        except TimeoutError:
            raise CallFailed(f"{destination.upstream.name} gave no answer within {timeout:g} s") from None
        except Busy as busy:
            raise CallFailed(str(busy)) from None

    async def _with_retries(self, call: UpstreamCall) -> bytes:
        retries = 0
        while True:
            answer, headers = await self._attempt(call)
            if isinstance(answer, bytes):
                self._dispatcher.record_success(call)
                return answer
            self._dispatcher.record_failure(call, answer)
            pause = self._dispatcher.retry_pause(call, answer.kind, _RETRIED, retries, headers)
            if pause is None:
                break
            retries += 1
            await asyncio.sleep(pause)
        # The provider's own words can quote the prompt or the key, and this message gets logged.
        failure = answer if isinstance(answer, Failure) else None
        cause = answer.kind + (f" ({failure.status})" if failure else "")
        too_long = answer.kind in ("overflow", "too_large")
        raise CallFailed(
            f"{call.destination.upstream.name} failed: {cause}", too_long=too_long, failure=failure
        )

    async def _attempt(
        self, call: UpstreamCall
    ) -> tuple[bytes | Failure | TransportError, Mapping[str, str]]:
        try:
            response = await self._dispatcher.open(call)
            try:
                body = await response.read(_MAX_ANSWER)
            finally:
                await response.close()
        except TransportError as error:
            return without_frames(error), {}
        return body if response.status < 300 else classify(response.status, body), response.headers
