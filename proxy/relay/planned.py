"""A planned route from end to end: read, check the budgets, look in the response cache, try each upstream."""

import time
from contextlib import suppress

from proxy.errors import Busy, Rejected
from proxy.metrics import Metrics
from proxy.planning.call import Request
from proxy.planning.service import Planning
from proxy.relay.body import Body
from proxy.relay.downstream import Downstream, send_error_body
from proxy.relay.holders import Holders
from proxy.relay.near_limit import NEAR_SHARE, NearLimit
from proxy.relay.recorder import Recorder
from proxy.relay.request import HttpRequest
from proxy.relay.response_cache import ResponseCache
from proxy.relay.sender import Job, UpstreamSender
from proxy.report import Report
from proxy.settings import Settings
from proxy.tracing.spans import current_span
from proxy.upstream.destination import Destination
from proxy.upstream.dispatch import Dispatcher
from proxy.upstream.routing import Routes


class PlannedRelay:
    """Serves the routes that are planned."""

    def __init__(
        self,
        settings: Settings,
        planning: Planning,
        routes: Routes,
        holders: Holders,
        dispatcher: Dispatcher,
        cache: ResponseCache,
        metrics: Metrics,
        recorder: Recorder,
        near_limit: NearLimit,
    ) -> None:
        self._settings, self._planning, self._routes = settings, planning, routes
        self._dispatcher, self._cache, self._metrics = dispatcher, cache, metrics
        self._holders, self._recorder, self._near_limit = holders, recorder, near_limit

    async def serve(self, client: Downstream, incoming: HttpRequest, body: Body) -> None:
        began = time.perf_counter()
        with current_span().begin_step("read"):
            request = await self._planning.read(
                incoming.dialect, body.plain, incoming.caller.tenant, incoming.headers, incoming.route
            )
        if incoming.action == "compact":
            request = request.as_provider_compaction()
        body.hold(request.parsed.overhead)
        job = Job(client, incoming, body, request, planning_seconds=time.perf_counter() - began)
        home, destinations = await self._choose_destinations(incoming, request)
        if incoming.action == "compact":
            await self._send(job, home, destinations[:1])  # only its maker can read what it gives back
            return None
        if len(body.plain) > self._near_limit.bytes and await self._near_limit.should_ask(request.parsed):
            return await self._ask_to_compact(job)
        self._check_budget(request)
        # The answer to a stateful request depends on a history that its body does not show.
        if request.parsed.stateful or not self._settings.response_cache_seconds:
            await self._send(job, home, destinations)
            return None
        async with self._cache.lookup(client, incoming, request.parsed, body.plain) as found:
            if found.entry:
                return await self._cache.replay(client, incoming, found)
            job.recording = found.recording
            found.report = await self._send(job, home, destinations)
            return None

    async def _choose_destinations(
        self, incoming: HttpRequest, request: Request
    ) -> tuple[str, list[Destination]]:
        """The upstream that has the conversation's cache or history, and those to try, in order."""
        parsed, wanted, caller = request.parsed, incoming.wanting(request.parsed.model), incoming.caller
        destinations, holder = self._routes.destinations(wanted), None
        if parsed.held_id:
            with suppress(Busy):  # the model still names an upstream that the caller's key is meant for
                holder = await self._holders.find(caller.tenant, [parsed.held_id])
        home = holder.upstream if holder else request.upstream or destinations[0].upstream.name
        if holder and all(each.upstream.name != home for each in destinations):
            return home, [self._routes.at_holder(holder, wanted)]
        if len(destinations) > 1:
            destinations = _in_order(destinations, home, parsed.stateful, caller.tenant)
        return home, destinations

    async def _send(self, job: Job, home: str, destinations: list[Destination]) -> Report:
        while True:
            destination, *destinations = destinations
            sender = UpstreamSender(
                self._settings, self._dispatcher, self._holders, job, destination, bool(destinations)
            )
            target = sender.target(foreign=destination.upstream.name != home)
            report = await self._planning.send(job.request, target, sender)
            if report.ending != "fallback":
                self._metrics.overhead.labels(job.incoming.dialect.name).observe(job.planning_seconds)
                readable = job.request.parsed.prompt is not None
                if job.incoming.action == "generate":
                    self._recorder.add(job.incoming, job.body.plain, report, readable=readable)
                return report
            self._metrics.fallbacks.labels(destination.upstream.name).inc()

    async def _ask_to_compact(self, job: Job) -> None:
        """Answer with an overflow error. The client sees only compacted usage, so nothing else stops it."""
        replies, tokens = job.incoming.dialect.replies, job.request.parsed.tokens
        limit = int(tokens * NEAR_SHARE)
        self._metrics.count_refusal(400, "near_size_limit", job.incoming.caller.tenant)
        if job.request.parsed.stream and (events := replies.overflow_stream(tokens, limit)):
            await job.client.respond(200, [(b"content-type", b"text/event-stream")], events)
        else:
            await send_error_body(
                job.client, job.incoming.route.endpoint, 400, replies.overflow(tokens, limit)
            )

    def _check_budget(self, request: Request) -> None:
        budget = self._settings.conversation_tokens
        if budget and request.spent_tokens >= budget:
            message = f"This conversation has spent its budget of {budget} tokens; see `conversation_tokens`."
            raise Rejected(429, message, "conversation_tokens")


def _in_order(destinations: list[Destination], home: str, stateful: bool, tenant: str) -> list[Destination]:
    """The upstream that holds the conversation's cache goes first, and open circuits are skipped."""
    ordered = sorted(destinations, key=lambda each: each.upstream.name != home)
    if stateful:
        ordered = [each for each in ordered if each.upstream is ordered[0].upstream]
    return [each for each in ordered if not each.upstream.circuits.wait(each.model, tenant)] or ordered[:1]
