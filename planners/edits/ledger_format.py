"""The ledger's format. An entry holds what one request changed, and names the entry before it."""

from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from planners.edits.model import NO_EDITS, Edits, Record
from providers.util import rawjson

VERSION = 2
_READABLE = (1, 2)


class LedgerEntry(Struct, frozen=True, kw_only=True):
    """How one request's edits differ from those of the entry before."""

    version: int = VERSION
    parent: str  # empty when the entry stands alone
    since: float  # when the oldest entry that it depends on was written
    changes: dict[str, Any]  # fields of `Edits` that it sets
    records: tuple[Record, ...]  # those that it appends
    withdrawn: int = 0  # how many of the newest records it first takes away


class Head(Struct, frozen=True):
    """The newest entry of a conversation, and what all its entries come to."""

    id: str = ""
    edits: Edits = NO_EDITS
    since: float = 0.0


def entry_for(head: Head, edits: Edits, now: float, max_age: float) -> LedgerEntry:
    """The entry that leads from `head` to `edits`. If the chain is near expiry, it starts a new one."""
    extends = head.id and now - head.since < max_age
    old = head.edits if extends else NO_EDITS
    pairs = enumerate(zip(old.records, edits.records, strict=False))
    kept = next((index for index, (a, b) in pairs if a != b), min(len(old.records), len(edits.records)))
    names = [name for name in Edits.__struct_fields__ if name != "records"]
    return LedgerEntry(
        parent=head.id if extends else "",
        since=head.since if extends else now,
        changes={name: getattr(edits, name) for name in names if getattr(edits, name) != getattr(old, name)},
        records=edits.records[kept:],
        withdrawn=len(old.records) - kept,
    )


def apply(parent: Head, entry_id: str, entry: LedgerEntry) -> Head:
    changed = msgspec.convert(entry.changes, Edits)
    changes = {name: getattr(changed, name) for name in entry.changes}
    kept = parent.edits.records[: len(parent.edits.records) - entry.withdrawn]
    return Head(entry_id, replace(parent.edits, records=kept + entry.records, **changes), entry.since)


def encode(entry: LedgerEntry) -> bytes:
    """JSON, because MessagePack cannot hold the lone surrogates that users' text may."""
    return rawjson.dumps(msgspec.to_builtins(entry))


def decode(raw: bytes) -> LedgerEntry:
    """Raises `ValueError` for an entry that is damaged, or of an unknown version."""
    entry = msgspec.convert(rawjson.loads(raw), LedgerEntry)
    if entry.version not in _READABLE:
        raise ValueError(f"unknown ledger format {entry.version}")
    return entry
