"""Converse's citations, which name documents and search results by their positions in the request."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from providers.dialect import EVERY_CITATION, REMOVED, Citable
from providers.dialects.converse.blocks import Block, text_block, text_document, type_of
from providers.parsing.parts import find
from providers.util import rawjson
from providers.util.loose_json import as_object, as_objects, as_text
from providers.util.rawjson import Path, dumps

SERIES = {"document": "documentIndex", "searchResult": "searchResultIndex"}


def find_citable(message: Block, parts: Mapping[Path, list[int]]) -> Iterator[Citable]:
    for outer, place in find(message, "content.*"):
        for block, path in ((outer, place), *find(outer, "toolResult.content.*", place)):
            if series := SERIES.get(kind := type_of(block)):
                source = as_object(block[kind])
                enabled = bool(as_object(source.get("citations")).get("enabled"))
                yield Citable(series, tuple(parts[path]), enabled, _stand_in(kind, source))


def without_citations(raw: bytes, positions: Collection[str]) -> bytes:
    """A block that is left with none becomes plain text."""
    edits: dict[Path, bytes | None] = {}
    for block, path in find(rawjson.loads(raw), "content.*.citationsContent"):
        citations = list(find(block, "citations.*", path))
        gone = [place for citation, place in citations if _names(citation, positions)]
        if gone and len(gone) == len(citations):
            text = "".join(as_text(piece.get("text")) for piece in as_objects(block.get("content")))
            edits[path[:-1]] = text_block(text if text.strip() else REMOVED)
        else:
            edits |= dict.fromkeys(gone)
    return rawjson.replaced_all(raw, edits)


def _names(citation: Any, positions: Collection[str]) -> bool:
    places = map(as_object, as_object(as_object(citation).get("location")).values())
    named = [f"{series}:{place[series]}" for place in places for series in SERIES.values() if series in place]
    return any(EVERY_CITATION in positions or position in positions for position in named)


def _stand_in(kind: str, source: Block) -> str:
    """It keeps its name, which must be unique, and its leave to be cited, which all or none must have."""
    kept: Block = {key: source[key] for key in ("name", "title", "citations") if key in source}
    if kind == "document":
        return dumps({kind: text_document(kept, REMOVED)}).decode()
    return dumps({kind: kept | {"source": source.get("source"), "content": [{"text": REMOVED}]}}).decode()
