"""The composition root: every long-lived part is made, started and closed here."""

import asyncio
import logging
import threading
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager

from providers.profiles.catalog import Catalog
from providers.profiles.price_list import warm_up
from proxy.access import Access, TenantKey
from proxy.checkpoints import Checkpointer
from proxy.checkpoints.webhook import create_webhook
from proxy.http_client import HttpClient
from proxy.internal_calls import BackgroundModel
from proxy.journal import Journal
from proxy.journal.wording import UNPRICED
from proxy.logs import UnpricedModels, log_report
from proxy.memory.service import Memory
from proxy.metrics import Metrics
from proxy.planning.service import Planning
from proxy.relay.asgi import ProxyApp
from proxy.relay.holders import Holders
from proxy.relay.near_limit import NearLimit
from proxy.relay.passthrough import Passthrough
from proxy.relay.planned import PlannedRelay
from proxy.relay.recorder import Recorder
from proxy.relay.response_cache import ResponseCache
from proxy.report import Report
from proxy.settings import Settings
from proxy.store import open_backend
from proxy.store.base import Store
from proxy.store.metered import MeteredStore
from proxy.store.write_behind import WriteBehind
from proxy.tracing.spans import NO_TRACER, Tracer, current_span
from proxy.upstream.dispatch import Dispatcher
from proxy.upstream.internal_client import background_model
from proxy.upstream.routing import Routes

log = logging.getLogger(__name__)


class Services:
    """All that one worker needs to serve requests."""

    def __init__(self, settings: Settings, clock: Callable[[], float], tracer: Tracer = NO_TRACER) -> None:
        self.settings, self.tracer, self.ready = settings, tracer, False
        self.metrics = metrics = Metrics()
        self.store = store = MeteredStore(
            open_backend(settings, clock),
            settings.store_timeout,
            _tenant_max_bytes(settings),
            lambda operation: metrics.store_errors.inc(),
            lambda reason: metrics.store_refusals.labels(reason).inc(),
            clock,
        )
        self.writer = WriteBehind(store)
        self.journal = Journal(settings, store, self.writer, clock)
        self.unpriced = UnpricedModels(UNPRICED)
        self.access = Access(settings)
        self.tenant_key = TenantKey(settings, store, self.access)

        catalog = Catalog(settings.profiles, clock)
        self.routes = routes = Routes(settings, clock)
        self.http = http = HttpClient()
        dispatcher = Dispatcher(settings, http, store, metrics, clock)
        background = background_model(settings, routes, dispatcher, catalog, self.report, clock)
        self.memory = Memory(settings, store, background, clock)
        store.quota.other_sizes.append(self.memory.repository.size_outside_keys)
        webhook = create_webhook(settings, http, clock)
        self.checkpointer = Checkpointer(store, settings, self.memory.checkpoint_providers, webhook)
        self.planning = Planning(
            settings,
            store,
            self.writer,
            catalog,
            self.checkpointer,
            self.report,
            background=background,
            count_failure=metrics.count_stage_failure,
            recall=self.memory.recall(),
            clock=clock,
        )

        self.response_cache = ResponseCache(settings, store, metrics, self.report, clock)
        self.recorder = Recorder(settings)
        near_limit = NearLimit(settings, store, clock)
        holders = Holders(routes, store, self.writer, clock)
        planned = PlannedRelay(
            settings,
            self.planning,
            routes,
            holders,
            dispatcher,
            self.response_cache,
            metrics,
            self.recorder,
            near_limit,
        )
        passthrough = Passthrough(settings, routes, holders, self.planning, dispatcher, metrics)
        self.relay = ProxyApp(settings, self.access, planned, passthrough, metrics, tracer)

    def report(self, report: Report) -> None:
        if report.status == 200:
            self.store.quota.note_answer(report.tenant)
        trace = current_span().note_report
        for reporter in (self.metrics.record, log_report, self.unpriced.record, self.journal.record, trace):
            try:
                reporter(report)
            except Exception:
                self.metrics.internal_errors.inc()
                log.exception("a call could not be recorded")

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        threading.Thread(target=warm_up, name="prices", daemon=True).start()
        async with AsyncExitStack() as closing:  # closes in reverse, so the store goes after its users
            for part in (self.tracer, self.store, self.writer, self.journal, self.recorder):
                closing.push_async_callback(part.close)
            closing.push_async_callback(self.http.aclose)
            for started in (self.tenant_key, self.memory, self.planning):
                with self.tracer.root:  # each call of its background jobs is a trace of its own
                    await started.start()
                closing.push_async_callback(started.close)
            for warning in await self.checkpointer.warnings():
                log.warning("%s", warning)
            self.ready = True
            yield
            self.ready = False
            await self._let_requests_report()

    async def _let_requests_report(self) -> None:
        """The server cancels what is still open at its deadline, but does not wait for it to unwind."""
        for _ in range(100):
            if self.relay.in_flight:
                await asyncio.sleep(0.01)


def _tenant_max_bytes(settings: Settings) -> int | None:
    """By default the only tenant of a sidecar has no quota, since there is no other to protect."""
    tenants: set[str | None] = {entry.tenant for entry in settings.proxy_keys}
    if not settings.require_proxy_key:
        tenants.add(None if settings.tenant_header else settings.tenant)
    is_sole = len(tenants) == 1 and None not in tenants
    return 0 if is_sole and settings.tenant_max_bytes is None else settings.tenant_max_bytes


@asynccontextmanager
async def standalone_model(settings: Settings, store: Store) -> AsyncIterator[BackgroundModel | None]:
    """The background model for a command that runs without the server. Its calls reach the journal."""
    writer = WriteBehind(store)
    journal = Journal(settings, store, writer)
    routes, catalog = Routes(settings, time.time), Catalog(settings.profiles, time.time)
    try:
        async with HttpClient() as http:
            dispatcher = Dispatcher(settings, http, store, Metrics(), time.time)
            yield background_model(settings, routes, dispatcher, catalog, journal.record, time.time)
    finally:
        for part in (journal, writer):
            await part.close()
