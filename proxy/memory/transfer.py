"""The export file: one JSON object with a version and a list of memories."""

import json
from typing import Any

import msgspec
from blake3 import blake3

from planners.memory.model import MemoryEntry, project_name
from proxy.memory.repository import Repository

VERSION = 1
MAX_BYTES = 64 << 20


async def export(repository: Repository, tenant: str, project: str | None) -> dict[str, Any]:
    """Superseded memories go too, so that the links between them survive."""
    entries = [found.entry async for found in repository.walk(tenant)]
    chosen = [entry for entry in entries if project is None or entry.project == project_name(project)]
    return {"version": VERSION, "memories": msgspec.to_builtins(chosen)}


def parse_json(data: bytes) -> Any:
    try:
        return json.loads(data, object_pairs_hook=_without_repeats)
    except (UnicodeError, json.JSONDecodeError, RecursionError) as error:
        raise ValueError(f"This is not JSON in UTF-8: {error}.") from None


def read(data: bytes, now: float) -> list[MemoryEntry]:
    """Every memory of a file, or a `ValueError` that names the first fault."""
    if len(data) > MAX_BYTES:
        raise ValueError(f"An import is at most {MAX_BYTES >> 20} MiB.")
    document = parse_json(data)
    if not isinstance(document, dict) or not isinstance(document.get("memories"), list):
        raise ValueError('An import has the form {"version": 1, "memories": [...]}.')
    if document.get("version") != VERSION:
        raise ValueError(f"This prefixd imports version {VERSION}, not {document.get('version')!r}.")
    if unknown := document.keys() - {"version", "memories"}:
        raise ValueError(f"Unknown field {min(unknown)!r} beside `version` and `memories`.")
    entries: dict[str, MemoryEntry] = {}
    for number, fields in enumerate(document["memories"], 1):
        try:
            entry = _entry(fields, now)
        except ValueError as error:
            raise ValueError(f"Memory {number}: {error}.") from None
        if entries.setdefault(entry.id, entry) != entry:
            raise ValueError(f"Memory {number}: an earlier, different memory has the id {entry.id}.")
    return list(entries.values())


def _entry(fields: object, now: float) -> MemoryEntry:
    if not isinstance(fields, dict):
        raise ValueError("it is not an object")
    given = {name: value for name, value in fields.items() if value is not None}
    entry = msgspec.convert({"id": "unset", "created": now, "updated": now, **given}, MemoryEntry)
    if "id" in given:
        return entry
    # Named by content, so that importing a hand-written file twice adds nothing.
    digest = blake3(json.dumps([entry.project, entry.title, entry.text]).encode()).hexdigest(10)
    return msgspec.structs.replace(entry, id="0" + digest)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, value in pairs:
        if name in fields:
            raise ValueError(f"The field {name!r} appears twice in one object.")
        fields[name] = value
    return fields
