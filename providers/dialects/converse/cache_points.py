"""Converse's cache markers, which are elements of their own in a list of tools or of blocks.

Outside a message each block is a segment. A marker has no content and must not count as one, so a marked
segment is a list: the block, and then its marker.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from providers.dialects.converse.blocks import CACHE_POINT, Block, blocks_in, is_message, type_of
from providers.util import rawjson
from providers.util.loose_json import as_object, as_text
from providers.util.rawjson import Path, dumps

# One is refused after reasoning, and may be after a document or a recording.
_MARKABLE = ("text", "image", "toolUse", "toolResult", "searchResult", "guardContent", "toolSpec")


def is_cache_point(raw: bytes) -> bool:
    return b'"cachePoint"' in raw and type_of(rawjson.loads(raw)) == CACHE_POINT


def group(elements: Iterable[bytes]) -> list[bytes]:
    """The segments of a list of tools or instructions."""
    groups: list[list[bytes]] = []
    for raw in elements:
        if raw[:1] != b"{":
            raise rawjson.WrongShape("Expected `object`")
        if groups and is_cache_point(raw):
            groups[-1].append(raw)
        else:
            groups.append([raw])
    return [rawjson.array(each) if each[1:] else each[0] for each in groups]


def ungroup(segments: Iterable[bytes]) -> list[bytes]:
    return [each for raw in segments for each in (rawjson.elements(raw) if raw[:1] == b"[" else (raw,))]


def find_markers(value: Any) -> Iterator[tuple[Path, str]]:
    """The block that each follows, and its lifetime."""
    before: Path = (CACHE_POINT,)  # one that opens its list follows nothing
    for block, path in blocks_in(value):
        if type_of(block) == CACHE_POINT:
            yield before, as_text(as_object(block[CACHE_POINT]).get("ttl"))
        else:
            before = path


def last_markable(value: Any) -> Path | None:
    content = (each for each in reversed(blocks_in(value)) if type_of(each[0]) != CACHE_POINT)
    block, path = next(content, ({}, ()))
    return path if _takes_marker(block) else None


def mark_after(raw: bytes, inside: Path, ttl: str) -> bytes:
    """With a marker after the block that holds `inside`, unless it has one or can take none."""
    value = rawjson.loads(raw)
    blocks = blocks_in(value)
    index = next(at for at, (_, path) in enumerate(blocks) if inside[: len(path)] == path)
    is_marked = any(type_of(block) == CACHE_POINT for block, _ in blocks[index + 1 : index + 2])
    if is_marked or not _takes_marker(blocks[index][0]):
        return raw
    elements = rawjson.elements(rawjson.at(raw, ("content",))) if is_message(value) else ungroup([raw])
    elements.insert(index + 1, dumps({CACHE_POINT: {"type": "default"} | ({"ttl": ttl} if ttl else {})}))
    return rawjson.replaced(raw, ("content",) if is_message(value) else (), rawjson.array(elements))


def set_lifetime(raw: bytes, ttl: str) -> bytes:
    points = (path for block, path in blocks_in(rawjson.loads(raw)) if as_object(block.get(CACHE_POINT)))
    return rawjson.replaced_all(raw, {(*path, CACHE_POINT, "ttl"): dumps(ttl) for path in points})


def _takes_marker(block: Block) -> bool:
    kind = type_of(block)
    return kind in _MARKABLE and (kind != "text" or bool(as_text(block[kind]).strip()))
