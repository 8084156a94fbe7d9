"""Amazon Bedrock's Converse requests."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

from providers.content import Role
from providers.dialect import NO_REASONING, Citable, Dialect, Fields, Tool, raws
from providers.dialects.claude import BINDING_BETA, dropping_stale_blocks, thinking_budget
from providers.dialects.converse import cache_points, citations
from providers.dialects.converse.blocks import (
    CACHE_POINT,
    blocks_in,
    is_message,
    locate_block,
    text_block,
    type_of,
)
from providers.dialects.converse.replies import REPLIES
from providers.parsing.parts import Located, string
from providers.prompt import Prompt
from providers.util import rawjson
from providers.util.loose_json import Object, as_count, as_object
from providers.util.rawjson import Path, dumps

_MODEL_FIELDS = "additionalModelRequestFields"  # what the model's own API has and Converse lacks


class Converse(Dialect):
    name = "converse"
    path = "/converse"
    count_path = "/converse/count-tokens"
    counted_paths = (("input", "converse"),)
    replies = REPLIES
    citation_series = citations.SERIES
    history_key = "messages"
    lane_keys = frozenset({"messages", "system", "toolConfig"})
    tools_take_markers = True
    system_must_precede_reply = True

    def role(self, value: Any) -> Role:
        role = value["role"] if is_message(value) else None
        if role == "user":
            return "tool" if "toolResult" in _types(value) else "user"
        return "assistant" if role == "assistant" else "system"

    def locate(self, value: Any) -> Iterator[Located]:
        role = value["role"] if is_message(value) else None
        for block, path in blocks_in(value):
            yield from locate_block(block, path, role)

    def markers(self, value: Any) -> Iterable[tuple[Path, str]]:
        return cache_points.find_markers(value)

    def mark_path(self, value: Any) -> Path | None:
        return cache_points.last_markable(value)

    def is_lasting(self, value: Any) -> bool:
        return self.role(value) == "system" and not {"toolAddition", "toolRemoval"}.isdisjoint(_types(value))

    def find_citable(self, value: Any, parts: Mapping[Path, list[int]]) -> Iterable[Citable]:
        return citations.find_citable(value, parts)

    def tool_items(self, fields: dict[str, bytes]) -> list[bytes]:
        return _segments(_tool_config(fields).get("tools"))

    def read_tool(self, value: Any) -> Tool:
        tool, _ = blocks_in(value)[0]
        kind = type_of(tool)
        name = string(as_object(tool.get(kind)).get("name")) or kind or "unknown"
        return Tool(name, {kind: tool.get(kind)}, function=kind == "toolSpec")

    def system_items(self, fields: dict[str, bytes]) -> tuple[list[bytes], list[bytes]]:
        return [], _segments(fields.get("system"))

    def output_limit(self, prompt: Prompt) -> int:
        return as_count(as_object(prompt.value("inferenceConfig")).get("maxTokens")) or 0

    def prefix_settings(self, prompt: Prompt, with_tool_choice: bool) -> Object:
        own = as_object(prompt.value(_MODEL_FIELDS))
        settings = {key: own.get(key) for key in ("thinking", "reasoning_config", "output_config")}
        if with_tool_choice and (choice := _tool_config(prompt.fields).get("toolChoice")):
            settings["toolChoice"] = rawjson.loads(choice)
        return settings | {"outputConfig": prompt.value("outputConfig")}

    def held_history(self, fields: dict[str, bytes]) -> bytes:
        """The variables are those of a stored prompt, which goes before the messages."""
        return b"" if fields.get("promptVariables", b"null") == b"null" else b"true"

    def screens_input(self, prompt: Prompt) -> bool:
        return prompt.fields.get("guardrailConfig", b"null") != b"null"

    def reply_items(self, answer: Object) -> list[Object]:
        message = as_object(as_object(answer.get("output")).get("message"))
        return [message] if isinstance(message.get("content"), list) else []

    def write(self, prompt: Prompt) -> bytes:
        fields: Fields = {**prompt.fields, "messages": raws(prompt.messages)}
        if prompt.system:
            fields["system"] = cache_points.ungroup(raws(prompt.system))
        elif self.system_items(prompt.fields)[1]:
            del fields["system"]
        if prompt.tools:
            tools = cache_points.ungroup(raws(prompt.tools))
            fields["toolConfig"] = rawjson.obj({**_tool_config(prompt.fields), "tools": tools})
        return rawjson.obj(fields)

    def ask(self, model: str, instructions: str, text: str, max_tokens: int) -> bytes:
        question = {"system": [{"text": instructions}], "messages": [_message("user", text)]}
        return dumps(question | {"inferenceConfig": {"maxTokens": max_tokens}})

    def text_message(self, role: Role, text: str) -> bytes:
        return dumps(_message(role, text))

    def without_citations(self, raw: bytes, positions: Collection[str]) -> bytes:
        return citations.without_citations(raw, positions)

    def with_blocks_first(self, raw: bytes, blocks: Sequence[str]) -> bytes:
        return _with_content(raw, [*(block.encode() for block in blocks), *_content(raw)])

    def joined(self, first: bytes, second: bytes, *, like_second: bool = False) -> bytes:
        return _with_content(first, _content(first) + _content(second))

    def folded(self, results: bytes, message: bytes) -> bytes:
        blocks, added = _content(results), _content(message)
        last = max(at for at, kind in enumerate(_types(rawjson.loads(results))) if kind == "toolResult")
        texts = [block for block in added if not cache_points.is_cache_point(block)]
        result = rawjson.at(blocks[last], ("toolResult",))
        result = _with_content(result, _content(result) + texts)
        blocks[last] = rawjson.replaced(blocks[last], ("toolResult",), result)
        return _with_content(results, blocks + [block for block in added if block not in texts])

    def split_text(self, raw: bytes, number: int, offsets: Sequence[int]) -> list[bytes] | None:
        value = rawjson.loads(raw)
        part, path, *_ = self.numbered(value)[number]
        paths = [(*place, "text") for _, place in blocks_in(value)]
        if path not in paths:
            return None
        blocks, at = _content(raw) if is_message(value) else cache_points.ungroup([raw]), paths.index(path)
        edges = pairwise([0, *offsets, len(part.text)])
        blocks[at : at + 1] = [text_block(part.text[start:end]) for start, end in edges]
        return [_with_content(raw, blocks)] if is_message(value) else cache_points.group(blocks)

    def marked(self, raw: bytes, cache: str, ttl: str, part: int | None = None) -> bytes:
        value = rawjson.loads(raw)
        path = self.mark_path(value) if part is None else self.numbered(value)[part].path or None
        return raw if path is None else cache_points.mark_after(raw, path, ttl)

    def marked_tool(self, raw: bytes, ttl: str) -> bytes:
        return cache_points.mark_after(self.unmarked_tool(raw), (), ttl)

    def unmarked_tool(self, raw: bytes) -> bytes:
        return cache_points.ungroup([raw])[0]

    def retimed(self, raw: bytes, ttl: str) -> bytes:
        return cache_points.set_lifetime(raw, ttl)

    def without_reasoning(self, raw: bytes) -> bytes:
        kinds = _types(rawjson.loads(raw))
        if "reasoningContent" not in kinds:
            return raw
        kept = [pair for pair in zip(_content(raw), kinds, strict=True) if pair[1] != "reasoningContent"]
        needs_text = not kept or kept[0][1] == CACHE_POINT  # which may not open a message
        return _with_content(raw, [text_block(NO_REASONING)] * needs_text + [block for block, _ in kept])

    def with_output_limit(self, prompt: Prompt, tokens: int) -> Prompt:
        return prompt.with_members("inferenceConfig", {"maxTokens": dumps(tokens)})

    def side_call(self, prompt: Prompt, max_tokens: int) -> Prompt:
        own = as_object(prompt.value(_MODEL_FIELDS))
        budget = thinking_budget(own.get("thinking") or own.get("reasoning_config"))
        prompt = prompt.with_members("inferenceConfig", {"stopSequences": None})
        return self.with_output_limit(prompt, max_tokens + budget)

    def with_stale_reasoning_dropped(self, prompt: Prompt) -> Prompt | None:
        own = as_object(prompt.value(_MODEL_FIELDS))
        thinking, betas = dropping_stale_blocks(own.get("thinking")), own.get("anthropic_beta") or []
        if thinking is None or not isinstance(betas, list):
            return None
        betas += [BINDING_BETA] * (BINDING_BETA not in betas)
        return prompt.with_members(
            _MODEL_FIELDS, {"thinking": dumps(thinking), "anthropic_beta": dumps(betas)}
        )


def _types(value: Any) -> list[str]:
    return [type_of(block) for block, _ in blocks_in(value)]


def _segments(listed: bytes | None) -> list[bytes]:
    return [] if listed in (None, b"null") else cache_points.group(rawjson.elements(listed or b""))


def _tool_config(fields: dict[str, bytes]) -> dict[str, bytes]:
    config = fields.get("toolConfig", b"null")
    return {} if config == b"null" else rawjson.members(config)


def _message(role: str, text: str) -> Object:
    return {"role": role, "content": [{"text": text}]}


def _content(raw: bytes) -> list[bytes]:
    return rawjson.elements(rawjson.at(raw, ("content",)))


def _with_content(raw: bytes, blocks: list[bytes]) -> bytes:
    return rawjson.replaced(raw, ("content",), rawjson.array(blocks))
