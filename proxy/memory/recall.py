"""What comes back into a prompt: memories on a user's turn, and passages of the compacted history."""

import asyncio
import logging
from collections.abc import Sequence

from planners.compaction.cut import Cut
from planners.memory import passages, ranking, records
from planners.memory.model import GLOBAL, MemoryEntry, project_name
from planners.memory.recall import Question
from planners.memory.records import RecordUpdate
from providers.util.lru import Lru
from proxy.memory.repository import Repository
from proxy.settings.memory import MemorySettings
from proxy.store import GuardedStore
from proxy.store.base import StoreError

log = logging.getLogger(__name__)

GENERATIONS = 4  # of successors, followed from a memory that is in the prompt
CACHED_NAMES = 100_000  # in all passage indexes together


class Recaller:
    """Answers planning's question with the records to append."""

    def __init__(self, settings: MemorySettings, store: GuardedStore, repository: Repository) -> None:
        self._settings, self._store, self._repository = settings, store, repository
        self._indexes: Lru[tuple[object, ...], asyncio.Future[passages.Index]] = Lru(CACHED_NAMES)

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
        own = (message for message in question.turn if message.role == "user")
        said = [part.text for message in own for part in message.parts if part.kind == "text"]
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
        """The active memories that superseded these, to be recalled in their place."""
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

        def weigh(build: asyncio.Future[passages.Index]) -> None:
            if build.exception():
                self._indexes.discard(key)
            else:
                self._indexes.put(key, build, len(build.result()))

        if (build := self._indexes.get(key)) is None:
            loop = asyncio.get_running_loop()
            build = loop.run_in_executor(None, passages.build_index, question.history, cut)
            self._indexes.put(key, build).add_done_callback(weigh)
        return build
