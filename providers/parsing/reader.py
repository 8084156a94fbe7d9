"""Read a body into a prompt, at a cost that follows what is new in it.

An agent resends its whole history on every turn. The reader remembers the segments of each history
beside a digest of its bytes. When those bytes come again, it swaps them for one sentinel element and
splits only the rest. The sentinel must then turn up first in the history, which proves that the bytes
stood where they were taken to stand.

Nothing is parsed before it has been measured. A body that is too complex to plan is only skimmed.
"""

import re
from collections.abc import Hashable, Iterator, Mapping
from itertools import islice
from typing import NamedTuple

from blake3 import blake3

from providers.dialect import Dialect
from providers.parsing.segmenter import OverLimit, Segmenter, TooComplex, Unreadable
from providers.prompt import Prompt, Segment, Segments
from providers.util import jsonscan, rawjson
from providers.util.hashing import DIGEST_BYTES, digest_bytes
from providers.util.jsonscan import Buffer
from providers.util.lru import ENTRY_BYTES, Lru

__all__ = ["KnownPrefix", "Reader", "Unreadable", "fields_of"]

MOST_BODY_VALUES = 1 << 21
MOST_HISTORY_PARTS = 1 << 18
MOST_ITEMS = 10_000  # tools, blocks of the instructions, or top-level fields
_LONGEST_NAME = 1000
UNSETTLED = 3  # clients move cache markers among their last messages
TOKENISED_BYTES = 1 << 19  # past this much new text in one request, tokens are counted from samples
_WINDOW = 256
_MOST_PROBES = 12
_HASHER_BYTES = 2000


class _Settled(NamedTuple):
    """The part of a history that is unlikely to change, from just after its opening bracket."""

    segments: list[Segment]
    length: int
    digest: bytes
    hasher: blake3  # as it stood after these bytes, so that only new ones are hashed next time
    slot: Hashable
    values: int  # no fewer than these bytes hold
    parts: int
    overhead: int


class KnownPrefix(NamedTuple):
    """What the reader already knows of a body."""

    start: int
    settled: _Settled | None
    new_bytes: int


class Reader:
    def __init__(self, segmenter: Segmenter, max_bytes: int, max_messages: int) -> None:
        self._segmenter, self._max_messages = segmenter, max_messages
        self._histories: Lru[Hashable, _Settled] = Lru(max_bytes)
        self._room = max_bytes - ENTRY_BYTES

    def find_known_prefix(self, dialect: Dialect, body: bytes, owner: str) -> KnownPrefix:
        opening = re.search(rb'"%s"\s{0,64}:\s{0,64}\[' % dialect.history_key.encode(), body)
        start = opening.end() if opening else len(body)
        for offset in islice(_probes(len(body) - start), _MOST_PROBES):
            settled = self._histories.get(_slot(dialect, owner, body, start, offset))
            if settled and digest_bytes(memoryview(body)[start : start + settled.length]) == settled.digest:
                return KnownPrefix(start, settled, len(body) - settled.length)
        return KnownPrefix(start, None, len(body))

    def read(
        self, dialect: Dialect, body: bytes, owner: str, known_prefix: KnownPrefix | None = None
    ) -> Prompt:
        """Raises `InvalidJson`, `OverLimit`, `RecursionError` for deep nesting, or `Unreadable`."""
        start, settled, new_bytes = known_prefix or self.find_known_prefix(dialect, body, owner)
        if (values := (settled.values if settled else 0) + new_bytes // 2) > MOST_BODY_VALUES:
            values = jsonscan.count_values(body, MOST_BODY_VALUES)
        if values > MOST_BODY_VALUES:
            raise TooComplex
        try:
            rest = settled and _split_rest(dialect, body, start, settled)
            fields, items = rest or _split(dialect, body)
            settled = settled if rest else None
            history = self._history(dialect, settled, items, min(1.0, TOKENISED_BYTES / (new_bytes or 1)))
            prompt = self._prompt(dialect, fields, history)
        except (rawjson.WrongShape, AttributeError, KeyError, TypeError) as error:
            raise Unreadable(type(error).__name__) from None
        self._remember(dialect, owner, body, start, settled, history, values)
        return prompt

    def skim(self, dialect: Dialect, body: bytes) -> Mapping[str, Buffer]:
        """The top-level fields of a body that cannot be read, if it keeps the limits. None is checked."""
        fields = fields_of(body, self._segmenter.max_nesting + 2)  # a message lies two deep
        if (history := fields.get(dialect.history_key, b""))[:1] == b"[":
            self._check_length(sum(1 for _ in islice(jsonscan.children(history), self._max_messages + 1)))
        return fields

    def clear(self) -> None:
        self._histories.clear()

    def _check_length(self, messages: int) -> None:
        if messages > self._max_messages:
            message = f"The request has more than {self._max_messages} messages (`max_messages`)."
            raise OverLimit(message, "too_many_messages")

    def _history(
        self, dialect: Dialect, settled: _Settled | None, items: list[Buffer], share: float
    ) -> list[Segment]:
        history, parts = (settled.segments[:], settled.parts) if settled else ([], 0)
        self._check_length(len(history) + len(items))
        for raw in map(bytes, items):
            if raw[:1] != b"{":
                raise rawjson.WrongShape
            if not jsonscan.is_parsable(raw):
                raise TooComplex
            history.append(self._segmenter.message(dialect, raw, share))
            if (parts := parts + history[-1].parts) > MOST_HISTORY_PARTS:
                raise TooComplex
        return history

    def _prompt(self, dialect: Dialect, fields: dict[str, bytes], history: list[Segment]) -> Prompt:
        segmenter = self._segmenter
        for key, raw in fields.items():
            if key not in dialect.lane_keys and raw[:1] in b"[{":
                segmenter.parse(raw)
        tools = dialect.tool_items(fields)
        preface, system = dialect.system_items(fields)
        opening = dialect.opening_length(history)
        if len(tools) > MOST_ITEMS or len(system) + opening > MOST_ITEMS:
            raise TooComplex
        return Prompt(
            dialect,
            fields,
            Segments([segmenter.tool(dialect, raw) for raw in tools]),
            Segments([segmenter.message(dialect, raw) for raw in system] + history[:opening]),
            Segments(history[opening:]),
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
        values: int,
    ) -> None:
        """Of a history that is too large for the cache, as much as fits."""
        known, end = (len(old.segments), start + old.length) if old else (0, start)
        parts, overhead = (old.parts, old.overhead) if old else (0, _HASHER_BYTES)
        count = known
        for segment in history[known:-UNSETTLED]:
            begin = body.find(b"{", end)
            if not body.startswith(segment.raw, begin) or body[end:begin].strip() != (
                b"," if end > start else b""
            ):
                return  # `start` is some other array of the same name
            if begin + segment.size - start + overhead + segment.overhead > self._room:
                break
            end, parts, overhead = begin + segment.size, parts + segment.parts, overhead + segment.overhead
            count += 1
        if count == known:
            return
        for offset in islice(_probes(end - start), 1):
            slot = _slot(dialect, owner, body, start, offset)
            if old and old.slot != slot:
                self._histories.discard(old.slot)
            hasher = old.hasher.copy() if old else blake3()
            hasher.update(memoryview(body)[start + (old.length if old else 0) : end])
            digest = hasher.digest(DIGEST_BYTES)
            settled = _Settled(history[:count], end - start, digest, hasher, slot, values, parts, overhead)
            self._histories.put(slot, settled, end - start + overhead)


def fields_of(body: bytes, deepest: int | None = None) -> dict[str, Buffer]:
    """The top-level fields of any body, neither copied nor checked."""
    fields: dict[str, Buffer] = {}
    for count, (name, value) in enumerate(rawjson.scan_members(body, deepest)):
        if count >= MOST_ITEMS or len(name) > _LONGEST_NAME:
            message = (
                f"A request may have {MOST_ITEMS} top-level fields, with names of {_LONGEST_NAME} bytes."
            )
            raise OverLimit(message, "too_many_fields")
        fields[rawjson.loads(bytes(name))] = value
    return fields


def _split(dialect: Dialect, body: bytes) -> tuple[dict[str, bytes], list[Buffer]]:
    """A history that is an array is split without first being copied, and left empty among the fields."""
    large, key = len(body) > rawjson.LARGE_BYTES, dialect.history_key
    views = fields_of(body) if large else rawjson.member_views(body)
    is_array = key in views and bytes(memoryview(views[key])[:1]) == b"["
    others = [view for name, view in views.items() if name != key or not is_array]
    if len(views) > MOST_ITEMS or not _are_parsable(others):
        raise TooComplex
    for view in others if large else ():
        rawjson.validate(view)
    fields = {name: b"" if is_array and name == key else bytes(view) for name, view in views.items()}
    return fields, rawjson.element_views(views[key]) if is_array else [*dialect.history_items(fields[key])]


def _are_parsable(values: list[Buffer]) -> bool:
    """Together, since planners read several in one step."""
    size = sum(map(len, values))
    return size <= jsonscan.ALWAYS_PARSABLE_BYTES or (
        size <= jsonscan.MOST_BYTES and jsonscan.is_parsable(b",".join(values))
    )


def _split_rest(
    dialect: Dialect, body: bytes, start: int, settled: _Settled
) -> tuple[dict[str, bytes], list[Buffer]] | None:
    sentinel = b'"prefixd-%s"' % settled.digest.hex().encode()
    end, view = start + settled.length, memoryview(body)
    if body.find(sentinel, 0, start) >= 0 or body.find(sentinel, end) >= 0:
        return None
    fields, items = _split(dialect, b"".join((view[:start], sentinel, view[end:])))
    return (fields, items[1:]) if items and memoryview(items[0]) == sentinel else None


def _probes(length: int) -> Iterator[int]:
    """Falling offsets with four significant bits: a history that grew a little still meets its old one."""
    while length >= _WINDOW:
        shift = length.bit_length() - 4
        length = length >> shift << shift
        yield length
        length -= 1


def _slot(dialect: Dialect, owner: str, body: bytes, start: int, offset: int) -> Hashable:
    return owner, dialect.name, offset, body[start + offset - _WINDOW : start + offset]
