"""Name the edits that one request decided, for the audit trail."""

from collections.abc import Iterator

from planners.draft import Change, Draft
from planners.edits.model import Edits
from planners.edits.records import is_derived


def record_changes(before: Edits, draft: Draft) -> Draft:
    if draft.edits is before:
        return draft
    messages, tokens = draft.prompt.messages, draft.tokens
    newest = messages[messages.newest_exchange :]
    added = round(sum(segment.tokens for segment in newest if segment.ours == "records") * draft.scale)
    return draft.with_changes(
        *(
            Change(kind, reason, tokens - added * (kind in ("records", "tools_appended")), tokens)
            for kind, reason in _kinds_and_reasons(before, draft.edits, draft.names)
        )
    )


def _kinds_and_reasons(before: Edits, after: Edits, names: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    if after.tool_changes != before.tool_changes and after.tool_changes:
        yield "tools_appended", "the client changed its tools"
    elif after.tools != before.tools and after.tools:
        yield "tools_order", "the client's list differs from the one first sent"
    if after.instructions_moved > before.instructions_moved:
        yield "instructions_moved", "this model would not share them where they were"
    if after.placeholders != before.placeholders and after.placeholders:
        yield "placeholders", "a date, time or nonce was seen to vary"
    new_inputs = set(after.inputs) - set(before.inputs)
    old, new = before.rearranged, after.rearranged
    new_opening = after.moved_opening and after.moved_opening != before.moved_opening
    if (
        new_opening
        or any(layout.moved for layout in new_inputs)
        or (new and "rearranged" in names and (not old or old.beside_turn < new.beside_turn))
    ):
        yield "rearranged", "the same text follows a part that varies"
    if "split" in names and (new_inputs or after.splits != before.splits):
        yield "split", "other requests share the text up to a line"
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
