"""Read a body into a prompt, at a cost that follows what is new in it.

An agent resends its whole history on every turn. The reader remembers the segments of each history
beside a digest of its bytes. When those bytes come again, it swaps them for one sentinel element and
splits only the rest. The sentinel must then turn up first in the history, which proves that the bytes
stood where they were taken to stand.
"""

import re
from collections.abc import Callable, Hashable, Iterator
from itertools import islice
from typing import NamedTuple

from blake3 import blake3

from providers import rawjson
from providers.dialect import Dialect
from providers.hashing import DIGEST_BYTES, digest_bytes
from providers.lru import Lru
from providers.prompt import Prompt, Run, Segment
from providers.segments import OverLimit, Segmenter

UNSETTLED = 3  # clients move cache markers among their last messages
TOKENISED_BYTES = 1 << 19  # past this much new text in one request, tokens are counted from samples
_WINDOW = 256
_MOST_PROBES = 12
_SEGMENT_BYTES, _HASHER_BYTES = 250, 2000


class Unreadable(ValueError):
    """JSON that is not a request as we know one. The provider may know better."""


class _Settled(NamedTuple):
    """The part of a history that is unlikely to change, from just after its opening bracket."""

    segments: list[Segment]
    length: int
    digest: bytes
    hasher: blake3  # as it stood after these bytes, so that only new ones are hashed next time
    slot: Hashable


class Sighting(NamedTuple):
    """What the reader already knows of a body."""

    start: int
    settled: _Settled | None
    new_bytes: int


def _go_on() -> None:
    pass


class Reader:
    """Each of the two passes over a large new body holds the interpreter's lock. `pause` comes between."""

    def __init__(
        self, segmenter: Segmenter, max_bytes: int, max_messages: int, pause: Callable[[], None] = _go_on
    ) -> None:
        self._pause = pause
        self._segmenter, self._max_messages = segmenter, max_messages
        self._histories: Lru[Hashable, _Settled] = Lru(max_bytes)

    def sight(self, dialect: Dialect, body: bytes, owner: str) -> Sighting:
        opening = re.search(rb'"%s"\s{0,64}:\s{0,64}\[' % dialect.history_key.encode(), body)
        start = opening.end() if opening else len(body)
        for offset in islice(_probes(len(body) - start), _MOST_PROBES):
            settled = self._histories.get(_slot(dialect, owner, body, start, offset))
            if settled and digest_bytes(memoryview(body)[start : start + settled.length]) == settled.digest:
                return Sighting(start, settled, len(body) - settled.length)
        return Sighting(start, None, len(body))

    def read(self, dialect: Dialect, body: bytes, owner: str, sighting: Sighting | None = None) -> Prompt:
        """Raises `InvalidJson`, `OverLimit`, `RecursionError` for deep nesting, or `Unreadable`."""
        start, settled, new_bytes = sighting or self.sight(dialect, body, owner)
        try:
            rest = settled and _split_rest(dialect, body, start, settled)
            fields, items = rest or _split(
                dialect, body, self._pause if len(body) > rawjson.LARGE_BYTES else _go_on
            )
            settled = settled if rest else None
            known = settled.segments if settled else []
            if len(known) + len(items) > self._max_messages:
                raise OverLimit(f"The request has more than {self._max_messages} messages (`max_messages`).")
            share = min(1.0, TOKENISED_BYTES / (new_bytes or 1))
            history = known + [self._message(dialect, raw, share) for raw in items]
            prompt = self._prompt(dialect, fields, history)
        except (rawjson.WrongShape, AttributeError, KeyError, TypeError) as error:
            raise Unreadable(type(error).__name__) from None
        self._remember(dialect, owner, body, start, settled, history)
        return prompt

    def clear(self) -> None:
        self._histories.clear()

    def _message(self, dialect: Dialect, raw: bytes, share: float) -> Segment:
        if raw[:1] != b"{":
            raise rawjson.WrongShape
        return self._segmenter.message(dialect, raw, share)

    def _prompt(self, dialect: Dialect, fields: dict[str, bytes], history: list[Segment]) -> Prompt:
        segmenter = self._segmenter
        for key, raw in fields.items():
            if key not in dialect.lane_keys and raw[:1] in b"[{":
                segmenter.parse(raw)
        tools = fields.get("tools", b"null")
        preface, system = dialect.system_items(fields)
        opening = dialect.opening_length(history)
        return Prompt(
            dialect,
            fields,
            Run(
                [] if tools == b"null" else [segmenter.tool(dialect, raw) for raw in rawjson.elements(tools)]
            ),
            Run([segmenter.message(dialect, raw) for raw in system] + history[:opening]),
            Run(history[opening:]),
            tuple(segmenter.message(dialect, raw) for raw in preface),
        )

    def _remember(
        self,
        dialect: Dialect,
        owner: str,
        body: bytes,
        start: int,
        old: _Settled | None,
        history: list[Segment],
    ) -> None:
        segments = history[:-UNSETTLED]
        count, end = (len(old.segments), start + old.length) if old else (0, start)
        if len(segments) <= count:
            return
        for segment in segments[count:]:
            begin = body.find(b"{", end)
            if not body.startswith(segment.raw, begin) or body[end:begin].strip() != (
                b"," if end > start else b""
            ):
                return  # `start` is some other array of the same name
            end = begin + segment.size
        for offset in islice(_probes(end - start), 1):
            slot = _slot(dialect, owner, body, start, offset)
            if old and old.slot != slot:
                self._histories.discard(old.slot)
            hasher = old.hasher.copy() if old else blake3()
            hasher.update(memoryview(body)[start + (old.length if old else 0) : end])
            settled = _Settled(segments, end - start, hasher.digest(DIGEST_BYTES), hasher, slot)
            self._histories.put(slot, settled, end - start + len(segments) * _SEGMENT_BYTES + _HASHER_BYTES)


def _split(
    dialect: Dialect, body: bytes, pause: Callable[[], None] = _go_on
) -> tuple[dict[str, bytes], list[bytes]]:
    fields, items = rawjson.members_and_elements(body, dialect.history_key, pause)
    return fields, dialect.history_items(fields[dialect.history_key]) if items is None else items


def _split_rest(
    dialect: Dialect, body: bytes, start: int, settled: _Settled
) -> tuple[dict[str, bytes], list[bytes]] | None:
    sentinel = b'"prefixd-%s"' % settled.digest.hex().encode()
    head, tail = body[:start], body[start + settled.length :]
    if sentinel in head or sentinel in tail:
        return None
    fields, items = _split(dialect, head + sentinel + tail)
    return (fields, items[1:]) if items[:1] == [sentinel] else None


def _probes(length: int) -> Iterator[int]:
    """Falling offsets with four significant bits: a history that grew a little still meets its old one."""
    while length >= _WINDOW:
        shift = length.bit_length() - 4
        length = length >> shift << shift
        yield length
        length -= 1


def _slot(dialect: Dialect, owner: str, body: bytes, start: int, offset: int) -> Hashable:
    return owner, dialect.name, offset, body[start + offset - _WINDOW : start + offset]
