"""A planned route from end to end: read, check the budgets, look in the response cache, try each upstream."""

import time

from proxy.metrics import Metrics
from proxy.planning.contract import Rejected
from proxy.planning.service import Planning, Request
from proxy.relay.body import Body
from proxy.relay.client import Client
from proxy.relay.errors import JSON
from proxy.relay.exchange import Exchange, Job
from proxy.relay.incoming import Incoming
from proxy.relay.near_limit import NEAR_SHARE, NearLimit
from proxy.relay.recorder import Recorder
from proxy.relay.response_cache import ResponseCache
from proxy.report import Report
from proxy.settings import Settings
from proxy.upstream.dispatch import Dispatcher
from proxy.upstream.routing import Destination, Routes


class PlannedRelay:
    def __init__(
        self,
        settings: Settings,
        planning: Planning,
        routes: Routes,
        dispatcher: Dispatcher,
        cache: ResponseCache,
        metrics: Metrics,
        recorder: Recorder,
        near_limit: NearLimit,
    ) -> None:
        self._settings, self._planning, self._routes = settings, planning, routes
        self._dispatcher, self._cache, self._metrics = dispatcher, cache, metrics
        self._recorder, self._near_limit = recorder, near_limit

    async def serve(self, client: Client, incoming: Incoming, body: Body) -> None:
        began = time.perf_counter()
        request = await self._planning.read(
            incoming.dialect, body.plain, incoming.caller.tenant, incoming.headers
        )
        body.hold(request.received.overhead)
        job = Job(client, incoming, body, request, planning_seconds=time.perf_counter() - began)
        destinations = self._routes.destinations(incoming.dialect.name, request.model, incoming.caller)
        if len(body.plain) > self._near_limit.bytes and await self._near_limit.should_ask(request.received):
            return await self._ask_to_compact(job)
        self._check_budget(request)
        # The answer to a stateful request depends on a history that its body does not show.
        if request.stateful or not self._settings.response_cache_seconds:
            await self._send(job, destinations)
            return None
        async with self._cache.lookup(client, incoming, request.received, body.plain) as found:
            if found.entry:
                return await self._cache.replay(client, incoming, found)
            job.recording = found.recording
            found.report = await self._send(job, destinations)
            return None

    async def _send(self, job: Job, destinations: list[Destination]) -> Report:
        home = job.request.upstream or destinations[0].upstream.name
        if len(destinations) > 1:
            destinations = _in_order(destinations, home, job.request.stateful, job.incoming.caller.tenant)
        while True:
            destination, *destinations = destinations
            exchange = Exchange(self._settings, self._planning, self._dispatcher, job, destination)
            if await exchange.run(foreign=destination.upstream.name != home, has_fallback=bool(destinations)):
                self._metrics.overhead.labels(job.incoming.dialect.name).observe(job.planning_seconds)
                readable = job.request.received.prompt is not None
                self._recorder.add(job.incoming, job.body.plain, exchange.report, readable=readable)
                return exchange.report
            self._metrics.fallbacks.labels(destination.upstream.name).inc()

    async def _ask_to_compact(self, job: Job) -> None:
        """A client that we compact for sees small usage and grows for ever. Overflow makes it act."""
        replies, tokens = job.incoming.dialect.replies, job.request.tokens
        limit = int(tokens * NEAR_SHARE)
        self._metrics.refused(400, "near_size_limit", job.incoming.caller.tenant)
        if job.request.stream and (events := replies.overflow_stream(tokens, limit)):
            await job.client.respond(200, [(b"content-type", b"text/event-stream")], events)
        else:
            await job.client.respond(400, [JSON], replies.overflow(tokens, limit))

    def _check_budget(self, request: Request) -> None:
        budget = self._settings.conversation_tokens
        if budget and request.spent_tokens >= budget:
            message = f"This conversation has spent its budget of {budget} tokens; see `conversation_tokens`."
            raise Rejected(429, message, "conversation_tokens")


def _in_order(destinations: list[Destination], home: str, stateful: bool, tenant: str) -> list[Destination]:
    """The upstream that holds the conversation's cache goes first, and resting ones are passed over."""
    ordered = sorted(destinations, key=lambda each: each.upstream.name != home)
    if stateful:
        ordered = [each for each in ordered if each.upstream is ordered[0].upstream]
    return [each for each in ordered if not each.upstream.circuits.wait(each.model, tenant)] or ordered[:1]
