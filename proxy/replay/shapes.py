"""What a line of a recording may be, and how the kinds are told apart."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from providers.util.loose_json import Object, as_object, as_objects
from proxy.settings.upstreams import DialectName

Seconds = Annotated[float, Meta(ge=0, le=1e20)]

BODY_KEYS = ("body", "params")  # ours and OpenAI's batch files; Anthropic's batch files
_YEAR_5000 = 1e11  # as seconds; as milliseconds it is 1973
_OUTPUT_LIMITS = ("max_tokens", "max_completion_tokens", "inferenceConfig")
_MESSAGES_KEYS = ("system", "stop_sequences", "output_config", "anthropic_version")
_MESSAGES_BLOCKS = ("tool_use", "tool_result", "thinking", "image", "document")
_CONVERSE_KEYS = ("modelId", "toolConfig", "inferenceConfig", "additionalModelRequestFields")
_CHAT_ROLES = ("developer", "tool", "function")


class Envelope(Struct):
    """What stands beside a request's `body`. `serve --record` writes such lines."""

    time: Seconds | datetime | None = None
    dialect: DialectName | None = None
    conversation: str = ""
    kind: str = ""
    tenant: str = "default"
    headers: dict[str, str] = {}
    output_tokens: Annotated[int, Meta(ge=0, le=10**9)] | None = None

    def seconds(self) -> float | None:
        if isinstance(self.time, datetime):
            return self.time.replace(tzinfo=self.time.tzinfo or UTC).timestamp()
        if self.time is not None and self.time > _YEAR_5000:
            raise ValueError(f"`time` is {self.time:.0f}, which is not in seconds; divide it by 1000")
        return self.time


class Function(Struct):
    name: str
    arguments: str = ""


class ToolCall(Struct):
    id: str
    function: Function


class ChatMessage(Struct):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[dict[str, Any]] | None = None
    tool_calls: list[ToolCall] | None = None
    tool_call_id: str | None = None
    name: str | None = None


class Definition(Struct):
    name: str
    description: str | None = None
    parameters: dict[str, Any] | None = None


class ChatTool(Struct):
    function: Definition


class ChatRequest(Struct):
    messages: list[ChatMessage]
    tools: list[ChatTool] | None = None
    model: str | None = None


class Conversation(Struct):
    """Either one history, whose every reply was a call, or the request of each call."""

    id: str | int | None = None
    model: str | None = None
    messages: list[ChatMessage] = []
    tools: list[ChatTool] | None = None
    requests: list[ChatRequest] | None = None
    times: list[Seconds] | None = None


def is_recorded(line: Object) -> bool:
    """Whether it is meant as a call or a conversation, be it a sound one or not."""
    request = as_object(line.get("params")) or line
    return "body" in line or any(key in request for key in ("messages", "input", "contents", "requests"))


def is_conversation(line: Object) -> bool:
    if "requests" in line or "times" in line:
        return True
    roles = [message.get("role") for message in as_objects(line.get("messages"))]
    # With an output limit, it is a request that starts the answer for the model.
    return roles[-1:] == ["assistant"] and not any(key in line for key in _OUTPUT_LIMITS)


def dialect_of(body: Object) -> DialectName | None:
    """By what only one API has. None for a body that fits both Chat and Messages."""
    if "messages" not in body:
        return "gemini" if "contents" in body else "responses"
    messages, tools = as_objects(body["messages"]), as_objects(body.get("tools"))
    blocks = [block for message in messages for block in as_objects(message.get("content"))]
    if any(key in body for key in _CONVERSE_KEYS) or (blocks and not any("type" in each for each in blocks)):
        return "converse"
    if (
        any(key in body for key in _MESSAGES_KEYS)
        or any("input_schema" in tool for tool in tools)
        or any(block.get("type") in _MESSAGES_BLOCKS for block in blocks)
    ):
        return "messages"
    roles = [message.get("role") for message in messages]
    is_chat = roles[:1] == ["system"] or any(role in _CHAT_ROLES for role in roles)
    return "chat" if is_chat or any("function" in tool for tool in tools) else None


def native_dialect(model: str) -> DialectName:
    return "messages" if "claude" in model.lower() else "chat"
