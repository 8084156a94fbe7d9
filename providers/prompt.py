"""A request as a sequence of segments, in the order in which a provider caches it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress, islice
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Literal, overload

from msgspec import Struct, structs

from providers.content import Image, Message, Part, Role, pair_in_order
from providers.parsing.images import ImageRule, image_tokens
from providers.parsing.media import recounted
from providers.util import rawjson
from providers.util.hashing import DIGEST_BYTES, digest, digest_bytes

if TYPE_CHECKING:
    from providers.dialect import Dialect

Inserted = Literal["", "records", "digest"]

_TOKENS, _SIZE, _DIGEST = attrgetter("tokens"), attrgetter("size"), attrgetter("digest")
_REMOTE, _OVERHEAD = attrgetter("remote"), attrgetter("overhead")
_GUESSED, _UNMEASURED = attrgetter("guessed"), attrgetter("unmeasured")
_IMAGES, _SUMMARY = attrgetter("images"), attrgetter("summary")


class Segment(Struct, frozen=True, gc=False, kw_only=True):
    """One tool, one piece of the instructions, or one message."""

    raw: bytes
    key: bytes  # a digest of `raw`
    digest: bytes  # blind to what clients change without meaning: markers, nulls, string or block
    size: int
    tokens: int
    guessed: int = 0  # the share of `tokens` that may be far from the provider's count
    unmeasured: int = 0  # the share of those that stands for media and unknown blocks, of any real size
    images: tuple[Image, ...] = ()
    image_rule: ImageRule | None = None  # by which they were counted, once the model is known
    overhead: int = 0  # the memory that it takes beside `raw`
    parts: int = 1
    role: Role = "system"
    calls: tuple[str, ...] = ()  # of the client's tools
    results: tuple[str, ...] = ()
    hosted_calls: tuple[str, ...] = ()  # of tools that the provider runs
    hosted_results: tuple[str, ...] = ()
    reasoning: bool = False  # signed or encrypted
    summary: bool = False  # it holds the provider's own compaction
    marks: tuple[str, ...] = ()  # the lifetime that each cache marker names, "" for the default
    markable: bool = False
    positions: int = 1  # how much of the provider's look-back it uses up
    lasting: bool = False  # it sets tools, options or opaque state, so no digest can stand for it
    remote: bool = False  # it points at content that only the provider holds
    ours: Inserted = ""  # set when prefixd inserted it
    is_moved: bool = False  # it holds text that prefixd took out of the instructions
    shared_ends: tuple[int, ...] = ()  # the parts after which a prefix ends that other requests share
    name: str = ""  # of a tool
    meaning: bytes = b""  # of a tool: a digest that is blind to key order too
    function: bool = False  # a tool that the client runs, described by a schema
    deferred: bool = False  # a tool that stays out of the prefix until it is found


class Segments(Sequence[Segment]):
    """Segments in order. Totals are worked out once, because a history can hold thousands."""

    def __init__(self, segments: list[Segment]) -> None:
        self.segments = segments

    @overload
    def __getitem__(self, index: int) -> Segment: ...
    @overload
    def __getitem__(self, index: slice) -> list[Segment]: ...
    def __getitem__(self, index: int | slice) -> Segment | list[Segment]:
        return self.segments[index]

    def __len__(self) -> int:
        return len(self.segments)

    def __iter__(self) -> Iterator[Segment]:
        return iter(self.segments)

    @cached_property
    def tokens(self) -> int:
        return sum(map(_TOKENS, self.segments))

    @cached_property
    def guessed(self) -> int:
        return sum(map(_GUESSED, self.segments))

    @cached_property
    def unmeasured(self) -> int:
        return sum(map(_UNMEASURED, self.segments))

    @cached_property
    def size(self) -> int:
        return sum(map(_SIZE, self.segments))

    @cached_property
    def overhead(self) -> int:
        return sum(map(_OVERHEAD, self.segments))

    @cached_property
    def digests(self) -> bytes:
        """Every segment's digest, end to end."""
        return b"".join(map(_DIGEST, self.segments))

    @cached_property
    def marked(self) -> list[int]:
        return [index for index, segment in enumerate(self.segments) if segment.marks]

    @cached_property
    def has_remote(self) -> bool:
        return any(map(_REMOTE, self.segments))

    @cached_property
    def superseded(self) -> int:
        """How many messages precede the provider's newest compaction."""
        return max(compress(range(len(self)), map(_SUMMARY, self.segments)), default=0)

    def counted_by(self, rule: ImageRule | None) -> Segments:
        """As one model counts them: images by its rule, and nothing that it no longer reads."""
        pictured = list(compress(range(len(self)), map(_IMAGES, self.segments))) if rule else []
        if not (pictured or self.superseded):
            return self
        segments = self.segments[:]
        for index in pictured:
            segments[index] = _with_image_rule(segments[index], rule)
        for index in range(self.superseded):
            segments[index] = structs.replace(segments[index], tokens=0, guessed=0, unmeasured=0, images=())
        return Segments(segments)

    @cached_property
    def newest_exchange(self) -> int:
        """Where the last reply begins, or 0 when the model has not spoken yet."""
        return next(self.exchanges(), 0)

    def exchanges(self) -> Iterator[int]:
        """Where each reply begins, newest first. Earlier requests ended at these places."""
        segments = self.segments
        for index in range(len(segments) - 1, 0, -1):
            if segments[index].role == "assistant" and segments[index - 1].role != "assistant":
                yield index

    def digest(self, count: int | None = None) -> bytes:
        """Names the first `count` segments, by default all."""
        return digest_bytes(self.digests if count is None else self.digests[: count * DIGEST_BYTES])

    def tokens_before(self, index: int) -> int:
        return self.tokens - sum(map(_TOKENS, self.segments[index:]))

    def size_before(self, index: int) -> int:
        return self.size - sum(map(_SIZE, self.segments[index:]))


@dataclass(frozen=True)
class Prompt:
    """A parsed request: its top-level fields, and its tools, instructions and messages as segments."""

    dialect: Dialect
    fields: dict[str, bytes]  # every top-level member in the client's order; the lanes overrule theirs
    tools: Segments
    system: Segments
    messages: Segments
    preface: tuple[Segment, ...] = ()  # sent first and untouched, but no part of the prompt
    betas: tuple[str, ...] = ()  # features that our edits need the provider to switch on

    def value(self, key: str) -> Any:
        raw = self.fields.get(key)
        return None if raw is None else rawjson.loads(raw)

    def with_field(self, key: str, raw: bytes | None) -> Prompt:
        fields = {**self.fields, key: raw or b""}
        if raw is None:
            del fields[key]
        return Prompt(self.dialect, fields, self.tools, self.system, self.messages, self.preface, self.betas)

    def with_members(self, key: str, members: Mapping[str, bytes | None]) -> Prompt:
        """Set members of a field that is an object, or with None remove them."""
        own = self.fields.get(key, b"")
        paths: dict[rawjson.Path, bytes | None] = {(name,): raw for name, raw in members.items()}
        return self.with_field(key, rawjson.replaced_all(own if own[:1] == b"{" else b"{}", paths))

    def counted_by(self, rule: ImageRule | None) -> Prompt:
        messages = self.messages.counted_by(rule)
        return self if messages is self.messages else replace(self, messages=messages)

    def splice_fields(self, body: bytes, sent: Prompt) -> bytes | None:
        """This prompt's own `body` with the fields that `sent` adds; None if they differ otherwise."""
        same_lanes = (
            sent.messages is self.messages and sent.system is self.system and sent.tools is self.tools
        )
        own = len(self.fields)
        if not same_lanes or list(islice(sent.fields.items(), own)) != list(self.fields.items()):
            return None
        if not (added := dict(islice(sent.fields.items(), own, None))):
            return body
        if len(body) > rawjson.LARGE_BYTES:
            return None  # splicing holds the interpreter's lock while it copies, and writing does not
        return b",".join((memoryview(body)[: body.rindex(b"}")], rawjson.obj(added)[1:]))

    @cached_property
    def prefix_tools(self) -> Segments:
        kept = [tool for tool in self.tools if not tool.deferred]
        return self.tools if len(kept) == len(self.tools) else Segments(kept)

    @cached_property
    def fixed_digest(self) -> bytes:
        return digest(self.prefix_tools.digests, self.system.digests)

    @property
    def fixed_tokens(self) -> int:
        return self.prefix_tools.tokens + self.system.tokens

    @property
    def tokens(self) -> int:
        return self.fixed_tokens + self.messages.tokens

    @property
    def size(self) -> int:
        lanes = self.tools.size + self.system.size + self.messages.size + len(self.messages)
        return lanes + sum(len(raw) for key, raw in self.fields.items() if key not in self.dialect.lane_keys)

    @property
    def overhead(self) -> int:
        """The memory that it takes beside its bytes, which in many small pieces is far more than they."""
        return self.tools.overhead + self.system.overhead + self.messages.overhead

    @property
    def marks(self) -> list[str]:
        """The lifetime of every cache marker, in prompt order."""
        runs = (self.tools, Segments(list(self.preface)), self.system, self.messages)
        marks = [ttl for run in runs for index in run.marked for ttl in run[index].marks]
        return marks + self.dialect.request_marks(self)


class History(Sequence[Message]):
    """Segments read as messages. Each is parsed when first asked for.

    `scale` is the provider's tokens for each that we counted, and `guess_scale` for each that we guessed.
    """

    def __init__(self, dialect: Dialect, run: Segments, scale: float = 1.0, guess_scale: float = 1.0) -> None:
        self._dialect, self._run, self._scale, self._guess_scale = dialect, run, scale, guess_scale
        self._parsed: dict[int, Message] = {}

    @overload
    def __getitem__(self, index: int) -> Message: ...
    @overload
    def __getitem__(self, index: slice) -> list[Message]: ...
    def __getitem__(self, index: int | slice) -> Message | list[Message]:
        if isinstance(index, slice):
            return [self[inner] for inner in range(*index.indices(len(self)))]
        index = range(len(self))[index]
        if index not in self._parsed:
            self._parse(index)
        return self._parsed[index]

    def __len__(self) -> int:
        return len(self._run)

    def _parse(self, index: int) -> None:
        run = self._run
        if not (self._dialect.pairs_by_name and (run[index].calls or run[index].results)):
            self._parsed[index] = self._message(run[index])
            return
        start = end = index  # a streamed reply may be kept as many messages
        while start and run[start - 1].role == run[index].role:
            start -= 1
        while end < len(run) and run[end].role == run[index].role:
            end += 1
        self._parsed.update(enumerate(pair_in_order(map(self._message, run[start:end])), start))

    def _message(self, segment: Segment) -> Message:
        tokens = (segment.tokens - segment.guessed) * self._scale + segment.guessed * self._guess_scale
        parts = (
            self._scaled(part, segment) if part.tokens else part for part in self._dialect.parts(segment.raw)
        )
        return Message(segment.role, tuple(parts), round(tokens), segment.size)

    def _scaled(self, part: Part, segment: Segment) -> Part:
        part = recounted(part, segment.image_rule)
        scale = 0 if not segment.tokens else self._guess_scale if part.guessed else self._scale
        return structs.replace(part, tokens=round(part.tokens * scale))


def _with_image_rule(segment: Segment, rule: ImageRule | None) -> Segment:
    """Until its model is known, every image is a guess."""
    if segment.image_rule:
        return segment
    before = sum(image_tokens(image, None) for image in segment.images)
    counts = [image_tokens(image, rule) for image in segment.images]
    doubt = sum(n for n, image in zip(counts, segment.images, strict=True) if not image.measured) - before
    return structs.replace(
        segment,
        tokens=segment.tokens + sum(counts) - before,
        guessed=segment.guessed + doubt,
        unmeasured=segment.unmeasured + doubt,
        image_rule=rule,
    )
