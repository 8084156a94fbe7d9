"""A recorded call, in the one shape that every input format is read into."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from providers.content import Part
from providers.dialect import Dialect
from providers.prompt import Prompt, Segment, Segments
from providers.replies.reply import Reply
from providers.replies.usage import Usage
from proxy.replay.lines import Place
from proxy.replay.prompts import Prompts

_PROBLEMS_KEPT = 10


@dataclass(frozen=True, slots=True)
class Said:
    """What the model answered, as far as the recording shows."""

    ids: tuple[str, ...] = ()
    text: str = ""
    size: int = 0  # bytes generated
    calls_tool: bool = False


class Logged(NamedTuple):
    """What an agent's log says of a call."""

    agent: str
    model: str
    reply: Reply
    usage: Usage  # all that was billed
    input_tokens: int  # of the prompt alone


@dataclass(slots=True)
class Call:
    place: Place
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
    logged: Logged | None = None
    factor: float | None = None  # from `LoggedCounts.learn`, once for all ways

    def body(self) -> bytes:
        return self.prompt.dialect.write(self.prompt)


class Batch(NamedTuple):
    """Calls that are replayed together, in the order of their times."""

    calls: list[Call]
    prompts: Prompts
    start: float = 0.0  # the Unix time from which theirs count, where it is known


@dataclass
class Skipped:
    """Counts of what was read and is not replayed."""

    tolerant: bool = False  # a recording's bad lines are among it, and stop nothing
    other: int = 0  # lines that are no part of a call
    bad: int = 0
    unfinished: int = 0  # last lines
    copies: int = 0  # calls that a log repeats from another
    incomplete: int = 0  # calls that a log has without their usage, model or prompt
    files: int = 0
    problems: list[str] = field(default_factory=list)  # the first few, in words

    def add_problem(self, problem: str) -> None:
        self.bad += 1
        self.problems = [*self.problems, problem][:_PROBLEMS_KEPT]


def billed_bytes(part: Part) -> int:
    return len((part.name + part.text).encode("utf-8", "surrogatepass"))


def said_in(dialect: Dialect, reply: Sequence[Segment]) -> Said:
    parts = [part for segment in reply for part in dialect.parts(segment.raw)]
    with_ids = ("reasoning",) if dialect.pairs_by_name else ("call", "reasoning")
    return Said(
        tuple(part.ref for part in parts if part.kind in with_ids and part.ref),
        "".join(part.text for part in parts if part.kind == "text"),
        sum(map(billed_bytes, parts)),
        any(part.kind == "call" and not part.hosted for part in parts),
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
