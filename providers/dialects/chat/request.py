"""OpenAI Chat Completions requests."""

from collections.abc import Iterator, Sequence
from typing import Any

from providers.dialect import NO_REASONING, Fields, raws
from providers.dialects.chat.messages import locate_message, signed_reasoning
from providers.dialects.chat.replies import REPLIES
from providers.dialects.openai_content import allowed_tools_mode, content_mark_path
from providers.dialects.typed import NO_ARGUMENTS, TypedDialect
from providers.parsing.parts import Located, string
from providers.prompt import Prompt
from providers.util import rawjson
from providers.util.loose_json import Object, as_object, as_objects
from providers.util.rawjson import Path, dumps

_SEARCHING_MODELS = (":online", "-search", "deep-research", "sonar", "compound")  # with no tool listed


class Chat(TypedDialect):
    name = "chat"
    path = "/v1/chat/completions"
    stores_replies = True
    replies = REPLIES
    lane_keys = frozenset({"messages", "tools"})
    output_limit_keys = ("max_completion_tokens", "max_tokens")
    settings_keys = (
        "reasoning_effort",
        "response_format",
        "verbosity",
        "tool_choice",
        "parallel_tool_calls",
        "service_tier",
    )
    provider_tool_keys = ("web_search_options", "search_parameters", "plugins", "data_sources")

    def locate(self, value: Any) -> Iterator[Located]:
        return locate_message(value)

    def speaker(self, value: Any) -> str:
        return string(value.get("name")) if value.get("role") == "user" else ""

    def mark_path(self, value: Any) -> Path | None:
        if value.get("role") in ("assistant", "function"):  # a function's result can only be a string
            return None
        return content_mark_path(value.get("content"), ("content",))

    def tool_name(self, tool: dict[str, Any]) -> str:
        spec = tool.get("function") or tool.get("custom")
        return super().tool_name(spec if isinstance(spec, dict) else tool)

    def has_provider_tools(self, prompt: Prompt) -> bool:
        model = string(prompt.value("model"))
        return super().has_provider_tools(prompt) or any(mark in model for mark in _SEARCHING_MODELS)

    def reply_items(self, answer: Object) -> list[Object]:
        return [as_object(choice.get("message")) for choice in as_objects(answer.get("choices"))[:1]]

    def lane_fields(self, prompt: Prompt) -> Fields:
        return {"messages": raws(prompt.system, prompt.messages)}

    def ask(self, model: str, instructions: str, text: str, max_tokens: int) -> bytes:
        messages = [{"role": "system", "content": instructions}, {"role": "user", "content": text}]
        return dumps({"model": model, "messages": messages, "max_completion_tokens": max_tokens})

    def without_reasoning(self, raw: bytes) -> bytes:
        if not (paths := signed_reasoning(rawjson.loads(raw))):
            return raw
        raw = rawjson.replaced_all(raw, dict.fromkeys(paths))
        left = rawjson.loads(raw)
        if left.get("content") or (left.get("tool_calls") and left.get("content") != []):
            return raw
        return rawjson.replaced(raw, ("content",), dumps(NO_REASONING))

    def with_unsigned_calls(self, raw: bytes) -> bytes:
        if not rawjson.loads(raw).get("tool_calls"):
            return raw
        extra = dumps({"google": {"thought_signature": "skip_thought_signature_validator"}})
        return rawjson.replaced(raw, ("tool_calls", 0, "extra_content"), extra)

    def as_stream(self, prompt: Prompt) -> Prompt | None:
        return prompt.with_field("stream", b"true")

    def with_stream_usage(self, prompt: Prompt) -> Prompt | None:
        options = prompt.value("stream_options") or {}
        if (
            prompt.fields.get("stream") != b"true"
            or not isinstance(options, dict)
            or options.get("include_usage")
        ):
            return None
        return prompt.with_field("stream_options", dumps(options | {"include_usage": True}))

    def plain_tool(self, name: str, description: str) -> bytes | None:
        function = {"name": name, "description": description, "parameters": NO_ARGUMENTS}
        return dumps({"type": "function", "function": function})

    def with_allowed_tools(self, prompt: Prompt, names: Sequence[str]) -> Prompt | None:
        mode = allowed_tools_mode(prompt, names)
        if not mode:
            return None if mode is None else prompt
        tools = [{"type": "function", "function": {"name": name}} for name in names]
        choice = {"type": "allowed_tools", "allowed_tools": {"mode": mode, "tools": tools}}
        return prompt.with_field("tool_choice", dumps(choice))
