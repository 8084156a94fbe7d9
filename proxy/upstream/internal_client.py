"""The upstream side of internal calls: a client that retries, and the configured background model."""

import asyncio
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

from providers.dialect import Dialect
from providers.dialects import BY_NAME
from providers.endpoints.endpoint import Operation
from providers.parsing.tokens import BYTES_PER_TOKEN
from providers.profiles.catalog import Catalog
from providers.replies.failures import classify
from providers.replies.reply import Failure
from providers.util.rawjson import LARGE_BYTES
from proxy.errors import Busy, CallFailed, Rejected
from proxy.http_client import without_frames
from proxy.internal_calls import InternalCall, InternalCalls
from proxy.offload import offload
from proxy.report import Report, Reporter
from proxy.settings.load import SettingsError
from proxy.settings.upstreams import UpstreamEntry, UpstreamSettings
from proxy.upstream.destination import Destination, Upstream, own_destination
from proxy.upstream.dispatch import TRANSIENT, Dispatcher, UpstreamCall
from proxy.upstream.routing import Routes
from proxy.upstream.transport import TransportError

# No SDK stands behind these calls to retry them, so more is retried than for a client.
_RETRIED = ("connect", *TRANSIENT)
_MAX_ANSWER = 32 << 20
_BYTES_A_TOKEN = 4
_TIMEOUT = 120
_CLAUDE = re.compile(r"(?:[a-z-]+\.)*claude")  # perhaps after Bedrock's `us.anthropic.`


def json_headers(dialect: str, credentials: Mapping[str, str]) -> dict[str, str]:
    """For a call that has no client's headers to go by."""
    version = {"anthropic-version": "2023-06-01"} if dialect == "messages" else {}
    return {"content-type": "application/json", **credentials, **version}


@dataclass(frozen=True, repr=False)  # it holds a credential
class InternalClient:
    """The `UpstreamClient` for one destination and tenant."""

    dispatcher: Dispatcher
    destination: Destination
    headers: Mapping[str, str]
    tenant: str
    query: str = ""

    async def post(self, path: str, body: bytes, headers: Mapping[str, str], timeout: float) -> bytes:
        return (await self.call("POST", path, body, headers, timeout))[0]

    async def get(self, path: str, timeout: float) -> bytes:
        return (await self.call("GET", path, None, {}, timeout))[0]

    async def call(
        self, method: str, path: str, body: bytes | None, extra: Mapping[str, str], timeout: float
    ) -> tuple[bytes, Mapping[str, str]]:
        """The body and the headers of a 2xx answer."""
        # This is not the caller's request, so it must not carry that request's idempotency key.
        headers: Mapping[str, str] = {
            name: value for name, value in self.headers.items() if name != "idempotency-key"
        }
        destination = self.destination
        if not (url := destination.url(path, destination.endpoint.unstreamed_query(self.query))):
            raise CallFailed(f"{destination.upstream.name} has no route for {path}")
        if body:
            encode = partial(
                destination.endpoint.encode, Operation(path, destination.model), body, headers, extra
            )
            body, headers = await offload(0, self.tenant, encode) if len(body) > LARGE_BYTES else encode()
        else:  # a server without a model list is no reason to rest a model
            destination = replace(destination, model="")
        tokens = len(body or b"") // _BYTES_A_TOKEN
        call = UpstreamCall(destination, url, headers, body, self.tenant, method, tokens, background=True)
        try:
            async with asyncio.timeout(timeout):
                return await self._with_retries(call)
        except TimeoutError:
            message = f"{destination.upstream.name} gave no answer within {timeout:g} s"
            raise CallFailed(message, transport="timeout") from None
        except Busy as busy:
            raise CallFailed(str(busy)) from None

    async def _with_retries(self, call: UpstreamCall) -> tuple[bytes, Mapping[str, str]]:
        retries = 0
        while True:
            answer, headers = await self._attempt(call)
            if isinstance(answer, bytes):
                self.dispatcher.record_success(call)
                return answer, headers
            self.dispatcher.record_failure(call, answer)
            pause = self.dispatcher.retry_pause(call, answer.kind, _RETRIED, retries, headers)
            if pause is None:
                break
            retries += 1
            await asyncio.sleep(pause)
        # The provider's own words can quote the prompt or the key, and this message gets logged.
        failure = answer if isinstance(answer, Failure) else None
        cause = answer.kind + (f" ({failure.status})" if failure else "")
        too_long = answer.kind in ("overflow", "too_large")
        message = f"{call.destination.upstream.name} failed: {cause}"
        raise CallFailed(
            message, too_long=too_long, failure=failure, transport="" if failure else answer.kind
        )

    async def _attempt(
        self, call: UpstreamCall
    ) -> tuple[bytes | Failure | TransportError, Mapping[str, str]]:
        try:
            response = await self.dispatcher.open(call)
            try:
                body = await response.read(_MAX_ANSWER)
            finally:
                await response.close()
        except TransportError as error:
            return without_frames(error), {}
        return body if response.status < 300 else classify(response.status, body), response.headers


@dataclass(frozen=True, repr=False)  # it holds a credential
class ConfiguredModel:
    """The `BackgroundModel` that the operator configured."""

    dialect: Dialect
    destination: Destination
    dispatcher: Dispatcher
    catalog: Catalog
    calls: InternalCalls

    async def ask(self, instructions: str, text: str, *, tenant: str, job: str, max_tokens: int) -> str:
        dialect, upstream, model = self.dialect, self.destination.upstream, self.destination.model
        body = dialect.ask(model, instructions, text, max_tokens)
        headers = json_headers(dialect.name, self.destination.credentials)
        report = Report(
            plan="",
            time=0,
            tenant=tenant,
            upstream=upstream.name,
            kind=upstream.kind,
            model=model,
            dialect=dialect.name,
            purpose="compaction" if job.startswith(("summar", "compact")) else "extraction",
            identity=job,
        )
        call = InternalCall(
            client=InternalClient(self.dispatcher, self.destination, headers, tenant),
            dialect=dialect,
            profile=self.catalog.profile(upstream.kind, model, dialect.name),
            path=dialect.path,
            body=body,
            headers={},
            tokens=round(len(body) / BYTES_PER_TOKEN),
            report=report,
        )
        reply = (await self.calls.send(call, _TIMEOUT)).reply
        if reply.failure or not reply.text.strip():
            raise CallFailed("the background model gave no text")
        return reply.text


def usual_dialect(model: str) -> str:
    return "messages" if _CLAUDE.match(model) else "chat"


def background_upstream(
    settings: UpstreamSettings, routes: Routes, dialect: str, model: str, clock: Callable[[], float]
) -> Upstream:
    if not settings.background_url:
        return routes.primary(dialect, model)
    entry = UpstreamEntry(name="background", url=settings.background_url, kind=settings.background_kind)
    return routes.upstreams.get(entry.name) or Upstream(entry, settings, clock)


def background_model(
    settings: UpstreamSettings,
    routes: Routes,
    dispatcher: Dispatcher,
    catalog: Catalog,
    report: Reporter,
    clock: Callable[[], float],
) -> ConfiguredModel | None:
    """None without a model, and a key or a cloud account for it: a caller's credential is never borrowed."""
    model, key = settings.background_model, settings.background_key
    if not model:
        return None
    dialect = settings.background_dialect or usual_dialect(model)
    upstream = background_upstream(settings, routes, dialect, model, clock)
    if not (key or upstream.account):
        return None
    routes.upstreams.setdefault(upstream.name, upstream)
    try:
        destination = own_destination(upstream, dialect, model, key)
    except Rejected as error:
        raise SettingsError(f"background_model: {error}") from None
    return ConfiguredModel(
        BY_NAME[dialect], destination, dispatcher, catalog, InternalCalls(catalog, report, clock)
    )
