"""The store in one SQLite file, which several processes may share.

Small reads run on the event loop, since a WAL reader waits for nobody and a thread costs more than
the read. Large reads have a thread, and writes another.
"""

import asyncio
import logging
import sqlite3
import time
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar

from proxy.store import sqlite_changes, sqlite_file
from proxy.store.base import Change, StoreError
from proxy.store.encoding import FIELD_BYTES, decode, encode
from proxy.store.errors import Refused

T = TypeVar("T")
log = logging.getLogger(__name__)

SWEEP_SECONDS = 300
_PAGE = 256  # keys in one statement
_INLINE_KEYS, _INLINE_ROWS, _INLINE_VALUE_BYTES = 64, 128, 32 << 10
_SIZE_IN = f"(SELECT total(length(value) + {FIELD_BYTES}) FROM {{}} WHERE id = keys.id)"
_REFUSALS = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_TOOBIG)


class SqliteStore:
    """Without a path, the data lives in memory and everything runs on the loop. Opens on first use."""

    def __init__(
        self,
        path: Path | None,
        max_bytes: int = 8 << 30,
        clock: Callable[[], float] = time.time,
        rewrite_on_erasure: bool = True,
    ) -> None:
        self._rewrite_on_erasure = rewrite_on_erasure
        self.path, self._max_bytes, self._clock = path, max_bytes, clock
        self._write_thread = ThreadPoolExecutor(1, "store-write")
        self._read_thread = ThreadPoolExecutor(1, "store-read")
        self._writer: sqlite3.Connection | None = None
        self._reader: sqlite3.Connection | None = None
        self._inline: sqlite3.Connection | None = None
        self._sweeper: asyncio.Task[None] | None = None
        self._purging = asyncio.Lock()
        self._purges_wanted = self._purges_done = 0
        self._closed = False

    async def read(self, keys: Sequence[str]) -> list[dict[str, bytes]]:
        names, now = [encode(key) for key in keys], self._clock()
        rows = self._read_inline(names, now)
        if rows is None:
            rows = await self.query(partial(_read_all, names=names, now=now))
        maps: dict[bytes, dict[str, bytes]] = {name: {} for name in names}
        for name, field, value in rows:
            maps[name][decode(field)] = value
        return [maps[name] for name in names]

    async def write(self, changes: Sequence[Change]) -> list[bytes | None]:
        if not changes:
            return []
        if self._sweeper is None and not self._closed:
            self._sweeper = asyncio.create_task(self._sweep_forever())
        return await self.run(lambda connection: sqlite_changes.apply(connection, changes, self._clock()))

    async def tail(self, key: str, count: int) -> list[bytes]:
        statement = (
            "SELECT value FROM logs WHERE id = (SELECT id FROM keys WHERE key = ? AND expires > ?)"
            " ORDER BY turn DESC LIMIT ?"
        )
        arguments = (encode(key), self._clock(), max(count, 0))
        return await self.query(
            lambda connection: [row[0] for row in connection.execute(statement, arguments)]
        )

    async def scan(self, prefix: str) -> AsyncIterator[str]:
        async for page in self.scan_pages(prefix):
            for key in page:
                yield key

    async def scan_pages(self, prefix: str) -> AsyncIterator[list[str]]:
        async for page in self._key_pages(prefix, "key"):
            yield [decode(name) for (name,) in page]

    async def size_pages(self, prefix: str) -> AsyncIterator[list[tuple[str, int]]]:
        async for page in self._key_pages(
            prefix, f"key, {_SIZE_IN.format('fields')} + {_SIZE_IN.format('logs')}"
        ):
            yield [(decode(name), int(size)) for name, size in page]

    async def capacity(self) -> int:
        return self._max_bytes

    async def purge(self) -> None:
        """Callers that arrive during one rewrite share the next. The sweeper repeats one that failed."""
        self._purges_wanted += 1
        wanted = self._purges_wanted
        async with self._purging:
            if self.path and self._purges_done < wanted:
                wanted = self._purges_wanted
                await self.sweep()  # an erasure cannot see expired keys, which may hold the same text
                try:
                    await self._call(
                        None, partial(sqlite_file.purge, self.path, rewrite=self._rewrite_on_erasure)
                    )
                except StoreError as error:
                    raise StoreError(
                        f"the data is deleted, but traces may remain in the files: {error}"
                    ) from error
            self._purges_done = max(self._purges_done, wanted)

    async def durable(self) -> bool:
        await self.query(lambda connection: None)
        return self.path is not None

    async def run(self, work: Callable[[sqlite3.Connection], T]) -> T:
        """Call `work` in one write transaction, off the loop."""

        def transact() -> T:
            connection = self._open()
            with sqlite_file.transaction(connection):
                return work(connection)

        return await self._call(self._write_thread, transact)

    async def query(self, work: Callable[[sqlite3.Connection], T]) -> T:
        """Call `work`, which only reads, off the loop and without waiting for any writer."""
        if self._reader is None:
            await self._call(self._write_thread, self._open)
        reader = self._reader
        assert reader is not None
        return await self._call(self._read_thread, lambda: work(reader))

    async def sweep(self) -> None:
        """Delete what has expired, a few keys in each transaction, so that other writes get their turn."""
        after: int | None = 0
        while after is not None:
            after = await self.run(partial(_sweep_page, after=after, now=self._clock()))

    async def close(self) -> None:
        if self._sweeper:
            self._sweeper.cancel()
        self._closed = True
        await asyncio.to_thread(self._shut_down)

    def _shut_down(self) -> None:
        self._read_thread.shutdown()
        self._write_thread.shutdown()
        for connection in (self._inline, self._reader, self._writer):
            if connection:
                connection.close()

    def _open(self) -> sqlite3.Connection:
        if self._writer is None:
            writer = sqlite_file.prepare(self.path, self._max_bytes)
            writer.executescript(sqlite_changes.TRIGGERS)
            self._reader = sqlite_file.connect(self.path) if self.path else writer
            self._inline = sqlite_file.connect(self.path, wait=0) if self.path else writer
            self._writer = writer
        return self._writer

    async def _key_pages(self, prefix: str, columns: str) -> AsyncIterator[list[Any]]:
        """Rows of `columns`, the first of which is the key."""
        statement = (
            f"SELECT {columns} FROM keys WHERE key >= ? AND key < ? AND expires > ? ORDER BY key LIMIT ?"
        )
        start, end = encode(prefix), encode(prefix) + b"\xff"  # no UTF-8 text holds this byte
        while page := await self.query(partial(_fetch_all, statement, (start, end, self._clock(), _PAGE))):
            yield page
            start = page[-1][0] + b"\0"

    async def _call(self, thread: ThreadPoolExecutor | None, work: Callable[[], T]) -> T:
        if self._closed:
            raise StoreError("the store is closed")
        try:
            return await asyncio.get_running_loop().run_in_executor(thread, work) if self.path else work()
        except (sqlite3.Error, OSError) as error:
            kind = Refused if getattr(error, "sqlite_errorcode", None) in _REFUSALS else StoreError
            raise kind(f"SQLite at {self.path or ':memory:'}: {error}") from error

    def _read_inline(self, names: list[bytes], now: float) -> list[tuple[bytes, bytes, bytes]] | None:
        """None when the read is too large for the loop, or would have to wait."""
        if self._inline is None or self._closed or len(names) > _INLINE_KEYS:
            return None
        try:
            rows = self._inline.execute(_select_small(len(names)), (now, *names)).fetchall()
        except sqlite3.Error:
            return None
        return None if len(rows) == _INLINE_ROWS or any(row[2] is None for row in rows) else rows

    async def _sweep_forever(self) -> None:
        await asyncio.sleep(1)
        while True:
            try:
                await self.sweep()
                if self._purges_done < self._purges_wanted and not self._purging.locked():
                    await self.purge()
            except StoreError as error:
                log.warning("the store was not swept: %s", error)
            await asyncio.sleep(SWEEP_SECONDS)


def _select(value: str, count: int) -> str:
    return (
        f"WITH wanted (name) AS (VALUES {','.join(f'(?{n + 2})' for n in range(count)) or '(NULL)'})"
        f" SELECT key, field, {value} FROM wanted CROSS JOIN keys ON key = name CROSS JOIN fields USING (id)"
        " WHERE expires > ?1"
    )


@cache
def _select_small(count: int) -> str:
    value = f"CASE WHEN length(value) <= {_INLINE_VALUE_BYTES} THEN value END"
    return f"{_select(value, count)} LIMIT {_INLINE_ROWS}"


def _read_all(
    connection: sqlite3.Connection, names: list[bytes], now: float
) -> list[tuple[bytes, bytes, bytes]]:
    rows = []
    with connection:
        connection.execute("BEGIN")  # one snapshot for all pages
        for start in range(0, len(names), _PAGE):
            page = names[start : start + _PAGE]
            rows += connection.execute(_select("value", len(page)), (now, *page)).fetchall()
    return rows


def _fetch_all(statement: str, arguments: Sequence[object], connection: sqlite3.Connection) -> list[Any]:
    return connection.execute(statement, arguments).fetchall()


def _sweep_page(connection: sqlite3.Connection, after: int, now: float) -> int | None:
    """Walking the table now and then costs less than an index that every write would have to move."""
    statement = "SELECT max(id) FROM (SELECT id FROM keys WHERE id > ? ORDER BY id LIMIT ?)"
    last: int | None = connection.execute(statement, (after, _PAGE)).fetchone()[0]
    connection.execute("DELETE FROM keys WHERE id > ? AND id <= ? AND expires <= ?", (after, last, now))
    return last
