"""The one way out. Every call passes the breaker, the throttle and the gate, and shares one retry budget."""

import random
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from email.utils import parsedate_to_datetime

from yarl import URL

from providers.reply import Failure
from proxy.metrics import Metrics
from proxy.settings.upstreams import UpstreamSettings
from proxy.store.base import Store, tenant_prefix
from proxy.upstream.breaker import RetryBudget
from proxy.upstream.refusal import Busy
from proxy.upstream.routes import Hop, Upstream
from proxy.upstream.throttle import Allowance, Throttle
from proxy.upstream.transport import Body, Response, Transport, TransportError

TRANSIENT = ("rate_limit", "overloaded", "server")
# Rate limits, quotas and bad keys belong to one credential, and say nothing of the upstream.
_UPSTREAMS_FAULT = ("overloaded", "server")


@dataclass(slots=True)
class Call:
    hop: Hop
    url: URL
    headers: Mapping[str, str]
    body: Body
    method: str = "POST"
    tenant: str | None = None  # whose allowance pays; cleared once it has, so that a retry is free
    tokens: int = 0
    background: bool = False
    decode: bool = True


class Dispatcher:
    def __init__(
        self, settings: UpstreamSettings, store: Store, metrics: Metrics, clock: Callable[[], float]
    ) -> None:
        self._settings, self._metrics, self._clock = settings, metrics, clock
        self._transport = Transport(settings)
        self._throttle = Throttle(store, settings.queue_seconds, clock)
        self._budget = RetryBudget(settings.retry_budget, clock)

    async def open(self, call: Call) -> Response:
        """One attempt: the head of an answer, `Busy` or `TransportError`. The caller closes the answer."""
        upstream = call.hop.upstream
        await self._admit(call)
        try:
            response = await self._transport.open(
                call.method, call.url, call.headers, call.body, decode=call.decode
            )
        except BaseException:
            upstream.gate.leave()
            raise
        response.on_close = upstream.gate.leave
        self._well(upstream, None)
        return response

    def succeeded(self, hop: Hop) -> None:
        self._well(hop.upstream, hop.model)

    def failed(self, hop: Hop, failure: Failure | TransportError) -> None:
        upstream = hop.upstream
        self._metrics.upstream_failures.labels(upstream.name, failure.kind).inc()
        if failure.kind == "connect":
            upstream.circuits.failed(None)
        elif hop.model and (isinstance(failure, TransportError) or failure.kind in _UPSTREAMS_FAULT):
            upstream.circuits.failed(hop.model)
        self._metrics.circuit(upstream.name, upstream.circuits.state())

    def retry_pause(
        self, hop: Hop, cause: str, causes: Collection[str], retries: int, headers: Mapping[str, str]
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
        if hop.upstream.circuits.wait(hop.model) > pause:
            return None
        if not self._budget.spend():
            self._metrics.retries_denied.inc()
            return None
        self._metrics.retries.labels(hop.upstream.name, cause).inc()
        return pause

    async def close(self) -> None:
        await self._transport.close()

    async def _admit(self, call: Call) -> None:
        upstream, model = call.hop.upstream, call.hop.model
        if wait := upstream.circuits.wait(model):
            message = f"Upstream {upstream.name} keeps failing, so prefixd is resting it."
            raise Busy(503, message, "circuit_open", wait)
        upstream.circuits.calling(model)
        if allowances := self._allowances(call):
            try:
                if await self._throttle.take(allowances, background=call.background):
                    self._metrics.throttled.labels(upstream.name, "delayed").inc()
            except Busy:
                self._metrics.throttled.labels(upstream.name, "refused").inc()
                raise
        if call.tenant is not None:
            call.tenant = None
            self._budget.earn()
        await upstream.gate.enter(background=call.background)

    def _allowances(self, call: Call) -> list[Allowance]:
        upstream, settings = call.hop.upstream, self._settings
        limits = []
        if upstream.rpm or upstream.tpm:
            key = f"rate:v1:{{{upstream.name}}}"
            limits += [
                ("upstream_rpm", key, upstream.rpm, 1),
                ("upstream_tpm", key, upstream.tpm, call.tokens),
            ]
        if call.tenant is not None and (settings.tenant_rpm or settings.tenant_tpm):
            key = f"{tenant_prefix(call.tenant)}rate:v1:{{{call.tenant}}}"
            limits += [
                ("tenant_rpm", key, settings.tenant_rpm, 1),
                ("tenant_tpm", key, settings.tenant_tpm, call.tokens),
            ]
        return [Allowance(setting, key, limit, amount) for setting, key, limit, amount in limits if limit]

    def _well(self, upstream: Upstream, model: str | None) -> None:
        if upstream.circuits.failures():
            upstream.circuits.succeeded(model)
            self._metrics.circuit(upstream.name, upstream.circuits.state())


def _retry_after(headers: Mapping[str, str], now: float) -> float | None:
    try:
        if "retry-after-ms" in headers:
            return max(0.0, float(headers["retry-after-ms"]) / 1000)
        value = headers.get("retry-after", "")
        return max(
            0.0, float(value) if value[:1].isdigit() else parsedate_to_datetime(value).timestamp() - now
        )
    except ValueError:
        return None
