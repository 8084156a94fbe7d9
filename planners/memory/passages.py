"""The pieces in which compacted history is indexed and brought back."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from planners.compaction.arguments import named_values
from planners.edits.records import PASSAGE_PREFIX
from providers.content import Message, Part

PASSAGE_CHARS = 700
INDEX_CHARS = 4 << 20  # the newest part of a cut that is indexed


class Span(NamedTuple):
    """Where a passage lies in the history."""

    message: int
    part: int
    start: int
    end: int

    @property
    def key(self) -> str:
        return f"{PASSAGE_PREFIX}{self.message}.{self.part}.{self.start}"


def split_spans(text: str) -> Iterator[tuple[int, int]]:
    """Cut at a blank line if one is near, else at a line's end, else at a space."""
    start = 0
    while start < len(text):
        end = start + PASSAGE_CHARS
        if end < len(text):
            breaks = (text.rfind(mark, start + PASSAGE_CHARS // 2, end) for mark in ("\n\n", "\n", " "))
            end = next((at + 1 for at in breaks if at > 0), end)
        yield start, min(end, len(text))
        start = end


def join_texts(messages: Iterable[Message]) -> str:
    return "\n".join(text_of(part) for message in messages for part in message.parts)


def text_of(part: Part) -> str:
    """A call's arguments are read without their JSON escapes. Reasoning is never brought back."""
    if part.kind == "call":
        return "\n".join(value for _, value in named_values(part.text))
    return part.text if part.kind in ("text", "result", "document") else ""
