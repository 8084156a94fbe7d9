"""Records that the caller stated, and those that memory recalled."""

from msgspec.structs import replace

from planners.edits import Edits
from planners.records import appended, resurfaced
from planners.situation import Situation


def plan(situation: Situation, edits: Edits) -> Edits:
    updates = [*situation.stated, *situation.recalled]
    records = appended(edits.records, updates, situation.insertion_point) if updates else edits.records
    if edits.compaction:
        records = resurfaced(records)
    return edits if records is edits.records else replace(edits, records=records)
