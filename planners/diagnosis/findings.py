"""What a diagnosis says. It holds no prompt text, apart from the diff that prompt capture adds."""

from collections.abc import Iterable, Sequence
from heapq import nlargest

from msgspec import Struct

from planners.edits.system_text import Line
from providers.util.hashing import digest

_NAMING_LINES = 3


class Location(Struct, frozen=True, omit_defaults=True):
    """A place in a prompt as the client sent it. Segments count from 0, and a segment's lines from 1."""

    lane: str = ""
    segment: int | None = None
    line: int | None = None


class Opportunity(Struct, frozen=True, omit_defaults=True):
    """One remedy, and what it would have done for one call. The savings of a call's remedies add up."""

    kind: str  # a remedy, or the reason of a reset that the client could avoid
    template: str = ""  # the same for calls that share their constant text
    tokens: int = 0  # more that would have been read from the cache
    saving: float | None = None  # dollars; negative for a write that later calls repay; None without a price
    at: Location = Location()


class Span(Struct, frozen=True, array_like=True, gc=False):
    """The tokens of a sent prompt that one of our edits takes up. A marker takes none."""

    kind: str  # tools, instructions, message, held, moved, records, digest or marker
    start: int
    end: int


class Diagnosis(Struct, frozen=True):
    """Of one answered call."""

    line: int | None = None  # of the segment at which the prefix broke
    lost_tokens: int | None = None  # that the call would have read but for its reset
    miss_cost: float | None = None
    opportunities: list[Opportunity] = []
    spans: list[Span] = []
    diff: str = ""  # with prompt capture only


def locate(lane: str, lines: Sequence[Line], number: int) -> Location:
    segment = lines[number].segment
    first = next(index for index, line in enumerate(lines) if line.segment == segment)
    return Location(lane, segment, number - first + 1)


def name_template(constant: Iterable[Line]) -> str:
    """By its longest lines, since the short ones that recur may do so by chance."""
    longest = nlargest(_NAMING_LINES, constant, key=lambda line: len(line.text))
    return digest(*(line.id for line in longest)).hex()[:12] if longest else ""
