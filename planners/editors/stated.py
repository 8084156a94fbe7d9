"""Records that the caller stated, and those that memory recalled."""

from msgspec.structs import replace

from planners.edits import Edits
from planners.records import appended
from planners.situation import Situation


def plan(situation: Situation, edits: Edits) -> Edits:
    updates = [*situation.stated, *situation.recalled]
    if not updates:
        return edits
    return replace(edits, records=appended(edits.records, updates, situation.insertion_point))
