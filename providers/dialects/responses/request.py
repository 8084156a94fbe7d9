"""OpenAI Responses requests."""

from collections.abc import Iterator, Sequence
from typing import Any

from providers.content import Part, Role
from providers.dialect import Fields, raws
from providers.dialects.openai_content import allowed_tools_mode, content_mark_path
from providers.dialects.responses.items import ARGUMENTS, OUTPUTS, locate_item, type_of
from providers.dialects.responses.replies import REPLIES
from providers.dialects.typed import NO_ARGUMENTS, TypedDialect
from providers.markers import set_lifetimes
from providers.parsing.parts import Located
from providers.prompt import Prompt, Segment, Segments
from providers.util import rawjson
from providers.util.loose_json import Object, as_object, as_objects
from providers.util.rawjson import Path, dumps

_LASTING = ("additional_tools", "configuration_update", "compaction", "compaction_trigger")
_OPTIONAL_ID = ("message", *ARGUMENTS, "shell_call", "apply_patch_call", "tool_search_call")
_COMPACT_KEYS = ("model", "input", "instructions", "tools", "reasoning", "image", "safety_identifier")
_COMPACT_CACHE_KEYS = ("prompt_cache_key", "prompt_cache_retention")
_COMPACT_TIERS = ("auto", "default", "fast", "flex", "priority")


class Responses(TypedDialect):
    name = "responses"
    path = "/v1/responses"
    count_path = "/v1/responses/input_tokens"
    compact_path = "/v1/responses/compact"
    stores_replies = runs_in_background = True
    replies = REPLIES
    history_key = "input"
    lane_keys = frozenset({"input", "instructions", "tools"})
    system_role = "developer"
    text_type = "input_text"
    output_limit_keys = ("max_output_tokens",)
    settings_keys = ("reasoning", "text", "tool_choice", "parallel_tool_calls", "service_tier")
    stateful_keys = ("previous_response_id", "conversation")
    provider_tool_keys = ("prompt", "plugins")  # a stored prompt can hold tools that we cannot see
    client_tool_types = ("function", "custom", "namespace", "local_shell", "apply_patch", "computer")
    reasoning_stands_alone = True

    def role(self, value: Any) -> Role:
        if not isinstance(value, dict) or type_of(value) == "message":
            return super().role(value)
        kind = type_of(value)
        if kind.endswith(("_output", "_response")):
            return "tool"
        if kind in ("compaction", "agent_message"):
            return "user"
        return "system" if kind in _LASTING else "assistant"

    def locate(self, value: Any) -> Iterator[Located]:
        return iter([Located(Part("text", value))]) if isinstance(value, str) else locate_item(value)

    def mark_path(self, value: Any) -> Path | None:
        if not isinstance(value, dict) or value.get("role") == "assistant":
            return None
        key = "output" if type_of(value) in OUTPUTS else "content" if type_of(value) == "message" else None
        return content_mark_path(value.get(key), (key,)) if key else None

    def is_lasting(self, value: Any) -> bool:
        return isinstance(value, dict) and type_of(value) in _LASTING

    def is_remote(self, value: Any) -> bool:
        return isinstance(value, dict) and type_of(value) == "item_reference"

    def later_tools(self, prompt: Prompt) -> list[Any]:
        items = (item for item in (*prompt.system, *prompt.messages) if b'"tools"' in item.raw)
        return [
            tool for item in items for tool in as_objects(as_object(rawjson.loads(item.raw)).get("tools"))
        ]

    def is_run_by_client(self, tool: Any) -> bool:
        return super().is_run_by_client(tool) or as_object(tool).get("execution") == "client"

    def reply_items(self, answer: Object) -> list[Object]:
        return as_objects(answer.get("output"))

    def may_be_stored(self, prompt: Prompt) -> bool:
        return prompt.fields.get("store") != b"false" or prompt.fields.get("background") == b"true"

    def history_items(self, raw: bytes) -> list[bytes]:
        return [_user_item(raw)] if raw[:1] == b'"' else rawjson.elements(raw)

    def system_items(self, fields: dict[str, bytes]) -> tuple[list[bytes], list[bytes]]:
        instructions = fields.get("instructions", b"")
        return [], [instructions] if instructions[:1] == b'"' and instructions != b'""' else []

    def write(self, prompt: Prompt) -> bytes:
        if self.system_items(prompt.fields)[1] and not _instructions(prompt):
            prompt = prompt.with_field("instructions", None)
        return super().write(prompt)

    def lane_fields(self, prompt: Prompt) -> Fields:
        instructions = _instructions(prompt)
        items = raws(prompt.system[len(instructions) :], prompt.messages)
        plain = prompt.fields.get("input", b"")
        unchanged = plain[:1] == b'"' and items == [_user_item(plain)]
        fields: Fields = {"input": plain if unchanged else items}
        if instructions:
            fields["instructions"] = instructions[0].raw
        return fields

    def ask(self, model: str, instructions: str, text: str, max_tokens: int) -> bytes:
        items = [{"role": "developer", "content": instructions}, {"role": "user", "content": text}]
        return dumps({"model": model, "input": items, "max_output_tokens": max_tokens, "store": False})

    def takes_text(self, raw: bytes) -> bool:
        item = rawjson.loads(raw)
        return type_of(item) in ("message", *OUTPUTS) or isinstance(item.get("output"), str)

    def without_reasoning(self, raw: bytes) -> bytes:
        """An item that keeps its id is refused once the reasoning before it is gone."""
        kind = type_of(rawjson.loads(raw))
        return rawjson.replaced(raw, ("id",), None) if kind in _OPTIONAL_ID else raw

    def side_call(self, prompt: Prompt, max_tokens: int) -> Prompt:
        return super().side_call(prompt, max_tokens).with_field("store", b"false")

    def plain_tool(self, name: str, description: str) -> bytes | None:
        return dumps(
            {"type": "function", "name": name, "description": description, "parameters": NO_ARGUMENTS}
        )

    def with_allowed_tools(self, prompt: Prompt, names: Sequence[str]) -> Prompt | None:
        mode = allowed_tools_mode(prompt, names)
        if not mode:
            return None if mode is None else prompt
        tools = [{"type": "function", "name": name} for name in names]
        return prompt.with_field(
            "tool_choice", dumps({"type": "allowed_tools", "mode": mode, "tools": tools})
        )

    def tool_change(self, added: Sequence[bytes], removed: Sequence[str]) -> bytes | None:
        if removed:
            return None
        return rawjson.obj(
            {"type": b'"additional_tools"', "role": b'"developer"', "tools": rawjson.array(added)}
        )

    def instructions_as_message(self, raw: bytes) -> bytes | None:
        return rawjson.obj({"role": b'"developer"', "content": raw}) if raw[:1] == b'"' else None

    def prewarm(self, prompt: Prompt) -> Prompt | None:
        return self.with_cache_options(self.side_call(prompt, 16), prewarm=True)

    def native_compaction(self, prompt: Prompt) -> tuple[str, Prompt] | None:
        """It must read the same cached prefix, but takes fewer options, and only the short lifetime."""
        keys = [*_COMPACT_KEYS, *_COMPACT_CACHE_KEYS]
        keys += ["service_tier"] * (prompt.value("service_tier") in _COMPACT_TIERS)
        fields = {key: raw for key, raw in prompt.fields.items() if key in keys}
        system, messages = (
            Segments([item for item in run if not self._updates_configuration(item)])
            for run in (prompt.system, prompt.messages)
        )
        compact = Prompt(self, fields, prompt.tools, system, messages)
        if self.cache_options(prompt).explicit:
            compact = self.with_cache_options(compact, mode="explicit")
        return self.compact_path, set_lifetimes(compact, "30m") if "12h" in compact.marks else compact

    def _updates_configuration(self, item: Segment) -> bool:
        return item.lasting and type_of(rawjson.loads(item.raw)) == "configuration_update"

    def compacted_items(self, answer: bytes) -> list[bytes]:
        items = rawjson.elements(rawjson.members(answer).get("output", b"[]"))
        values = [rawjson.loads(item) for item in items]
        if not any(type_of(value) == "compaction" for value in values):
            return []
        # The instructions are sent afresh with every request, and so are the items that set tools.
        first = next(index for index, value in enumerate(values) if self.role(value) != "system")
        kept = zip(items[first:], values[first:], strict=True)
        return [item for item, value in kept if type_of(value) != "additional_tools"]

    def without_provider_compaction(self, prompt: Prompt) -> Prompt | None:
        if any(item.lasting and b'"compaction_trigger"' in item.raw for item in prompt.messages[-1:]):
            return None
        if prompt.value("truncation") == "auto":
            prompt = prompt.with_field("truncation", None)
        return prompt.with_field("context_management", None) if prompt.value("context_management") else prompt


def _user_item(text: bytes) -> bytes:
    return rawjson.obj({"role": b'"user"', "content": text})


def _instructions(prompt: Prompt) -> list[Segment]:
    return [segment for segment in prompt.system[:1] if segment.raw[:1] == b'"']
