"""What comes back into a prompt: memories on a user's turn, and passages of the compacted history."""

import asyncio
import logging
import sys
from collections.abc import Callable, Sequence, Sized
from typing import Any, TypeVar, cast

from planners.compaction.cut import Cut
from planners.edits.records import PASSAGE_PREFIX
from planners.memory import by_names, by_words, ranking, records
from planners.memory.model import GLOBAL, MemoryEntry, project_name
from planners.memory.recall import Question
from planners.memory.records import RecordUpdate
from providers.content import Message
from providers.util.lru import Lru
from proxy.memory.repository import Repository
from proxy.settings import Settings
from proxy.store import GuardedStore
from proxy.store.base import StoreError

log = logging.getLogger(__name__)

GENERATIONS = 4  # of successors, followed from a memory that is in the prompt
NAME_BYTES, WORD_BYTES = 450, 140  # for each entry of an index, as measured on coding agents' histories
RECALL_SECONDS = 4
NAMED_PROMPT_TOKENS = 4000  # agents name something on every turn, and passages bring the next cut nearer

Index = TypeVar("Index", bound=Sized)


class Recaller:
    """Answers planning's question with the records to append."""

    def __init__(self, settings: Settings, store: GuardedStore, repository: Repository) -> None:
        self._settings, self._store, self._repository = settings, store, repository
        self._indexes: Lru[tuple[object, ...], asyncio.Future[Any]] = Lru(settings.memory_cache_bytes // 3)

    async def __call__(self, question: Question) -> list[RecordUpdate]:
        found: list[RecordUpdate] = []
        settings, cut = self._settings, question.cut
        wants_memories = settings.memory_recall and question.from_user and self._store.healthy
        wants_passages = settings.archive_recall is not False and cut and cut.start < cut.end
        if not (wants_memories or wants_passages):
            return found
        try:
            async with asyncio.timeout(RECALL_SECONDS):
                try:
                    found += await self._memories(question) if wants_memories else []
                except StoreError as error:  # passages need no store
                    log.warning("No memories were recalled: %s", error)
                found += await self._passages(question, cut) if cut and wants_passages else []
        except TimeoutError:
            log.warning("Recall was cut short after %s s.", RECALL_SECONDS)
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
        found: list[RecordUpdate] = []
        history, live = question.history, question.live
        if self._settings.archive_recall and (tokens := self._allowance(question, NAMED_PROMPT_TOKENS)):
            names = await self._index(by_names.build_index, NAME_BYTES, question, cut)
            found = await asyncio.to_thread(by_names.choose, names, history, cut, question.turn, live, tokens)
        if found or not (question.from_user and question.by_words):
            return found
        tokens = self._allowance(question, sys.maxsize)
        if tokens and (query := await asyncio.to_thread(by_words.read_query, history)):
            words = await self._index(by_words.build_index, WORD_BYTES, question, cut)
            found = await asyncio.to_thread(by_words.choose, words, history, cut, query, live, tokens)
        return found

    def _allowance(self, question: Question, prompt_tokens: int) -> int:
        budgets = self._settings.archive_recall_tokens, self._settings.archive_prompt_tokens or prompt_tokens
        tokens = records.allowance(question.live, PASSAGE_PREFIX, *budgets)
        return tokens if tokens > records.FRAME_TOKENS else 0

    async def _index(
        self,
        build_index: Callable[[Sequence[Message], Cut], Index],
        entry_bytes: int,
        question: Question,
        cut: Cut,
    ) -> Index:
        key = (build_index, question.tenant, cut.checkpoint, cut.start, cut.end, hash(cut.digest))

        def weigh(build: asyncio.Future[Index]) -> None:
            if build.exception():
                self._indexes.discard(key)
            else:
                self._indexes.put(key, build, len(build.result()) * entry_bytes)

        if (build := self._indexes.get(key)) is None:
            build = asyncio.get_running_loop().run_in_executor(None, build_index, question.history, cut)
            self._indexes.put(key, build).add_done_callback(weigh)
        # Shielded: when this request's time runs out, the next one still finds the index built.
        return cast(Index, await asyncio.shield(build))
