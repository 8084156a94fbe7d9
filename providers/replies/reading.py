"""Reading a provider's answer, whole or as it streams past. The dialects fill in the shapes."""

from abc import ABC, abstractmethod
from typing import ClassVar

from providers.replies import eventstream
from providers.replies.error_text import holds_error
from providers.replies.failures import failure_of
from providers.replies.reply import Reply
from providers.replies.sse import EventTooLarge, Framer, fields
from providers.replies.usage_fields import merge_counts, read_cost, read_usage
from providers.util.loose_json import Object, as_object, as_text, load

__all__ = ["JSON_STRING", "EventTooLarge", "Reading", "ReplyFormat", "StreamReader"]

# For `Reading.skim`. A quote inside a string is escaped, so text can never pass for structure.
JSON_STRING = rb'"([^"\\]*+(?:\\.[^"\\]*+)*+)"'
_MOST_STORED = 64
_DONE = b"[DONE]"


class Reading(ABC):
    """One reply as far as it has been read."""

    counts_cache_apart: ClassVar[bool] = False

    def __init__(self, wants_text: bool) -> None:
        self.wants_text = wants_text
        self.content_started = False
        self.stopped: set[int] = set()  # the choices whose reason for stopping has come
        self._reply = Reply()
        self._counts: Object = {}
        self._ids: dict[str, None] = {}
        self._texts: list[str] = []

    @abstractmethod
    def body(self, body: Object) -> None:
        """Take in a whole reply."""

    @abstractmethod
    def event(self, event: Object) -> None:
        """Take in one event of a stream."""

    @staticmethod
    @abstractmethod
    def skim(event: bytes) -> int | None:
        """The bytes generated in an event that tells nothing else; None if it must be parsed."""

    def may_be_error(self, event: Object) -> bool:
        return True

    def is_usage_only(self, event: Object) -> bool:
        return False

    def start(self) -> None:
        """Note content. What trails an error is part of the error."""
        if self._reply.failure is None:
            self.content_started = True

    def generated(self, size: int) -> None:
        if size:
            self._reply.output_bytes += size
            if not self.content_started:
                self.start()

    def add_output(self, output: object) -> None:
        if isinstance(output, str):
            self.generated(len(output.encode("utf-8", "surrogatepass")))

    def add_text(self, text: object) -> None:
        self.add_output(text)
        if self.wants_text and isinstance(text, str):
            self._texts.append(text)

    def add_id(self, echoed: object) -> None:
        if echoed and isinstance(echoed, str):
            self._ids[echoed] = None

    def add_heading(self, reply: Object) -> None:
        """Take in the fields that say what a reply is, and who made it."""
        own = self._reply
        own.id, own.model = as_text(reply.get("id")) or own.id, as_text(reply.get("model")) or own.model
        if tier := as_text(reply.get("service_tier")):
            own.tiers = (tier,)

    def add_usage(self, usage: object) -> None:
        if usage and isinstance(usage, dict):
            self._counts = merge_counts(self._counts, usage)
            self._reply.usage = read_usage(self._counts, cache_apart=self.counts_cache_apart)
            self._reply.cost = read_cost(self._counts)
            self._reply.ran_tools |= any(as_object(usage.get("server_tool_use")).values())

    def add_stored(self, name: object) -> None:
        stored = self._reply.stored
        if name and isinstance(name, str) and len(stored) < _MOST_STORED and name not in stored:
            stored.append(name)

    def take_body(self, body: Object) -> None:
        self._check_for_error(body)
        self.body(body)

    def take_event(self, event: Object) -> None:
        if self.may_be_error(event):
            self._check_for_error(event)
        self.event(event)

    def _check_for_error(self, value: Object) -> None:
        """Beside an `error` object stand only the reply's other fields, which may quote the request."""
        if holds_error(value):
            self.fail(as_object(value.get("error")) or value)

    def fail(self, error: object) -> None:
        self._reply.failure = self._reply.failure or failure_of(error)
        self._reply.complete = False

    def finish(self) -> None:
        self.start()
        self._reply.complete = self._reply.failure is None

    def reply(self) -> Reply:
        if len(self._ids) != len(self._reply.ids):
            self._reply.ids = list(self._ids)
        if self._texts:
            self._reply.text += "".join(self._texts)
            self._texts.clear()
        return self._reply


class StreamReader:
    """Watches a stream on its way to the client."""

    __slots__ = ("_choices", "_framer", "_hide_usage", "_reading")

    def __init__(self, reading: Reading, hide_usage: bool, framer: Framer, choices: int) -> None:
        self._reading, self._choices = reading, choices
        self._hide_usage = hide_usage
        self._framer = framer

    @property
    def reply(self) -> Reply:
        return self._reading.reply()

    @property
    def content_started(self) -> bool:
        """False while nothing but opening events, pings or an error has come."""
        return self._reading.content_started

    @property
    def unfinished_bytes(self) -> int:
        """The size so far of the event that has begun, which a later `feed` will parse."""
        return len(self._framer.pending)

    def feed(self, chunk: bytes) -> bytes:
        """What to forward. Only while hiding usage does an unfinished event wait for its end."""
        reading = self._reading
        shown = []
        for event in self._framer.feed(chunk):
            size = None if reading.wants_text else reading.skim(event)
            if size is not None:
                reading.generated(size)
            elif not self._parse(event):
                continue
            shown.append(event)
        return b"".join(shown) if self._hide_usage else chunk

    def close(self) -> bytes:
        """Call it at a clean end. Many servers send no closing event after the reason for stopping."""
        reading, rest = self._reading, self._framer.close()
        data = fields(rest)[1].strip()
        if data not in (b"", _DONE) and load(data) is None:  # it ends in the middle of an event
            return rest if self._hide_usage else b""
        shown = self._parse(rest)
        if len(reading.stopped) >= self._choices:
            reading.finish()
        return rest if shown and self._hide_usage else b""

    def _parse(self, event: bytes) -> bool:
        """Whether a client that asked for no usage would have got this event."""
        reading = self._reading
        name, data = fields(event)
        if not data:
            if event.lstrip().startswith(b"{"):  # a whole reply or an error, under a stream's content type
                reading.take_body(as_object(load(event)))
            return True
        parsed = load(data)
        if name == b"error":
            reading.fail(parsed or data.decode("utf-8", "replace"))
        elif isinstance(parsed, dict):
            reading.take_event({"type": name.decode("utf-8", "replace")} | parsed if name else parsed)
            return not reading.is_usage_only(parsed)
        elif data.lstrip().startswith(_DONE):
            reading.finish()
        else:
            reading.start()  # what we do not know is not held back
        return True


class ReplyFormat(ABC):
    """The reply side of a dialect."""

    reading: ClassVar[type[Reading]]
    usage_on_request: ClassVar[bool] = False  # a stream holds a usage chunk only if asked
    json_framing: ClassVar[type[Framer] | None] = None  # for a stream that may come as one JSON value

    def framing_of(self, content_type: str, *, asked_to_stream: bool) -> type[Framer] | None:
        """None for an answer that is read whole."""
        if eventstream.CONTENT_TYPE in content_type:
            return eventstream.EventStreamFramer
        if "event-stream" in content_type:
            return Framer
        if not asked_to_stream:
            return None
        return self.json_framing if "json" in content_type else Framer

    def read(self, body: bytes) -> Reply:
        """Read a whole 2xx body. One that makes no sense gives an empty, incomplete reply."""
        return self.read_object(as_object(load(body)))

    def read_object(self, body: Object) -> Reply:
        reading = self.reading(wants_text=True)
        reading.take_body(body)
        return reading.reply()

    def stream(
        self,
        *,
        hide_usage: bool,
        wants_text: bool,
        max_event_bytes: int,
        choices: int = 1,
        framing: type[Framer] = Framer,
    ) -> StreamReader:
        hide_usage = hide_usage and self.usage_on_request
        return StreamReader(self.reading(wants_text), hide_usage, framing(max_event_bytes), choices)

    @abstractmethod
    def error(self, status: int, message: str, code: str | None = None) -> bytes:
        """The body of an error of our own."""

    @abstractmethod
    def overflow(self, tokens: int, limit: int) -> bytes:
        """The body of a 400 that makes a client compact its history."""

    def overflow_stream(self, tokens: int, limit: int) -> bytes | None:
        """A 200 stream to the same end, where clients need one."""
        return None
