"""Planning as the rest of the proxy sees it: its construction, its calls, and erasure."""

import asyncio
import time
from collections.abc import Callable, Mapping
from typing import Any

from msgspec.structs import replace

from planners.edits.model import Compaction
from planners.memory.recall import Recall
from providers.dialect import Dialect
from providers.endpoints.endpoint import Route
from providers.profiles.catalog import Catalog
from providers.replies.reply import Reply
from proxy.checkpoints import Checkpointer
from proxy.internal_calls import BackgroundModel, InternalCalls
from proxy.planning.call import Call, Request, Stage
from proxy.planning.compaction.background import BackgroundCompaction
from proxy.planning.compaction.cuts import Cuts
from proxy.planning.compaction.foreground import Compactor
from proxy.planning.compaction.summariser import Summariser
from proxy.planning.interface import Outgoing, Sender, Target
from proxy.planning.jobs.coalescing import Coalescing
from proxy.planning.jobs.keep_warm import KeepWarm
from proxy.planning.parsing import Parser, with_route
from proxy.planning.pipeline import Pipeline
from proxy.planning.state.loader import Loader
from proxy.planning.state.stores import Stores
from proxy.planning.state.windows import HeldWindows
from proxy.planning.vocabulary import Vocabulary
from proxy.report import Report, Reporter, new_plan_id
from proxy.settings import Settings
from proxy.store.base import Store
from proxy.store.provisional import ProvisionalWrites
from proxy.store.write_behind import WriteBehind
from proxy.tasks import Tasks
from proxy.tracing.spans import current_span

# Start-up waits for the vocabulary until the process has used this much CPU, imports included.
_START_SECONDS = 1.5


class Planning:
    """Reads requests and sends them, as `interface` describes."""

    def __init__(
        self,
        settings: Settings,
        store: Store,
        writer: WriteBehind,
        catalog: Catalog,
        checkpointer: Checkpointer,
        report: Reporter,
        *,
        background: BackgroundModel | None = None,
        recall: Recall | None = None,
        count_failure: Callable[[str], None] = lambda stage: None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._store, self._writer, self._clock = store, writer, clock
        self._catalog, self._report, self._count_failure = catalog, report, count_failure
        self._tasks, self._keeps_warm = Tasks[str](), settings.keep_warm_calls > 0
        self._vocabulary = Vocabulary()
        self._parser = Parser(settings, self._vocabulary.counter)
        self._stores = stores = Stores(settings, store, writer, clock)
        self._loader = Loader(settings, stores, catalog, self._parser.segmenter, clock)
        self._cuts, calls = Cuts(checkpointer), InternalCalls(catalog, report, clock)
        summariser = Summariser(settings, calls, background)
        self._background = BackgroundCompaction(stores, self._cuts, summariser, count_failure)
        self.keep_warm = KeepWarm(settings, stores.turns, calls, clock)
        self._pipeline = Pipeline(
            loader=self._loader,
            stores=stores,
            catalog=catalog,
            compactor=Compactor(stores.overlay, self._cuts, self._background),
            background=self._background,
            coalescing=Coalescing(settings, stores.overlay),
            keep_warm=self.keep_warm,
            windows=HeldWindows(stores.overlay, self._loader) if settings.hold_window else None,
            recall=recall,
            recalls_memories=settings.memory_recall,
            report=report,
            checkpoint_required=settings.checkpoint_required,
            capture_prompts=settings.capture_prompts,
        )

    async def start(self) -> None:
        self._vocabulary.start()
        if self._keeps_warm:
            self._tasks.start("keep_warm", self.keep_warm.run_forever)
        await asyncio.to_thread(self._vocabulary.wait, max(0, _START_SECONDS - time.process_time()))

    async def close(self) -> None:
        for tasks in (self._tasks, self._background.tasks, self._cuts.tasks):
            await tasks.cancel()

    async def settle(self) -> None:
        """Wait for all background work, for callers that need the same result on every run."""
        if self._vocabulary.is_loading:
            await asyncio.to_thread(self._vocabulary.wait)
        await asyncio.gather(*self._background.tasks.values(), return_exceptions=True)

    def status(self) -> dict[str, Any]:
        return {"tokenizer": self._vocabulary.status()}

    async def read(
        self,
        dialect: Dialect,
        body: bytes,
        tenant: str,
        headers: Mapping[str, str],
        route: Route | None = None,
    ) -> Request:
        """Raises `Rejected` for bad input. After a failure of our own the request can still be relayed."""
        failed: list[str] = []
        parsed = self._parser.read_headers(dialect, body, tenant, headers)
        for parse in (self._parser.parse, self._parser.skim):
            with Stage("read", failed):
                parsed = await parse(parsed)
                break
        if route and route.model:
            parsed = with_route(parsed, route)
        with Stage("lookup", failed):
            if not parsed.content:
                link = await self._stores.response_ids.load(parsed)
                return Request(parsed, None, link.conversation, link.upstream, link.spent, failed, link.turn)
            stored = await self._loader.load_state(parsed, parsed.content)
            previous = stored.match.previous
            upstream, spent = (previous.upstream, previous.spent) if previous else ("", 0)
            return Request(parsed, stored, stored.conversation, upstream, spent, failed)
        return Request(parsed, None, "", "", 0, failed)

    async def send(self, request: Request, target: Target, sender: Sender) -> Report:
        parsed = request.parsed
        with current_span().begin_call(parsed.dialect.name, target.kind, target.model, stream=parsed.stream):
            return await self._pipeline.run(self._new_call(request, target), sender)

    async def preview(self, request: Request, target: Target) -> Outgoing | None:
        """What a token count should be asked about, if not the request as it came."""
        outgoing = await self._pipeline.preview(call := self._new_call(request, target))
        for stage in call.failed_stages:
            self._count_failure(stage)
        return outgoing

    async def bill_background_response(self, tenant: str, reply: Reply) -> None:
        """Call it with any stored response that a client fetches. Each is billed once, when it has ended."""
        if reply.running or not (usage := reply.usage):
            return
        with Stage("accounting", failed := list[str]()):
            if report := await self._stores.background_bills.claim(tenant, reply.id):
                dollars = self._catalog.charge(
                    report.kind, report.model, report.dialect, reply, usage
                ).dollars
                self._report(
                    replace(report, usage=usage, cost=dollars, direct_cost=dollars, billed_late=True)
                )
                await self._stores.response_ids.add_spent(tenant, reply.id, usage.input + usage.output)
        for stage in failed:
            self._count_failure(stage)

    async def read_compaction(self, tenant: str, head_id: str) -> Compaction | None:
        """The one in force at a ledger entry, unless that has expired or was erased."""
        head, _ = await self._stores.ledger.read_head(tenant, head_id)
        return head.edits.compaction

    async def erase_conversation(self, tenant: str, conversation: str) -> None:
        await self.forget_tenant(tenant, conversation)
        await self._stores.erase_conversation(tenant, conversation)

    async def erase_handovers(self, tenant: str) -> None:
        await self._stores.handovers.erase_tenant(tenant)

    async def forget_tenant(self, tenant: str, conversation: str | None = None) -> None:
        """Drop what this process holds of a tenant, and stop its jobs, or those of one conversation."""
        # A job that went on would store its summary after the erasure.
        await self._background.tasks.cancel(
            lambda name: name[0] == tenant and conversation in (None, name[1])
        )
        self.keep_warm.forget(tenant, conversation)
        self._parser.clear()
        self._stores.forget(tenant)

    def _new_call(self, request: Request, target: Target) -> Call:
        now, writes = self._clock(), ProvisionalWrites(self._store, self._writer)
        return Call(request, target, new_plan_id(now), now, writes, [*request.failed_stages])
