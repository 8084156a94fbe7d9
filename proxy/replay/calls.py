"""A recorded call, in the one shape that every input format is read into."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from providers.content import Part
from providers.dialect import Dialect
from providers.prompt import Prompt, Segment, Segments


@dataclass(frozen=True, slots=True)
class Said:
    """What the model answered, as far as the recording shows."""

    ids: tuple[str, ...] = ()
    text: str = ""
    size: int = 0  # bytes generated


@dataclass(slots=True)
class Call:
    line: int
    prompt: Prompt  # calls share their segments, so memory follows the distinct text and not the file
    model: str
    time: float = 0.0  # seconds since the start of the recording
    timed: bool = False
    label: str = ""  # the name of its conversation, where the file gives one
    tenant: str = "default"
    kind: str = ""  # of upstream, where the file gives one
    headers: dict[str, str] = field(default_factory=dict)
    said: Said | None = None
    output_tokens: int | None = None  # the provider's own count, which includes hidden reasoning

    def body(self) -> bytes:
        return self.prompt.dialect.write(self.prompt)


def billed_bytes(part: Part) -> int:
    return len((part.name + part.text).encode("utf-8", "surrogatepass"))


def said_in(dialect: Dialect, reply: Sequence[Segment]) -> Said:
    parts = [part for segment in reply for part in dialect.parts(segment.raw)]
    return Said(
        tuple(part.ref for part in parts if part.kind in ("call", "reasoning") and part.ref),
        "".join(part.text for part in parts if part.kind == "text"),
        sum(map(billed_bytes, parts)),
    )


def find_replies(calls: Sequence[Call]) -> None:
    """A request holds no answer, but the one that continues it repeats the answer in its history."""
    waiting: dict[tuple[str, bytes], list[Call]] = {}
    for call in calls:
        messages = call.prompt.messages
        start = messages.newest_exchange
        histories = (waiting.get((call.tenant, name), []) for name in _history_names(messages, start))
        if start and (asker := next((one for askers in histories for one in _unanswered(askers)), None)):
            end = next((i for i in range(start, len(messages)) if messages[i].role != "assistant"), None)
            asker.said = said_in(call.prompt.dialect, messages[start:end])
        if call.said is None:
            for name in _history_names(messages, len(messages)):
                waiting.setdefault((call.tenant, name), []).append(call)


def _history_names(messages: Segments, end: int) -> tuple[bytes, bytes]:
    """By all its messages, and by the last few, which are what a sliding window keeps."""
    return messages.digest(end), b"".join(segment.digest for segment in messages[max(0, end - 3) : end])


def _unanswered(askers: list[Call]) -> Iterator[Call]:
    while askers:
        if (call := askers.pop()).said is None:
            yield call
