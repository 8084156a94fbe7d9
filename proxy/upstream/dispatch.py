"""Sends every call to an upstream, past its circuits and its limits, and decides on retries."""

import random
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from functools import partial

from httpx import AsyncClient
from yarl import URL

from providers.replies.reply import Failure
from proxy.errors import Busy
from proxy.http_client import Payload
from proxy.metrics import Metrics
from proxy.settings.upstreams import UpstreamSettings
from proxy.store.base import Store, tenant_prefix
from proxy.tracing.spans import NO_SPAN, Span, current_span
from proxy.upstream.destination import Destination, Upstream
from proxy.upstream.limits import Allowance, RateLimit, RetryBudget
from proxy.upstream.transport import Response, Transport, TransportError

TRANSIENT = ("rate_limit", "overloaded", "server")
# Rate limits, quotas and bad keys belong to one credential, and say nothing of the upstream.
_UPSTREAMS_FAULT = ("overloaded", "server")


@dataclass(slots=True)
class UpstreamCall:
    """One HTTP request to a destination, which may take several attempts."""

    destination: Destination
    url: URL
    headers: Mapping[str, str]
    body: Payload
    tenant: str
    method: str = "POST"
    tokens: int = 0
    background: bool = False
    decode: bool = True
    charged: bool = False  # its tenant's allowance has paid, so that a retry is free
    number: int = 0  # of its latest attempt, as the upstream's circuits count them
    span: Span = NO_SPAN  # of its latest attempt


class Dispatcher:
    """Makes single attempts. Its callers loop, and tell it how each one ended."""

    def __init__(
        self,
        settings: UpstreamSettings,
        http: AsyncClient,
        store: Store,
        metrics: Metrics,
        clock: Callable[[], float],
    ) -> None:
        self._settings, self._metrics, self._clock = settings, metrics, clock
        self._transport = Transport(http, settings)
        self._rate_limit = RateLimit(store, settings.queue_seconds, clock)
        self._budget = RetryBudget(settings.retry_budget, clock)

    async def open(self, call: UpstreamCall) -> Response:
        """One attempt: the head of an answer, `Busy` or `TransportError`. The caller closes the answer."""
        upstream, model = call.destination.upstream, call.destination.model
        if wait := upstream.circuits.wait(model, call.tenant):
            message = f"Upstream {upstream.name} keeps failing, so prefixd is resting it."
            raise Busy(503, message, "circuit_open", wait)
        call.number = upstream.circuits.begin(model, call.tenant)
        release, span = partial(upstream.circuits.end, model, call.number), NO_SPAN
        try:
            await self._admit(call)
            call.span = span = current_span().begin_attempt(call.method, call.url)
            release = partial(_release, upstream, model, call.number, span)
            headers = span.propagate(call.headers)
            if account := call.destination.account:  # last, since a signature holds its time
                body = call.body if isinstance(call.body, bytes) else b""
                headers = await account.authorise(call.method, call.url, headers, body)
            response = await self._transport.open(
                call.method, call.url, headers, call.body, decode=call.decode
            )
        except BaseException as error:
            span.note_failure(error.kind if isinstance(error, TransportError) else type(error).__name__)
            release()
            raise
        response.on_close = release
        span.note_status(response.status)
        upstream.circuits.record_connection()
        self._publish_state(upstream)
        return response

    def record_success(self, call: UpstreamCall) -> None:
        call.destination.upstream.circuits.record_success(call.destination.model, call.tenant)
        self._publish_state(call.destination.upstream)

    def record_failure(self, call: UpstreamCall, failure: Failure | TransportError) -> None:
        upstream, model = call.destination.upstream, call.destination.model
        self._metrics.upstream_failures.labels(upstream.name, failure.kind).inc()
        call.span.note_failure(failure.kind)
        if isinstance(failure, TransportError) or failure.kind in _UPSTREAMS_FAULT:
            connected = failure.kind != "connect"
            upstream.circuits.record_failure(model, call.tenant, call.number, connected=connected)
            self._publish_state(upstream)

    def retry_pause(
        self, call: UpstreamCall, cause: str, causes: Container[str], retries: int, headers: Mapping[str, str]
    ) -> float | None:
        """Seconds to wait before trying again after `retries` earlier retries, or None to give up."""
        settings = self._settings
        if cause not in causes or retries >= settings.retries or headers.get("x-should-retry") == "false":
            return None
        pause = _retry_after(headers, self._clock())
        if pause is None:
            pause = settings.retry_wait * random.uniform(0.75, 1.25)
        elif pause > settings.retry_max_wait:
            return None
        if call.destination.upstream.circuits.wait(call.destination.model, call.tenant) > pause:
            return None
        if not self._budget.spend(call.tenant):
            self._metrics.retries_denied.inc()
            return None
        self._metrics.retries.labels(call.destination.upstream.name, cause).inc()
        return pause

    async def _admit(self, call: UpstreamCall) -> None:
        upstream = call.destination.upstream
        if allowances := self._allowances(call):
            try:
                if await self._rate_limit.take(allowances, background=call.background):
                    self._metrics.throttled.labels(upstream.name, "delayed").inc()
            except Busy:
                self._metrics.throttled.labels(upstream.name, "refused").inc()
                raise
        if not call.charged:
            call.charged = True
            self._budget.earn(call.tenant)
        await upstream.concurrency.acquire(background=call.background)

    def _allowances(self, call: UpstreamCall) -> list[Allowance]:
        upstream, settings = call.destination.upstream, self._settings
        limits = []
        if upstream.rpm or upstream.tpm:
            key = f"rate:v1:{{{upstream.name}}}"
            limits += [
                ("upstream_rpm", key, upstream.rpm, 1),
                ("upstream_tpm", key, upstream.tpm, call.tokens),
            ]
        if not call.charged and (settings.tenant_rpm or settings.tenant_tpm):
            key = f"{tenant_prefix(call.tenant)}rate:v1:{{{call.tenant}}}"
            limits += [
                ("tenant_rpm", key, settings.tenant_rpm, 1),
                ("tenant_tpm", key, settings.tenant_tpm, call.tokens),
            ]
        return [Allowance(setting, key, limit, amount) for setting, key, limit, amount in limits if limit]

    def _publish_state(self, upstream: Upstream) -> None:
        if upstream.circuits.tripped:
            self._metrics.set_circuit_state(upstream.name, upstream.circuits.state())


def _release(upstream: Upstream, model: str, number: int, span: Span) -> None:
    upstream.circuits.end(model, number)
    upstream.concurrency.release()
    span.stop()


def _retry_after(headers: Mapping[str, str], now: float) -> float | None:
    try:
        if "retry-after-ms" in headers:
            return max(0.0, float(headers["retry-after-ms"]) / 1000)
        value = headers.get("retry-after", "")
        seconds = float(value) if value[:1].isdigit() else parsedate_to_datetime(value).timestamp() - now
        return max(0.0, seconds)
    except ValueError:
        return None
