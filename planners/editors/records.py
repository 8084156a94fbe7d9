"""Records that the caller stated in the `prefixd` field."""

from collections.abc import Sequence

from msgspec.structs import replace

from planners.context import PlanContext
from planners.edits.model import Edits, Record
from planners.edits.records import append_records, unhide_current


def plan(context: PlanContext, edits: Edits) -> Edits:
    return add_records(context, edits, context.stated)


def add_records(context: PlanContext, edits: Edits, updates: Sequence[Record]) -> Edits:
    records = append_records(edits.records, updates, context.insertion_point) if updates else edits.records
    if edits.compaction:
        records = unhide_current(records)
    return edits if records is edits.records else replace(edits, records=records)
