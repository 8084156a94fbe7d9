"""What every wire format must be able to do: read a body into segments and write edits back.

Methods that take `raw` get one segment's JSON and return it edited, with all else spelt as before.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import islice, pairwise
from operator import attrgetter
from typing import Any, NamedTuple

from providers.content import Part, Role
from providers.parsing.parts import MARKER_KEYS, Located, string
from providers.prompt import Prompt, Segment, Segments
from providers.replies.reading import ReplyFormat
from providers.util import rawjson
from providers.util.hashing import digest
from providers.util.loose_json import Object, as_object, load
from providers.util.rawjson import Path, dumps

Fields = dict[str, bytes | list[bytes]]

# An empty turn is refused, and a missing one could strand a system message.
NO_REASONING = "[prefixd: reasoning left out]"
EVERY_CITATION = "*"  # among positions

_MARKERS = {"markers": {"type": "ephemeral"}, "breakpoints": {"mode": "explicit"}}
_IS_INNER = attrgetter("inner")


class CacheOptions(NamedTuple):
    """What a request says about caching, beside its markers."""

    given: bool
    explicit: bool  # only breakpoints are written
    ttl: object
    has_retention: bool


class Citable(NamedTuple):
    """A block that citations name by its position, which is spelt `series:number`."""

    series: str  # the blocks among which it is counted
    parts: tuple[int, ...]
    enabled: bool  # the model may cite it
    stand_in: str  # an empty block of its kind, in JSON


class Dialect(ABC):
    """One wire format."""

    name: str
    path: str
    count_path = ""  # counts the tokens of a request
    compact_path = ""  # compacts a history for the client
    stores_replies = False  # they can be fetched again by their id, under `path`
    runs_in_background = False  # a request may be answered before its reply is done
    replies: ReplyFormat
    history_key = "messages"
    lane_keys: frozenset[str]
    system_role = "system"
    text_type = "text"
    output_limit_keys: tuple[str, ...]  # the preferred one first
    settings_keys: tuple[str, ...]  # options that the provider renders into the prefix
    stateful_keys: tuple[str, ...] = ()  # with any of these the provider holds the history
    chain_holds_set_up = False  # and the tools, instructions and settings, which later requests leave out
    provider_tool_keys: tuple[str, ...] = ()  # with any of these the provider runs tools of its own
    client_tool_types: tuple[str, ...] = ("function", "custom")  # how their types begin
    tools_take_markers = False
    system_must_precede_reply = False
    reasoning_stands_alone = False  # as an item of its own, not inside a message

    # Reading

    @abstractmethod
    def locate(self, value: Any) -> Iterator[Located]:
        """Each part of a message, in reading order. No shape of a block that is not known may raise."""

    @abstractmethod
    def mark_path(self, value: Any) -> Path | None:
        """The block, or plain string, on which a cache marker would go."""

    def role(self, value: Any) -> Role:
        role = value.get("role") if isinstance(value, dict) else None
        if role in ("user", "assistant"):
            return "user" if role == "user" else "assistant"
        return "tool" if role in ("tool", "function") else "system"

    def speaker(self, value: Any) -> str:
        """The name of a user, where the dialect tells users apart."""
        return ""

    def is_lasting(self, value: Any) -> bool:
        return False

    def is_remote(self, value: Any) -> bool:
        return False

    def awaits_results_only(self, reply: bytes) -> bool:
        """Whether the user turn after this reply may hold nothing but tool results."""
        return False

    def citable(self, raw: bytes) -> Iterable[Citable]:
        return ()

    def may_cite(self, raw: bytes) -> bool:
        """Whether a message might hold a citation by position. It is not parsed."""
        return False

    def tool_name(self, tool: dict[str, Any]) -> str:
        return str(tool.get("name") or tool.get("server_label") or tool.get("type"))

    def is_function(self, tool: dict[str, Any]) -> bool:
        return tool.get("type") == "function"

    def history_items(self, raw: bytes) -> list[bytes]:
        return rawjson.elements(raw)

    def system_items(self, fields: dict[str, bytes]) -> tuple[list[bytes], list[bytes]]:
        """The preface, and the instructions that stand outside the history."""
        return [], []

    def opening_length(self, history: Sequence[Segment]) -> int:
        """How many of the history's first items are instructions."""
        return next((index for index, item in enumerate(history) if item.role != "system"), len(history))

    def numbered(self, value: Any, most: int | None = None) -> list[Located]:
        """The parts of a message in the order by which stubs name them."""
        return sorted(islice(self.locate(value), most), key=_IS_INNER)

    def parts(self, raw: bytes) -> tuple[Part, ...]:
        return tuple(located.part for located in self.numbered(rawjson.loads(raw)))

    def request_marks(self, prompt: Prompt) -> list[str]:
        """A marker on the request as a whole stands for one on its last block."""
        marker = prompt.value("cache_control")
        return [str(marker.get("ttl") or "")] if isinstance(marker, dict) else []

    def output_limit(self, prompt: Prompt) -> int:
        limits = map(prompt.value, self.output_limit_keys)
        return next((limit for limit in limits if isinstance(limit, int)), 0)

    def settings_digest(self, prompt: Prompt, *, with_tool_choice: bool = True) -> bytes:
        present = [
            key
            for key in self.settings_keys
            if key in prompt.fields and (with_tool_choice or key != "tool_choice")
        ]
        return dumps_digest({key: value for key in present if (value := prompt.value(key)) is not None})

    def cache_key(self, prompt: Prompt) -> bytes:
        """In JSON; empty if the request has none."""
        key = prompt.fields.get("prompt_cache_key", b"null")
        return b"" if key == b"null" else key

    def cache_options(self, prompt: Prompt) -> CacheOptions:
        given = prompt.value("prompt_cache_options")
        options, retention = as_object(given), prompt.value("prompt_cache_retention")
        return CacheOptions(
            bool(given), options.get("mode") == "explicit", options.get("ttl"), bool(retention)
        )

    def may_be_stored(self, prompt: Prompt) -> bool:
        """Whether a later request could name the provider's copy of this one."""
        return prompt.fields.get("store") == b"true" or any(
            key in prompt.fields for key in self.stateful_keys
        )

    def held_history(self, fields: dict[str, bytes]) -> bytes:
        """The id, in JSON, under which the provider holds this request's history; empty if it holds none."""
        for key in self.stateful_keys:
            if key in fields and (held := rawjson.loads(fields[key])) is not None:
                named = as_object(held)
                return dumps(named.get("id") or named.get("previous_message_id") or held)
        return b""

    def continues_call(self, prompt: Prompt) -> bool:
        """Whether the request carries a token that is only taken with the body of an earlier one."""
        return False

    def has_provider_tools(self, prompt: Prompt) -> bool:
        """Whether the provider might run a tool itself. A type that we do not know counts as its own."""
        tools = [rawjson.loads(tool.raw) for tool in prompt.tools] + self.later_tools(prompt)
        return any(prompt.value(key) not in (None, []) for key in self.provider_tool_keys) or not all(
            map(self.is_run_by_client, tools)
        )

    def later_tools(self, prompt: Prompt) -> list[Any]:
        """The definitions of the tools that the messages bring in."""
        return []

    def is_run_by_client(self, tool: Any) -> bool:
        return string(as_object(tool).get("type") or "custom").startswith(self.client_tool_types)

    def reply_parts(self, answer: bytes) -> list[Part]:
        """What a whole, unstreamed answer holds. A block of an unknown type has its JSON as its text."""
        items = self.reply_items(as_object(load(answer)))
        located = (each for item in items for each in self.locate(item))
        return [(each.part.kind == "other" and each.identity) or each.part for each in located]

    @abstractmethod
    def reply_items(self, answer: Object) -> list[Object]:
        """An answer as the messages that a client would add to its history."""

    # Writing

    def write(self, prompt: Prompt) -> bytes:
        fields: Fields = {**prompt.fields, **self.lane_fields(prompt)}
        if prompt.tools:
            fields["tools"] = raws(prompt.tools)
        return rawjson.obj(fields)

    @abstractmethod
    def lane_fields(self, prompt: Prompt) -> Fields:
        """The top-level members that hold the instructions and the history."""

    @abstractmethod
    def ask(self, model: str, instructions: str, text: str, max_tokens: int) -> bytes:
        """The body of a one-off question."""

    def text_message(self, role: Role, text: str) -> bytes:
        return dumps({"role": self.system_role if role == "system" else role, "content": text})

    def with_text(self, raw: bytes, texts: dict[int, str]) -> bytes:
        """Put texts in place of the parts with these numbers."""
        located = self.numbered(rawjson.loads(raw))
        stubs = ((located[number], text) for number, text in texts.items())
        return rawjson.replaced_all(raw, {at.path: at.write(text) for at, text in stubs if not at.part.fixed})

    def without_text(self, raw: bytes, numbers: Sequence[int]) -> bytes:
        """Take out the text blocks with these part numbers. Others must remain."""
        located = self.numbered(rawjson.loads(raw))
        return rawjson.replaced_all(raw, {located[number].path[:-1]: None for number in numbers})

    def without_citations(self, raw: bytes, positions: Collection[str]) -> bytes:
        return raw

    def with_blocks_first(self, raw: bytes, blocks: Sequence[str]) -> bytes:
        content = [*(block.encode() for block in blocks), *self._blocks(rawjson.at(raw, ("content",)))]
        return rawjson.replaced(raw, ("content",), rawjson.array(content))

    def takes_text(self, raw: bytes) -> bool:
        """Whether `joined` has a place for text in this message."""
        return rawjson.members(raw).get("content", b"")[:1] in (b'"', b"[")

    def joined(self, first: bytes, second: bytes, *, like_second: bool = False) -> bytes:
        """One message with the content of both and the other fields of one, where roles must alternate."""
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
        """Cut a text part into blocks. Gives several segments if it was one itself; None if it cannot."""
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
        """With a marker at its end, or at the end of one of its parts."""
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
        paths = [path for path, _ in markers(rawjson.loads(raw))]
        return rawjson.replaced_all(raw, {(*path, "ttl"): dumps(ttl) for path in paths})

    def as_block(self, raw: bytes) -> bytes:
        return rawjson.obj({"type": dumps(self.text_type), "text": raw}) if raw[:1] == b'"' else raw

    def _blocks(self, content: bytes) -> list[bytes]:
        return [self.as_block(content)] if content[:1] == b'"' else rawjson.elements(content)

    @abstractmethod
    def without_reasoning(self, raw: bytes) -> bytes:
        """An assistant message with no signed or encrypted reasoning in it, and no tie to any."""

    def with_unsigned_calls(self, raw: bytes) -> bytes:
        """A reply without reasoning, as a model that demands a signature on its calls still takes it."""
        return raw

    def with_model(self, prompt: Prompt, model: str) -> Prompt:
        return prompt.with_field("model", dumps(model))

    def with_cache_key(self, prompt: Prompt, key: str) -> Prompt:
        return prompt.with_field("prompt_cache_key", dumps(key))

    def feature_headers(self, prompt: Prompt, headers: Mapping[str, str]) -> dict[str, str]:
        """What must be laid over the caller's `headers` to switch on `prompt.betas`."""
        return {}

    def with_cache_options(self, prompt: Prompt, **options: object) -> Prompt:
        merged = (prompt.value("prompt_cache_options") or {}) | options
        return prompt.with_field("prompt_cache_options", dumps(merged))

    def side_call(self, prompt: Prompt, max_tokens: int) -> Prompt:
        """The same prefix, set up for a short unstreamed answer in prose."""
        key = next((key for key in self.output_limit_keys if key in prompt.fields), self.output_limit_keys[0])
        for name in (
            "stream",
            "stream_options",
            "response_format",
            "n",
            "background",
            "stop",
            "stop_sequences",
        ):
            prompt = prompt.with_field(name, None)
        return prompt.with_field(key, dumps(max_tokens))

    def trial_call(self, prompt: Prompt, max_tokens: int) -> Prompt:
        """The same request, for one unstreamed answer of about `max_tokens` at most."""
        own = self.output_limit(prompt)
        capped = self.side_call(prompt, max_tokens)
        for key in self.output_limit_keys:
            if key in capped.fields and 0 < own < self.output_limit(capped):
                capped = capped.with_field(key, dumps(own))
        return capped.with_field("response_format", prompt.fields.get("response_format"))

    def with_output_limit_in(self, body: bytes, field: str) -> bytes:
        """A body with its output limit under the only name that some server reads."""
        preferred = self.output_limit_keys[0]
        if field in ("", preferred) or preferred not in (fields := rawjson.members(body)):
            return body
        fields[field] = fields.pop(preferred)
        return rawjson.obj(fields)

    # What only some dialects can do. None means that this one cannot, for this request.

    def with_stream_usage(self, prompt: Prompt) -> Prompt | None:
        return None

    def with_allowed_tools(self, prompt: Prompt, names: Sequence[str]) -> Prompt | None:
        return None

    def tool_change(self, added: Sequence[bytes], removed: Sequence[str]) -> bytes | None:
        """A message that brings tools in and withdraws others."""
        return None

    def with_tool_changes(self, prompt: Prompt) -> Prompt:
        """Whatever the request needs beside a `tool_change` message."""
        return prompt

    def instructions_as_message(self, raw: bytes) -> bytes | None:
        return None

    def with_stale_reasoning_dropped(self, prompt: Prompt) -> Prompt | None:
        """Ask the provider to drop reasoning that no longer fits, instead of refusing the request."""
        return None

    def prewarm(self, prompt: Prompt) -> Prompt | None:
        """A request that refreshes the cache and generates nothing."""
        return None

    def compacts_whole(self, prompt: Prompt) -> bool:
        """Whether all that the client's messages set would still apply after a native compaction."""
        return True

    def native_compaction(self, prompt: Prompt) -> tuple[str, Prompt] | None:
        """The path and request by which the provider compacts this prompt itself."""
        return None

    def compacted_items(self, answer: bytes) -> list[bytes]:
        """The messages that stand for a natively compacted history; empty if the provider failed."""
        return []

    def with_compacted_items(self, prompt: Prompt) -> Prompt:
        """Whatever the request needs beside `compacted_items`."""
        return prompt

    def without_provider_compaction(self, prompt: Prompt) -> Prompt | None:
        """The request without leave to drop history; None when dropping it is the request's point."""
        return prompt


def raws(*runs: Segments | Sequence[Segment]) -> list[bytes]:
    return [segment.raw for run in runs for segment in run]


def _block_path(path: Path) -> Path:
    """The block, or plain string, that holds what `path` leads to."""
    index = next((depth for depth, step in enumerate(path) if isinstance(step, int)), None)
    if index is not None:
        return path[: index + 1]
    return path[:-1] if path[-1:] == ("text",) else path


def dumps_digest(value: Any) -> bytes:
    return digest(dumps(value, sort_keys=True))


def markers(value: Any, path: Path = ()) -> Iterator[tuple[Path, str]]:
    """Every cache marker in a message, block or tool, with the lifetime that it names."""
    if not isinstance(value, dict):
        return
    for key in ("content", "output"):
        if isinstance(blocks := value.get(key), list):
            for index, block in enumerate(blocks):
                yield from markers(block, (*path, key, index))
    for key in MARKER_KEYS.values():
        if isinstance(marker := value.get(key), dict):
            yield (*path, key), str(marker.get("ttl") or "")
