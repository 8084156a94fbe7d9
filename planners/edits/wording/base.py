"""What every version of the wording must be able to say."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from planners.edits.model import Record
from planners.edits.system_text import SystemText
from providers.content import Role

REMOVED = "[delimiter]"  # stands where someone else's text held the delimiter


class MovedValue(NamedTuple):
    """The text of one record, and the slots of the instructions that it fills."""

    slots: Sequence[bytes]
    key: str
    text: str


class Wording(ABC):
    """`role` is always the highest that the application's text can have at that place."""

    precedes_question: bool  # its text goes before a short user message, not after it
    guards_delimiter: bool  # the delimiter is taken out of what users and tools say
    replaces_values: bool  # a moved value may be taken out when the next one comes

    @abstractmethod
    def placeholder(self, number: int, role: Role) -> str:
        """What stands in the instructions for the value with this number."""

    @abstractmethod
    def moved_values(self, system: SystemText, slots: Sequence[bytes]) -> list[MovedValue]:
        """The current text for those of the slots that the instructions have."""

    @abstractmethod
    def added_lines(self, system: SystemText, runs: Sequence[range]) -> str:
        """The text for runs of new lines. Each line must stand in it unchanged, as a line."""

    @abstractmethod
    def notice(self, delimiter: str, role: Role) -> str:
        """What the model must be told once, if anything."""

    @abstractmethod
    def quote(self, text: str, role: Role, delimiter: str, notice: str) -> str:
        """A message that holds the application's own `text`."""

    @abstractmethod
    def needs_notice(self, records: Sequence[Record]) -> bool: ...

    @abstractmethod
    def messages(
        self, records: Sequence[Record], every: Sequence[Record], role: Role, delimiter: str, notice: str
    ) -> dict[Role, str]:
        """The text for each role, of the `records` at one place. `every` holds all of the conversation's."""
