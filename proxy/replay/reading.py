"""From the lines of a recording to its calls, in the order in which they were made."""

import json
from collections.abc import Iterable
from itertools import pairwise
from operator import attrgetter

import msgspec

from providers.dialect import Dialect
from providers.dialects import BY_NAME, DIALECTS
from providers.parsing.segmenter import TooComplex, Unreadable
from providers.profiles.catalog import KINDS
from providers.prompt import Prompt
from providers.util import rawjson
from providers.util.loose_json import Object
from proxy.replay.assumptions import Assumptions
from proxy.replay.calls import Call, Said, Skipped, find_replies, said_in
from proxy.replay.lines import BadInput, Line, Place, parse_object
from proxy.replay.prompts import Prompts
from proxy.replay.shapes import (
    BODY_KEYS,
    ChatRequest,
    Conversation,
    Envelope,
    dialect_of,
    is_conversation,
    is_recorded,
    native_dialect,
)

_LONGEST_SECONDS = 3650 * 86_400


def read_calls(lines: Iterable[Line], prompts: Prompts, assumed: Assumptions, skipped: Skipped) -> list[Call]:
    """The first bad line raises `BadInput`, unless `skipped` is tolerant."""
    recording = _Recording(prompts, assumed)
    for place, text, unfinished in lines:
        try:
            if unfinished:
                skipped.unfinished += 1
            elif is_recorded(value := parse_object(text)):
                recording.add(place, text, value)
            else:
                skipped.other += 1
        except (ValueError, RecursionError) as error:
            if not skipped.tolerant:
                raise BadInput(f"{place}: {_describe(error)}") from None
            skipped.add_problem(f"{place}: {_describe(error)}")
    if not recording.calls:
        raise BadInput(
            "holds no calls" + ": no line has `messages`, `input` or `contents`" * bool(skipped.other)
        )
    calls = sorted(recording.calls, key=attrgetter("time"))  # a capture is in the order of the answers
    start = calls[0].time
    for call in calls:
        call.time -= start
        call.output_tokens = call.output_tokens if assumed.output else 0
    find_replies(calls)
    return calls


class _Recording:
    def __init__(self, prompts: Prompts, assumed: Assumptions) -> None:
        self.calls: list[Call] = []
        self._prompts, self._assumed = prompts, assumed
        self._latest = 0.0
        self._origin: float | None = None  # the recorded time that is 0 here

    def add(self, place: Place, line: bytes, value: Object) -> None:
        if key := next((key for key in BODY_KEYS if key in value), None):
            if not isinstance(value[key], dict):
                raise ValueError(f"`{key}` must be a JSON object")
            envelope = msgspec.convert(value, Envelope, strict=False)
            calls = [self._request(place, rawjson.members(line)[key], value[key], envelope)]
        elif is_conversation(value):
            if (written := dialect_of(value)) in ("messages", "converse"):
                other = written.capitalize()
                raise ValueError(f"a conversation must be written as for Chat Completions, not for {other}")
            calls = self._conversation(place, msgspec.convert(value, Conversation, strict=False))
        else:
            calls = [self._request(place, line, value, Envelope())]
        self.calls += calls
        self._latest = max(self._latest, calls[-1].time)

    def _request(self, place: Place, body: bytes, value: Object, envelope: Envelope) -> Call:
        if value.keys().isdisjoint(dialect.history_key for dialect in DIALECTS):
            raise ValueError(
                "expected a request or a conversation, but it has no `messages`, `input` or `contents`"
            )
        model = self._model(value.get("model") or value.get("modelId"))
        dialect = self._written_for(envelope.dialect or dialect_of(value), str(value.get("model")))
        if envelope.kind and envelope.kind not in KINDS:
            raise ValueError(f"`kind` must be one of {', '.join(KINDS)}")
        try:
            prompt = self._prompts.kept(dialect, body)
        except TooComplex:
            raise ValueError("the request is too complex to plan") from None
        except Unreadable:
            raise ValueError(f"not a request of the `{dialect.name}` dialect") from None
        if not dialect.model_fields(model):  # the recording holds what the path named
            prompt = prompt.with_field("model", None).with_field("modelId", None)
        elif model != value.get("model"):
            prompt = dialect.with_model(prompt, model)
        call = Call(place, prompt, model, self._latest + self._assumed.gap, tenant=envelope.tenant)
        call.label, call.kind, call.output_tokens = (
            envelope.conversation,
            envelope.kind,
            envelope.output_tokens,
        )
        call.headers = {name.lower(): text for name, text in envelope.headers.items()}
        if (seconds := envelope.seconds()) is not None:
            self._origin = seconds - call.time if self._origin is None else self._origin
            call.time, call.timed = seconds - self._origin, True
        return call

    def _conversation(self, place: Place, conversation: Conversation) -> list[Call]:
        """Its times count from its own first call, so it starts when the one before it has ended."""
        calls = []
        for request in conversation.requests or [ChatRequest(conversation.messages, conversation.tools)]:
            model = self._model(request.model or conversation.model)
            dialect = BY_NAME[self._assumed.dialect or native_dialect(model)]
            for prompt, said in self._asked(dialect, model, request, whole=bool(conversation.requests)):
                if self._assumed.markers and dialect.tools_take_markers:
                    prompt = self._prompts.marked(prompt)
                label = str(place if conversation.id is None else conversation.id)
                # A client that rewrites its history may have rewritten the answers too.
                output = 0 if conversation.requests else None
                calls.append(Call(place, prompt, model, label=label, said=said, output_tokens=output))
        if not calls:
            raise ValueError("the conversation holds no call: no assistant message answers anything")
        gap, times = self._assumed.gap, _call_times(conversation, len(calls))
        for index, call in enumerate(calls):
            call.time = self._latest + gap + (times[index] - times[0] if times else index * gap)
            call.timed = bool(times)
        return calls

    def _asked(
        self, dialect: Dialect, model: str, recorded: ChatRequest, *, whole: bool
    ) -> list[tuple[Prompt, Said | None]]:
        try:
            stages = list(self._prompts.stages(dialect, model, recorded))
        except Unreadable:
            raise ValueError(f"its messages cannot be sent in the `{dialect.name}` dialect") from None
        if whole and not stages:
            raise ValueError("one of its `requests` has no user message")
        if whole:
            return [(stages[-1][0], None)]
        return [
            (asked, said_in(dialect, answered.messages[len(asked.messages) :]))
            for (asked, _), (answered, is_reply) in pairwise(stages)
            if is_reply
        ]

    def _written_for(self, evident: str | None, model: str) -> Dialect:
        wanted = self._assumed.dialect
        if evident and wanted and evident != wanted:
            raise ValueError(f"a `{evident}` request; --dialect {wanted} restates only conversations")
        return BY_NAME[evident or wanted or native_dialect(model)]

    def _model(self, recorded: object) -> str:
        model = self._assumed.model or recorded
        if not (model and isinstance(model, str)):
            raise ValueError("it names no `model`; give one with --model")
        return model


def _call_times(conversation: Conversation, calls: int) -> list[float]:
    times = conversation.times
    if not times:
        return []
    roles = [message.role for message in conversation.messages if message.role not in ("system", "developer")]
    if not conversation.requests and len(times) == roles.count("assistant"):
        # A greeting answers nothing, and assistant messages in a row are one reply.
        before = [earlier for earlier, role in pairwise(["assistant", *roles]) if role == "assistant"]
        times = [time for time, earlier in zip(times, before, strict=True) if earlier != "assistant"]
    if len(times) != calls:
        raise ValueError(f"`times` has {len(conversation.times or ())} entries for {calls} calls")
    if times[-1] - times[0] > _LONGEST_SECONDS:
        raise ValueError("`times` spans more than ten years; it must be seconds since the first call")
    if any(later < earlier for earlier, later in pairwise(times)):
        raise ValueError("`times` goes backwards; it must be seconds since the first call")
    return times


def _describe(error: Exception) -> str:
    match error:
        case UnicodeDecodeError():
            return "not UTF-8; save the file in that encoding"
        case json.JSONDecodeError():
            return f"not JSON at column {error.colno} ({error.msg}); each line must hold one whole object"
        case RecursionError():
            return "its JSON is nested too deeply (`max_nesting`)"
    return str(error).replace("`$.", "`")
