"""A conversation that was recorded in the words of Chat Completions, restated for Converse and Gemini."""

from collections.abc import Sequence

from providers.util.loose_json import Object, as_text
from proxy.replay.chat_content import (
    Messages,
    arguments_of,
    content_parts,
    described,
    image_url,
    inline_image,
)
from proxy.replay.shapes import ChatMessage, Definition


def converse_opening(instructions: Messages) -> Object:
    blocks = [block for message in instructions for block in _converse_blocks(message)]
    return ({"system": blocks} if blocks else {}) | {"messages": []}


def converse_tools(tools: Sequence[Definition]) -> Object:
    specs = (described(tool, "inputSchema") for tool in tools)
    listed = [{"toolSpec": spec | {"inputSchema": {"json": spec["inputSchema"]}}} for spec in specs]
    return {"toolConfig": {"tools": listed}}


def converse_turn(messages: Messages) -> list[Object]:
    role = "assistant" if messages[0].role == "assistant" else "user"
    return [{"role": role, "content": [block for each in messages for block in _converse_blocks(each)]}]


def _converse_blocks(message: ChatMessage) -> list[Object]:
    blocks = list(map(_converse_block, content_parts(message)))
    if message.role == "tool":
        return [{"toolResult": {"toolUseId": message.tool_call_id, "content": blocks}}]
    for call in message.tool_calls or ():
        use = {"toolUseId": call.id, "name": call.function.name, "input": arguments_of(call)}
        blocks.append({"toolUse": use})
    return blocks


def _converse_block(part: Object) -> Object:
    if image := inline_image(part):
        return {"image": {"format": image.media_type.removeprefix("image/"), "source": {"bytes": image.data}}}
    if url := image_url(part):
        return {"image": {"format": "png", "source": {"s3Location": {"uri": url}}}}
    return {"text": part.get("text")} if part.get("type") == "text" else {as_text(part.get("type")): part}


def gemini_opening(instructions: Messages) -> Object:
    parts = [part for message in instructions for part in _gemini_parts(message)]
    return ({"systemInstruction": {"parts": parts}} if parts else {}) | {"contents": []}


def gemini_tools(tools: Sequence[Definition]) -> Object:
    return {"tools": [{"functionDeclarations": [described(tool, "parametersJsonSchema") for tool in tools]}]}


def gemini_turn(messages: Messages) -> list[Object]:
    """The results of one round stand in a message of their own."""
    role = "model" if messages[0].role == "assistant" else "user"
    results = [part for each in messages if each.role == "tool" for part in _gemini_parts(each)]
    others = [part for each in messages if each.role != "tool" for part in _gemini_parts(each)]
    return [{"role": role, "parts": parts} for parts in (results, others) if parts]


def _gemini_parts(message: ChatMessage) -> list[Object]:
    parts = list(map(_gemini_part, content_parts(message)))
    if message.role == "tool":
        output = "".join(as_text(part.get("text")) for part in parts)
        media = [part for part in parts if "text" not in part]
        result: Object = {"name": message.name, "response": {"output": output}}
        return [{"functionResponse": result | ({"parts": media} if media else {})}]
    for number, call in enumerate(message.tool_calls or ()):
        signed = {} if number else {"thoughtSignature": call.id}  # it proves what the id would
        parts.append({"functionCall": {"name": call.function.name, "args": arguments_of(call)}} | signed)
    return parts


def _gemini_part(part: Object) -> Object:
    if image := inline_image(part):
        return {"inlineData": {"mimeType": image.media_type, "data": image.data}}
    if url := image_url(part):
        return {"fileData": {"mimeType": "image/png", "fileUri": url}}
    return {"text": part.get("text")} if part.get("type") == "text" else part
