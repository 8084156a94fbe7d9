"""A tenant's memories: reading, searching and editing them, alike on every store."""

import json
import secrets
import time
from collections.abc import AsyncIterator, Callable, Iterable, Sequence

import msgspec
from blake3 import blake3

from planners.memory import ranking
from planners.memory.model import GLOBAL, ID, Fact, MemoryEntry, project_name
from planners.memory.ranking import Frequencies, IndexedMemory, SearchHit
from proxy.memory.index.base import MemoryIndex, Row, Swap
from proxy.memory.index.sqlite import SqliteIndex
from proxy.store import GuardedStore
from proxy.store.base import Conflict, StoreError
from proxy.store.erasure import finish_erasure
from proxy.store.sqlite import SqliteStore

VERSION = 1
PAGE = 200
CANDIDATES = 12
ATTEMPTS = 8
EVERY = "*"  # a term that every active memory has, so that the index counts them
ABOVE_ALL_IDS = "~"
Revision = tuple[IndexedMemory | None, MemoryEntry | None]  # a memory before and after a write


class MemoryNotFound(Exception):
    """The tenant has no memory with this id."""

    def __init__(self, id: str) -> None:
        super().__init__(f"There is no memory {id!r}.")


class Repository:
    """Edits raise `MemoryNotFound`, `Conflict` (it is superseded, or changed meanwhile) or `ValueError`."""

    def __init__(self, store: GuardedStore, clock: Callable[[], float] = time.time) -> None:
        self._store, self._index, self._clock = store, _open_index(store), clock

    async def tenants(self) -> list[str]:
        return sorted(await self._index.tenants())

    async def size_outside_keys(self, tenant: str) -> int:
        return await self._index.size_outside_keys(tenant)

    async def get(self, tenant: str, id: str) -> MemoryEntry:
        return (await self._one(tenant, id)).entry

    async def fetch(self, tenant: str, ids: Sequence[str]) -> list[MemoryEntry]:
        """Those that exist, in the order asked."""
        return [found.entry for found in await self._fetch(tenant, ids)]

    async def walk(self, tenant: str, before: str | None = None) -> AsyncIterator[IndexedMemory]:
        """Newest first, as ids begin with their time. For administration, never for a request."""
        while page := await self._index.page(tenant, before or ABOVE_ALL_IDS, PAGE):
            for found in sorted(map(_decode, page), key=lambda found: found.entry.id, reverse=True):
                yield found
                before = found.entry.id

    async def search(
        self, tenant: str, projects: Sequence[str], texts: Sequence[str], count: int = CANDIDATES
    ) -> list[SearchHit]:
        """Active memories of these projects, best first, in three round trips."""
        asked = ranking.query_terms(texts)
        if not asked:
            return []
        owners = {_token(tenant, project, term): term for project in projects for term in (EVERY, *asked)}
        counts = dict(zip(owners, await self._index.counts(tenant, list(owners)), strict=True))
        holders: dict[str, int] = {}
        for token, term in owners.items():
            if counts[token]:
                holders[term] = holders.get(term, 0) + counts[token]
        frequencies = Frequencies(holders.pop(EVERY, 0), holders)
        if not holders:
            return []
        allowed = ranking.quotas(frequencies)
        quotas = {token: allowed[term] for token, term in owners.items() if counts[token] and term in allowed}
        postings: dict[str, list[str]] = {}
        for token, ids in zip(quotas, await self._index.postings(tenant, quotas), strict=True):
            postings.setdefault(owners[token], []).extend(ids)
        nominees = await self._fetch(tenant, ranking.nominate(postings, frequencies, max(count, CANDIDATES)))
        visible = (found for found in nominees if found.entry.active and found.entry.project in projects)
        return ranking.rank(visible, asked, frequencies)[:count]

    async def create(
        self,
        tenant: str,
        fact: Fact,
        *,
        project: str = GLOBAL,
        source: str,
        conversations: Sequence[str] = (),
    ) -> MemoryEntry:
        entry = self._new(fact, project, source, conversations, ())
        await self._commit(tenant, [(None, entry)])
        return entry

    async def merge(self, tenant: str, id: str, text: str, conversations: Sequence[str] = ()) -> MemoryEntry:
        """Append a section. Merging the same text twice in a row is one merge, so retries are safe."""
        for _ in range(ATTEMPTS):
            old = await self._one(tenant, id)
            _require_active(old.entry)
            if old.entry.ends_with(text):
                return old.entry
            new = old.entry.with_section(text, conversations, self._clock())
            if await self._index.swap(tenant, [_swap(tenant, old, new)]):
                return new
        raise Conflict(f"Memory {id} keeps changing; try again.")

    async def supersede(
        self, tenant: str, sources: Sequence[MemoryEntry], facts: Sequence[Fact], source: str
    ) -> list[MemoryEntry]:
        """Atomically, and only if every source is still as the caller read it. They share a project."""
        ids = [entry.id for entry in sources]
        conversations = list(dict.fromkeys(c for entry in sources for c in entry.conversations))
        made = [self._new(fact, sources[0].project, source, conversations, ids) for fact in facts]
        current = {found.entry.id: found for found in await self._fetch(tenant, ids)}
        edits: list[Revision] = [(None, entry) for entry in made]
        for entry in sources:
            _require_active(entry)
            if entry.id not in current or current[entry.id].entry != entry:
                raise Conflict(f"Memory {entry.id} changed meanwhile.")
            edits.append((current[entry.id], entry.with_successors([new.id for new in made], self._clock())))
        await self._commit(tenant, edits)
        return made

    async def add(
        self, tenant: str, fact: Fact, ids: Sequence[str], *, project: str | None, source: str
    ) -> MemoryEntry:
        """A memory that a person wrote. If it supersedes `ids`, it belongs to their project."""
        if not ids:
            return await self.create(tenant, fact, project=project or GLOBAL, source=source)
        sources = [await self.get(tenant, id) for id in dict.fromkeys(ids)]
        if len({project_name(project or sources[0].project), *(entry.project for entry in sources)}) > 1:
            raise ValueError("A memory supersedes only memories of its own project.")
        return (await self.supersede(tenant, sources, [fact], source))[0]

    async def delete(self, tenant: str, id: str) -> None:
        await self._commit(tenant, [(await self._one(tenant, id), None)])
        await finish_erasure(self._store, tenant)

    async def add_missing(self, tenant: str, entries: Sequence[MemoryEntry]) -> int:
        """Store the entries whose ids are new, and count them."""
        added = 0
        for at in range(0, len(entries), PAGE // 4):
            batch = {entry.id: entry for entry in entries[at : at + PAGE // 4]}
            for known in await self.fetch(tenant, list(batch)):
                del batch[known.id]
            await self._commit(tenant, [(None, entry) for entry in batch.values()])
            added += len(batch)
        return added

    async def erase(self, tenant: str) -> None:
        await self._index.erase(tenant)

    async def erase_conversation(self, tenant: str, conversation: str) -> None:
        """Delete all that holds its text. What only such memories had superseded is active again."""
        doomed, superseded = {}, []
        async for found in self.walk(tenant):
            if conversation in found.entry.conversations:
                doomed[found.entry.id] = found
            elif found.entry.superseded_by:
                superseded.append(found)
        edits: list[Revision] = [(found, None) for found in doomed.values()]
        for found in superseded:
            if all(id in doomed for id in found.entry.superseded_by):
                edits.append((found, found.entry.with_successors((), self._clock())))
        await self._commit(tenant, edits)

    def _new(
        self, fact: Fact, project: str, source: str, conversations: Sequence[str], supersedes: Sequence[str]
    ) -> MemoryEntry:
        now = self._clock()
        return MemoryEntry(
            **msgspec.structs.asdict(fact),
            id=f"{int(now * 1000):011x}{secrets.token_hex(5)}",
            project=project,
            source=source,
            conversations=tuple(conversations),
            supersedes=tuple(supersedes),
            created=now,
            updated=now,
        )

    async def _one(self, tenant: str, id: str) -> IndexedMemory:
        for found in await self._fetch(tenant, [id]):
            return found
        raise MemoryNotFound(id)

    async def _fetch(self, tenant: str, ids: Sequence[str]) -> list[IndexedMemory]:
        ids = [id for id in dict.fromkeys(ids) if ID.fullmatch(id)]
        documents = await self._index.fetch(tenant, ids) if ids else []
        by_id = {found.entry.id: found for found in map(_decode, documents)}
        return [by_id[id] for id in ids if id in by_id]

    async def _commit(self, tenant: str, edits: Iterable[Revision]) -> None:
        swaps = [_swap(tenant, old, new) for old, new in edits]
        if swaps and not await self._index.swap(tenant, swaps):
            raise Conflict("A memory changed meanwhile; try again.")


def _open_index(store: GuardedStore) -> MemoryIndex:
    if isinstance(store.backend, SqliteStore):
        return SqliteIndex(store.backend)
    from proxy.memory.index.redis import RedisIndex  # the Redis client is slow to import
    from proxy.store.redis import RedisStore

    assert isinstance(store.backend, RedisStore)
    return RedisIndex(store.backend)


def _require_active(entry: MemoryEntry) -> None:
    if not entry.active:
        raise Conflict(f"Memory {entry.id} is superseded by {', '.join(entry.superseded_by) or 'another'}.")


def _token(tenant: str, project: str, term: str) -> str:
    """Each tenant and project has terms of its own, so a search cannot even reach another's postings."""
    return blake3(f"{tenant} {term} {project}".encode(errors="surrogatepass")).hexdigest(8)


def _swap(tenant: str, old: IndexedMemory | None, new: MemoryEntry | None) -> Swap:
    entry = old.entry if old else new
    assert entry is not None
    return Swap(
        entry.id, _row(tenant, old) if old else None, _row(tenant, ranking.index_memory(new)) if new else None
    )


def _row(tenant: str, found: IndexedMemory) -> Row:
    entry, terms = found.entry, sorted(found.terms)
    document = {"version": VERSION, "memory": msgspec.to_builtins(entry), "terms": " ".join(terms)}
    tokens = [_token(tenant, entry.project, term) for term in (EVERY, *terms)] if entry.active else []
    return Row(entry.revision, json.dumps(document, separators=(",", ":")), tokens)


def _decode(document: str) -> IndexedMemory:
    fields = json.loads(document)
    if fields.get("version") != VERSION:
        raise StoreError("A memory was stored by a newer prefixd.")
    return IndexedMemory(msgspec.convert(fields["memory"], MemoryEntry), frozenset(fields["terms"].split()))
