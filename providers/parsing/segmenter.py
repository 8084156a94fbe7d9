"""Turn raw JSON into segments. Bytes that were seen before are not parsed or counted again."""

import sys
from collections.abc import Callable, Hashable
from typing import Any

from msgspec.structs import replace

from providers.content import MEDIA, Part
from providers.dialect import Dialect
from providers.parsing.tokens import TokenCounter
from providers.prompt import Inserted, Segment
from providers.util import rawjson
from providers.util.hashing import digest, digest_bytes
from providers.util.jsonscan import is_parsable
from providers.util.lru import Lru

FRAMING_TOKENS = 4  # what a provider wraps around each message or tool
MOST_PARTS = 20_000  # texts, images, calls and results in one message
_SEGMENT_BYTES, _IMAGE_BYTES = 360, 100


class OverLimit(ValueError):
    """The request is past a stated limit."""

    def __init__(self, message: str, code: str) -> None:
        super().__init__(message)
        self.code = code


class Unreadable(ValueError):
    """JSON that is not a request as we know one. The provider may know better."""


class TooComplex(Unreadable):
    """A request that would take too much memory or time to plan."""


class Segmenter:
    def __init__(self, counter: TokenCounter, max_bytes: int, max_nesting: int) -> None:
        self._counter, self.max_nesting = counter, max_nesting
        self._known: Lru[Hashable, Segment] = Lru(max_bytes // 2)  # without their text
        self._built: Lru[Hashable, Segment] = Lru(max_bytes // 2)

    @property
    def has_vocabulary(self) -> bool:
        """Without one, even text is only estimated, from its bytes."""
        return self._counter.encode is not None

    def message(self, dialect: Dialect, raw: bytes, share: float = 1.0) -> Segment:
        """A message or a piece of the instructions. `share` is how much of its text to tokenise."""
        key = digest_bytes(raw)
        known = self._known.get((dialect.name, key))
        if known is None:
            known = self._message(dialect, raw, key, share)
            self._known.put((dialect.name, key), known, known.overhead)
        return replace(known, raw=raw)

    def tool(self, dialect: Dialect, raw: bytes) -> Segment:
        key = digest_bytes(raw)
        known = self._known.get((dialect.name, key, "tool"))
        if known is None:
            known = self._tool(dialect, raw, key)
            self._known.put((dialect.name, key, "tool"), known, known.overhead)
        return replace(known, raw=raw)

    def build(
        self, dialect: Dialect, recipe: Hashable, make: Callable[[], bytes], ours: Inserted = ""
    ) -> Segment:
        """An edited or inserted message. Every turn repeats it, so it is built once for its `recipe`."""
        segment = self._built.get((dialect.name, recipe))
        if segment is None:
            segment = replace(self.message(dialect, make()), ours=ours)
            self._built.put((dialect.name, recipe), segment, 2 * segment.size + segment.overhead)
        return segment

    def parse(self, raw: bytes) -> Any:
        value = rawjson.loads(raw)
        limit = self.max_nesting
        if raw.count(b"[") + raw.count(b"{") > limit and rawjson.deeper_than(value, limit):
            raise RecursionError
        return value

    def clear(self) -> None:
        self._known.clear()
        self._built.clear()

    def _message(self, dialect: Dialect, raw: bytes, key: bytes, share: float) -> Segment:
        value = self.parse(raw)
        role = dialect.role(value)
        located = dialect.numbered(value, MOST_PARTS + 1)
        speaker, marks = dialect.speaker(value), tuple(ttl for _, ttl in dialect.markers(value))
        markable = dialect.mark_path(value) is not None
        lasting, remote = dialect.is_lasting(value), dialect.is_remote(value)
        del value  # a call's arguments are about to be parsed again
        if len(located) > MOST_PARTS:
            raise TooComplex
        parts = [each.part for each in located]
        blocks = [each.identity or each.part for each in located if not each.inner]
        kinds = [block.kind for block in blocks]
        summary = max((at for at, part in enumerate(parts) if part.kind == "summary"), default=None)
        tokens, guessed, unmeasured = self._count(parts[summary:], share)
        calls, results = _refs(parts, "call"), _refs(parts, "result")
        hosted_calls, hosted_results = _refs(parts, "call", True), _refs(parts, "result", True)
        images = tuple(part.image for part in parts[summary:] if part.image)
        return Segment(
            raw=b"",
            key=key,
            digest=digest(role + speaker, *(field for block in blocks for field in _identity(block))),
            size=len(raw),
            tokens=tokens + FRAMING_TOKENS,
            guessed=guessed,
            unmeasured=unmeasured,
            images=images,
            parts=len(parts),
            overhead=_overhead(*calls, *results, *hosted_calls, *hosted_results, *marks)
            + _IMAGE_BYTES * len(images),
            role=role,
            calls=calls,
            results=results,
            hosted_calls=hosted_calls,
            hosted_results=hosted_results,
            reasoning=any(part.kind == "reasoning" and part.ref for part in parts),
            summary=summary is not None,
            marks=marks,
            markable=markable,
            positions=sum(kind not in ("call", "result") for kind in kinds)
            + ("call" in kinds or "result" in kinds)
            + any(each.inner and each.part.kind == "reasoning" for each in located),
            lasting=lasting,
            remote=remote,
        )

    def _count(self, parts: list[Part], share: float) -> tuple[int, int, int]:
        """All the tokens, those that are guessed, and those of them that stand for attachments."""
        tokens = guessed = unmeasured = 0
        for part in parts:
            count = part.tokens or self._counter.count(part.name + part.text, share)
            tokens += count
            if part.guessed:
                guessed += count
                unmeasured += count if part.kind in MEDIA or part.kind == "other" else 0
        return tokens, guessed, unmeasured

    def _tool(self, dialect: Dialect, raw: bytes, key: bytes) -> Segment:
        value = self.parse(raw)
        name, definition, function, deferred = dialect.read_tool(value)
        text, marks = rawjson.dumps(definition), tuple(ttl for _, ttl in dialect.markers(value))
        return Segment(
            raw=b"",
            key=key,
            digest=digest_bytes(text),
            size=len(raw),
            tokens=self._counter.count(text.decode()) + FRAMING_TOKENS,
            overhead=_overhead(name, *marks),
            marks=marks,
            markable=dialect.tools_take_markers and not deferred,
            name=name,
            meaning=digest_bytes(rawjson.dumps(definition, sort_keys=True)),
            function=function,
            deferred=deferred,
        )


def _refs(parts: list[Part], kind: str, hosted: bool = False) -> tuple[str, ...]:
    return tuple(dict.fromkeys(part.ref for part in parts if part.kind == kind and part.hosted == hosted))


def _overhead(*strings: str) -> int:
    return _SEGMENT_BYTES + sum(map(sys.getsizeof, strings))


def _identity(part: Part) -> tuple[str | bytes, ...]:
    if part.kind == "reasoning":
        return (part.kind, part.ref) if part.ref else ()
    return part.kind, part.ref, part.name, _canonical(part.text) if part.kind == "call" else part.text


def _canonical(arguments: str) -> str | bytes:
    """Many clients parse a call's arguments and serialise them again in their own way."""
    raw = arguments.encode("utf-8", "surrogatepass")
    if not is_parsable(raw):
        raise TooComplex
    try:
        return rawjson.dumps(rawjson.loads(raw), sort_keys=True)
    except (ValueError, RecursionError):
        return arguments
