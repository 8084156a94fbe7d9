"""One request's dealings with one upstream: attempts, until one is delivered or given up."""

import asyncio
import time
from dataclasses import dataclass

from providers.jsonscan import ALWAYS_PARSABLE_BYTES
from providers.reply import Failure, Reply
from proxy.http_client import without_frames
from proxy.offload import offload
from proxy.planning.contract import Outcome, Rejected, Target
from proxy.planning.service import Plan, Planning, Request
from proxy.relay.answers import Answer, StreamAnswer, WholeAnswer
from proxy.relay.body import Body
from proxy.relay.client import Client, ClientLeft
from proxy.relay.errors import no_answer, send_error
from proxy.relay.headers import for_upstream, query_for
from proxy.relay.incoming import Incoming
from proxy.relay.response_cache import Recording
from proxy.report import Report
from proxy.settings import Settings
from proxy.upstream.dispatch import TRANSIENT, Dispatcher, UpstreamCall
from proxy.upstream.own_calls import UpstreamCalls
from proxy.upstream.refusal import Busy
from proxy.upstream.routing import Destination
from proxy.upstream.transport import TransportError

CLIENT_LEFT = 499
_REPLANNED_STATUSES = (400, 413, 422)
_REPLANNED_KINDS = ("overflow", "too_large", "stale_reasoning", "late_system", "role_order")


@dataclass(slots=True)
class Job:
    """A request on a planned route, once it has been read."""

    client: Client
    incoming: Incoming
    body: Body
    request: Request
    recording: Recording | None = None
    charged: bool = False  # its tenant's allowance pays once, however many attempts follow
    planning_seconds: float = 0.0


class Exchange:
    report: Report
    _call: UpstreamCall  # the latest attempt

    def __init__(
        self,
        settings: Settings,
        planning: Planning,
        dispatcher: Dispatcher,
        job: Job,
        destination: Destination,
    ) -> None:
        self._settings, self._planning, self._dispatcher = settings, planning, dispatcher
        self._job, self._destination = job, destination
        self._headers = for_upstream(job.incoming.headers, destination, decoded=True)
        if "json" not in self._headers.get("content-type", "").lower():
            self._headers["content-type"] = "application/json"
        self._query = query_for(job.incoming.query, destination)
        self._answer: Answer | None = None
        self._retries = 0

    async def run(self, *, foreign: bool, has_fallback: bool) -> bool:
        """Whether the request is over. If not, the client has been sent nothing."""
        job, destination, began = self._job, self._destination, time.perf_counter()
        calls = UpstreamCalls(
            self._dispatcher, destination, self._headers, job.incoming.caller.tenant, self._query
        )
        target = Target(
            destination.upstream.name, destination.upstream.kind, destination.model, calls, foreign
        )
        self._plan: Plan = await self._planning.plan(job.request, target)
        job.planning_seconds += time.perf_counter() - began
        status, ending = 500, "internal_error"
        try:
            status, ending = 0, await self._conduct(has_fallback)
        except ClientLeft:
            status, ending = CLIENT_LEFT, self._ending_on_leave()
        except asyncio.CancelledError:
            status, ending = 503, "shutdown"
            raise
        finally:
            await self._close_answer()
            self.report = await self._planning.finish(self._plan, self._outcome(status, ending))
        return ending != "fallback"

    async def _conduct(self, has_fallback: bool) -> str:
        """How the exchange ended."""
        try:
            while True:
                failure = await self._attempt()
                if failure is None:
                    return await self._deliver()
                if isinstance(failure, Failure) and await self._replanned(failure):
                    continue
                self._dispatcher.record_failure(self._call, failure)
                cause = self._cause(failure)
                if has_fallback and cause:
                    return "fallback"
                if not await self._paused_for_retry(cause):
                    break
            if isinstance(failure, Failure):
                return await self._deliver()
            error, ending = no_answer(self._destination.upstream.name, failure), f"upstream_{failure.kind}"
        except Rejected as refusal:
            if has_fallback and isinstance(refusal, Busy) and not str(refusal.code).startswith("tenant_"):
                return "fallback"
            error = without_frames(refusal)
            ending = str(refusal.code) if isinstance(refusal, Busy) else "refused"
        await send_error(self._job.client, self._job.incoming.dialect, error, self._extra_headers())
        return ending

    async def _attempt(self) -> Failure | TransportError | None:
        await self._close_answer()
        self._answer = None
        try:
            with self._job.client:
                return await self._open_answer()
        except TransportError as error:
            await self._close_answer()
            return without_frames(error)

    async def _open_answer(self) -> Failure | None:
        settings, job, outgoing = self._settings, self._job, self._plan.outgoing
        self._call = call = self._build_call()
        try:
            response = await self._dispatcher.open(call)
        finally:
            job.charged = call.charged
        replies, content_type = job.incoming.dialect.replies, response.headers.get("content-type", "").lower()
        streamed = "event-stream" in content_type or (job.request.stream and "json" not in content_type)
        if streamed and response.status == 200:
            reader = replies.stream(
                hide_usage=outgoing.hide_usage,
                wants_text=outgoing.wants_text,
                max_event_bytes=settings.max_event_bytes,
            )
            self._answer = StreamAnswer(response, reader, job.incoming.caller.tenant)
            await self._answer.hold(settings.hold_seconds)
        else:
            try:
                body = await response.read(settings.max_body_bytes)
            finally:
                await response.close()
            if len(body) > ALWAYS_PARSABLE_BYTES:
                tenant = job.incoming.caller.tenant
                self._answer = await offload(len(body), tenant, WholeAnswer, response, body, replies)
            else:
                self._answer = WholeAnswer(response, body, replies)
        return self._answer.refusal

    def _build_call(self) -> UpstreamCall:
        job, outgoing, incoming = self._job, self._plan.outgoing, self._job.incoming
        body, headers = outgoing.body, self._headers | outgoing.headers
        # A compacted prompt is charged for what is left of it.
        tokens = job.request.tokens * len(body) // len(job.body.plain)
        if job.body.encoding and job.request.received.hints.mode == "observe" and body == job.body.plain:
            body, headers["content-encoding"] = job.body.raw, job.body.encoding
        url = self._destination.upstream.url(incoming.route.path, self._query)
        return UpstreamCall(
            self._destination, url, headers, body, incoming.caller.tenant, tokens=tokens, charged=job.charged
        )

    async def _replanned(self, failure: Failure) -> bool:
        in_stream = self._answer is not None and self._answer.response.status == 200
        if not (in_stream or failure.status in _REPLANNED_STATUSES or failure.kind in _REPLANNED_KINDS):
            return False
        plan = await self._planning.replan(self._plan, failure)
        self._plan = plan or self._plan
        return plan is not None

    def _cause(self, failure: Failure | TransportError) -> str:
        """The failure's name in `retry_on`. Empty when it is the request's own, which no upstream cures."""
        if isinstance(failure, TransportError):
            return "connect" if failure.kind == "connect" else "lost"
        if failure.kind in TRANSIENT:
            return "stream" if self._answer and self._answer.response.status == 200 else failure.kind
        return "quota" if failure.kind == "quota" else ""

    async def _paused_for_retry(self, cause: str) -> bool:
        headers = self._answer.response.headers if self._answer else {}
        pause = self._dispatcher.retry_pause(
            self._call, cause, self._settings.retry_on, self._retries, headers
        )
        if pause is None:
            return False
        self._retries += 1
        await self._close_answer()
        with self._job.client:
            await asyncio.sleep(pause)
        return True

    async def _deliver(self) -> str:
        answer, job = self._answer, self._job
        assert answer is not None
        good = answer.refusal is None
        if good:
            self._dispatcher.record_success(self._call)
            await self._planning.responding(self._plan)
        try:
            with job.client:
                await answer.deliver(job.client, self._extra_headers(), job.recording)
        except TransportError as error:
            if good:
                self._dispatcher.record_failure(self._call, error)
            return f"stream_{error.kind}"
        if failure := answer.reply.failure:
            if good:
                self._dispatcher.record_failure(self._call, failure)
            return "stream_error" if answer.response.status == 200 else "upstream_error"
        if job.recording and answer.reply.complete and answer.response.status == 200:
            job.recording.complete(answer.response.headers)
        return "done"

    def _extra_headers(self) -> list[tuple[bytes, bytes]]:
        headers = [
            (name.encode(), value.encode()) for name, value in self._plan.outgoing.response_headers.items()
        ]
        headers.append((b"x-prefixd-upstream", self._destination.upstream.name.encode()))
        if self._job.recording:
            headers.append((b"x-prefixd-response-cache", b"miss"))
        return headers

    def _ending_on_leave(self) -> str:
        if not (self._job.client.status and self._answer):
            return "client_left_waiting"
        # Many clients hang up on the last event, without waiting for the stream to end.
        return "done" if self._answer.reply.complete else "client_left_streaming"

    def _outcome(self, unsent_status: int, ending: str) -> Outcome:
        answer, started = self._answer, self._job.incoming.started
        first = answer.first_content - started if answer and answer.first_content else None
        status = self._job.client.status or unsent_status
        return Outcome(
            status, answer.reply if answer else Reply(), ending, time.perf_counter() - started, first
        )

    async def _close_answer(self) -> None:
        if self._answer:
            await self._answer.response.close()
