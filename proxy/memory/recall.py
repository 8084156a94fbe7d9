"""What comes back into a prompt: memories on a user's turn, and passages of the compacted history."""

import asyncio
import logging
from collections import OrderedDict
from collections.abc import Sequence

from planners.compaction.cut import Cut
from planners.memory import passages, ranking, records
from planners.memory.model import GLOBAL, MemoryEntry, project_name
from planners.memory.recall import Question
from planners.memory.records import RecordUpdate
from proxy.memory.repository import Repository
from proxy.settings.memory import MemorySettings
from proxy.store import GuardedStore
from proxy.store.base import StoreError

log = logging.getLogger(__name__)

GENERATIONS = 4  # of successors, followed from a memory that is in the prompt
CACHED_CUTS = 256
CACHED_NAMES = 100_000


class Recaller:
    def __init__(self, settings: MemorySettings, store: GuardedStore, repository: Repository) -> None:
        self._settings, self._store, self._repository = settings, store, repository
        self._indexes: OrderedDict[tuple[object, ...], asyncio.Future[passages.Index]] = OrderedDict()

    async def __call__(self, question: Question) -> list[RecordUpdate]:
        found: list[RecordUpdate] = []
        if self._settings.memory_recall and question.from_user and self._store.healthy:
            try:
                found += await self._memories(question)
            except StoreError as error:  # passages need no store
                log.warning("No memories were recalled: %s", error)
        if self._settings.archive_recall and question.cut and question.cut.start < question.cut.end:
            found += await self._passages(question, question.cut)
        return found

    async def _memories(self, question: Question) -> list[RecordUpdate]:
        tenant, projects = question.tenant, list({project_name(question.project), GLOBAL})
        live = await self._repository.fetch(tenant, records.live_ids(question.live))
        live = [entry for entry in live if entry.project in projects]
        said = [
            part.text
            for message in question.turn
            if message.role == "user"
            for part in message.parts
            if part.kind == "text"
        ]
        matches = await self._repository.search(tenant, projects, said)
        successors = [entry for entry in await self._successors(tenant, live) if entry.project in projects]
        return records.memory_records(
            question.live,
            [entry for entry in live if entry.active],
            [*successors, *ranking.select_relevant(matches)],
            self._settings.memory_recall_tokens,
            self._settings.memory_prompt_tokens,
        )

    async def _successors(self, tenant: str, entries: Sequence[MemoryEntry]) -> list[MemoryEntry]:
        """Withdrawing a memory must not take its fact away."""
        active: list[MemoryEntry] = []
        for _ in range(GENERATIONS):
            entries = await self._repository.fetch(tenant, [id for e in entries for id in e.superseded_by])
            active += (entry for entry in entries if entry.active)
        return active

    async def _passages(self, question: Question, cut: Cut) -> list[RecordUpdate]:
        budgets = self._settings.archive_recall_tokens, self._settings.archive_prompt_tokens
        tokens = records.allowance(question.live, passages.PASSAGE, *budgets)
        if tokens <= records.FRAME_TOKENS:
            return []
        # Shielded: when this request's time runs out, the next one still finds the index built.
        index = await asyncio.shield(self._index(question, cut))
        return await asyncio.to_thread(
            passages.choose, index, question.history, cut, question.turn, question.live, tokens
        )

    def _index(self, question: Question, cut: Cut) -> asyncio.Future[passages.Index]:
        key = (question.tenant, cut.checkpoint, cut.start, cut.end, hash(cut.digest))
        if key not in self._indexes:
            build = asyncio.get_running_loop().run_in_executor(
                None, passages.build_index, question.history, cut
            )
            build.add_done_callback(lambda _: self._trim())
            self._indexes[key] = build
        self._indexes.move_to_end(key)
        return self._indexes[key]

    def _trim(self) -> None:
        names = 0
        for age, (key, build) in enumerate(reversed(list(self._indexes.items()))):
            if build.done():
                names += 0 if build.exception() else len(build.result())
                if build.exception() or names > CACHED_NAMES or age >= CACHED_CUTS:
                    del self._indexes[key]
