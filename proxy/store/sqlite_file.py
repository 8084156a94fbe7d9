"""The SQLite file: its permissions, its schema and the version of that, and rewriting it after an erasure."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from proxy.store.base import StoreError

VERSION = 1
LOCK_WAIT = 5.0
_REWRITE_WAIT = 600.0  # another process may be rewriting it

_SCHEMA = (
    "CREATE TABLE keys (id INTEGER PRIMARY KEY, key BLOB NOT NULL UNIQUE, expires REAL NOT NULL)",
    # `turn` orders the fields that were put with `keep`, and is null for the others.
    "CREATE TABLE fields (id INTEGER NOT NULL, field BLOB NOT NULL, turn INTEGER, value BLOB NOT NULL,"
    " UNIQUE (id, field))",
    "CREATE INDEX fields_by_turn ON fields (id, turn) WHERE turn NOT NULL",
    "CREATE TABLE logs (id INTEGER NOT NULL, turn INTEGER NOT NULL, value BLOB NOT NULL, UNIQUE (id, turn))",
    "CREATE TRIGGER key_deleted AFTER DELETE ON keys BEGIN"
    " DELETE FROM fields WHERE id = old.id; DELETE FROM logs WHERE id = old.id; END",
    f"PRAGMA user_version = {VERSION}",
)


def connect(path: Path | None, wait: float = LOCK_WAIT) -> sqlite3.Connection:
    return sqlite3.connect(
        path or ":memory:", timeout=wait, isolation_level=None, check_same_thread=False, cached_statements=256
    )


def prepare(path: Path | None, max_bytes: int) -> sqlite3.Connection:
    """A connection for writing, to a file that is created if need be."""
    if path:
        _create_private(path)
    connection = connect(path)
    try:
        _ensure_schema(connection, path)
        _use_wal(connection)
        (page_size,) = connection.execute("PRAGMA page_size").fetchone()
        connection.executescript(
            f"PRAGMA max_page_count = {max_bytes // page_size}; PRAGMA journal_size_limit = {16 << 20};"
            "PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON; PRAGMA temp_store = MEMORY;"
        )
    except BaseException:
        connection.close()
        raise
    return connection


@contextmanager
def transaction(connection: sqlite3.Connection) -> Iterator[None]:
    connection.execute("BEGIN IMMEDIATE")
    with connection:
        yield


def purge(path: Path, *, rewrite: bool) -> None:
    """Empty the write-ahead log, after rewriting the file with only its live rows. Writers wait meanwhile.

    `secure_delete` is not enough: as SQLite moves rows between pages, it leaves copies in their unused parts.
    """
    with closing(connect(path, _REWRITE_WAIT)) as connection:
        try:
            if rewrite:
                _rewrite(connection)
        finally:
            _truncate_wal(connection)


def _rewrite(connection: sqlite3.Connection) -> None:
    indexes = "SELECT name FROM sqlite_master WHERE sql LIKE 'CREATE VIRTUAL TABLE % USING fts5%'"
    for (name,) in connection.execute(indexes).fetchall():
        connection.execute(f"INSERT INTO {name} ({name}) VALUES ('optimize')")  # drops deleted terms
    connection.execute("VACUUM")


def _truncate_wal(connection: sqlite3.Connection) -> None:
    """In short tries, because writers are shut out while it waits for readers."""
    connection.execute("PRAGMA busy_timeout = 100")
    deadline = time.monotonic() + LOCK_WAIT
    while connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
        if time.monotonic() > deadline:
            raise sqlite3.OperationalError("another program keeps the write-ahead log in use")
        time.sleep(0.05)


def _create_private(path: Path) -> None:
    """SQLite gives its -wal and -shm files the mode of this one."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not path.exists():  # closing any descriptor of an open database would drop this process's locks
        os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
    elif path.is_file() and path.stat().st_size == 0:
        path.chmod(0o600)


def _ensure_schema(connection: sqlite3.Connection, path: Path | None) -> None:
    if _version(connection) == VERSION:
        return
    with transaction(connection):
        version = _version(connection)  # another process may have been first
        if version == 0:
            for statement in _SCHEMA:
                connection.execute(statement)
        elif version != VERSION:
            raise StoreError(
                f"{path} has schema version {version}, and this prefixd reads version {VERSION}: "
                "upgrade prefixd, or give --store another file"
            )


def _version(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def _use_wal(connection: sqlite3.Connection) -> None:
    """Changing the journal mode does not wait for locks, so processes that start together must retry."""
    deadline = time.monotonic() + LOCK_WAIT
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
