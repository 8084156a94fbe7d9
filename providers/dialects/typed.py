"""What Chat Completions, Responses and Messages have in common.

A message's `content` is a string or a list of blocks, each with a `type`. Tools are listed in `tools`, and a
cache marker is a member of what it marks. Gateways take OpenAI's and Anthropic's cache fields in all three.
"""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any

from providers.content import Role
from providers.dialect import CacheOptions, Dialect, Fields, Options, Tool, raws
from providers.parsing.parts import MARKER_KEYS, string, unmarked
from providers.prompt import Prompt, Segment
from providers.util import rawjson
from providers.util.loose_json import Object, as_count, as_object, load
from providers.util.rawjson import Path, dumps

_MARKERS = {"markers": {"type": "ephemeral"}, "breakpoints": {"mode": "explicit"}}
_ANSWER_KEYS = ("stream", "stream_options", "response_format", "n", "background", "stop", "stop_sequences")
NO_ARGUMENTS = {"type": "object", "properties": {}}  # a tool's schema


class TypedDialect(Dialect):
    """A wire format of typed blocks."""

    history_key = "messages"
    system_role = "system"
    text_type = "text"
    settings_keys: tuple[str, ...]  # options that the provider renders into the prefix
    provider_tool_keys: tuple[str, ...] = ()  # with any of these the provider runs tools of its own
    client_tool_types: tuple[str, ...] = ("function", "custom")  # how their types begin

    # Reading

    def role(self, value: Any) -> Role:
        role = value.get("role") if isinstance(value, dict) else None
        if role in ("user", "assistant"):
            return "user" if role == "user" else "assistant"
        return "tool" if role in ("tool", "function") else "system"

    def markers(self, value: Any) -> Iterable[tuple[Path, str]]:
        return [(path[:-1], ttl) for path, ttl in _find_markers(value)]

    def tool_items(self, fields: dict[str, bytes]) -> list[bytes]:
        listed = fields.get("tools", b"null")
        return [] if listed == b"null" else rawjson.elements(listed)

    def read_tool(self, value: Any) -> Tool:
        deferred = bool(value.get("defer_loading"))
        return Tool(self.tool_name(value), unmarked(value), self.is_function(value), deferred)

    def tool_name(self, tool: dict[str, Any]) -> str:
        return str(tool.get("name") or tool.get("server_label") or tool.get("type"))

    def is_function(self, tool: dict[str, Any]) -> bool:
        return tool.get("type") == "function"

    def opening_length(self, history: Sequence[Segment]) -> int:
        return next((index for index, item in enumerate(history) if item.role != "system"), len(history))

    def read_options(self, fields: dict[str, bytes]) -> Options:
        model = fields.get("model", b"")
        return Options(
            model=rawjson.loads(model) if model[:1] == b'"' else "",
            stream=fields.get("stream") == b"true",
            choices=(as_count(load(fields["n"])) if "n" in fields else None) or 1,
            background=fields.get("background") == b"true",
        )

    def request_marks(self, prompt: Prompt) -> list[str]:
        marker = prompt.value("cache_control")
        return [str(marker.get("ttl") or "")] if isinstance(marker, dict) else []

    def output_limit(self, prompt: Prompt) -> int:
        limits = map(prompt.value, self.output_limit_keys)
        return next((limit for limit in limits if isinstance(limit, int)), 0)

    def prefix_settings(self, prompt: Prompt, with_tool_choice: bool) -> Object:
        present = (key for key in self.settings_keys if key in prompt.fields)
        return {key: prompt.value(key) for key in present if with_tool_choice or key != "tool_choice"}

    def cache_key(self, prompt: Prompt) -> bytes:
        key = prompt.fields.get("prompt_cache_key", b"null")
        return b"" if key == b"null" else key

    def cache_options(self, prompt: Prompt) -> CacheOptions:
        given = prompt.value("prompt_cache_options")
        options, retention = as_object(given), prompt.value("prompt_cache_retention")
        return CacheOptions(
            bool(given), options.get("mode") == "explicit", options.get("ttl"), bool(retention)
        )

    def may_be_stored(self, prompt: Prompt) -> bool:
        return prompt.fields.get("store") == b"true" or any(
            key in prompt.fields for key in self.stateful_keys
        )

    def held_history(self, fields: dict[str, bytes]) -> bytes:
        for key in self.stateful_keys:
            if key in fields and (held := rawjson.loads(fields[key])) is not None:
                named = as_object(held)
                return dumps(named.get("id") or named.get("previous_message_id") or held)
        return b""

    def has_provider_tools(self, prompt: Prompt) -> bool:
        tools = [rawjson.loads(tool.raw) for tool in prompt.tools] + self.later_tools(prompt)
        return any(prompt.value(key) not in (None, []) for key in self.provider_tool_keys) or not all(
            map(self.is_run_by_client, tools)
        )

    def is_run_by_client(self, tool: Any) -> bool:
        return string(as_object(tool).get("type") or "custom").startswith(self.client_tool_types)

    # Writing

    def write(self, prompt: Prompt) -> bytes:
        fields: Fields = {**prompt.fields, **self.lane_fields(prompt)}
        if prompt.tools:
            fields["tools"] = raws(prompt.tools)
        return rawjson.obj(fields)

    @abstractmethod
    def lane_fields(self, prompt: Prompt) -> Fields:
        """The top-level members that hold the instructions and the history."""

    def text_message(self, role: Role, text: str) -> bytes:
        return dumps({"role": self.system_role if role == "system" else role, "content": text})

    def with_blocks_first(self, raw: bytes, blocks: Sequence[str]) -> bytes:
        content = [*(block.encode() for block in blocks), *self._blocks(rawjson.at(raw, ("content",)))]
        return rawjson.replaced(raw, ("content",), rawjson.array(content))

    def takes_text(self, raw: bytes) -> bool:
        return rawjson.members(raw).get("content", b"")[:1] in (b'"', b"[")

    def joined(self, first: bytes, second: bytes, *, like_second: bool = False) -> bytes:
        fields, later = rawjson.members(first), rawjson.members(second)
        key = "output" if "output" in fields else "content"
        ours, theirs = fields[key], later["content"]
        fields = later if like_second else fields
        if ours[:1] == theirs[:1] == b'"':
            fields[key] = ours[:-1] + b"\\n\\n" + theirs[1:]
        else:
            fields[key] = rawjson.array(self._blocks(ours) + self._blocks(theirs))
        return rawjson.obj(fields)

    def split_text(self, raw: bytes, number: int, offsets: Sequence[int]) -> list[bytes] | None:
        part, path, *_ = self.numbered(rawjson.loads(raw))[number]
        texts = [dumps(part.text[start:end]) for start, end in pairwise([0, *offsets, len(part.text)])]
        holder = _block_path(path)
        whole = rawjson.at(raw, holder)
        # Whatever else the block holds, such as the client's marker, stays at its end.
        last = rawjson.replaced(self.as_block(whole), ("text",), texts[-1])
        blocks = [*map(self.as_block, texts[:-1]), last]
        if not holder:
            return blocks if self.mark_path(rawjson.loads(raw)) is not None else None
        if isinstance(index := holder[-1], int):
            holder, siblings = holder[:-1], rawjson.elements(rawjson.at(raw, holder[:-1]))
            blocks = [*siblings[:index], *blocks, *siblings[index + 1 :]]
        return [rawjson.replaced(raw, holder, rawjson.array(blocks))]

    def marked(self, raw: bytes, cache: str, ttl: str, part: int | None = None) -> bytes:
        marker, value = dumps(_MARKERS[cache] | ({"ttl": ttl} if ttl else {})), rawjson.loads(raw)
        path = self.mark_path(value) if part is None else _block_path(self.numbered(value)[part].path)
        if path is None:
            return raw
        target = rawjson.at(raw, path)
        block = rawjson.replaced(self.as_block(target), (MARKER_KEYS[cache],), marker)
        return rawjson.replaced(raw, path, rawjson.array([block]) if path and target[:1] == b'"' else block)

    def marked_tool(self, raw: bytes, ttl: str) -> bytes:
        marker = _MARKERS["markers"] | ({"ttl": ttl} if ttl else {})
        return rawjson.replaced(raw, ("cache_control",), dumps(marker))

    def unmarked_tool(self, raw: bytes) -> bytes:
        return rawjson.replaced(raw, ("cache_control",), None)

    def retimed(self, raw: bytes, ttl: str) -> bytes:
        paths = [path for path, _ in _find_markers(rawjson.loads(raw))]
        return rawjson.replaced_all(raw, {(*path, "ttl"): dumps(ttl) for path in paths})

    def with_request_marks_retimed(self, prompt: Prompt, ttl: str) -> Prompt:
        is_marked = self.request_marks(prompt)
        return prompt.with_members("cache_control", {"ttl": dumps(ttl)}) if is_marked else prompt

    def as_block(self, raw: bytes) -> bytes:
        return rawjson.obj({"type": dumps(self.text_type), "text": raw}) if raw[:1] == b'"' else raw

    def _blocks(self, content: bytes) -> list[bytes]:
        return [self.as_block(content)] if content[:1] == b'"' else rawjson.elements(content)

    def model_fields(self, model: str) -> dict[str, bytes]:
        return {"model": dumps(model)}

    def with_cache_key(self, prompt: Prompt, key: str) -> Prompt:
        return prompt.with_field("prompt_cache_key", dumps(key))

    def with_cache_options(self, prompt: Prompt, **options: object) -> Prompt:
        merged = (prompt.value("prompt_cache_options") or {}) | options
        return prompt.with_field("prompt_cache_options", dumps(merged))

    def with_output_limit(self, prompt: Prompt, tokens: int) -> Prompt:
        key = next((key for key in self.output_limit_keys if key in prompt.fields), self.output_limit_keys[0])
        return prompt.with_field(key, dumps(tokens))

    def side_call(self, prompt: Prompt, max_tokens: int) -> Prompt:
        for name in _ANSWER_KEYS:
            prompt = prompt.with_field(name, None)
        return self.with_output_limit(prompt, max_tokens)

    def trial_call(self, prompt: Prompt, max_tokens: int) -> Prompt:
        capped = self.side_call(prompt, max_tokens)
        capped = capped.with_field("response_format", prompt.fields.get("response_format"))
        return self.with_output_limit(capped, self.trial_limit(prompt, max_tokens))

    def with_output_limit_in(self, body: bytes, field: str) -> bytes:
        preferred = self.output_limit_keys[0]
        if field in ("", preferred) or preferred not in (fields := rawjson.members(body)):
            return body
        fields[field] = fields.pop(preferred)
        return rawjson.obj(fields)


def _block_path(path: Path) -> Path:
    """The block, or plain string, that holds what `path` leads to."""
    index = next((depth for depth, step in enumerate(path) if isinstance(step, int)), None)
    if index is not None:
        return path[: index + 1]
    return path[:-1] if path[-1:] == ("text",) else path


def _find_markers(value: Any, path: Path = ()) -> Iterator[tuple[Path, str]]:
    """Every cache marker in a message, block or tool, with the lifetime that it names."""
    if not isinstance(value, dict):
        return
    for key in ("content", "output"):
        if isinstance(blocks := value.get(key), list):
            for index, block in enumerate(blocks):
                yield from _find_markers(block, (*path, key, index))
    for key in MARKER_KEYS.values():
        if isinstance(marker := value.get(key), dict):
            yield (*path, key), str(marker.get("ttl") or "")
