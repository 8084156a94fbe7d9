"""Which of an earlier request's edits this one may repeat.

Two customers can send the same words under instructions that name each of them, and nothing in those
words tells them apart. So text that a request does not itself hold is repeated for it only on proof that
it is the same conversation: a session id, or an unguessable id that prefixd relayed.
"""

from msgspec.structs import replace

from planners.compaction.archive_tools import offered_tools
from planners.context import PlanContext
from planners.conversation.turn import Turn
from planners.editors import additions
from planners.editors.placeholders import current_values, drifting_keys
from planners.edits.model import NO_EDITS, Edits, Record
from planners.edits.records import is_recalled, is_stated, newest, record_digest
from planners.edits.wording import with_current_wording


def inherit(context: PlanContext) -> Edits:
    parent, edits = context.match.parent, context.head.edits
    if parent is None or parent.dialect != context.prompt.dialect.name or edits is NO_EDITS:
        return NO_EDITS
    if context.continued_turn:
        return edits
    edits = _for_this_history(context, parent, edits)
    return edits if context.match.proven else _without_proof(context, parent, edits)


def may_read_summary(context: PlanContext, variant: bytes, archived: int) -> bool:
    """Whether this request may see a summary of `archived` messages that was made for `variant`."""
    match = context.match
    if variant == context.variant or context.hints.named or 0 < match.unique_from <= archived:
        return True
    return match.proven and match.parent is not None and match.parent.variant == variant


def _for_this_history(context: PlanContext, parent: Turn, edits: Edits) -> Edits:
    match, records = context.match, edits.records
    departs = match.shared_messages < parent.received.count
    if departs:
        edits = edits.within(match.shared_messages)
    if parent.variant != context.variant:
        edits = _without_sibling_records(context, parent, edits)
    if len(edits.records) == len(records):
        return edits
    edits = additions.recount_added(edits)
    # A client that has rewritten a turn and gone on has not taken back what it stated in it.
    goes_on = context.rewrote_history or context.prompt.messages.newest_exchange > parent.received.settled
    if departs and goes_on and match.proven:
        stranded = [record for record in records if record.at > match.shared_messages]
        return replace(edits, records=edits.records + _carry_forward(context, stranded))
    return edits


def _carry_forward(context: PlanContext, stranded: list[Record]) -> tuple[Record, ...]:
    """Move to the end the caller's records that still apply. Those of prefixd are made again."""
    latest = newest([*stranded, *context.stated])
    return tuple(
        replace(record, at=context.insertion_point)
        for record in stranded
        if is_stated(record) and not record.hidden
        if record.retention == "timeline" or latest[record.key] is record
    )


def _without_sibling_records(context: PlanContext, parent: Turn, edits: Edits) -> Edits:
    records = edits.records
    if context.match.shared_messages == len(context.prompt.messages):
        # The same history with other values: the records of this turn were the other request's.
        records = tuple(record for record in records if record.at < context.insertion_point)
    if parent.project != context.hints.project:
        records = tuple(record for record in records if record.authority != "retrieved")
    return replace(edits, records=records)


def _goes_on(context: PlanContext) -> bool:
    """Whether it takes a conversation further or repeats a request, and does not merely begin like one."""
    match = context.match
    if match.previous is None:
        return False
    same_history = match.shared_messages == len(context.prompt.messages)
    return match.repeat or not (same_history and (context.opens or match.previous.calls == 1))


def _without_proof(context: PlanContext, parent: Turn, edits: Edits) -> Edits:
    """Only what this request could have produced by itself."""
    if edits.delimiter and not _goes_on(context):
        edits = with_current_wording(context, edits)
    brought = (*current_values(context, edits), *context.stated)
    own = {(record.key, record_digest(record)) for record in brought}
    # A value that will change goes at the end each time. Left in place, its removal would break the prefix.
    moving = drifting_keys(context, edits)
    records = tuple(
        record
        for record in edits.records
        if is_recalled(record) or (record.key, record_digest(record)) in own
        if record.key not in moving or record.at == context.insertion_point
    )
    # A summary can repeat anything in the prompt that it was made from.
    same_prompt = parent.variant == context.variant and not (parent.presumed or parent.unique_from)
    is_withheld = edits.compaction and edits.compaction.private and not same_prompt
    compaction = None if is_withheld or _exposes_other_messages(context) else edits.compaction
    tools = () if edits.tool_changes else edits.tools
    return replace(edits, records=records, compaction=compaction, pin=None, tools=tools, tool_changes=())


def _exposes_other_messages(context: PlanContext) -> bool:
    """Whether the model could read, in the checkpoint of the parent's cut, past where the histories part."""
    compaction = context.head.edits.compaction
    departs = compaction is not None and compaction.archived > context.match.shared_messages
    return departs and bool(offered_tools(context.prompt))
