"""The instructions as lines, with every date, time and nonce in them picked out as a slot."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from providers.prompt import Prompt
from providers.util import rawjson
from providers.util.hashing import digest

LINE_BYTES = 6
SLOT_BYTES = 4
MOST_SLOTS = 64
MOST_BYTES, MOST_LINES = 1 << 20, 50_000  # longer instructions are not searched

_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}\.?"
_WEEKDAY = r"(?:Mon|Tues?|Wed(?:nes)?|Thu(?:rs?)?|Fri|Sat(?:ur)?|Sun)(?:day)?"
_DAY = r"\d{1,2}(?:st|nd|rd|th)?"
_TIME = r"\d{1,2}:\d\d(?::\d\d(?:[.,]\d{1,9})?)?(?:\s?[AaPp][Mm]\b)?(?:Z|[+-]\d\d:?\d\d)?"
_DATE = (
    r"\d{4}-\d\d-\d\d|\d{1,4}/\d\d?/\d{1,4}|\d\d?\.\d\d?\.\d{4}"
    rf"|{_MONTH} +{_DAY},? \d{{4}}|{_DAY} {_MONTH},? \d{{4}}"
)
_VALUE = re.compile(
    rf"""\b(?:
        (?:{_WEEKDAY},?[ ])?(?:{_DATE.replace(" ", "[ ]")})(?:(?:T|,?[ ](?:at[ ])?){_TIME})?
      | {_TIME}
      | (?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day\b
      | [0-9A-Fa-f]{{8}}(?:-[0-9A-Fa-f]{{4}}){{3}}-[0-9A-Fa-f]{{12}}
      | \d{{9,13}}\.\d{{1,9}}
      | (?=[A-Za-z_-]{{0,63}}\d)[A-Za-z0-9_-]{{8,128}}\b
      | [a-f]{{8,64}}\b
    )""",
    re.VERBOSE | re.ASCII,
)
_LABELLED = re.compile(r"(?i)\b(?:nonce|cch|(?:request|trace)[ _-]?id)\W{1,3}([\w-]{1,128})", re.ASCII)
# Each branch starts with one plain character or class, which halves the time of the search.
_MAY_HOLD_ONE = re.compile(r"\d|day|[a-f][a-f]{7}|nonce|Nonce|cch")

_HEADING_REACH, _LONGEST_HEADING = 200, 200  # lines, and characters
_TITLE = re.compile(r"#{1,6} .+|<\w[^<>]*(?<!/)>")
_CLOSING = re.compile(r"\s*</\w")
_ITEM = re.compile(r"\s*(?:[-*\u2022]|\d{1,3}[.)]) ")


class Slot(NamedTuple):
    """Where a date, time or nonce stands in a line."""

    id: bytes  # the same wherever its line stands, and whatever its value
    start: int
    end: int


class Line(NamedTuple):
    """One line of the instructions."""

    segment: int
    part: int
    text: str
    id: bytes  # blind to the values of its slots
    slots: tuple[Slot, ...]
    is_text: bool = True


class SystemText:
    """A prompt's instructions, split so that they can be compared with others and rewritten."""

    def __init__(self, prompt: Prompt) -> None:
        breaks = (segment.parts + segment.raw.count(b"\\n") for segment in prompt.system)
        searched = prompt.system.size <= MOST_BYTES and sum(breaks) <= MOST_LINES
        self.lines = list(_lines(prompt)) if searched else []
        self.values = {
            slot.id: line.text[slot.start : slot.end] for line in self.lines for slot in line.slots
        }
        self.template = digest(self.line_ids) if searched else prompt.system.digest()

    @cached_property
    def line_ids(self) -> bytes:
        return b"".join(line.id for line in self.lines)

    @cached_property
    def value_ids(self) -> bytes:
        """Each slot's id beside a digest of its value. Of many slots, the first and last are kept."""
        pairs = [slot + digest(value)[:SLOT_BYTES] for slot, value in self.values.items()]
        half = MOST_SLOTS // 2
        return b"".join(pairs if len(pairs) <= MOST_SLOTS else pairs[:half] + pairs[-half:])

    @cached_property
    def line_of(self) -> dict[bytes, int]:
        """The number of each slot's line."""
        return {slot.id: number for number, line in enumerate(self.lines) for slot in line.slots}

    def heading_of(self, number: int) -> str:
        """The line that introduces this one, where one is near: a title, a label or an opening tag."""
        line, same_paragraph = self.lines[number], True
        depth = _depth(line.text)
        for above in reversed(self.lines[max(0, number - _HEADING_REACH) : number]):
            text = above.text.strip()
            if (above.segment, above.part) != (line.segment, line.part) or _CLOSING.match(above.text):
                break
            same_paragraph &= bool(text)
            if _TITLE.fullmatch(text) or (same_paragraph and _introduces(above.text, depth)):
                return text if len(text) <= _LONGEST_HEADING else ""
        return ""

    def changed_since(self, value_ids: bytes) -> set[bytes]:
        if value_ids == self.value_ids:
            return set()
        before = dict(_pairs(value_ids))
        return {slot for slot, value in _pairs(self.value_ids) if before.get(slot, value) != value}

    def added_since(self, line_ids: bytes) -> list[int] | None:
        """The numbers of the new lines; None unless all the old ones are here, in order."""
        added, offset = [], 0
        for number, line in enumerate(self.lines):
            if line_ids.startswith(line.id, offset):
                offset += LINE_BYTES
            else:
                added.append(number)
        return added if offset == len(line_ids) else None

    def rewrite(self, placeholders: Mapping[bytes, str], withheld: set[int]) -> dict[tuple[int, int], str]:
        """The new text of each (segment, part) that has a placeholder or a withheld line."""
        texts: dict[tuple[int, int], list[str]] = {}
        touched = set()
        for number, line in enumerate(self.lines):
            place, text = (line.segment, line.part), line.text
            for slot in reversed(line.slots):
                if slot.id in placeholders:
                    text = text[: slot.start] + placeholders[slot.id] + text[slot.end :]
            texts.setdefault(place, []).extend([] if number in withheld else [text])
            if number in withheld or text is not line.text:
                touched.add(place)
        return {place: "\n".join(texts[place]) for place in sorted(touched)}


def _depth(text: str) -> int:
    """A list's items count as one deeper than their indentation."""
    return len(text) - len(text.lstrip()) + bool(_ITEM.match(text))


def _introduces(above: str, depth: int) -> bool:
    """An indented line belongs to the one that it hangs from, and any other to a label of its paragraph."""
    return _depth(above) < depth if depth else not _depth(above) and above.rstrip().endswith(":")


def _lines(prompt: Prompt) -> Iterator[Line]:
    seen: Counter[bytes] = Counter()
    for index, segment in enumerate(prompt.system):
        for number, located in enumerate(prompt.dialect.numbered(rawjson.loads(segment.raw))):
            if located.inner:
                continue
            part = located.identity or located.part
            if part.kind != "text":
                yield Line(index, number, "", digest(part.text, part.name)[:LINE_BYTES], (), is_text=False)
                continue
            for text in part.text.split("\n"):
                spans = _spans(text) if _MAY_HOLD_ONE.search(text) else []
                edges = [0, *(edge for span in spans for edge in span), len(text)]
                constant = (text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))
                line_id = digest(*constant)[:LINE_BYTES]
                slots = []
                for span in spans:
                    seen[line_id] += 1
                    slots.append(Slot(digest(line_id, str(seen[line_id]))[:SLOT_BYTES], *span))
                yield Line(index, number, text, line_id, tuple(slots))


def _spans(text: str) -> list[tuple[int, int]]:
    found = [match.span() for match in _VALUE.finditer(text)]
    found += [match.span(1) for match in _LABELLED.finditer(text)]
    spans: list[tuple[int, int]] = []
    for start, end in sorted(found, key=lambda span: (span[0], -span[1])):
        if not spans or start >= spans[-1][1]:
            spans.append((start, end))
    return spans


def _pairs(value_ids: bytes) -> Iterator[tuple[bytes, bytes]]:
    for start in range(0, len(value_ids), 2 * SLOT_BYTES):
        yield value_ids[start : start + SLOT_BYTES], value_ids[start + SLOT_BYTES : start + 2 * SLOT_BYTES]
