"""Content parts, which Chat Completions and Responses spell nearly alike."""

from collections.abc import Iterator, Sequence
from typing import Any

from providers.content import Part
from providers.parsing import media
from providers.parsing.parts import (
    Fields,
    Located,
    Writer,
    as_one_block,
    find,
    ids,
    reasoning,
    string,
    unknown,
)
from providers.prompt import Prompt
from providers.util.loose_json import as_count, as_object, as_text
from providers.util.rawjson import Path, dumps

_TEXT_TYPES = ("text", "input_text", "output_text")
_MARKABLE_TYPES = ("text", "input_text", "image_url", "input_image", "file", "input_file", "input_audio")
_PCM_SAMPLE_BYTES = 2


def locate_content(content: Any, path: Path, stub: Writer, call_id: str | None = None) -> Iterator[Located]:
    """`stub` writes a text part. With `call_id`, the content is that call's result."""
    if isinstance(content, list) and content:
        has_result = False
        for index, block in enumerate(content):
            for located in _part(block, (*path, index), stub, call_id):
                has_result = has_result or located.part.kind == "result"
                yield located
        if call_id is not None and not has_result:
            yield Located(Part("result", "", call_id), path)
    elif call_id is not None:
        yield Located(Part("result", string(content or None), call_id), path)
    elif content:
        yield Located(Part("text", string(content)), path)


def text_writer(text_type: str) -> Writer:
    return lambda text: dumps({"type": text_type, "text": text})


def clipped_arguments(text: str) -> bytes:
    """Servers parse a call's arguments, so what stands for them must be JSON too."""
    return dumps(dumps({"clipped": text}).decode())


def content_mark_path(content: Any, path: Path) -> Path | None:
    if isinstance(content, str):
        return path if content.strip() else None
    last = content[-1] if isinstance(content, list) and content else None
    if isinstance(last, dict) and last.get("type") in _MARKABLE_TYPES and last.get("text") != "":
        return (*path, len(content) - 1)
    return None


def allowed_tools_mode(prompt: Prompt, names: Sequence[str]) -> str | None:
    """The mode that narrows the tools to `names`; "" if the client's choice already does; else None."""
    choice = prompt.value("tool_choice") or "auto"
    if choice in ("auto", "required"):
        return str(choice)
    if isinstance(choice, dict) and choice.get("type") == "function":
        return "" if (choice.get("function") or choice).get("name") in names else None
    return "" if choice == "none" else None


def _part(block: Any, path: Path, stub: Writer, call_id: str | None) -> Iterator[Located]:
    kind, ref = block.get("type") if isinstance(block, dict) else None, call_id or ""
    if kind in _TEXT_TYPES and isinstance(block.get("text"), str):
        if block["text"] or call_id is not None:
            yield Located(Part("text" if call_id is None else "result", block["text"], ref), (*path, "text"))
    elif kind in ("image_url", "input_image"):
        holder = _holder(block, "image_url")
        source = string(holder.get("url") or holder.get("image_url") or holder.get("file_id"))
        yield media.image_block(source, ref, string(holder.get("detail")), path, stub)
    else:
        yield from as_one_block(block, ref, _other_part(block, path, stub, ref))


def _other_part(block: Any, path: Path, stub: Writer, ref: str) -> Iterator[Located]:
    """Beside OpenAI's own types, those of vLLM, Mistral, OpenRouter and LiteLLM."""
    match kind := as_object(block).get("type"):
        case "file" | "input_file" | "document_url":
            yield _file(block, path, stub, ref)
        case "input_audio" | "audio_url":
            holder = _holder(block, kind)
            rate = as_count(as_object(holder.get("format")).get("sample_rate")) or 0
            source = _first(holder, "data", "url", "audio_url", "input_audio", "file_id")
            yield Located(media.recording("audio", source, ref, rate * _PCM_SAMPLE_BYTES), path, stub)
        case "video_url" | "input_video":
            source = _first(_holder(block, kind), "url", "data", "video_url", "file_id")
            yield Located(media.recording("video", source, ref), path, stub)
        case "input_video_reference":  # the model reads it with a tool, piece by piece
            name = _first(block, "video_id", "file_id")
            yield Located(Part("video", "", ref, name, fixed=True, provides=ids(name), background=True))
        case "refusal":
            yield from Fields(("refusal",)).locate(block, path, Part("text"))
        case "thinking":
            pieces = (
                as_text(text) for key in ("thinking", "thinking.*.text") for text, _ in find(block, key)
            )
            yield Located(reasoning("".join(pieces), as_text(block.get("signature"))))
        case _:
            yield unknown(block, ref)


def _file(block: dict[str, Any], path: Path, stub: Writer, ref: str) -> Located:
    holder = _holder(block, "file")
    source = _first(holder, "file_data", "file_url", "file_id", "document_url")
    name, inside = _first(holder, "filename", "document_name"), path if holder is block else (*path, "file")
    text = media.text_file(as_text(holder.get("file_data")), ref, name, (*inside, "file_data"))
    return text or Located(media.file(source, ref, name), path, stub)


def _holder(block: dict[str, Any], key: str) -> dict[str, Any]:
    """Chat Completions nests the fields that Responses has in the part itself."""
    nested = block.get(key)
    return nested if isinstance(nested, dict) else block


def _first(holder: dict[str, Any], *keys: str) -> str:
    return next(filter(None, (as_text(holder.get(key)) for key in keys)), "")
