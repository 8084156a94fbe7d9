"""A request body, read and checked."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar, TypeVarTuple

from planners.editors.tools import toolset
from planners.edits import Record
from planners.hints import BadHint, Hints, read_hints
from planners.records import BadRecord, read_stated, record_digest
from planners.system_text import SystemText
from planners.turn import SHORT
from providers import rawjson
from providers.dialect import Dialect
from providers.hashing import digest
from providers.jsonscan import is_parsable
from providers.lru import Lru
from providers.prompt import Prompt
from providers.reader import Reader, Sighting, Unreadable
from providers.segments import OverLimit, Segmenter, TooComplex
from providers.tokens import BYTES_PER_TOKEN, TokenCounter
from proxy.offload import offload
from proxy.planning.contract import Rejected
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


@dataclass(frozen=True, slots=True)
class Readable:
    """What only a request whose whole history we can see has."""

    prompt: Prompt
    system: SystemText
    stated: Sequence[Record]
    toolset: bytes
    variant: bytes


@dataclass(slots=True)
class Received:
    dialect: Dialect
    tenant: str
    headers: Mapping[str, str]
    hints: Hints
    body: bytes  # without our own field
    model: str
    stream: bool
    tokens: int
    prompt: Prompt | None  # None for JSON that is no request as we know one
    readable: Readable | None = None
    held: bytes = b""  # the id under which the provider holds its history, in JSON
    stateful: bool = False  # the provider holds some of the history
    overhead: int = 0  # the memory that it holds beside copies of its body

    @property
    def weight(self) -> int:
        """The size of a plain text that is as much work. Many small pieces take longer than their bytes."""
        return len(self.body) + 4 * self.overhead

    async def compute(self, work: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        """For every step that parses a message or walks the prompt: in a thread, if the request is large."""
        if self.weight > rawjson.LARGE_BYTES:
            return await offload(0, self.tenant, work, *arguments)
        return work(*arguments)


class Intake:
    def __init__(self, settings: PlanningSettings, counter: TokenCounter) -> None:
        budget, self._settings = settings.memory_cache_bytes, settings
        self._counter, self._encode = counter, counter.encode
        self.segmenter = Segmenter(counter, budget // 6, settings.max_nesting)
        self._reader = Reader(self.segmenter, budget // 2, settings.max_messages)
        self._systems: Lru[tuple[str, bytes], SystemText] = Lru(budget // 24)

    async def receive(
        self, dialect: Dialect, body: bytes, tenant: str, headers: Mapping[str, str]
    ) -> Received:
        if self._encode is not self._counter.encode:  # counts from before the vocabulary do not compare
            self._encode = self._counter.encode
            self.clear()
        try:
            hints = read_hints(headers, self._settings.mode)
            received = Received(dialect, tenant, headers, hints, body, "", False, 0, None)
            if len(body) <= rawjson.LARGE_BYTES:
                sighting = self._reader.sight(dialect, body, tenant)
            else:
                sighting = await offload(0, tenant, self._reader.sight, dialect, body, tenant)
            if sighting.new_bytes <= _INLINE_NEW_BYTES and len(body) <= rawjson.LARGE_BYTES:
                self._read(received, sighting)
            else:
                await offload(sighting.new_bytes, tenant, self._read, received, sighting)
        except (BadHint, BadRecord) as error:
            raise Rejected(400, str(error), "invalid_prefixd_input") from None
        except rawjson.InvalidJson as error:
            raise Rejected(400, f"The request body is not valid JSON: {error}.", "invalid_json") from None
        except OverLimit as error:
            raise Rejected(400, str(error), error.code) from None
        except RecursionError:
            message = (
                f"The request's JSON is nested more than {self._settings.max_nesting} deep (`max_nesting`)."
            )
            raise Rejected(400, message, "too_deep") from None
        return received

    def clear(self) -> None:
        for cache in (self._reader, self.segmenter, self._systems):
            cache.clear()

    def _read(self, received: Received, sighting: Sighting) -> None:
        dialect, prompt = received.dialect, None
        try:
            prompt = self._reader.read(dialect, received.body, received.tenant, sighting)
        except TooComplex:
            log.warning("a request of tenant %s is too complex to plan", received.tenant)
        except Unreadable:
            pass
        if prompt is None:
            return self._read_loosely(received)
        stated = read_stated(prompt.fields[OWN_FIELD]) if OWN_FIELD in prompt.fields else []
        if OWN_FIELD in prompt.fields:
            prompt = prompt.with_field(OWN_FIELD, None)
            received.body = rawjson.replaced(received.body, (OWN_FIELD,), None)
        _describe(received, prompt.fields)
        received.prompt, received.tokens, received.overhead = prompt, prompt.tokens, prompt.overhead
        received.stateful |= prompt.messages.has_remote
        if received.stateful or not prompt.messages:
            return _refuse_records(stated)
        system, tools = self._system_text(prompt), toolset(prompt)
        records = (piece for record in stated for piece in (record.key, record_digest(record)))
        variant = digest(dialect.name, received.hints.identity, prompt.system.trace, tools, *records)
        received.overhead += _overhead(system)
        received.readable = Readable(prompt, system, stated, tools, variant[: SHORT + SHORT // 2])
        return None

    def _read_loosely(self, received: Received) -> None:
        try:
            fields = dict(self._reader.skim(received.dialect, received.body))
        except rawjson.WrongShape:
            raise Rejected(400, "The request body must be a JSON object.", "invalid_json") from None
        if OWN_FIELD in fields:
            if not is_parsable(own := bytes(fields.pop(OWN_FIELD))):
                raise BadRecord("The `prefixd` field is too large, or holds too many values.")
            _refuse_records(read_stated(own))
            received.body = rawjson.obj({key: bytes(raw) for key, raw in fields.items()})
        _describe(received, {key: bytes(raw) for key, raw in fields.items() if len(raw) <= _LONGEST_SKIMMED})
        received.tokens = round(len(received.body) / BYTES_PER_TOKEN)

    def _system_text(self, prompt: Prompt) -> SystemText:
        key = (prompt.dialect.name, prompt.system.trace)
        if (system := self._systems.get(key)) is None:
            system = SystemText(prompt)
            self._systems.put(key, system, prompt.system.size + _overhead(system))
        return system


def _overhead(system: SystemText) -> int:
    return _LINE_BYTES * (len(system.lines) + len(system.values))


def _describe(received: Received, fields: dict[str, bytes]) -> None:
    raw = fields.get("model", b"")
    model = rawjson.loads(raw) if raw[:1] == b'"' else ""
    received.model = model[:_LONGEST_MODEL].encode(errors="replace").decode()
    received.stream = fields.get("stream") == b"true"
    received.held = received.dialect.held_history(fields)
    received.stateful = bool(received.held)


def _refuse_records(stated: Sequence[Record]) -> None:
    if stated:
        raise BadRecord(
            "`prefixd.records` needs a request that carries its whole history as a list of messages, "
            "and is not too complex to plan."
        )
