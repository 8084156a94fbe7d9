"""An archived conversation, as a request again or as text to read and search."""

import json
import re

from msgspec import Struct

from providers.dialect import Dialect
from providers.dialects import BY_NAME
from providers.parsing.plain_text import gather_texts
from providers.util import rawjson
from proxy.checkpoints.record import CheckpointRecord

_CONTEXT_CHARS = 60


class Original(Struct):
    """A conversation as the client sent it, read back from the archive."""

    record: CheckpointRecord
    head: bytes
    raw: list[bytes]

    def body(self) -> bytes:
        """A request body in which the head's fields and every message keep their bytes."""
        fields = self._dialect.model_fields(self.record.model) | rawjson.members(self.head)
        key = self._dialect.history_key
        leading = rawjson.elements(fields.pop(key, b"[]"))
        return rawjson.obj(fields | {key: rawjson.array([*leading, *self.raw])})

    def instructions(self) -> list[str]:
        """Their texts: the request's own field, then the messages that lead the history."""
        head = rawjson.members(self.head)
        own = [json.loads(item) for items in self._dialect.system_items(head) for item in items]
        places = (own, *json.loads(head.get(self._dialect.history_key, b"[]")))
        return ["\n".join(gather_texts(place)) for place in places if place]

    @property
    def _dialect(self) -> Dialect:
        return BY_NAME[self.record.dialect]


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
    message = json.loads(raw)
    role = (message.get("role") or message.get("type")) if isinstance(message, dict) else None
    return str(role or "user"), "\n".join(gather_texts(message))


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
