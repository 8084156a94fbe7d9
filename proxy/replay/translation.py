"""Conversations are recorded in the words of Chat Completions. This restates them in any dialect."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from providers.util.loose_json import Object, as_text
from proxy.replay import cloud_wordings as clouds
from proxy.replay.chat_content import (
    Messages,
    arguments_of,
    content_parts,
    described,
    image_url,
    inline_image,
)
from proxy.replay.shapes import ChatMessage, Definition, ToolCall


class Wording(NamedTuple):
    opening: Callable[[Messages], Object]  # a body with these instructions and no history
    tools: Callable[[Sequence[Definition]], Object]  # the field that lists them
    items: Callable[[Messages], list[Object]]  # of one reply, or of all that stands between two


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
        content = [_responses_part(part, message.role) for part in content_parts(message)]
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
    if url := image_url(part):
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
        content = [_anthropic_part(part) for part in content_parts(message)]
        if message.role == "tool":
            output = content if isinstance(message.content, list) else message.content or ""
            content = [{"type": "tool_result", "tool_use_id": message.tool_call_id, "content": output}]
        blocks += content
        for call in message.tool_calls or ():
            blocks.append(
                {"type": "tool_use", "id": call.id, "name": call.function.name, "input": arguments_of(call)}
            )
    return blocks


def _anthropic_part(part: Object) -> Object:
    if image := inline_image(part):
        return {"type": "image", "source": {"type": "base64", **image._asdict()}}
    return {"type": "image", "source": {"type": "url", "url": url}} if (url := image_url(part)) else part


def _listed(word: Callable[[Definition], Object]) -> Callable[[Sequence[Definition]], Object]:
    return lambda tools: {"tools": list(map(word, tools))}


WORDINGS = {
    "chat": Wording(
        lambda instructions: {"messages": list(map(_chat_message, instructions))},
        _listed(lambda tool: {"type": "function", "function": described(tool, "parameters")}),
        lambda messages: list(map(_chat_message, messages)),
    ),
    "responses": Wording(
        lambda instructions: {"store": False, "input": _responses_items(instructions)},
        _listed(lambda tool: {"type": "function"} | described(tool, "parameters")),
        _responses_items,
    ),
    "messages": Wording(
        _anthropic_opening, _listed(lambda tool: described(tool, "input_schema")), _anthropic_turn
    ),
    "converse": Wording(clouds.converse_opening, clouds.converse_tools, clouds.converse_turn),
    "gemini": Wording(clouds.gemini_opening, clouds.gemini_tools, clouds.gemini_turn),
}
