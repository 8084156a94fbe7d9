"""The types of block in Converse, and the parts that each is read into. A block's only key is its type."""

from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from msgspec.structs import replace

from providers.content import Part, PartKind
from providers.parsing import media
from providers.parsing.parts import (
    Fields,
    Located,
    as_one_block,
    clipped_object,
    find,
    reasoning,
    sealed,
    string,
    unknown,
)
from providers.util.loose_json import as_object, as_text
from providers.util.rawjson import Path, WrongShape, dumps

Block = dict[str, Any]

CACHE_POINT = "cachePoint"

_TEXT_FORMATS = ("txt", "md", "csv", "html")


def type_of(block: Any) -> str:
    """Some SDKs write the other members of the union too, as nulls."""
    if not isinstance(block, dict):
        raise WrongShape("Expected `object`")
    return next((key for key, value in block.items() if value is not None), "")


def is_message(value: Any) -> bool:
    return isinstance(value, dict) and "role" in value


def blocks_in(value: Any) -> list[tuple[Block, Path]]:
    """Of a message, of a block that stands alone, or of a list of one and the markers after it."""
    if isinstance(value, dict) and not is_message(value):
        return [(value, ())]
    blocks, path = (value["content"], ("content",)) if is_message(value) else (value, ())
    if not isinstance(blocks, list):
        raise WrongShape("Expected `array`")
    return [(block, (*path, index)) for index, block in enumerate(blocks)]


def locate_block(block: Block, path: Path, role: object) -> Iterator[Located]:
    match kind := type_of(block):
        case "text":
            if text := string(block["text"]):
                yield Located(Part("text", text), (*path, "text"))
        case "toolUse":
            yield _call(as_object(block[kind]), (*path, kind))
        case "toolResult":
            yield from _result(as_object(block[kind]), (*path, kind), hosted=role == "assistant")
        case "reasoningContent":
            yield Located(_reasoning(as_object(block[kind])))
        case "citationsContent":  # clients often keep only its text
            yield from Fields(("content.*.text",)).locate(block[kind], (*path, kind), Part("text"))
        case "guardContent":
            yield from as_one_block(block, "", _guarded(as_object(block[kind]), path, role))
        case "cachePoint":
            pass
        case _:
            yield from _attachment(block, path, "")


def text_block(text: str) -> bytes:
    return dumps({"text": text})


def text_document(document: Block, text: str) -> Block:
    """The same document with other content. Only one that can be cited is given as plain text."""
    is_cited = as_object(document.get("citations")).get("enabled")
    source = {"text": text} if is_cited else {"bytes": b64encode(text.encode(errors="replace")).decode()}
    return document | {"format": "txt", "source": source}


def _call(call: Block, path: Path) -> Located:
    arguments, ref, name = dumps(call.get("input")).decode(), call.get("toolUseId"), call.get("name")
    part = Part("call", arguments, string(ref), string(name), hosted=call.get("type") == "server_tool_use")
    return Located(part, (*path, "input"), clipped_object)


def _result(result: Block, path: Path, hosted: bool) -> Iterator[Located]:
    failed = result.get("status") == "error"
    like, has_text = Part("result", "", string(result.get("toolUseId")), hosted=hosted, failed=failed), False
    for block, place in find(result, "content.*", path):
        if (kind := type_of(block)) in ("text", "json"):
            has_text = True
            yield Located(replace(like, text=string(block[kind])), place, text_block)
        else:
            yield from _attachment(block, place, like.ref)
    if not has_text:
        yield Located(replace(like, fixed=True), path)


def _reasoning(content: Block) -> Part:
    if redacted := string(content.get("redactedContent")):
        return sealed(reasoning("", redacted), redacted)
    thought = as_object(content.get("reasoningText"))
    return reasoning(string(thought.get("text")), string(thought.get("signature")))


def _guarded(content: Block, path: Path, role: object) -> Iterator[Located]:
    """What a guardrail is to assess. Among the instructions it is no text to rearrange."""
    if image := as_object(content.get("image")):
        yield Located(media.image(_source(image)), path, text_block)
    else:
        like = Part("text" if role else "document")
        yield from Fields(("text.text",)).locate(content, (*path, "guardContent"), like)


def _attachment(block: Block, path: Path, ref: str) -> Iterator[Located]:
    if read := _READERS.get(kind := type_of(block)):
        return as_one_block({kind: block[kind]}, ref, read(as_object(block[kind]), path, ref))
    return as_one_block(block, ref, [unknown(block, ref)._replace(path=path)])


def _image(image: Block, path: Path, ref: str) -> Iterable[Located]:
    return [Located(media.image(_source(image), ref), path, text_block)]


def _recording(kind: PartKind, recording: Block, path: Path, ref: str) -> Iterable[Located]:
    return [Located(media.recording(kind, _source(recording), ref), path, text_block)]


def _document(document: Block, path: Path, ref: str) -> Iterator[Located]:
    """A stub leaves it a document, so that later ones keep their numbers."""
    source, name, path = as_object(document.get("source")), as_text(document.get("name")), (*path, "document")
    like, data = Part("document", "", ref, name), as_text(source.get("bytes"))
    media_type = "text/plain" if document.get("format") in _TEXT_FORMATS else ""
    if source.get("text") or source.get("content"):
        yield from Fields(("text", "content.*.text")).locate(source, (*path, "source"), like)
    elif text := media.text_file(data, ref, name, (*path, "source", "bytes"), media_type):
        yield text
    else:
        part = replace(media.file(_source(document), ref, name), fixed=not source)
        yield Located(part, path, lambda stub: dumps(text_document(document, stub)))
    if document.get("context"):
        yield from Fields(facts=("context",)).locate(document, path, like)


def _search_result(result: Block, path: Path, ref: str) -> Iterator[Located]:
    like = Part("document", "", ref, as_text(result.get("title")))
    return Fields(("content.*.text",), ("source",)).locate(result, (*path, "searchResult"), like)


def _tool_change(change: Block, path: Path, ref: str) -> Iterator[Located]:
    return Fields(facts=("tool",)).locate(change, path, Part("setting"))


def _source(holder: Block) -> str:
    source = as_object(holder.get("source"))
    return as_text(source.get("bytes")) or as_text(as_object(source.get("s3Location")).get("uri"))


_READERS: dict[str, Callable[[Block, Path, str], Iterable[Located]]] = {
    "image": _image,
    "audio": partial(_recording, "audio"),
    "video": partial(_recording, "video"),
    "document": _document,
    "searchResult": _search_result,
    "toolAddition": _tool_change,
    "toolRemoval": _tool_change,
}
