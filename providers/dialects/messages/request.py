"""Anthropic Messages requests."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from providers.content import Part, Role
from providers.dialect import NO_REASONING, Citable, Fields, raws
from providers.dialects.claude import BINDING_BETA, dropping_stale_blocks, thinking_budget
from providers.dialects.messages import citations
from providers.dialects.messages.blocks import SERVER_CALLS, THINKING, locate_block, locate_content
from providers.dialects.messages.replies import REPLIES
from providers.dialects.typed import NO_ARGUMENTS, TypedDialect
from providers.parsing.parts import Located, find, string
from providers.prompt import Prompt, Segment
from providers.util import rawjson
from providers.util.loose_json import Object, as_object, as_objects
from providers.util.rawjson import Path, dumps

# Claude Code's first system block. The provider discards it, with any text merged into it.
_ATTRIBUTION = "x-anthropic-billing-header"
_MARKABLE = ("text", "image", "document", "tool_use", "tool_result", "search_result", "compaction")
_INLINE_TOOLS_BETA = "inline-tools-2026-09-15"
_COMPACTION_BETA = "compact-2026-09-04"
_SUMMARY_TOKENS = 16_000  # the output limit caps a compaction's summary, with its thinking
_FORCED_CHOICES = ("any", "tool")


def _types(value: Any) -> list[Any]:
    content = value.get("content") if isinstance(value, dict) else None
    return [block.get("type") for block in content] if isinstance(content, list) else []


class Messages(TypedDialect):
    name = "messages"
    path = "/v1/messages"
    count_path = "/v1/messages/count_tokens"
    replies = REPLIES
    citation_series = citations.SERIES
    lane_keys = frozenset({"messages", "system", "tools"})
    output_limit_keys = ("max_tokens",)
    settings_keys = ("thinking", "output_config", "tool_choice", "speed")
    stateful_keys = ("thread",)
    chain_holds_set_up = True
    provider_tool_keys = ("mcp_servers", "container")
    client_tool_types = ("custom", "bash_2", "text_editor_2", "computer_2", "memory_2")
    tools_take_markers = True
    system_must_precede_reply = True
    summary_keeps_tool_changes = True

    def role(self, value: Any) -> Role:
        return "tool" if "tool_result" in _types(value) else super().role(value)

    def locate(self, value: Any) -> Iterator[Located]:
        if isinstance(value, dict) and "role" in value:
            yield from locate_content(value.get("content"), ("content",))
        elif isinstance(value, str):
            yield Located(Part("text", value))
        else:
            yield from locate_block(value, ())

    def mark_path(self, value: Any) -> Path | None:
        if isinstance(value, str) or "role" not in value:
            return () if _takes_marker(value) else None
        content = value.get("content")
        if value.get("clear_at") or not content:
            return None
        if isinstance(content, str):
            return ("content",) if _takes_marker(content) else None
        return ("content", len(content) - 1) if _takes_marker(content[-1]) else None

    def is_lasting(self, value: Any) -> bool:
        if not isinstance(value, dict) or value.get("role") != "system":
            return False
        return bool(value.get("output_config")) or any(kind != "text" for kind in _types(value))

    def awaits_results_only(self, reply: bytes) -> bool:
        """So it is while a server tool is pending, such as code that has called the client's tools."""
        if not any(word in reply for word in (b'_tool_use"', b'"tool_id"')):
            return False
        content = rawjson.loads(reply).get("content")
        blocks = content if isinstance(content, list) else []
        answered = {string(block.get("tool_use_id")) for block in blocks}
        return any(
            (block.get("type") in SERVER_CALLS and string(block.get("id")) not in answered)
            or (block.get("type") == "tool_use" and "tool_id" in (block.get("caller") or ()))
            for block in blocks
        )

    def find_citable(self, value: Any, parts: Mapping[Path, list[int]]) -> Iterable[Citable]:
        return citations.find_citable(value, parts)

    def without_citations(self, raw: bytes, positions: Collection[str]) -> bytes:
        return citations.without_citations(raw, positions)

    def continues_call(self, prompt: Prompt) -> bool:
        return bool(
            as_object(prompt.value("resumption")).get("token") or prompt.value("fallback_credit_token")
        )

    def is_function(self, tool: dict[str, Any]) -> bool:
        return tool.get("type") in (None, "custom")

    def later_tools(self, prompt: Prompt) -> list[Any]:
        messages = (rawjson.loads(message.raw) for message in prompt.messages if message.lasting)
        blocks = (block for message in messages for block in as_objects(message.get("content")))
        return [tool for block in blocks if (tool := as_object(block.get("tool")).get("definition"))]

    def reply_items(self, answer: Object) -> list[Object]:
        return as_objects(answer.get("content"))

    def system_items(self, fields: dict[str, bytes]) -> tuple[list[bytes], list[bytes]]:
        system = fields.get("system", b"null")
        if system in (b"null", b'""'):
            return [], []
        items = [system] if system[:1] == b'"' else rawjson.elements(system)
        attributed = bool(items) and any(part.text.startswith(_ATTRIBUTION) for part in self.parts(items[0]))
        return items[:attributed], items[attributed:]

    def opening_length(self, history: Sequence[Segment]) -> int:
        return 0

    def write(self, prompt: Prompt) -> bytes:
        if not (prompt.preface or prompt.system) and self.system_items(prompt.fields)[1]:
            prompt = prompt.with_field("system", None)
        return super().write(prompt)

    def lane_fields(self, prompt: Prompt) -> Fields:
        fields: Fields = {"messages": raws(prompt.messages)}
        if system := [segment.raw for segment in (*prompt.preface, *prompt.system)]:
            plain = len(system) == 1 and system[0][:1] == b'"'
            fields["system"] = system[0] if plain else rawjson.array(map(self.as_block, system))
        return fields

    def ask(self, model: str, instructions: str, text: str, max_tokens: int) -> bytes:
        messages = [{"role": "user", "content": text}]
        return dumps({"model": model, "system": instructions, "messages": messages, "max_tokens": max_tokens})

    def feature_headers(self, prompt: Prompt, headers: Mapping[str, str]) -> dict[str, str]:
        if not prompt.betas:
            return {}
        betas = (beta.strip() for beta in (*headers.get("anthropic-beta", "").split(","), *prompt.betas))
        return {"anthropic-beta": ",".join(dict.fromkeys(filter(None, betas)))}

    def without_reasoning(self, raw: bytes) -> bytes:
        kinds = _types(rawjson.loads(raw))
        if not any(kind in THINKING for kind in kinds):
            return raw
        blocks = rawjson.elements(rawjson.at(raw, ("content",)))
        kept = [block for block, kind in zip(blocks, kinds, strict=True) if kind not in THINKING]
        kept = kept or [dumps({"type": "text", "text": NO_REASONING})]
        return rawjson.replaced(raw, ("content",), rawjson.array(kept))

    def side_call(self, prompt: Prompt, max_tokens: int) -> Prompt:
        budget = thinking_budget(prompt.value("thinking"))
        prompt = prompt.with_field("resumption", None).with_field("fallback_credit_token", None)
        return super().side_call(prompt, max_tokens + budget)

    def plain_tool(self, name: str, description: str) -> bytes | None:
        return dumps({"name": name, "description": description, "input_schema": NO_ARGUMENTS})

    def tool_change(self, added: Sequence[bytes], removed: Sequence[str]) -> bytes | None:
        blocks = [
            dumps({"type": "tool_removal", "tool": {"type": "tool_reference", "name": name}})
            for name in removed
        ]
        for definition in added:
            tool = rawjson.obj({"type": b'"tool_definition"', "definition": definition})
            blocks.append(rawjson.obj({"type": b'"tool_addition"', "tool": tool}))
        return rawjson.obj({"role": b'"system"', "content": rawjson.array(blocks)})

    def with_tool_changes(self, prompt: Prompt) -> Prompt:
        return _with_beta(prompt, _INLINE_TOOLS_BETA)

    def with_stale_reasoning_dropped(self, prompt: Prompt) -> Prompt | None:
        thinking = dropping_stale_blocks(prompt.value("thinking"))
        return _with_beta(prompt.with_field("thinking", dumps(thinking)), BINDING_BETA) if thinking else None

    def prewarm(self, prompt: Prompt) -> Prompt | None:
        refused = (
            as_object(prompt.value("thinking")).get("type") == "enabled"
            or as_object(prompt.value("output_config")).get("format")
            or as_object(prompt.value("tool_choice")).get("type") in _FORCED_CHOICES
        )
        return None if refused else self.side_call(prompt, 0)

    def compacts_whole(self, prompt: Prompt) -> bool:
        """System messages would stop applying. Restating them would cost the kept turns their thinking."""
        return all(segment.role != "system" for segment in prompt.messages)

    def native_compaction(self, prompt: Prompt) -> tuple[str, Prompt] | None:
        """It gives no reply, so all that shapes one is refused."""
        prompt = self.side_call(prompt, _SUMMARY_TOKENS)
        if as_object(prompt.value("tool_choice")).get("type") in _FORCED_CHOICES:
            prompt = prompt.with_field("tool_choice", None)
        prompt = prompt.with_field("context_management", None).with_field("output_format", None)
        prompt = _without(_without(prompt, "output_config", "format"), "fallbacks", "*.output_config.format")
        return self.path, self.with_compacted_items(prompt.with_field("compaction", b'{"type":"summarize"}'))

    def compacted_items(self, answer: bytes) -> list[bytes]:
        content = rawjson.members(answer).get("content", b"[]")
        blocks = rawjson.loads(content)
        if len(blocks) != 1 or blocks[0].get("type") != "compaction" or not blocks[0].get("content"):
            return []
        return [rawjson.obj({"role": b'"assistant"', "content": content})]

    def with_compacted_items(self, prompt: Prompt) -> Prompt:
        """What remains of a task's budget is refused beside the block."""
        return _with_beta(_without(prompt, "output_config", "task_budget.remaining"), _COMPACTION_BETA)

    def without_provider_compaction(self, prompt: Prompt) -> Prompt | None:
        if prompt.value("compaction"):
            return None
        management = prompt.value("context_management") or {}
        edits = management.get("edits") or []
        kept = [edit for edit in edits if string(edit.get("type")).startswith("clear_thinking")]
        if kept == edits:
            return prompt
        return prompt.with_field("context_management", dumps(management | {"edits": kept}) if kept else None)


def _without(prompt: Prompt, key: str, pattern: str) -> Prompt:
    paths = [path for _, path in find(prompt.value(key), pattern)]
    return (
        prompt.with_field(key, rawjson.replaced_all(prompt.fields[key], dict.fromkeys(paths)))
        if paths
        else prompt
    )


def _with_beta(prompt: Prompt, beta: str) -> Prompt:
    return replace(prompt, betas=(*prompt.betas, beta))


def _takes_marker(block: Any) -> bool:
    if isinstance(block, str):
        return bool(block.strip())
    return block.get("type") in _MARKABLE and (
        block["type"] != "text" or _takes_marker(string(block.get("text")))
    )
