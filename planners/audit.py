"""Name the lossless edits that one request decided, for the audit trail."""

from collections.abc import Iterator

from planners.edits import Edits
from planners.records import is_derived


def decided(before: Edits, after: Edits) -> Iterator[tuple[str, str]]:
    """The kind and the reason of each."""
    if after.tool_changes != before.tool_changes and after.tool_changes:
        yield "tools_appended", "the client changed its tools"
    elif after.tools != before.tools and after.tools:
        yield "tools_order", "the client's list differs from the one first sent"
    if after.instructions_moved > before.instructions_moved:
        yield "instructions_moved", "this model would not share them where they were"
    if after.placeholders != before.placeholders and after.placeholders:
        yield "placeholders", "a date, time or nonce was seen to vary"
    if after.pin and not before.pin:
        yield "system_pinned", "lines were added to the instructions"
    known = {(record.key, record.revision) for record in before.records}
    origins = {
        "the instructions changed" if is_derived(record) else f"new {record.authority} state"
        for record in after.records
        if (record.key, record.revision) not in known
    }
    if origins:
        yield "records", ", ".join(sorted(origins))
    if after.stale_before > before.stale_before:
        yield "reasoning_stripped", "what preceded it changed"
