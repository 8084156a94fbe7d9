"""Records: state that changes is appended to the prompt, not edited into it."""

import re
from collections.abc import Iterable, Sequence
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from planners.conversation.hints import InvalidInput
from planners.edits.model import Authority, Record, Retention
from providers.util import rawjson
from providers.util.hashing import digest

VALUE_PREFIX = "value_"
ADDITIONS_KEY = "instructions_added"
PASSAGE_PREFIX = "passage:"
MOST_STATED = 256
MOST_BODY_CHARS = 100_000

_KEY = re.compile(r"[A-Za-z0-9_.:/-]{1,64}")
_RESERVED = re.compile(rf"{VALUE_PREFIX}\d+|{ADDITIONS_KEY}|memory:.*|{PASSAGE_PREFIX}.*")


class _Stated(Struct, forbid_unknown_fields=True):
    key: str
    body: str | dict[str, object] | None = None
    tombstone: Literal[True] | None = None
    authority: Authority = "runtime"
    retention: Retention | None = None


class _Field(Struct, forbid_unknown_fields=True):
    records: list[_Stated] = []


def read_stated(raw: bytes) -> list[Record]:
    """The records in a request's `prefixd` field."""
    try:
        stated = msgspec.convert(rawjson.loads(raw) or {}, _Field).records
    except (msgspec.ValidationError, UnicodeEncodeError) as error:
        raise InvalidInput(f"The `prefixd` field is invalid: {error}") from None
    if len(stated) > MOST_STATED:
        raise InvalidInput(f"The `prefixd` field has more than {MOST_STATED} records.")
    records = [_record(number, item) for number, item in enumerate(stated)]
    if len({record.key for record in records}) < len(records):
        raise InvalidInput("The `prefixd` field has two records with one key.")
    return records


def _record(number: int, item: _Stated) -> Record:
    where = f"`prefixd.records[{number}]`"
    if not _KEY.fullmatch(item.key) or _RESERVED.fullmatch(item.key):
        raise InvalidInput(
            f"{where}: `key` must be 1 to 64 of `A-Za-z0-9_.:/-`, and not one that prefixd uses."
        )
    if (item.body is None) == (item.tombstone is None):
        raise InvalidInput(f'{where}: give either `body` or `"tombstone": true`.')
    if isinstance(item.body, dict):
        body = rawjson.dumps(item.body, sort_keys=True).decode()
        # Deltas add up, so by default each stays.
        record = Record(item.key, "delta", body, item.authority, item.retention or "timeline")
    else:
        kind: Literal["text", "tombstone"] = "tombstone" if item.tombstone else "text"
        record = Record(item.key, kind, item.body or "", item.authority, item.retention or "latest")
    if len(record.body) > MOST_BODY_CHARS:
        raise InvalidInput(f"{where}: `body` is longer than {MOST_BODY_CHARS} characters.")
    return record


def record_digest(record: Record) -> bytes:
    """What tells a changed record from a repeated one. It is computed each time, never stored."""
    return digest(record.authority, record.retention, record.kind, record.body)


def newest(records: Iterable[Record]) -> dict[str, Record]:
    return {record.key: record for record in records}


def live(records: Iterable[Record]) -> dict[str, Record]:
    return {key: record for key, record in newest(records).items() if record.kind != "tombstone"}


def is_derived(record: Record) -> bool:
    """Whether it carries a piece of the instructions."""
    return record.key.startswith((VALUE_PREFIX, ADDITIONS_KEY)) and not is_stated(record)


def is_recalled(record: Record) -> bool:
    """Whether it came from the project's memories or from the request's own history."""
    return record.key.startswith(("memory:", PASSAGE_PREFIX))


def is_passage(record: Record) -> bool:
    """Whether it came from the request's own history."""
    return record.key.startswith(PASSAGE_PREFIX)


def is_stated(record: Record) -> bool:
    """Whether the caller put it in the `prefixd` field."""
    return not _RESERVED.fullmatch(record.key)


def is_read(record: Record, summary: int) -> bool:
    """Whether it follows the provider's own compaction, which is in message `summary` unless that is 0."""
    return not summary or record.at > summary


def append_records(
    records: tuple[Record, ...], updates: Sequence[Record], at: int, summary: int = 0
) -> tuple[Record, ...]:
    if not updates:
        return records
    latest, added = newest(records), []
    for update in updates:
        before = latest.get(update.key)
        if update.kind == "tombstone" and (before is None or before.kind == "tombstone"):
            continue
        is_lost = before and is_passage(before) and not is_read(before, summary)  # others are restated
        if before and record_digest(before) == record_digest(update) and not is_lost:
            continue
        latest[update.key] = replace(update, revision=before.revision + 1 if before else 1, at=at)
        added.append(latest[update.key])
    return (*records, *added)


def restate_after_cut(records: tuple[Record, ...], end: int) -> tuple[Record, ...]:
    """After a cut that ends at `end`: the live records from before it, in key order, then the later ones."""
    later = tuple(record for record in records if record.at > end)
    superseded = {record.key for record in later if record.retention == "latest"}
    by_key: dict[str, list[Record]] = {}
    for record in records:
        if record.at <= end and not is_passage(record):
            history = _earlier_in_force(by_key.get(record.key, []), record)
            gone = record.kind == "tombstone" or record.key in superseded
            by_key[record.key] = [*([] if gone else history), replace(record, at=end, hidden=gone)]
    return (*(record for key in sorted(by_key) for record in by_key[key]), *later)


def restate_after_summary(records: tuple[Record, ...], summary: int, at: int) -> tuple[Record, ...]:
    """Repeat before message `at`, in key order, each key of which the provider no longer reads all."""
    in_force: dict[str, list[Record]] = {}
    for record in records:
        if not is_passage(record):
            history = _earlier_in_force(in_force.get(record.key, []), record)
            in_force[record.key] = [] if record.kind == "tombstone" else [*history, record]
    read = {(record.key, record.revision) for record in records if is_read(record, summary)}
    copies = [
        replace(record, at=at)
        for key in sorted(in_force)
        if any((key, record.revision) not in read and not record.hidden for record in in_force[key])
        for record in in_force[key]
        if record.at < at and not record.hidden
    ]
    if not copies:
        return records
    return (*(r for r in records if r.at < at), *copies, *(r for r in records if r.at >= at))


def _earlier_in_force(history: list[Record], record: Record) -> list[Record]:
    """What still applies beside a record, of its key's history. A copy takes the place of its original."""
    return [each for each in history if each.revision < record.revision and record.retention == "timeline"]


def unhide_current(records: tuple[Record, ...]) -> tuple[Record, ...]:
    """Show again what a cut hid for the sake of a later revision, if that one has been taken back."""
    if not any(record.hidden and record.kind != "tombstone" for record in records):
        return records
    current = live(records)
    return tuple(
        replace(record, hidden=False) if record.hidden and current.get(record.key) is record else record
        for record in records
    )
