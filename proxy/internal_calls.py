"""Model calls that prefixd makes for itself: summaries, keep-warm and memory. Each is reported as a cost."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from msgspec.structs import replace

from planners.calibration import reconcile_usage
from providers.dialect import Dialect
from providers.profiles.catalog import Catalog
from providers.profiles.profile import Profile
from providers.replies.reply import Reply
from proxy.report import Report, Reporter, new_plan_id
from proxy.tracing.spans import current_span

KEEP_WARM = "keep_warm"


class UpstreamClient(Protocol):
    """One upstream, reached with a credential that stays in memory. Its methods raise `CallFailed`.

    Calls pass the breaker, the retry budget and the rate limits, at background priority.
    """

    async def post(self, path: str, body: bytes, headers: Mapping[str, str], timeout: float) -> bytes:
        """The body of a 2xx answer. `headers` are laid over the client's own."""

    async def get(self, path: str, timeout: float) -> bytes: ...


class BackgroundModel(Protocol):
    """The model that the operator configured for summaries and memory, with its own key."""

    async def ask(self, instructions: str, text: str, *, tenant: str, job: str, max_tokens: int) -> str:
        """The model's prose, or `CallFailed`. Usage is accounted with `job` as its identity."""


@dataclass(frozen=True, slots=True, kw_only=True)
class InternalCall:
    """A request that is ready to be sent."""

    client: UpstreamClient
    dialect: Dialect
    profile: Profile
    path: str
    body: bytes
    headers: Mapping[str, str]
    tokens: int
    report: Report  # whose call it is, and for which job


class InternalResponse(NamedTuple):
    """The answer to an internal call, and its cost in dollars."""

    body: bytes
    reply: Reply
    cost: float | None


class InternalCalls:
    """Sends internal calls and reports them."""

    def __init__(self, catalog: Catalog, report: Reporter, clock: Callable[[], float]) -> None:
        self._catalog, self._report, self._clock = catalog, report, clock

    async def send(self, call: InternalCall, timeout: float) -> InternalResponse:
        """Raises `CallFailed`."""
        with current_span().begin_call(call.dialect.name, call.report.kind, call.report.model):
            return await self._send(call, timeout)

    async def _send(self, call: InternalCall, timeout: float) -> InternalResponse:
        now, began = self._clock(), time.perf_counter()
        report = replace(call.report, plan=new_plan_id(now), time=now, status=502, ending="upstream_error")
        try:
            sent = call.dialect.with_output_limit_in(call.body, call.profile.output_limit_field)
            body = await call.client.post(call.path, sent, call.headers, timeout)
            reply = call.dialect.replies.read(body)
            current_span().note_reply(reply)
            usage = reconcile_usage(reply, call.tokens)
            dollars = self._catalog.charge(report.kind, report.model, report.dialect, reply, usage).dollars
            report = replace(report, status=200, ending="done", usage=usage, cost=dollars)
            if report.identity == KEEP_WARM:
                report = replace(report, pause_savings=-(dollars or 0))
            return InternalResponse(body, reply, report.cost)
        finally:
            seconds, size = time.perf_counter() - began, len(call.body)
            self._report(replace(report, own=True, scope="detached", seconds=seconds, sent_bytes=size))
