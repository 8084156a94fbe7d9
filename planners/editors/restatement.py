"""A provider reads nothing before its own compaction, so the records that stand there are stated again."""

from msgspec.structs import replace

from planners.context import PlanContext
from planners.editors import additions, placeholders, rearrange
from planners.edits.model import Edits
from planners.edits.records import restate_after_summary


def plan(context: PlanContext, edits: Edits) -> Edits:
    """The originals stay where they were sent, since removing them would change the prefix."""
    summary, point = context.prompt.messages.superseded, context.insertion_point
    if not summary:
        return edits
    if point <= summary:  # nothing can follow it yet, so the instructions keep all that they say
        edits = placeholders.withdraw(additions.withdraw(edits))
        return rearrange.withdraw(edits) if edits.takes_from_instructions else edits
    if not any(record.at <= summary for record in edits.records):
        return edits
    if not any(at > summary for at in edits.notices_due):
        edits = replace(edits, notices_due=(*edits.notices_due, point))
    records = restate_after_summary(edits.records, summary, point)
    return edits if records is edits.records else replace(edits, records=records)
