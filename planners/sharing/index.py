"""The index of shared text: what is stored of a text, and how a request's text compares with others.

A text is stored as a *sketch*, which holds hashes of its lines and of its prefixes, and no text. It is
filed under a few of its lines, so a request finds the recent texts that resemble its own by keys that it
can work out beforehand.
"""

from array import array
from collections.abc import Iterable, Sequence
from typing import NamedTuple
from zlib import crc32

from msgspec import Struct

from planners.sharing.text import Text

SKETCH_VERSION = 1
NEIGHBOURS = 6  # sketches kept in one bucket, and compared with one text
_BUCKETS = 2048  # for each tenant, which bounds the index
_HEAD, _TAIL, _BETWEEN = 512, 256, 128  # lines of a long text that are kept


class Sketch(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """One text, as the index knows it."""

    version: int
    scope: int  # all that precedes the text in its prompt, and the model
    text: int
    time: float
    lines: bytes
    prefixes: bytes
    values: bytes = b""  # of its slots, to which the other hashes are blind
    splits: tuple[int, ...] = ()  # the prefixes after which it was split
    constant: tuple[int, ...] = ()  # the blocks that stayed, if it was rearranged


class Overlap(NamedTuple):
    """What a request's text has in common with another."""

    sketch: Sketch
    prefix: int  # leading lines
    lines: frozenset[int]
    tokens: float  # in all the lines that both have


class Sharing(NamedTuple):
    """A request's text, beside the recent ones that resemble it."""

    text: Text
    scope: int
    same: Sketch | None  # the very same text
    others: list[Overlap]  # newest first


def buckets(text: Text, scope: int) -> set[int]:
    return {crc32(anchor.to_bytes(4), scope) % _BUCKETS for anchor in text.anchors}


def compare(text: Text, scope: int, found: Iterable[Sketch]) -> Sharing:
    by_age = sorted((sketch for sketch in found if sketch.scope == scope), key=lambda sketch: sketch.time)
    sketches = {sketch.text: sketch for sketch in by_age}
    same = sketches.pop(text.prefixes[-1], None)
    overlaps = [_overlap(text, sketch) for sketch in reversed(sketches.values())]
    return Sharing(text, scope, same, sorted((o for o in overlaps if o.tokens), key=lambda o: -o.sketch.time))


def make_sketch(sharing: Sharing, now: float, **fields: object) -> Sketch:
    text = sharing.text
    kept = _sample(text.written)
    return Sketch(
        version=SKETCH_VERSION,
        scope=sharing.scope,
        text=text.prefixes[-1],
        time=now,
        lines=_pack(text.ids[number] for number in kept),
        prefixes=_pack(text.prefixes[number] for number in kept),
        **fields,  # type: ignore[arg-type]
    )


def is_complete(text: Text) -> bool:
    """Whether a sketch of this text would name every line."""
    return len(text.written) <= _HEAD + _TAIL + _BETWEEN


def _overlap(text: Text, sketch: Sketch) -> Overlap:
    lines, prefixes = _unpack(sketch.lines), _unpack(sketch.prefixes)
    prefix = next((number + 1 for number in reversed(text.written) if text.prefixes[number] in prefixes), 0)
    later = sum(
        text.tokens[number] for number in text.written if number >= prefix and text.ids[number] in lines
    )
    return Overlap(sketch, prefix, lines, text.tokens_before[prefix] + later)


def _sample(numbers: list[int]) -> Sequence[int]:
    """Templates vary near either end, so the middle of a long text is only sampled."""
    middle = numbers[_HEAD:-_TAIL]
    return [*numbers[:_HEAD], *middle[:: len(middle) // (_BETWEEN + 1) + 1], *numbers[_HEAD:][-_TAIL:]]


def _pack(hashes: Iterable[int]) -> bytes:
    return array("I", hashes).tobytes()


def _unpack(packed: bytes) -> frozenset[int]:
    return frozenset(array("I", packed))
