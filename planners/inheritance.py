"""Which of an earlier request's edits this one may repeat.

Two customers can send the same words under instructions that name each of them, and nothing in those
words tells them apart. So text that a request does not itself hold is repeated for it only on proof that
it is the same conversation: a session id, or an unguessable id that prefixd relayed.
"""

from msgspec.structs import replace

from planners.editors import additions
from planners.editors.placeholders import current_values, names
from planners.edits import NO_EDITS, Edits, Record
from planners.records import is_recalled, is_stated, newest, record_digest
from planners.situation import Situation
from planners.turn import Turn


def inherit(situation: Situation, edits: Edits) -> Edits:
    parent = situation.lineage.parent
    if parent is None or parent.dialect != situation.prompt.dialect.name or edits is NO_EDITS:
        return NO_EDITS
    edits = _for_this_history(situation, parent, edits)
    return edits if situation.lineage.certain else _without_proof(situation, parent, edits)


def may_read_summary(situation: Situation, variant: bytes, archived: int) -> bool:
    """Whether a summary of the first `archived` messages, made for a request of that variant, is its own."""
    lineage = situation.lineage
    if variant == situation.variant or situation.hints.named or 0 < lineage.unique_from <= archived:
        return True
    return lineage.certain and lineage.parent is not None and lineage.parent.variant == variant


def _for_this_history(situation: Situation, parent: Turn, edits: Edits) -> Edits:
    lineage, records = situation.lineage, edits.records
    departs = lineage.reach < parent.received.count
    if departs:
        edits = edits.within(lineage.reach)
    if parent.variant != situation.variant:
        edits = _without_a_siblings_own(situation, parent, edits)
    if len(edits.records) == len(records):
        return edits
    edits = additions.recounted(edits)
    # A client that has rewritten a turn and gone on has not taken back what it stated in it.
    goes_on = situation.rewrote_history or situation.prompt.messages.newest_exchange > parent.received.settled
    if departs and goes_on and lineage.certain:
        stranded = [record for record in records if record.at > lineage.reach]
        return replace(edits, records=edits.records + _carried_forward(situation, stranded))
    return edits


def _carried_forward(situation: Situation, stranded: list[Record]) -> tuple[Record, ...]:
    """Those of the caller's own that still count. Ours are made afresh."""
    latest = newest([*stranded, *situation.stated])
    return tuple(
        replace(record, at=situation.insertion_point)
        for record in stranded
        if is_stated(record) and not record.hidden
        if record.retention == "timeline" or latest[record.key] is record
    )


def _without_a_siblings_own(situation: Situation, parent: Turn, edits: Edits) -> Edits:
    records = edits.records
    if situation.lineage.reach == len(situation.prompt.messages):
        # A retry with other values: what its sibling was told on this turn is not its own.
        records = tuple(record for record in records if record.at < situation.insertion_point)
    if parent.project != situation.hints.project:
        records = tuple(record for record in records if record.authority != "retrieved")
    return replace(edits, records=records)


def _without_proof(situation: Situation, parent: Turn, edits: Edits) -> Edits:
    """Only what this request could have produced by itself."""
    own = {
        (record.key, record_digest(record))
        for record in (*current_values(situation, edits), *situation.stated)
    }
    # A value that will change goes at the end each time. Left in place, its removal would break the prefix.
    drifting = situation.habit.drifting if situation.habit else frozenset()
    moving = {name for slot, name in names(edits).items() if slot in drifting}
    records = tuple(
        record
        for record in edits.records
        if is_recalled(record) or (record.key, record_digest(record)) in own
        if record.key not in moving or record.at == situation.insertion_point
    )
    # A summary can repeat anything in the prompt that it was made from.
    same_prompt = parent.variant == situation.variant and not (parent.presumed or parent.unique_from)
    compaction = (
        None if edits.compaction and edits.compaction.private and not same_prompt else edits.compaction
    )
    tools = () if edits.tool_changes else edits.tools
    return replace(edits, records=records, compaction=compaction, pin=None, tools=tools, tool_changes=())
