"""Anthropic's citations, which name documents and search results by their positions in the request."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from providers.dialect import EVERY_CITATION, REMOVED, Citable
from providers.dialects.messages.blocks import Block, text_source
from providers.parsing.parts import find
from providers.util import rawjson
from providers.util.loose_json import as_object, as_text
from providers.util.rawjson import Path, dumps

SERIES = {"document": "document_index", "search_result": "search_result_index"}
_LONGEST_NAME = 100


def find_citable(message: Block, parts: Mapping[Path, list[int]]) -> Iterator[Citable]:
    for outer, place in find(message, "content.*"):
        inner = (*find(outer, "content.*", place), *find(outer, "content.content", place))
        for block, path in ((outer, place), *inner):
            if series := SERIES.get(as_text(as_object(block).get("type"))):
                enabled = bool(as_object(block.get("citations")).get("enabled"))
                yield Citable(series, tuple(parts[path]), enabled, _stand_in(block, enabled))


def without_citations(raw: bytes, positions: Collection[str]) -> bytes:
    edits: dict[Path, bytes | None] = {}
    for citations, path in find(rawjson.loads(raw), "content.*.citations"):
        gone = [place for citation, place in find(citations, "*", path) if _names(citation, positions)]
        edits |= dict.fromkeys([path] if gone and len(gone) == len(citations) else gone)
    return rawjson.replaced_all(raw, edits)


def _names(citation: Any, positions: Collection[str]) -> bool:
    named = [f"{series}:{citation[series]}" for series in SERIES.values() if series in as_object(citation)]
    return any(EVERY_CITATION in positions or position in positions for position in named)


def _stand_in(block: Block, enabled: bool) -> str:
    """A request must have citations enabled on all of its documents or on none."""
    empty: Block = {"type": block["type"], "title": as_text(block.get("title"))[:_LONGEST_NAME] or "untitled"}
    if block["type"] == "document":
        empty["source"] = text_source(REMOVED)
    else:
        empty["source"] = as_text(block.get("source"))[:_LONGEST_NAME] or "unknown"
        empty["content"] = [{"type": "text", "text": REMOVED}]
    return dumps(empty | ({"citations": {"enabled": True}} if enabled else {})).decode()
