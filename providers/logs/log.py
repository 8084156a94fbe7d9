"""What every agent's log is read into."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import UTC, datetime
from typing import ClassVar

from msgspec import Struct

from providers.dialect import Dialect
from providers.replies.reply import Reply
from providers.util.loose_json import Object, as_text


class LoggedCall(Struct, frozen=True, kw_only=True):
    """One call to a model. A log has its history and its usage, but not its system prompt or tools."""

    id: str  # the same in every file that has a copy of it
    time: float | None  # Unix seconds, when it was sent
    conversation: str  # a name for people
    family: str  # shared by a session and its forks, which have the same system prompt and tools
    model: str
    fields: Object  # of the body, beside the model and the prompt
    headers: dict[str, str]
    history: tuple[bytes, ...]  # messages or items, in JSON
    reply: Reply
    lifetime: str = ""  # the one that its cache markers name


class Log(ABC):
    """Reads one file, an entry at a time. `entries_of` gives the entries of another session, by its id."""

    agent: ClassVar[str]
    flag: ClassVar[str]
    dialect: ClassVar[Dialect]

    def __init__(self, entries_of: Callable[[str], Iterable[Object]]) -> None:
        self.entries_of = entries_of
        self.unused = 0  # entries that hold no part of a call
        self.copies = 0  # calls that another session made

    @staticmethod
    @abstractmethod
    def folders(variables: Mapping[str, str]) -> list[str]:
        """Where the agent keeps its logs, given the environment. A path may start with `~`."""

    @staticmethod
    @abstractmethod
    def writes(entry: Object) -> bool:
        """Whether this entry is one that only this agent writes."""

    @staticmethod
    @abstractmethod
    def opening(instructions: str) -> Object:
        """The fields of a body that has these instructions, if any, and no history."""

    @abstractmethod
    def add(self, entry: Object) -> Iterator[LoggedCall]:
        """The calls that this entry shows to be complete."""

    @abstractmethod
    def finish(self) -> Iterator[LoggedCall]:
        """The calls that were still open at the end of the file."""


def read_time(entry: Object) -> float | None:
    try:
        moment = datetime.fromisoformat(as_text(entry.get("timestamp")))
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        return None


def name_conversation(folder: object, session: str) -> str:
    project = as_text(folder).replace("\\", "/").rstrip("/").rpartition("/")[2]
    return f"{project} {session}".strip()
