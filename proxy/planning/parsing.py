"""A request body, read and checked."""

import logging
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TypeVar, TypeVarTuple

from msgspec import Struct
from msgspec.structs import replace

from planners.conversation.hints import Hints, InvalidInput, read_hints
from planners.conversation.turn import SHORT
from planners.editors.tools import toolset
from planners.edits.model import Record
from planners.edits.records import read_stated, record_digest
from planners.edits.system_text import SystemText
from planners.sharing.text import Text, input_text, instruction_text
from providers.dialect import Dialect
from providers.endpoints.endpoint import Route
from providers.parsing.reader import KnownPrefix, Reader, Unreadable
from providers.parsing.segmenter import OverLimit, Segmenter, TooComplex
from providers.parsing.tokens import BYTES_PER_TOKEN, TokenCounter
from providers.prompt import Prompt
from providers.replies.reply import Reply
from providers.util import rawjson
from providers.util.hashing import digest
from providers.util.jsonscan import is_parsable
from providers.util.loose_json import as_text, load
from providers.util.lru import Lru
from proxy.errors import Rejected
from proxy.offload import offload
from proxy.settings.planning import PlanningSettings

log = logging.getLogger(__name__)

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

OWN_FIELD = "prefixd"
# More than this is read in a thread, so that other streams keep flowing.
_INLINE_NEW_BYTES = 48 << 10
_LONGEST_MODEL = 256
_LONGEST_SKIMMED = 1 << 16  # of an unreadable request, no longer field is a model's name or an id
_LINE_BYTES = 250


class Content(Struct, frozen=True):
    """What the planners need of a request. Only one that carries its whole history has it."""

    prompt: Prompt
    system: SystemText
    instructions: Text
    input: Text | None
    stated: Sequence[Record]
    toolset: bytes
    variant: bytes


class ParsedRequest(Struct, frozen=True):
    """As much as could be read of a request."""

    dialect: Dialect
    tenant: str
    headers: Mapping[str, str]
    hints: Hints
    body: bytes  # without our own field
    tokens: int
    model: str = ""
    deployment: str = ""  # the model as the path names it, if it does
    stream: bool = False
    choices: int = 1  # the alternative replies that it asks for
    background: bool = False  # the provider goes on with it when the call has ended
    prompt: Prompt | None = None  # None for JSON that is no request as we know one
    content: Content | None = None
    held: bytes = b""  # the id under which the provider holds its history, in JSON
    unheld: Prompt | None = None  # the client's own, if `prompt` has messages that its window dropped
    overhead: int = 0  # the memory that it holds beside copies of its body

    @property
    def stateful(self) -> bool:
        """Whether the provider holds some of the history."""
        return bool(self.held or (self.prompt and self.prompt.messages.has_remote))

    @property
    def held_id(self) -> str:
        """Empty too for a request that only asks the provider to start holding its history."""
        return as_text(load(self.held)) if self.held else ""

    def stored_names(self, reply: Reply) -> list[str]:
        """The ids by which later requests can name this one's history or its reply."""
        kept = reply.id and (self.prompt is None or self.dialect.may_be_stored(self.prompt))
        return [name for name in (self.held_id, reply.id if kept else "") if name]

    @property
    def weight(self) -> int:
        """The size of a plain text that is as much work. Many small pieces take longer than their bytes."""
        return len(self.body) + 4 * self.overhead

    async def compute(self, work: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        """For every step that parses a message or walks the prompt: in a thread, if the request is large."""
        if self.weight > rawjson.LARGE_BYTES:
            return await offload(0, self.tenant, work, *arguments)
        return work(*arguments)


class Parser:
    """Reads requests. Its methods raise `Rejected` for bad input."""

    def __init__(self, settings: PlanningSettings, counter: TokenCounter) -> None:
        budget, self._settings = settings.memory_cache_bytes, settings
        self._counter, self._encode = counter, counter.encode
        self.segmenter = Segmenter(counter, budget // 6, settings.max_nesting)
        self._reader = Reader(self.segmenter, budget // 2, settings.max_messages)
        self._systems: Lru[tuple[str, bytes], tuple[SystemText, Text]] = Lru(budget // 24)

    def read_headers(
        self, dialect: Dialect, body: bytes, tenant: str, headers: Mapping[str, str]
    ) -> ParsedRequest:
        """Enough to relay the request."""
        try:
            hints = read_hints(headers, self._settings.mode)
        except InvalidInput as error:
            raise Rejected(400, str(error), "invalid_prefixd_input") from None
        return ParsedRequest(dialect, tenant, headers, hints, body, round(len(body) / BYTES_PER_TOKEN))

    async def parse(self, request: ParsedRequest) -> ParsedRequest:
        if self._encode is not self._counter.encode:  # counts from before the vocabulary do not compare
            self._encode = self._counter.encode
            self.clear()
        body, tenant = request.body, request.tenant
        known = await request.compute(self._reader.find_known_prefix, request.dialect, body, tenant)
        with self._rejecting_bad_input():
            if known.new_bytes <= _INLINE_NEW_BYTES and len(body) <= rawjson.LARGE_BYTES:
                return self._parse(request, known)
            return await offload(known.new_bytes, tenant, self._parse, request, known)

    async def skim(self, request: ParsedRequest) -> ParsedRequest:
        """Read only the top-level fields."""
        with self._rejecting_bad_input():
            return await request.compute(self._skim, request)

    def clear(self) -> None:
        for cache in (self._reader, self.segmenter, self._systems):
            cache.clear()

    @contextmanager
    def _rejecting_bad_input(self) -> Iterator[None]:
        try:
            yield
        except InvalidInput as error:
            raise Rejected(400, str(error), "invalid_prefixd_input") from None
        except rawjson.InvalidJson as error:
            raise Rejected(400, f"The request body is not valid JSON: {error}.", "invalid_json") from None
        except OverLimit as error:
            raise Rejected(400, str(error), error.code) from None
        except RecursionError:
            limit = self._settings.max_nesting
            message = f"The request's JSON is nested more than {limit} deep (`max_nesting`)."
            raise Rejected(400, message, "too_deep") from None

    def _parse(self, request: ParsedRequest, known: KnownPrefix) -> ParsedRequest:
        dialect, body, prompt = request.dialect, request.body, None
        try:
            prompt = self._reader.read(dialect, body, request.tenant, known)
        except TooComplex:
            log.warning("a request of tenant %s is too complex to plan", request.tenant)
        except Unreadable:
            pass
        if prompt is None:
            return self._skim(request)
        stated = read_stated(prompt.fields[OWN_FIELD]) if OWN_FIELD in prompt.fields else []
        if OWN_FIELD in prompt.fields:
            prompt, body = prompt.with_field(OWN_FIELD, None), rawjson.replaced(body, (OWN_FIELD,), None)
        request = replace(request, body=body, prompt=prompt, tokens=prompt.tokens, overhead=prompt.overhead)
        request = _with_fields(request, prompt.fields)
        if request.stateful or not prompt.messages:
            _refuse_records(stated)
            return request
        (system, instructions), tools = self._system_text(prompt), toolset(prompt)
        records = (piece for record in stated for piece in (record.key, record_digest(record)))
        variant = digest(dialect.name, request.hints.identity, prompt.system.digests, tools, *records)
        newest = input_text(prompt)
        content = Content(prompt, system, instructions, newest, stated, tools, variant[: SHORT + SHORT // 2])
        held = sum(2 * sys.getsizeof(record.body) for record in stated)  # as text, and again in a frame
        held += _overhead(system) + _LINE_BYTES * len(newest.lines if newest else ())
        return replace(request, content=content, overhead=prompt.overhead + held)

    def _skim(self, request: ParsedRequest) -> ParsedRequest:
        try:
            fields = dict(self._reader.skim(request.dialect, request.body))
        except rawjson.WrongShape:
            raise Rejected(400, "The request body must be a JSON object.", "invalid_json") from None
        if OWN_FIELD in fields:
            if not is_parsable(own := bytes(fields.pop(OWN_FIELD))):
                raise InvalidInput("The `prefixd` field is too large, or holds too many values.")
            _refuse_records(read_stated(own))
            request = replace(request, body=rawjson.obj({key: bytes(raw) for key, raw in fields.items()}))
        short = {key: bytes(raw) for key, raw in fields.items() if len(raw) <= _LONGEST_SKIMMED}
        return _with_fields(request, short)

    def _system_text(self, prompt: Prompt) -> tuple[SystemText, Text]:
        key = (prompt.dialect.name, prompt.system.digests)
        if known := self._systems.get(key):
            return known
        system = SystemText(prompt)
        size = prompt.system.size + 2 * _overhead(system)
        return self._systems.put(key, (system, instruction_text(system.lines, prompt)), size)


def with_route(request: ParsedRequest, route: Route) -> ParsedRequest:
    """Some endpoints name the model in the path, and ask for a stream there."""
    stream = request.stream if route.stream is None else route.stream
    model = route.choose_model(request.model)[:_LONGEST_MODEL]
    return replace(request, model=model, stream=stream, deployment=route.model[:_LONGEST_MODEL])


def _overhead(system: SystemText) -> int:
    return _LINE_BYTES * (len(system.lines) + len(system.values))


def _with_fields(request: ParsedRequest, fields: dict[str, bytes]) -> ParsedRequest:
    options = request.dialect.read_options(fields)
    return replace(
        request,
        hints=request.hints if options.caching else replace(request.hints, caching=False),
        model=options.model[:_LONGEST_MODEL].encode(errors="replace").decode(),
        stream=options.stream,
        choices=options.choices,
        background=options.background,
        held=request.dialect.held_history(fields),
    )


def _refuse_records(stated: Sequence[Record]) -> None:
    if stated:
        raise InvalidInput(
            "`prefixd.records` needs a request that carries its whole history as a list of messages, "
            "and is not too complex to plan."
        )
