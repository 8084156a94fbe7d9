"""An archived conversation, as a request again or as text to read and search."""

import json
import re
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from providers.util import rawjson
from proxy.checkpoints.record import CheckpointRecord

_NOT_TEXT = {"type", "role", "id", "status", "cache_control", "signature", "encrypted_content"}
_ENCODED = re.compile(r"(data:[\w/+.-]+;base64,)?[A-Za-z0-9+/=]{1024,}")
_CONTEXT_CHARS = 60


class Original(Struct):
    """A conversation as the client sent it, read back from the archive."""

    record: CheckpointRecord
    head: bytes
    raw: list[bytes]

    def body(self) -> bytes:
        """A request body in which the head's fields and every message keep their bytes."""
        fields = {"model": rawjson.dumps(self.record.model)} | rawjson.members(self.head)
        leading = rawjson.elements(fields.pop(self._history_key, b"[]"))
        return rawjson.obj(fields | {self._history_key: rawjson.array([*leading, *self.raw])})

    def instructions(self) -> list[str]:
        """Their texts: the request's own field, then the messages that lead the history."""
        head = json.loads(self.head)
        places = (head.get("system"), head.get("instructions"), *head.get(self._history_key, ()))
        return ["\n".join(_texts(place)) for place in places if place]

    @property
    def _history_key(self) -> str:
        return "input" if self.record.dialect == "responses" else "messages"


class Hit(Struct):
    """An archived message that holds a searched phrase."""

    record: CheckpointRecord
    index: int
    role: str
    excerpt: str

    def describe(self) -> dict[str, object]:
        record = self.record
        origin = {"checkpoint": record.id, "tenant": record.tenant, "conversation": record.conversation}
        return {**origin, "index": self.index, "role": self.role, "excerpt": self.excerpt}


def role_and_text(raw: bytes) -> tuple[str, str]:
    """Works on any dialect by gathering the strings that are not bookkeeping."""
    message = json.loads(raw)
    role = (message.get("role") or message.get("type")) if isinstance(message, dict) else None
    return str(role or "user"), "\n".join(_texts(message))


def find(record: CheckpointRecord, raw: list[bytes], phrase: str) -> list[Hit]:
    """`raw` holds the messages from the record's `start`. Case and the kind of white space are ignored."""
    pattern = re.compile(r"\s+".join(map(re.escape, phrase.split())), re.IGNORECASE)
    hits = []
    for index, message in enumerate(raw, record.start):
        role, text = role_and_text(message)
        if match := pattern.search(text):
            excerpt = text[max(match.start() - _CONTEXT_CHARS, 0) : match.end() + _CONTEXT_CHARS]
            hits.append(Hit(record, index, role, " ".join(excerpt.split())))
    return hits


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        for name, item in value.items():
            if name == "input" and isinstance(item, dict):  # a tool's arguments, whatever their names
                yield json.dumps(item, ensure_ascii=False)
            elif name not in _NOT_TEXT:
                yield from _texts(item)
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item)
    elif isinstance(value, str) and value:
        yield f"({len(value):,} characters of base64)" if _ENCODED.fullmatch(value) else value
