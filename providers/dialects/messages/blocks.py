"""The types of block in Anthropic's messages, and the parts that each is read into."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from msgspec.structs import replace

from providers.content import Part
from providers.parsing import media
from providers.parsing.parts import (
    Fields,
    Located,
    as_one_block,
    clipped_object,
    find,
    ids,
    reasoning,
    sealed,
    string,
    unknown,
)
from providers.util.loose_json import as_object, as_text
from providers.util.rawjson import Path, dumps

Block = dict[str, Any]

THINKING = ("thinking", "redacted_thinking")
SERVER_CALLS = ("server_tool_use", "mcp_tool_use")

_ERROR = ("content.error_code", "content.error_message")
_PRINTED = ("content.stdout", "content.stderr")


def locate_content(content: Any, path: Path, result: Part | None = None) -> Iterator[Located]:
    """With `result`, the content is a tool's, and its texts are parts like that one."""
    if isinstance(content, list):
        for index, block in enumerate(content):
            yield from locate_block(block, (*path, index), result)
    elif content:
        yield Located(
            replace(result, text=string(content)) if result else Part("text", string(content)), path
        )


def locate_block(block: Any, path: Path, result: Part | None = None) -> Iterator[Located]:
    ref = result.ref if result else ""
    match kind := block.get("type"):
        case "text":
            yield from locate_content(string(block.get("text")), (*path, "text"), result)
        case "tool_use":
            yield _call(block, path)
        case "tool_result":
            yield from _result(block, path)
        case "thinking" | "redacted_thinking":
            yield Located(thinking(block))
        case "image":
            yield media.image_block(_source(block), ref, "", path, _text_block)
        case _:
            yield from as_one_block(block, ref, _READERS.get(as_text(kind), _unknown)(block, path, ref))


def thinking(block: Block) -> Part:
    part = reasoning(string(block.get("thinking")), string(block.get("signature") or block.get("data")))
    return sealed(part, block.get("data")) if block.get("data") else part


def text_source(text: str) -> Block:
    return {"type": "text", "media_type": "text/plain", "data": text}


def _call(block: Block, path: Path, hosted: bool = False) -> Located:
    arguments, ref, name = (
        dumps(block.get("input")).decode(),
        string(block.get("id")),
        string(block.get("name")),
    )
    part = Part("call", arguments, ref, name, hosted=hosted, needs=_caller(block))
    return Located(part, (*path, "input"), clipped_object)


def _result(block: Block, path: Path) -> Iterator[Located]:
    status = block.get("status")
    failed = bool(block.get("is_error")) or status == "failed"
    like = Part("result", "", string(block.get("tool_use_id")), failed=failed, background=status == "running")
    has_text = False
    for located in locate_content(block.get("content"), (*path, "content"), like):
        has_text = has_text or (not located.inner and (located.identity or located.part).kind == "result")
        yield located
    if not has_text:
        yield Located(like, (*path, "content"))


def _server_call(block: Block, path: Path, ref: str) -> Iterable[Located]:
    return [_call(block, path, hosted=True)]


def _server_result(fields: Fields, block: Block, path: Path, ref: str) -> Iterator[Located]:
    return fields.locate(block, path, _like_server_result(block))


def _like_server_result(block: Block) -> Part:
    failed = bool(block.get("is_error") or as_object(block.get("content")).get("error_code"))
    return Part(
        "result", "", string(block.get("tool_use_id")), hosted=True, failed=failed, needs=_caller(block)
    )


def _mcp_result(block: Block, path: Path, ref: str) -> Iterator[Located]:
    like = _like_server_result(block)
    yield Located(replace(like, fixed=True))
    yield from _texts_and_images(block.get("content"), (*path, "content"), like)


def _fetched(block: Block, path: Path, ref: str) -> Iterator[Located]:
    like = _like_server_result(block)
    yield from Fields(facts=("content.url", *_ERROR)).locate(block, path, like)
    for document, place in find(block, "content.content", path):
        yield from _document(as_object(document), place, like.ref)


def _viewed(block: Block, path: Path, ref: str) -> Iterator[Located]:
    """The text editor shows a picture or a PDF in base64, where it would show text."""
    like, content = _like_server_result(block), as_object(block.get("content"))
    if (kind := content.get("file_type")) not in ("image", "pdf"):
        yield from Fields(("content.content", "content.lines.*"), _ERROR).locate(block, path, like)
        return
    read = media.image if kind == "image" else media.file
    yield Located(replace(like, fixed=True))
    yield Located(replace(read(string(content.get("content")), like.ref), fixed=True))


def _found_tools(block: Block, path: Path, ref: str) -> Iterator[Located]:
    like = _like_server_result(block)
    yield from Fields(facts=_ERROR).locate(block, path, like)
    for reference, place in find(block, "content.tool_references.*", path):
        yield from _tool_reference(as_object(reference), place, like.ref)


def _tool_reference(block: Block, path: Path, ref: str) -> Iterable[Located]:
    name = as_text(block.get("tool_name"))
    return [Located(Part("tools", name, ref, fixed=True, provides=ids(name)))]


def _tool_listing(block: Block, path: Path, ref: str) -> Iterable[Located]:
    names = ids(*(name for name, _ in find(block, "tools.*.name")))
    return Fields(facts=("tools",)).locate(block, path, Part("tools", provides=names))


def _document(block: Block, path: Path, ref: str) -> Iterator[Located]:
    """A stub takes the place of its source only, so that later documents keep their numbers."""
    source, title = as_object(block.get("source")), as_text(block.get("title"))
    like = Part("document", "", ref, title)
    if source.get("type") == "text":
        yield from Fields(("data",)).locate(source, (*path, "source"), like)
    elif source.get("type") == "content":
        yield from _texts_and_images(source.get("content"), (*path, "source", "content"), like)
    else:
        part = replace(media.file(_source(block), ref, title), fixed=not source)
        yield Located(part, (*path, "source"), lambda text: dumps(text_source(text)))
    if block.get("context"):
        yield from Fields(("context",)).locate(block, path, like)


def _search_result(block: Block, path: Path, ref: str) -> Iterator[Located]:
    like = Part("document", "", ref, as_text(block.get("title")))
    return Fields(("content.*.text",), ("source",)).locate(block, path, like)


def _texts_and_images(content: Any, path: Path, like: Part) -> Iterator[Located]:
    if isinstance(content, str):
        yield Located(replace(like, text=content), path)
    for block, place in find(content, "*", path):
        if as_object(block).get("type") == "image":
            yield Located(media.image(_source(block), like.ref), place, _text_block)
        else:
            yield from Fields(("text",)).locate(block, place, like)


def _upload(block: Block, path: Path, ref: str) -> Iterable[Located]:
    """The file goes to the container. Only its name is in the prompt."""
    return [Located(Part("file", "", ref, as_text(block.get("file_id")), fixed=True))]


def _compaction(block: Block, path: Path, ref: str) -> Iterable[Located]:
    """One without content has failed, and the provider ignores it."""
    content = as_text(block.get("content"))
    return [Located(Part("summary" if content else "setting", content, fixed=True))]


def _read_whole(like: Part, *facts: str) -> Callable[[Block, Path, str], Iterable[Located]]:
    return lambda block, path, ref: Fields(facts=facts).locate(block, path, replace(like, ref=ref))


def _unknown(block: Block, path: Path, ref: str) -> Iterable[Located]:
    return [unknown(block, ref, block.get("id"), block.get("tool_use_id"))]


def _source(block: Block) -> str:
    source = as_object(block.get("source"))
    return string(source.get("data") or source.get("url") or source.get("file_id"))


def _caller(block: Block) -> tuple[str, ...]:
    """Code that the provider runs can call other tools."""
    return ids(as_object(block.get("caller")).get("tool_id")) if "caller" in block else ()


def _text_block(text: str) -> bytes:
    return dumps({"type": "text", "text": text})


_READERS: dict[str, Callable[[Block, Path, str], Iterable[Located]]] = {
    "document": _document,
    "search_result": _search_result,
    "container_upload": _upload,
    "server_tool_use": _server_call,
    "mcp_tool_use": _server_call,
    "mcp_tool_result": _mcp_result,
    "web_search_tool_result": partial(
        _server_result,
        Fields((), ("content.*.title", "content.*.url", *_ERROR), ("content.*.encrypted_content",)),
    ),
    "web_fetch_tool_result": _fetched,
    "advisor_tool_result": partial(
        _server_result, Fields(("content.text",), _ERROR, ("content.encrypted_content",))
    ),
    "code_execution_tool_result": partial(
        _server_result, Fields(_PRINTED, _ERROR, ("content.encrypted_stdout",))
    ),
    "bash_code_execution_tool_result": partial(_server_result, Fields(_PRINTED, _ERROR)),
    "text_editor_code_execution_tool_result": _viewed,
    "tool_search_tool_result": _found_tools,
    "tool_reference": _tool_reference,
    "mcp_tool_listing": _tool_listing,
    "browser_state": _read_whole(Part("document"), "tabs", "state_changes"),
    "compaction": _compaction,
    "tool_addition": _read_whole(Part("setting"), "tool"),
    "tool_removal": _read_whole(Part("setting"), "tool"),
    "fallback": _read_whole(Part("setting")),
}
