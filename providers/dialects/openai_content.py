"""Content parts, which Chat Completions and Responses spell nearly alike."""

from collections.abc import Iterator, Sequence
from typing import Any

from providers.content import Part
from providers.dialect import Located, image, opaque, string
from providers.parsing.images import openai_image_tokens
from providers.prompt import Prompt
from providers.util.rawjson import Path

_TEXT_TYPES = ("text", "input_text", "output_text")
_MARKABLE_TYPES = ("text", "input_text", "image_url", "input_image", "file", "input_file", "input_audio")


def locate_content(content: Any, path: Path, call_id: str | None = None) -> Iterator[Located]:
    """With `call_id`, the content is that call's result."""
    if isinstance(content, list) and content:
        located = [_part(block, (*path, index), call_id) for index, block in enumerate(content)]
        if call_id is not None and all(part.kind != "result" for part, _ in located):
            located.append((Part("result", "", call_id), path))
        yield from (item for item in located if item[0].kind != "text" or item[0].text)
    elif call_id is not None:
        yield Part("result", string(content or None), call_id), path
    elif content:
        yield Part("text", string(content)), path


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


def _part(block: Any, path: Path, call_id: str | None) -> Located:
    kind = block.get("type") if isinstance(block, dict) else None
    if kind in _TEXT_TYPES and isinstance(block.get("text"), str):
        return Part("text" if call_id is None else "result", block["text"], call_id or ""), (*path, "text")
    if kind in ("image_url", "input_image"):
        holder = block["image_url"] if isinstance(block.get("image_url"), dict) else block
        source = string(holder.get("url") or holder.get("image_url") or holder.get("file_id"))
        return image(
            source, openai_image_tokens(source, string(holder.get("detail")) or "auto"), call_id or ""
        ), path
    return opaque(block, call_id or ""), path
