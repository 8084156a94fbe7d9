"""Lines added to the instructions become records, in a conversation that is proven to be the same."""

from collections import Counter

from msgspec.structs import replace

from planners.context import PlanContext
from planners.editors.records import add_records
from planners.edits.model import Edits, Pin, Record
from planners.edits.records import ADDITIONS_KEY
from planners.edits.system_text import LINE_BYTES, Line
from planners.edits.wording import wording_of
from providers.util.hashing import digest

MOST_NEW_CHARS = 2000
MOST_ADDED_CHARS = 16_000


def plan(context: PlanContext, edits: Edits) -> Edits:
    pin = edits.pin
    if pin is None and not edits.rearranged and context.earlier_lines and context.may_start_text_edit:
        pin = Pin(context.earlier_lines, b"")
    if pin is None:
        return edits
    lines = context.system.lines
    added = context.system.added_since(pin.base)
    new = _new_lines(lines, added, pin.added) if added else None
    if added is None or new is None or not context.insertion_point or not _is_small(lines, added, new):
        return withdraw(edits)
    edits = replace(edits, pin=Pin(pin.base, b"".join(_exact(lines[number].text) for number in added)))
    if not any(lines[number].text.strip() for number in new):
        return edits
    text = wording_of(context, edits).added_lines(context.system, _runs(new))
    return add_records(context, edits, [Record(ADDITIONS_KEY, "text", text, retention="timeline")])


def is_small_addition(context: PlanContext) -> bool:
    """Whether the instructions are the earlier ones with lines that could go as a record."""
    added = context.system.added_since(context.earlier_lines) if context.earlier_lines else None
    return bool(added and _is_small(context.system.lines, added, added))


def withdraw(edits: Edits) -> Edits:
    return replace(edits, pin=None, records=tuple(r for r in edits.records if r.key != ADDITIONS_KEY))


def recount_added(edits: Edits) -> Edits:
    """After records were left behind: the lines that only those held count as new again."""
    if edits.pin is None:
        return edits
    bodies = (record.body for record in edits.records if record.key == ADDITIONS_KEY)
    held = Counter(_exact(line) for body in bodies for line in body.split("\n"))
    kept = []
    for start in range(0, len(edits.pin.added), LINE_BYTES):
        line = edits.pin.added[start : start + LINE_BYTES]
        if held[line]:
            held[line] -= 1
            kept.append(line)
    return replace(edits, pin=Pin(edits.pin.base, b"".join(kept)))


def _exact(text: str) -> bytes:
    return digest(text)[:LINE_BYTES]


def _new_lines(lines: list[Line], added: list[int], recorded: bytes) -> list[int] | None:
    """The added lines that no record holds yet; None if a recorded one was removed or reworded."""
    new, offset = [], 0
    for number in added:
        if recorded.startswith(_exact(lines[number].text), offset):
            offset += LINE_BYTES
        else:
            new.append(number)
    return new if offset == len(recorded) else None


def _is_small(lines: list[Line], added: list[int], new: list[int]) -> bool:
    def chars(numbers: list[int]) -> int:
        return sum(len(lines[number].text) for number in numbers)

    only_text = all(lines[number].is_text for number in added)
    return only_text and chars(new) <= MOST_NEW_CHARS and chars(added) <= MOST_ADDED_CHARS


def _runs(numbers: list[int]) -> list[range]:
    runs: list[range] = []
    for number in numbers:
        start = runs.pop().start if runs and runs[-1].stop == number else number
        runs.append(range(start, number + 1))
    return runs
