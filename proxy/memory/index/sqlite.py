"""Memories in SQLite: a table of documents, and an FTS5 index of their tokens."""

import json
import sqlite3
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from proxy.memory.index.base import Swap, in_time
from proxy.store.sqlite import SqliteStore

T = TypeVar("T")

# Triggers keep the index, and lists travel as JSON, so that each operation is few statements:
# between two of them the thread must win the interpreter lock back from the event loop.
_SCHEMA = (
    """CREATE TABLE IF NOT EXISTS memories_v1 (
        row INTEGER PRIMARY KEY, tenant TEXT NOT NULL, id TEXT NOT NULL, revision INTEGER NOT NULL,
        document TEXT NOT NULL, tokens TEXT NOT NULL, UNIQUE (tenant, id))""",
    """CREATE VIRTUAL TABLE IF NOT EXISTS memory_index_v1 USING fts5(
        tokens, content=memories_v1, content_rowid=row, tokenize=ascii, detail=none, columnsize=0)""",
    # FTS5 can count a token's rows only by walking them all.
    "CREATE TABLE IF NOT EXISTS memory_counts_v1 (token TEXT PRIMARY KEY, n INTEGER NOT NULL) WITHOUT ROWID",
    "CREATE INDEX IF NOT EXISTS memory_ids_v1 ON memories_v1 (row, id)",
    """CREATE TRIGGER IF NOT EXISTS memory_added_v1 AFTER INSERT ON memories_v1 BEGIN
        INSERT INTO memory_index_v1 (rowid, tokens) VALUES (new.row, new.tokens);
        INSERT INTO memory_counts_v1 SELECT value, 1 FROM json_each(new.tokens) WHERE true
            ON CONFLICT (token) DO UPDATE SET n = n + 1;
        END""",
    """CREATE TRIGGER IF NOT EXISTS memory_removed_v1 AFTER DELETE ON memories_v1 BEGIN
        INSERT INTO memory_index_v1 (memory_index_v1, rowid, tokens) VALUES ('delete', old.row, old.tokens);
        DELETE FROM memory_counts_v1 WHERE n = 1 AND token IN (SELECT value FROM json_each(old.tokens));
        UPDATE memory_counts_v1 SET n = n - 1 WHERE token IN (SELECT value FROM json_each(old.tokens));
        END""",
)
_CHOSEN = "FROM memories_v1 WHERE tenant = ? AND id IN (SELECT value FROM json_each(?))"
_INSERT = """INSERT INTO memories_v1 (tenant, id, revision, document, tokens)
    SELECT ?, json_extract(value, '$[0]'), json_extract(value, '$[1]'), json_extract(value, '$[2]'),
    json_extract(value, '$[3]') FROM json_each(?)"""
_COUNTS = "SELECT json_group_object(token, n) FROM json_each(?) CROSS JOIN memory_counts_v1 ON token = value"
_POSTINGS = """(SELECT group_concat(id, ' ') FROM (
    SELECT rowid AS hit FROM memory_index_v1(?) ORDER BY rowid DESC LIMIT ?
) CROSS JOIN memories_v1 INDEXED BY memory_ids_v1 ON row = hit)"""


class SqliteIndex:
    """The `MemoryIndex` on SQLite."""

    def __init__(self, store: SqliteStore) -> None:
        self._store = store
        self._prepared = False

    async def swap(self, tenant: str, swaps: Sequence[Swap]) -> bool:
        chosen = (tenant, json.dumps([swap.id for swap in swaps]))
        expected = {swap.id: swap.old.revision for swap in swaps if swap.old}
        rows = [(s.id, s.new.revision, s.new.document, s.new.tokens) for s in swaps if s.new]

        def work(connection: sqlite3.Connection) -> bool:
            if dict(connection.execute(f"SELECT id, revision {_CHOSEN}", chosen)) != expected:
                return False
            connection.execute(f"DELETE {_CHOSEN}", chosen)
            connection.execute(_INSERT, (tenant, json.dumps(rows)))
            return True

        return await self._write(work)

    async def fetch(self, tenant: str, ids: Sequence[str]) -> list[str]:
        return await self._lines(f"SELECT document AS line {_CHOSEN}", tenant, json.dumps(list(ids)))

    async def page(self, tenant: str, before: str, count: int) -> list[str]:
        statement = "SELECT document AS line FROM memories_v1 WHERE tenant = ? AND id < ? ORDER BY id DESC"
        return await self._lines(f"{statement} LIMIT ?", tenant, before, count)

    async def counts(self, tenant: str, tokens: Sequence[str]) -> list[int]:
        [found] = await self._row(_COUNTS, json.dumps(list(tokens)))
        counts = json.loads(found)
        return [counts.get(token, 0) for token in tokens]

    async def postings(self, tenant: str, quotas: Mapping[str, int]) -> list[list[str]]:
        arguments = [argument for pair in quotas.items() for argument in pair]
        lists = await self._row("SELECT " + ", ".join([_POSTINGS] * len(quotas)), *arguments)
        return [(ids or "").split() for ids in lists]

    async def tenants(self) -> list[str]:
        return await self._lines("SELECT DISTINCT tenant AS line FROM memories_v1")

    async def size_outside_keys(self, tenant: str) -> int:
        statement = "SELECT total(length(document) + length(tokens)) FROM memories_v1 WHERE tenant = ?"
        return int((await self._row(statement, tenant))[0])

    async def erase(self, tenant: str) -> None:
        some = "SELECT row FROM memories_v1 WHERE tenant = ? LIMIT 200"  # so that other writes get a turn
        statement = f"DELETE FROM memories_v1 WHERE row IN ({some})"
        while await self._write(lambda connection: connection.execute(statement, (tenant,)).rowcount):
            pass

    async def _lines(self, statement: str, *arguments: object) -> list[str]:
        [joined] = await self._row(f"SELECT group_concat(line, char(10)) FROM ({statement})", *arguments)
        return str(joined).split("\n") if joined else []

    async def _row(self, statement: str, *arguments: object) -> Sequence[Any]:
        await self._prepare()
        rows = await in_time(
            self._store.query(lambda reader: reader.execute(statement, arguments).fetchall())
        )
        return tuple(rows[0])

    async def _write(self, work: Callable[[sqlite3.Connection], T]) -> T:
        await self._prepare()
        return await in_time(self._store.run(work))

    async def _prepare(self) -> None:
        if not self._prepared:
            await in_time(self._store.run(lambda connection: [connection.execute(step) for step in _SCHEMA]))
            self._prepared = True
