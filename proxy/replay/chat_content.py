"""What a recorded Chat Completions message holds, for the dialects that restate it."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from providers.util import rawjson
from providers.util.loose_json import Object, as_object, as_text
from proxy.replay.shapes import ChatMessage, Definition, ToolCall

Messages = Sequence[ChatMessage]


class InlineImage(NamedTuple):
    media_type: str
    data: str


def content_parts(message: ChatMessage) -> list[Object]:
    if isinstance(message.content, str):
        return [{"type": "text", "text": message.content}] if message.content else []
    return message.content or []


def image_url(part: Object) -> str:
    return as_text(as_object(part.get("image_url")).get("url"))


def inline_image(part: Object) -> InlineImage | None:
    url = image_url(part)
    media_type, _, data = url.removeprefix("data:").partition(";base64,")
    return InlineImage(media_type, data) if url.startswith("data:") else None


def described(tool: Definition, schema_key: str) -> Object:
    return {"name": tool.name, "description": tool.description or "", schema_key: tool.parameters or {}}


def arguments_of(call: ToolCall) -> Object:
    """Some dialects take only an object, and models do write arguments that are none."""
    try:
        value = rawjson.loads(call.function.arguments.encode("utf-8", "surrogatepass"))
    except ValueError:
        value = None
    return value if isinstance(value, dict) else {"arguments": call.function.arguments}


def with_tool_names(messages: Messages) -> list[ChatMessage]:
    """Each result, with the name of the tool that it comes from."""
    names: dict[str | None, str] = {}
    named = []
    for message in messages:
        names |= {call.id: call.function.name for call in message.tool_calls or ()}
        name = names.get(message.tool_call_id)
        named.append(replace(message, name=name) if name else message)
    return named
