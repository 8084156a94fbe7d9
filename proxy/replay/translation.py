"""Conversations are recorded in the words of Chat Completions. This restates them in any dialect."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from providers.util import rawjson
from providers.util.loose_json import Object, as_object, as_text
from proxy.replay.shapes import ChatMessage, Definition, ToolCall

Messages = Sequence[ChatMessage]


class Wording(NamedTuple):
    opening: Callable[[Messages], Object]  # a body with these instructions and no history
    tool: Callable[[Definition], Object]
    items: Callable[[Messages], list[Object]]  # of one reply, or of all that stands between two


def _parts(message: ChatMessage) -> list[Object]:
    if isinstance(message.content, str):
        return [{"type": "text", "text": message.content}] if message.content else []
    return message.content or []


def _image_url(part: Object) -> str:
    return as_text(as_object(part.get("image_url")).get("url"))


def _described(tool: Definition, schema_key: str) -> Object:
    return {"name": tool.name, "description": tool.description or "", schema_key: tool.parameters or {}}


def _chat_message(message: ChatMessage) -> Object:
    item: Object = {"role": message.role, "content": message.content}
    if message.tool_call_id:
        item["tool_call_id"] = message.tool_call_id
    if message.tool_calls:
        item["tool_calls"] = [
            {"id": call.id, "type": "function", "function": _function(call)} for call in message.tool_calls
        ]
    return item


def _function(call: ToolCall) -> Object:
    return {"name": call.function.name, "arguments": call.function.arguments}


def _responses_items(messages: Messages) -> list[Object]:
    items: list[Object] = []
    for message in messages:
        content = [_responses_part(part, message.role) for part in _parts(message)]
        if message.role == "tool":
            output = content if isinstance(message.content, list) else message.content or ""
            items.append({"type": "function_call_output", "call_id": message.tool_call_id, "output": output})
        elif content:
            role = "developer" if message.role == "system" else message.role
            items.append({"role": role, "content": content})
        for call in message.tool_calls or ():
            items.append({"type": "function_call", "call_id": call.id} | _function(call))
    return items


def _responses_part(part: Object, role: str) -> Object:
    if url := _image_url(part):
        return {"type": "input_image", "image_url": url}
    if part.get("type") == "text":
        return {"type": "output_text" if role == "assistant" else "input_text", "text": part.get("text")}
    return part


def _anthropic_opening(instructions: Messages) -> Object:
    blocks = _anthropic_blocks(instructions)
    # Claude Code's attribution is a block of its own. A recording that joined the blocks hides that.
    first, newline, rest = as_text(blocks[0].get("text") if blocks else "").partition("\n")
    if newline and rest and first.startswith("x-anthropic-billing-header"):
        blocks[:1] = [{"type": "text", "text": first}, {"type": "text", "text": rest}]
    return ({"system": blocks} if blocks else {}) | {"messages": []}


def _anthropic_turn(messages: Messages) -> list[Object]:
    role = "assistant" if messages[0].role == "assistant" else "user"
    return [{"role": role, "content": _anthropic_blocks(messages)}]


def _anthropic_blocks(messages: Messages) -> list[Object]:
    blocks: list[Object] = []
    for message in messages:
        content = [_anthropic_part(part) for part in _parts(message)]
        if message.role == "tool":
            output = content if isinstance(message.content, list) else message.content or ""
            content = [{"type": "tool_result", "tool_use_id": message.tool_call_id, "content": output}]
        blocks += content
        for call in message.tool_calls or ():
            blocks.append(
                {"type": "tool_use", "id": call.id, "name": call.function.name, "input": _input(call)}
            )
    return blocks


def _anthropic_part(part: Object) -> Object:
    url = _image_url(part)
    if not url.startswith("data:"):
        return {"type": "image", "source": {"type": "url", "url": url}} if url else part
    media_type, _, data = url.removeprefix("data:").partition(";base64,")
    return {"type": "image", "source": {"type": "base64", "media_type": media_type, "data": data}}


def _input(call: ToolCall) -> Object:
    """Messages takes only an object, and models do write arguments that are none."""
    try:
        value = rawjson.loads(call.function.arguments.encode("utf-8", "surrogatepass"))
    except ValueError:
        value = None
    return value if isinstance(value, dict) else {"arguments": call.function.arguments}


WORDINGS = {
    "chat": Wording(
        lambda instructions: {"messages": list(map(_chat_message, instructions))},
        lambda tool: {"type": "function", "function": _described(tool, "parameters")},
        lambda messages: list(map(_chat_message, messages)),
    ),
    "responses": Wording(
        lambda instructions: {"store": False, "input": _responses_items(instructions)},
        lambda tool: {"type": "function"} | _described(tool, "parameters"),
        _responses_items,
    ),
    "messages": Wording(_anthropic_opening, lambda tool: _described(tool, "input_schema"), _anthropic_turn),
}
