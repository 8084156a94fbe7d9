"""Records that the caller stated in the `prefixd` field."""

from collections.abc import Sequence

from msgspec.structs import replace

from planners.context import PlanContext
from planners.edits.model import Edits, Record
from planners.edits.records import append_records, unhide_current

_REPLACEABLE_CHARS = 500
_CHARS_A_TOKEN = 4
_MOST_REWRITTEN = 3  # times the record's own size; a few turns of not reading it repay that


def plan(context: PlanContext, edits: Edits) -> Edits:
    stated = [
        replace(record, replaceable=record.retention == "latest" and len(record.body) >= _REPLACEABLE_CHARS)
        for record in context.stated
    ]
    return replace_records(context, edits, stated)


def replace_records(context: PlanContext, edits: Edits, updates: Sequence[Record]) -> Edits:
    """Add the updates, and take out the replaceable revisions that they supersede, where that is cheap."""
    added = add_records(context, edits, updates)
    new_keys = {record.key for record in added.records[len(edits.records) :]}
    if not new_keys or (context.has_reasoning and context.profile.bound_reasoning != "no"):
        return added
    old = (r for r in edits.records if not (r.key in new_keys and _is_worth_removing(context, r)))
    return replace(added, records=(*old, *added.records[len(edits.records) :]))


def _is_worth_removing(context: PlanContext, record: Record) -> bool:
    """Taking out a superseded revision costs the cache of the history that came after it."""
    messages = context.prompt.messages
    since = messages.tokens_before(messages.newest_exchange) - messages.tokens_before(record.at)
    return record.replaceable and since <= len(record.body) / _CHARS_A_TOKEN * _MOST_REWRITTEN


def add_records(context: PlanContext, edits: Edits, updates: Sequence[Record]) -> Edits:
    records, point = edits.records, context.insertion_point
    if updates:
        trails = context.follows_long_message(point)
        updates = [replace(update, trails=trails) for update in updates]
        records = append_records(records, updates, point, context.prompt.messages.superseded)
    if edits.compaction:
        records = unhide_current(records)
    return edits if records is edits.records else replace(edits, records=records)
