"""Applying a batch of changes to SQLite.

Changes are inserted, many at a time, into a view whose triggers do the work. Python gives up the
interpreter lock for every statement and must win it back from the event loop, so with a statement
for each step a busy loop would leave the writer holding the file's lock for seconds.
"""

import math
import sqlite3
from collections.abc import Sequence
from itertools import chain

from proxy.store.base import Add, Append, Change, Claim, Conflict, Delete, Expect, Put
from proxy.store.encoding import encode

_ID = "(SELECT id FROM keys WHERE key = new.key)"
_DROP_EXPIRED = "DELETE FROM keys WHERE key = new.key AND expires <= new.now"
_RENEW = (
    "INSERT INTO keys (key, expires) VALUES (new.key, new.expires)"
    " ON CONFLICT (key) DO UPDATE SET expires = new.expires"
)
_VALUE = (
    "SELECT CAST(value AS BLOB) FROM keys JOIN fields USING (id)"
    " WHERE key = {} AND field = {} AND expires > {}"
)

TRIGGERS = f"""
CREATE TEMP VIEW changes (kind, key, field, value, expires, keep, now) AS SELECT 0, 0, 0, 0, 0, 0, 0;

CREATE TEMP TRIGGER put INSTEAD OF INSERT ON changes WHEN new.kind = 'put'
    OR new.kind = 'claim' AND NOT EXISTS ({_VALUE.format("new.key", "new.field", "new.now")})
BEGIN
    {_DROP_EXPIRED}; {_RENEW};
    INSERT INTO fields VALUES ({_ID}, new.field, NULL, new.value)
        ON CONFLICT (id, field) DO UPDATE SET value = new.value;
END;

CREATE TEMP TRIGGER put_capped INSTEAD OF INSERT ON changes WHEN new.kind = 'capped' BEGIN
    {_DROP_EXPIRED}; {_RENEW};
    DELETE FROM fields WHERE id = {_ID} AND turn <= CASE
        WHEN NOT EXISTS (SELECT 1 FROM fields WHERE id = {_ID} AND field = new.field AND turn NOT NULL)
        THEN (SELECT turn FROM fields WHERE id = {_ID} AND turn NOT NULL
            ORDER BY turn DESC LIMIT 1 OFFSET new.keep - 1) END;
    INSERT INTO fields VALUES ({_ID}, new.field,
        (SELECT ifnull(max(turn), 0) + 1 FROM fields WHERE id = {_ID} AND turn NOT NULL), new.value)
        ON CONFLICT (id, field) DO UPDATE SET value = new.value, turn = excluded.turn;
END;

CREATE TEMP TRIGGER count INSTEAD OF INSERT ON changes WHEN new.kind = 'add' BEGIN
    {_DROP_EXPIRED}; {_RENEW};
    INSERT INTO fields VALUES ({_ID}, new.field, NULL, CAST(new.value AS BLOB))
        ON CONFLICT (id, field) DO UPDATE SET value = CAST(CAST(value AS INTEGER) + new.value AS BLOB);
END;

CREATE TEMP TRIGGER append INSTEAD OF INSERT ON changes WHEN new.kind = 'append' BEGIN
    {_DROP_EXPIRED}; {_RENEW};
    INSERT INTO logs VALUES ({_ID}, (SELECT ifnull(max(turn), 0) + 1 FROM logs WHERE id = {_ID}), new.value);
    DELETE FROM logs WHERE id = {_ID} AND turn <= (SELECT max(turn) FROM logs WHERE id = {_ID}) - new.keep;
END;

CREATE TEMP TRIGGER remove INSTEAD OF INSERT ON changes WHEN new.kind = 'delete' BEGIN
    DELETE FROM fields WHERE id = {_ID} AND field = new.field;
    DELETE FROM keys WHERE key = new.key
        AND (new.field IS NULL OR NOT EXISTS (SELECT 1 FROM fields WHERE fields.id = keys.id));
END;
"""

_SELECT_VALUE = _VALUE.format("?", "?", "?")
_INSERTS = {
    count: "INSERT INTO changes VALUES " + ",".join(["(?,?,?,?,?,?,?)"] * count)
    for count in (128, 32, 8, 4, 2, 1)
}

Row = tuple[str, bytes, bytes | None, bytes | int | None, float, int, float]


def apply(connection: sqlite3.Connection, changes: Sequence[Change], now: float) -> list[bytes | None]:
    """Call inside a transaction."""
    for change in changes:
        if isinstance(change, Expect) and _value(connection, change, now) != change.value:
            raise Conflict(change.key)
    results: list[bytes | None] = [None] * len(changes)
    rows: list[Row] = []
    for index, change in enumerate(changes):
        if not isinstance(change, Expect):
            rows.append(_row(change, now))
        if isinstance(change, (Claim, Add)):
            _insert(connection, rows)
            results[index] = _value(connection, change, now)
            rows = []
    _insert(connection, rows)
    return results


def _row(change: Put | Claim | Add | Append | Delete, now: float) -> Row:
    key = encode(change.key)
    if isinstance(change, Delete):
        return "delete", key, None if change.field is None else encode(change.field), None, 0, 0, now
    expires = math.inf if change.ttl is None else now + max(change.ttl, 0.001)
    if isinstance(change, Append):
        return "append", key, None, change.value, expires, max(change.keep, 1), now
    field = encode(change.field)
    if isinstance(change, Put):
        return "capped" if change.keep else "put", key, field, change.value, expires, change.keep, now
    if isinstance(change, Add):
        return "add", key, field, change.amount, expires, 0, now
    return "claim", key, field, change.value, expires, 0, now


def _insert(connection: sqlite3.Connection, rows: list[Row]) -> None:
    done = 0
    for count, statement in _INSERTS.items():
        while len(rows) - done >= count:
            connection.execute(statement, tuple(chain.from_iterable(rows[done : done + count])))
            done += count


def _value(connection: sqlite3.Connection, change: Claim | Add | Expect, now: float) -> bytes | None:
    row = connection.execute(_SELECT_VALUE, (encode(change.key), encode(change.field), now)).fetchone()
    return row[0] if row else None
