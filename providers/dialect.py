"""What every wire format must be able to do: read a body into segments and write edits back.

Methods that take `raw` get one segment's JSON and return it edited, with all else spelt as before.
"""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from operator import attrgetter
from typing import Any, NamedTuple

from providers.content import Part, Role
from providers.parsing.parts import Located
from providers.prompt import Prompt, Segment, Segments
from providers.replies.reading import ReplyFormat
from providers.util import rawjson
from providers.util.hashing import digest
from providers.util.loose_json import Object, as_object, load
from providers.util.rawjson import Path, dumps

Fields = dict[str, bytes | list[bytes]]

# An empty turn is refused, and a missing one could strand a system message.
NO_REASONING = "[prefixd: reasoning left out]"
REMOVED = "[prefixd: removed]"  # the text of a stand-in
EVERY_CITATION = "*"  # among positions

_IS_INNER = attrgetter("inner")


class CacheOptions(NamedTuple):
    """What a request says about caching, beside its markers."""

    given: bool = False
    explicit: bool = False  # only breakpoints are written
    ttl: object = None
    has_retention: bool = False


class Options(NamedTuple):
    """What a body asks for, beside its prompt."""

    model: str = ""
    stream: bool = False
    choices: int = 1  # alternative replies
    background: bool = False
    caching: bool = True


class Tool(NamedTuple):
    """One tool of a request."""

    name: str
    definition: Any  # without its marker
    function: bool  # the client runs it, and a schema describes it
    deferred: bool = False


class Citable(NamedTuple):
    """A block that citations name by its position, which is spelt `series:number`."""

    series: str  # the blocks among which it is counted
    parts: tuple[int, ...]
    enabled: bool  # the model may cite it
    stand_in: str  # an empty block of its kind, in JSON


class Dialect(ABC):
    """One wire format."""

    name: str
    path: str  # under `/v1`; or a name for its route, where only an endpoint can spell that
    count_path = ""  # counts the tokens of a request
    counted_paths: tuple[Path, ...] = ()  # where a body of that route may wrap the request
    compact_path = ""  # compacts a history for the client
    stores_replies = False  # they can be fetched again by their id, under `path`
    runs_in_background = False  # a request may be answered before its reply is done
    replies: ReplyFormat
    history_key: str
    lane_keys: frozenset[str]  # the top-level members that hold the tools, instructions and history
    stateful_keys: tuple[str, ...] = ()  # they name an earlier request, whose history the provider holds
    chain_holds_set_up = False  # and the tools, instructions and settings, which later requests leave out
    output_limit_keys: tuple[str, ...] = ()  # the top-level names for the limit, the preferred one first
    tools_take_markers = False
    system_must_precede_reply = False
    pairs_by_name = False  # a call has no id but its name, and results come in the order of their calls
    summary_keeps_tool_changes = False  # those made before the provider's own compaction
    reasoning_stands_alone = False  # as an item of its own, not inside a message
    citation_series: Mapping[str, str] = {}  # each kind of citable block, and the field for its position

    # Reading

    @abstractmethod
    def locate(self, value: Any) -> Iterator[Located]:
        """Each part of a message, in reading order. No shape of a block that is not known may raise."""

    def markers(self, value: Any) -> Iterable[tuple[Path, str]]:
        """Each cache marker in a message or a tool: the block after which it stands, and its lifetime."""
        return ()

    def mark_path(self, value: Any) -> Path | None:
        """The block, or plain string, on which a cache marker would go."""
        return None

    @abstractmethod
    def role(self, value: Any) -> Role:
        """Of a message. A piece of the instructions has the role `system`."""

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
        if not any(dumps(kind) in raw for kind in self.citation_series):
            return ()
        message, parts = rawjson.loads(raw), defaultdict[Path, list[int]](list)
        for number, located in enumerate(self.numbered(message)):
            for length in range(1, len(located.path) + 1):
                parts[located.path[:length]].append(number)
        return self.find_citable(message, parts)

    def find_citable(self, value: Any, parts: Mapping[Path, list[int]]) -> Iterable[Citable]:
        """`parts` gives the numbers of the parts under any path."""
        return ()

    def may_cite(self, raw: bytes) -> bool:
        """Whether a message might hold a citation by position. It is not parsed."""
        return any(dumps(field) in raw for field in self.citation_series.values())

    @abstractmethod
    def tool_items(self, fields: dict[str, bytes]) -> list[bytes]:
        """Each tool, in JSON."""

    @abstractmethod
    def read_tool(self, value: Any) -> Tool:
        """`value` is one of `tool_items`."""

    def history_items(self, raw: bytes) -> list[bytes]:
        return rawjson.elements(raw)

    def system_items(self, fields: dict[str, bytes]) -> tuple[list[bytes], list[bytes]]:
        """The preface, and the instructions that stand outside the history."""
        return [], []

    def opening_length(self, history: Sequence[Segment]) -> int:
        """How many of the history's first items are instructions."""
        return 0

    def numbered(self, value: Any, most: int | None = None) -> list[Located]:
        """The parts of a message in the order by which stubs name them."""
        return sorted(islice(self.locate(value), most), key=_IS_INNER)

    def parts(self, raw: bytes) -> tuple[Part, ...]:
        return tuple(located.part for located in self.numbered(rawjson.loads(raw)))

    def read_options(self, fields: dict[str, bytes]) -> Options:
        """`fields` may be those of a request that could not be read, and so hold anything."""
        return Options()

    def request_marks(self, prompt: Prompt) -> list[str]:
        """A marker on the request as a whole stands for one on its last block."""
        return []

    @abstractmethod
    def output_limit(self, prompt: Prompt) -> int:
        """0 if the request names none."""

    @abstractmethod
    def prefix_settings(self, prompt: Prompt, with_tool_choice: bool) -> Object:
        """The options that the provider renders into the prefix."""

    def settings_digest(self, prompt: Prompt, *, with_tool_choice: bool = True) -> bytes:
        settings = self.prefix_settings(prompt, with_tool_choice).items()
        return digest(dumps({key: value for key, value in settings if value is not None}, sort_keys=True))

    def cache_key(self, prompt: Prompt) -> bytes:
        """In JSON; empty if the request has none."""
        return b""

    def cache_options(self, prompt: Prompt) -> CacheOptions:
        return CacheOptions()

    def may_be_stored(self, prompt: Prompt) -> bool:
        """Whether a later request could name the provider's copy of this one."""
        return False

    def held_history(self, fields: dict[str, bytes]) -> bytes:
        """The id, in JSON, under which the provider holds some of this prompt; empty if it holds none.

        Any other value than a string means that no id stands for this conversation alone.
        """
        return b""

    def continues_call(self, prompt: Prompt) -> bool:
        """Whether the request carries a token that is only taken with the body of an earlier one."""
        return False

    def screens_input(self, prompt: Prompt) -> bool:
        """Whether a filter assesses the messages, and so might take text that we move there for an attack."""
        return False

    def has_provider_tools(self, prompt: Prompt) -> bool:
        """Whether the provider might run a tool itself. A type that we do not know counts as its own."""
        return not all(tool.function for tool in prompt.tools)

    def later_tools(self, prompt: Prompt) -> list[Any]:
        """The definitions of the tools that the messages bring in."""
        return []

    def reply_parts(self, answer: bytes) -> list[Part]:
        """What a whole, unstreamed answer holds. A block of an unknown type has its JSON as its text."""
        items = self.reply_items(as_object(load(answer)))
        located = (each for item in items for each in self.locate(item))
        return [(each.part.kind == "other" and each.identity) or each.part for each in located]

    @abstractmethod
    def reply_items(self, answer: Object) -> list[Object]:
        """An answer as the messages that a client would add to its history."""

    # Writing

    @abstractmethod
    def write(self, prompt: Prompt) -> bytes:
        """The body of the request."""

    @abstractmethod
    def ask(self, model: str, instructions: str, text: str, max_tokens: int) -> bytes:
        """The body of a one-off question."""

    @abstractmethod
    def text_message(self, role: Role, text: str) -> bytes:
        """A message that holds this text alone."""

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
        """`blocks` are the stand-ins of what `citable` has found."""
        return raw

    def takes_text(self, raw: bytes) -> bool:
        """Whether `joined` has a place for text in this message."""
        return True

    @abstractmethod
    def joined(self, first: bytes, second: bytes, *, like_second: bool = False) -> bytes:
        """One message with the content of both and the other fields of one, where roles must alternate."""

    def folded(self, results: bytes, message: bytes) -> bytes:
        """Tool results that hold a message's text too, so that it opens no turn of its own."""
        return self.joined(results, message)

    def split_text(self, raw: bytes, number: int, offsets: Sequence[int]) -> list[bytes] | None:
        """Cut a text part into blocks. Gives several segments if it was one itself; None if it cannot."""
        return None

    def marked(self, raw: bytes, cache: str, ttl: str, part: int | None = None) -> bytes:
        """With a marker at its end, or at the end of one of its parts."""
        return raw

    def marked_tool(self, raw: bytes, ttl: str) -> bytes:
        return raw

    def unmarked_tool(self, raw: bytes) -> bytes:
        return raw

    def retimed(self, raw: bytes, ttl: str) -> bytes:
        """With this lifetime on each of its markers."""
        return raw

    def with_request_marks_retimed(self, prompt: Prompt, ttl: str) -> Prompt:
        return prompt

    @abstractmethod
    def without_reasoning(self, raw: bytes) -> bytes:
        """An assistant message with no signed or encrypted reasoning in it, and no tie to any."""

    def with_unsigned_calls(self, raw: bytes) -> bytes:
        """A reply without reasoning, as a model that demands a signature on its calls still takes it."""
        return raw

    def model_fields(self, model: str) -> dict[str, bytes]:
        """What names the model in a body. Nothing does where only the path can."""
        return {}

    def with_model(self, prompt: Prompt, model: str) -> Prompt:
        return replace(prompt, fields=prompt.fields | self.model_fields(model))

    def with_cache_key(self, prompt: Prompt, key: str) -> Prompt:
        return prompt

    def feature_headers(self, prompt: Prompt, headers: Mapping[str, str]) -> dict[str, str]:
        """What must be laid over the caller's `headers` to switch on `prompt.betas`."""
        return {}

    def with_cache_options(self, prompt: Prompt, **options: object) -> Prompt:
        return prompt

    @abstractmethod
    def with_output_limit(self, prompt: Prompt, tokens: int) -> Prompt:
        """In the request's own spelling, if it names one."""

    @abstractmethod
    def side_call(self, prompt: Prompt, max_tokens: int) -> Prompt:
        """The same prefix, set up for a short unstreamed answer in prose."""

    def trial_call(self, prompt: Prompt, max_tokens: int) -> Prompt:
        """The same request, for one unstreamed answer of about `max_tokens` at most."""
        return self.with_output_limit(prompt, self.trial_limit(prompt, max_tokens))

    def trial_limit(self, prompt: Prompt, max_tokens: int) -> int:
        """With room for reasoning, but no more than the request's own."""
        limit = self.output_limit(self.side_call(prompt, max_tokens))
        return own if 0 < (own := self.output_limit(prompt)) < limit else limit

    def with_output_limit_in(self, body: bytes, field: str) -> bytes:
        """A body with its output limit under the only name that some server reads."""
        return body

    # What only some dialects can do. None means that this one cannot, for this request.

    def as_stream(self, prompt: Prompt) -> Prompt | None:
        """The request for a stream that holds no usage unless asked."""
        return None

    def with_stream_usage(self, prompt: Prompt) -> Prompt | None:
        return None

    def plain_tool(self, name: str, description: str) -> bytes | None:
        """A tool without arguments, on which to try the next two."""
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
