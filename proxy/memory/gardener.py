"""The gardener: it splits memories that grew into blobs, then consolidates near-duplicates."""

import asyncio
import json
import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from blake3 import blake3

from planners.memory import prompts
from planners.memory.clusters import find_clusters
from planners.memory.model import Fact, MemoryEntry
from proxy.errors import CallFailed
from proxy.internal_calls import BackgroundModel
from proxy.memory.repository import Repository
from proxy.settings.memory import MemorySettings
from proxy.store.base import Append, Conflict, Delete, Put, Store, StoreError, tenant_prefix
from proxy.store.lease import Lease

log = logging.getLogger(__name__)

LEASE = "garden:{garden}:lease"
SCHEDULE = "garden:{garden}:schedule"
RUNS = "garden:runs:v1"
TRIED = "garden:tried:v1"
KEPT_RUNS = 100
KEPT_VERDICTS = 2000
SETTLED = b"settled"
COUNTS = {
    "blobs": ("scanned", "flagged", "split", "failed"),
    "dedup": ("scanned", "clustered", "consolidated", "superseded", "failed"),
}
NO_MODEL = "no background model and key are configured"


@dataclass(frozen=True, slots=True)
class WorkItem:
    """A blob or a cluster, for one model call."""

    tenant: str
    ids: tuple[str, ...]
    urgency: float
    fingerprint: str  # changes when any of its memories does


@dataclass(slots=True)
class Pass:
    """The counts of one pass of a run, or why it was skipped."""

    name: str
    skipped: str | None = None
    counts: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))  # by tenant

    def view(self, tenant: str | None = None) -> dict[str, Any]:
        tallies = [tally for owner, tally in self.counts.items() if tenant in (None, owner)]
        totals = {name: sum(tally[name] for tally in tallies) for name in COUNTS[self.name]}
        return {**totals, "skipped": self.skipped}


@dataclass(frozen=True)
class Gardener:
    """Has the background model split and consolidate memories, on one replica at a time."""

    settings: MemorySettings
    store: Store
    repository: Repository
    model: BackgroundModel | None
    clock: Callable[[], float]

    async def run(self, *, dry_run: bool = False, if_due: bool = False) -> dict[str, Any]:
        """Both passes, and their counts. A dry run only draws up the worklists, and writes nothing."""
        started = self.clock()
        if dry_run:
            return self._report(started, await self._passes(dry_run=True), dry_run=True)
        async with Lease(self.store, LEASE).hold() as won:
            if not won or (if_due and not await self.is_due()):
                reason = "not due" if won else "another replica is gardening"
                return self._report(started, [Pass(name, reason) for name in COUNTS])
            if if_due:  # noted first, so that a run that keeps breaking off cannot keep spending
                await self.store.write([Put(SCHEDULE, "started", repr(started).encode(), None)])
            passes = await self._passes(dry_run=False)
            await self._record(started, passes)
            return self._report(started, passes)

    async def is_due(self) -> bool:
        [schedule] = await self.store.read([SCHEDULE])
        return self.clock() >= float(schedule.get("started", b"-inf")) + self.settings.garden_hours * 3600

    async def runs(self, tenant: str | None, count: int) -> list[dict[str, Any]]:
        """Newest first, with one tenant's counts or with everyone's."""
        return [json.loads(run) for run in await self.store.tail(_runs_key(tenant), count)]

    async def erase(self, tenant: str) -> None:
        await self.store.write([Delete(_runs_key(tenant)), Delete(tenant_prefix(tenant) + TRIED)])

    async def _passes(self, *, dry_run: bool) -> list[Pass]:
        enabled = {"blobs": self.settings.garden_blobs, "dedup": self.settings.garden_dedup}
        return [await self._pass(name, enabled[name], dry_run) for name in enabled]

    async def _pass(self, name: str, enabled: bool, dry_run: bool) -> Pass:
        done = Pass(name, f"garden_{name} is off" if not enabled else None if self.model else NO_MODEL)
        if done.skipped == NO_MODEL:
            log.warning("The gardener skips its %s pass: %s.", name, NO_MODEL)
        if done.skipped and not dry_run:
            return done
        worklist = await self._worklist(done)
        if self.model is not None and not dry_run:
            for failures, item in worklist[: self.settings.garden_cap]:
                await self._attempt(self.model, done, item, failures)
        return done

    async def _worklist(self, done: Pass) -> list[tuple[int, WorkItem]]:
        """Most urgent first. What the model declined is left out and what failed goes last, or they would
        use up the cap on every run."""
        find = self._blobs if done.name == "blobs" else self._clusters
        worklist = []
        for tenant in await self.repository.tenants():
            items = await find(tenant, done.counts[tenant])
            [tried] = await self.store.read([tenant_prefix(tenant) + TRIED])
            verdicts = ((tried.get(item.fingerprint, b"0"), item) for item in items)
            worklist += [(int(verdict), item) for verdict, item in verdicts if verdict != SETTLED]
        return sorted(worklist, key=lambda pair: (pair[0], -pair[1].urgency, pair[1].ids))

    async def _blobs(self, tenant: str, counts: Counter[str]) -> list[WorkItem]:
        items = []
        async for found in self.repository.walk(tenant):
            if (entry := found.entry).active:
                counts["scanned"] += 1
                if len(entry.sections) >= self.settings.garden_sections:
                    items.append(_make_item(tenant, {entry.id: entry.revision}, len(entry.sections)))
        counts["flagged"] = len(items)
        return items

    async def _clusters(self, tenant: str, counts: Counter[str]) -> list[WorkItem]:
        projects: dict[str, dict[str, frozenset[str]]] = defaultdict(dict)
        revisions = {}
        async for found in self.repository.walk(tenant):
            if (entry := found.entry).active:
                projects[entry.project][entry.id] = found.terms
                revisions[entry.id] = entry.revision
        items = []
        for memories in projects.values():
            for cluster in await asyncio.to_thread(find_clusters, memories, self.settings.garden_similarity):
                items.append(_make_item(tenant, {id: revisions[id] for id in cluster.ids}, cluster.score))
        counts["scanned"], counts["clustered"] = len(revisions), len(items)
        return items

    async def _attempt(self, model: BackgroundModel, done: Pass, item: WorkItem, failures: int) -> None:
        counts, splitting = done.counts[item.tenant], done.name == "blobs"
        try:
            sources = [entry for entry in await self.repository.fetch(item.tenant, item.ids) if entry.active]
            if len(sources) < (1 if splitting else 2):
                return
            if facts := await _rewrite(model, item.tenant, sources, splitting):
                await self.repository.supersede(item.tenant, sources, facts, f"gardener:{done.name}")
                counts.update({"split": 1} if splitting else {"consolidated": 1, "superseded": len(sources)})
                return
            verdict = SETTLED
        except (CallFailed, prompts.BadAnswer, Conflict, StoreError) as error:
            log.warning("The gardener left %s as it was: %r", ", ".join(item.ids), error)
            counts["failed"] += 1
            verdict = b"%d" % (failures + 1)
        key = tenant_prefix(item.tenant) + TRIED
        await self.store.write([Put(key, item.fingerprint, verdict, None, keep=KEPT_VERDICTS)])

    async def _record(self, started: float, passes: Sequence[Pass]) -> None:
        tenants = (None, *{tenant for done in passes for tenant in done.counts})
        reports = {_runs_key(tenant): self._report(started, passes, tenant) for tenant in tenants}
        await self.store.write(
            [Append(key, json.dumps(report).encode(), None, KEPT_RUNS) for key, report in reports.items()]
        )

    def _report(
        self, started: float, passes: Sequence[Pass], tenant: str | None = None, *, dry_run: bool = False
    ) -> dict[str, Any]:
        timing = {"started": started, "seconds": round(self.clock() - started, 3), "dry_run": dry_run}
        return timing | {done.name: done.view(tenant) for done in passes}


async def _rewrite(
    model: BackgroundModel, tenant: str, sources: Sequence[MemoryEntry], splitting: bool
) -> list[Fact]:
    """The memories that replace the sources, or none if the model would leave them."""
    task, job = (prompts.SPLIT, "garden_blobs") if splitting else (prompts.CONSOLIDATE, "garden_dedup")
    text = prompts.format_memories(sources)
    answer = await model.ask(task, text, tenant=tenant, job=job, max_tokens=prompts.answer_tokens(text))
    return (
        prompts.read_split(answer, sources[0]) if splitting else prompts.read_consolidation(answer, sources)
    )


def _make_item(tenant: str, revisions: dict[str, int], urgency: float) -> WorkItem:
    return WorkItem(tenant, tuple(revisions), urgency, blake3(json.dumps(revisions).encode()).hexdigest(8))


def _runs_key(tenant: str | None) -> str:
    return tenant_prefix(tenant) + RUNS if tenant else RUNS
