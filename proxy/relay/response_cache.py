"""Whole responses to identical requests of one tenant. Only complete successes are kept."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

import msgspec
from blake3 import blake3

from planners.conversation.hints import Hints
from providers.replies.usage import Usage
from proxy.errors import Rejected
from proxy.metrics import Metrics
from proxy.planning.parsing import ParsedRequest
from proxy.relay.downstream import Downstream
from proxy.relay.request import HttpRequest
from proxy.report import Report, Reporter, new_plan_id
from proxy.settings.upstreams import UpstreamSettings
from proxy.store.base import Delete, Put, Store, StoreError, tenant_prefix

_FIELD = "v1"
_VARIES_BY = ("anthropic-", "openai-")


class CachedResponse(msgspec.Struct, frozen=True):
    """A stored response, with what its report needs."""

    time: float
    content_type: str
    body: bytes
    conversation: str
    upstream: str
    model: str
    cost: float | None


class Recording:
    """A copy of the response that the client is sent, unless it outgrows the limit."""

    def __init__(self, limit: int) -> None:
        self.chunks: list[bytes] = []
        self.content_type: str | None = None  # set when it is whole and may be kept
        self._room = limit

    def add(self, chunk: bytes) -> None:
        self._room -= len(chunk)
        if self._room >= 0:
            self.chunks.append(chunk)

    def complete(self, headers: Mapping[str, str]) -> None:
        if self._room >= 0 and "no-store" not in headers.get("cache-control", "").lower():
            self.content_type = headers.get("content-type", "application/json")


@dataclass(slots=True)
class CacheLookup:
    """A cached response, or else the recording in which to collect one."""

    result: str
    entry: CachedResponse | None = None
    recording: Recording | None = None
    report: Report | None = None  # set by whoever made the call


class ResponseCache:
    """Answers from the store, and has identical requests in flight wait for the first."""

    def __init__(
        self,
        settings: UpstreamSettings,
        store: Store,
        metrics: Metrics,
        report: Reporter,
        clock: Callable[[], float],
    ) -> None:
        self._ttl, self._max_bytes = settings.response_cache_seconds, settings.response_cache_max_bytes
        self._store, self._metrics, self._report, self._clock = store, metrics, report, clock
        self._flights: dict[str, asyncio.Future[CachedResponse | None]] = {}

    @asynccontextmanager
    async def lookup(
        self, client: Downstream, incoming: HttpRequest, received: ParsedRequest, body: bytes
    ) -> AsyncIterator[CacheLookup]:
        """An entry, or else a recording to fill. Identical requests wait until the block ends."""
        control = _directives(incoming.headers.get("cache-control", ""))
        if "no-store" in control or not received.hints.caching:
            self._metrics.response_cache.labels("bypass").inc()
            yield CacheLookup("bypass")
            return
        key = await received.compute(_key, incoming, received.hints, body)
        found = await self._find(client, key, control)
        self._metrics.response_cache.labels(found.result).inc()
        if found.entry:
            yield found
            return
        if "only-if-cached" in control:
            raise Rejected(504, "No cached response matches, and `only-if-cached` is set.", "not_cached")
        found.recording = Recording(self._max_bytes)
        flight = self._flights[key] = asyncio.get_running_loop().create_future()
        try:
            yield found
        finally:
            flight.set_result(entry := self._entry(found))
            await self._save(key, flight, entry)

    async def replay(self, client: Downstream, incoming: HttpRequest, found: CacheLookup) -> None:
        entry, now = found.entry, self._clock()
        assert entry is not None
        report = Report(
            plan=new_plan_id(now),
            time=now,
            tenant=incoming.caller.tenant,
            conversation=entry.conversation,
            upstream=entry.upstream,
            model=entry.model,
            dialect=incoming.dialect.name,
            status=200,
            ending="cached",
            seconds=time.perf_counter() - incoming.started,
            usage=Usage(),
            cost=None if entry.cost is None else 0.0,
            direct_cost=entry.cost,
        )
        headers = {
            "content-type": entry.content_type,
            "age": str(max(0, int(now - entry.time))),
            "x-prefixd-response-cache": found.result,
            "x-prefixd-plan": report.plan,
            "x-prefixd-conversation": entry.conversation,
        }
        self._report(report)
        raw_headers = [(name.encode(), value.encode()) for name, value in headers.items()]
        await client.respond(200, raw_headers, entry.body)

    async def erase_conversation(self, tenant: str, conversation: str) -> None:
        async for key in self._store.scan(_prefix(tenant)):
            if (entry := await self._read(key)) and entry.conversation == conversation:
                await self._store.write([Delete(key)])

    async def _find(self, client: Downstream, key: str, control: Mapping[str, str]) -> CacheLookup:
        max_age = control.get("max-age", "")
        oldest = min(self._ttl, float(max_age)) if max_age.isdecimal() else self._ttl
        if "no-cache" in control or not oldest:
            return CacheLookup("miss")
        if key not in self._flights:
            with suppress(StoreError):
                if (entry := await self._read(key)) and self._clock() - entry.time < oldest:
                    return CacheLookup("hit", entry)
        if flight := self._flights.get(key):
            with client:
                entry = await asyncio.shield(flight)
            if entry and self._clock() - entry.time < oldest:
                return CacheLookup("shared", entry)
        return CacheLookup("miss")

    async def _read(self, key: str) -> CachedResponse | None:
        (fields,) = await self._store.read([key])
        try:
            return msgspec.msgpack.decode(fields.get(_FIELD, b""), type=CachedResponse)
        except msgspec.DecodeError:
            return None

    def _entry(self, found: CacheLookup) -> CachedResponse | None:
        recording, report = found.recording, found.report
        if not (recording and recording.content_type and report):
            return None
        body, model = b"".join(recording.chunks), report.model.encode(errors="replace").decode()
        cost = report.cost if report.direct_cost is None else report.direct_cost
        return CachedResponse(
            self._clock(), recording.content_type, body, report.conversation, report.upstream, model, cost
        )

    async def _save(
        self, key: str, flight: asyncio.Future[CachedResponse | None], entry: CachedResponse | None
    ) -> None:
        """Until the write is done, identical requests are answered from `flight`."""
        try:
            if entry:
                with suppress(StoreError):
                    await self._store.write([Put(key, _FIELD, msgspec.msgpack.encode(entry), self._ttl)])
        finally:
            if self._flights.get(key) is flight:
                del self._flights[key]


def _prefix(tenant: str) -> str:
    return f"{tenant_prefix(tenant)}response:"


def _key(incoming: HttpRequest, hints: Hints, body: bytes) -> str:
    varied = sorted(pair for pair in incoming.headers.items() if pair[0].startswith(_VARIES_BY))
    request = [incoming.route.path, incoming.query, varied, hints.project, hints.epoch, hints.mode]
    digest = blake3(msgspec.json.encode(request))
    return _prefix(incoming.caller.tenant) + digest.update(body).hexdigest()


def _directives(cache_control: str) -> dict[str, str]:
    pairs = (directive.strip().partition("=") for directive in cache_control.lower().split(","))
    return {name: value.strip('"') for name, _, value in pairs}
