"""Send a planned request to one upstream, retry it, and deliver the answer."""

import asyncio
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from providers.endpoints.azure import SERVED_MODEL_HEADER
from providers.endpoints.endpoint import Headers, Operation
from providers.replies.reply import Failure, Reply
from providers.util.jsonscan import ALWAYS_PARSABLE_BYTES
from proxy.errors import Busy, Rejected
from proxy.http_client import without_frames
from proxy.offload import offload
from proxy.planning.call import Request
from proxy.planning.interface import Outcome, Outgoing, Target
from proxy.relay.body import Body
from proxy.relay.downstream import ClientLeft, Downstream, no_answer, send_error
from proxy.relay.headers import for_upstream, query_for
from proxy.relay.holders import Holders
from proxy.relay.request import HttpRequest
from proxy.relay.response_cache import Recording
from proxy.relay.responses import Answer, BufferedResponse, StreamedResponse
from proxy.settings import Settings
from proxy.upstream.destination import Destination
from proxy.upstream.dispatch import TRANSIENT, Dispatcher, UpstreamCall
from proxy.upstream.internal_client import InternalClient
from proxy.upstream.transport import TransportError

CLIENT_LEFT = 499
_UNSENT_STATUS = {"fallback": 0, "internal_error": 500, "shutdown": 503}
_REPLANNED_STATUSES = (400, 413, 422)
_REPLANNED_KINDS = ("overflow", "too_large", "stale_reasoning", "late_system", "role_order")


@dataclass(slots=True)
class Job:
    """A request on a planned route, once it has been read."""

    client: Downstream
    incoming: HttpRequest
    body: Body
    request: Request
    recording: Recording | None = None
    charged: bool = False  # its tenant's allowance pays once, however many attempts follow
    planning_seconds: float = 0.0


def target_of(
    dispatcher: Dispatcher,
    incoming: HttpRequest,
    destination: Destination,
    headers: Mapping[str, str],
    foreign: bool = False,
) -> Target:
    query, upstream = query_for(incoming, destination), destination.upstream
    client = InternalClient(dispatcher, destination, headers, incoming.caller.tenant, query)
    return Target(upstream.name, upstream.kind, destination.model, client, foreign)


def restate(
    incoming: HttpRequest, destination: Destination, headers: Headers, body: bytes, added: Headers
) -> tuple[bytes, Headers]:
    """A planned body and its headers, as the destination's endpoint takes them."""
    route, endpoint = incoming.route, destination.endpoint
    operation = Operation(route.api_path, destination.model)
    if type(endpoint) is not type(route.endpoint):
        body, headers = route.endpoint.decode(operation, body, headers)
    return endpoint.encode(operation, body, headers, added)


class UpstreamSender:
    """The `Sender` for one upstream. It retries transient failures, and returns others to planning."""

    _call: UpstreamCall  # the latest attempt
    _outgoing: Outgoing

    def __init__(
        self,
        settings: Settings,
        dispatcher: Dispatcher,
        holders: Holders,
        job: Job,
        destination: Destination,
        has_fallback: bool,
    ) -> None:
        self._settings, self._dispatcher, self._has_fallback = settings, dispatcher, has_fallback
        self._holders, self._job, self._destination = holders, job, destination
        self._headers = for_upstream(job.incoming.headers, destination, decoded=True)
        if "json" not in self._headers.get("content-type", "").lower():
            self._headers["content-type"] = "application/json"
        self._query = query_for(job.incoming, destination)
        self._answer: Answer | None = None
        self._error: Rejected | None = None  # to be delivered, for want of an answer
        self._ending, self._retries = "", 0
        self._planning_since = time.perf_counter()

    def target(self, *, foreign: bool) -> Target:
        return target_of(self._dispatcher, self._job.incoming, self._destination, self._headers, foreign)

    async def send(self, outgoing: Outgoing) -> Literal["accepted", "failed"] | Failure:
        self._outgoing = outgoing
        if self._planning_since:
            self._job.planning_seconds += time.perf_counter() - self._planning_since
            self._planning_since = 0
        try:
            return await self._send_with_retries()
        except ClientLeft:
            self._ending = "client_left_waiting"
        except Busy as busy:
            if self._has_fallback and not str(busy.code).startswith("tenant_"):
                self._ending = "fallback"
            else:
                self._error, self._ending = without_frames(busy), str(busy.code)
        return "failed"

    async def deliver(self) -> None:
        try:
            if self._error:
                client, incoming, extra = self._job.client, self._job.incoming, self._extra_headers()
                await send_error(client, incoming.dialect, incoming.route.endpoint, self._error, extra)
            elif not self._ending:
                await self._note_stored()
                self._ending = await self._deliver_answer()
        except ClientLeft:
            self._ending = self._ending_on_leave()
        await self._note_stored()  # a stream may have named more

    async def refuse(self, outgoing: Outgoing, refusal: Rejected) -> None:
        self._outgoing, self._error, self._ending = outgoing, refusal, "refused"
        await self.deliver()

    async def close(self) -> Outcome:
        await self._close_answer()
        answer, started, task = self._answer, self._job.incoming.started, asyncio.current_task()
        ending = self._ending or ("shutdown" if task and task.cancelling() else "internal_error")
        status = self._job.client.status or _UNSENT_STATUS.get(ending, CLIENT_LEFT)
        if answer and (served := answer.response.headers.get(SERVED_MODEL_HEADER)):
            answer.reply.model = served
        first = answer.first_content - started if answer and answer.first_content else None
        return Outcome(
            status, answer.reply if answer else Reply(), ending, time.perf_counter() - started, first
        )

    async def _send_with_retries(self) -> Literal["accepted", "failed"] | Failure:
        while (failure := await self._attempt()) is not None:
            if isinstance(failure, Failure) and not self._cause(failure):
                return failure if self._may_be_cured(failure) else "failed"
            self._dispatcher.record_failure(self._call, failure)
            if self._has_fallback:
                self._ending = "fallback"
                return "failed"
            if not await self._pause_for_retry(self._cause(failure)):
                if isinstance(failure, TransportError):
                    self._error = no_answer(self._destination.upstream.name, failure)
                    self._ending = f"upstream_{failure.kind}"
                return "failed"
        self._dispatcher.record_success(self._call)
        return "accepted"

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
        settings, job, outgoing = self._settings, self._job, self._outgoing
        self._call = call = await self._build_call()
        try:
            response = await self._dispatcher.open(call)
        finally:
            job.charged = call.charged
        replies, content_type = job.incoming.dialect.replies, response.headers.get("content-type", "").lower()
        framing = replies.framing_of(content_type, asked_to_stream=job.request.parsed.stream)
        if framing and response.status == 200:
            reader = replies.stream(
                hide_usage=outgoing.hide_usage,
                wants_text=outgoing.wants_text,
                max_event_bytes=settings.max_event_bytes,
                choices=job.request.parsed.choices,
                framing=framing,
            )
            self._answer = StreamedResponse(response, reader, job.incoming.caller.tenant)
            await self._answer.hold(settings.hold_seconds)
        else:
            try:
                body = await response.read(settings.max_body_bytes)
            finally:
                await response.close()
            if len(body) > ALWAYS_PARSABLE_BYTES:
                tenant = job.incoming.caller.tenant
                self._answer = await offload(len(body), tenant, BufferedResponse, response, body, replies)
            else:
                self._answer = BufferedResponse(response, body, replies)
        return self._answer.refusal

    async def _build_call(self) -> UpstreamCall:
        job, outgoing, incoming = self._job, self._outgoing, self._job.incoming
        parsed, destination = job.request.parsed, self._destination
        body, headers = await parsed.compute(
            restate, incoming, destination, self._headers, outgoing.body, outgoing.headers
        )
        # A compacted prompt is charged for what is left of it.
        tokens = parsed.tokens * len(body) // len(job.body.plain)
        if job.body.encoding and parsed.hints.mode == "observe" and body == job.body.plain:
            body, headers = job.body.raw, {**headers, "content-encoding": job.body.encoding}
        url = destination.url_of(incoming.route, self._query, stream=parsed.stream)
        return UpstreamCall(
            destination, url, headers, body, incoming.caller.tenant, tokens=tokens, charged=job.charged
        )

    def _may_be_cured(self, failure: Failure) -> bool:
        in_stream = self._answer is not None and self._answer.response.status == 200
        return in_stream or failure.status in _REPLANNED_STATUSES or failure.kind in _REPLANNED_KINDS

    def _cause(self, failure: Failure | TransportError) -> str:
        """The failure's name in `retry_on`. Empty when it is the request's own, which no upstream cures."""
        if isinstance(failure, TransportError):
            return "connect" if failure.kind == "connect" else "lost"
        if failure.kind in TRANSIENT:
            return "stream" if self._answer and self._answer.response.status == 200 else failure.kind
        return "quota" if failure.kind == "quota" else ""

    async def _pause_for_retry(self, cause: str) -> bool:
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

    async def _deliver_answer(self) -> str:
        answer, job = self._answer, self._job
        assert answer is not None
        good = answer.refusal is None
        if answer.refusal and not self._cause(answer.refusal):  # the others were counted as they came
            self._dispatcher.record_failure(self._call, answer.refusal)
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

    async def _note_stored(self) -> None:
        parsed, answer = self._job.request.parsed, self._answer
        if answer and not answer.refusal:
            ids = [*parsed.stored_names(answer.reply), *answer.reply.stored]
            answered = parsed.dialect if parsed.dialect.stores_replies else None
            await self._holders.note(parsed.tenant, self._destination, ids, answered)

    def _extra_headers(self) -> list[tuple[bytes, bytes]]:
        headers = [(name.encode(), value.encode()) for name, value in self._outgoing.response_headers.items()]
        headers.append((b"x-prefixd-upstream", self._destination.upstream.name.encode()))
        if self._job.recording:
            headers.append((b"x-prefixd-response-cache", b"miss"))
        return headers

    def _ending_on_leave(self) -> str:
        if not (self._job.client.status and self._answer):
            return "client_left_waiting"
        # Many clients hang up on the last event, without waiting for the stream to end.
        return "done" if self._answer.reply.complete else "client_left_streaming"

    async def _close_answer(self) -> None:
        if self._answer:
            await self._answer.response.close()
