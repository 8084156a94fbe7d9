"""Which of an earlier request's edits this one may repeat.

Two customers can send the same words under instructions that name each of them. So a value that was
put in one request's prompt is repeated only for a request that

- states that value itself, or differs only by a clock that has ticked;
- or is certainly the same conversation;
- or is presumed to be: it holds a reply that only one caller was given. A client could have written a
  stock reply into its history by itself, so then its instructions must not differ in what may be an id.
"""

from typing import NamedTuple

from msgspec.structs import replace

from planners.clocks import ticked
from planners.editors import additions
from planners.editors.placeholders import current_values, names
from planners.edits import NO_EDITS, Edits, Record
from planners.records import is_derived, is_stated, live, newest, record_digest
from planners.situation import Situation
from planners.turn import Turn


class Inheritance(NamedTuple):
    edits: Edits
    presumed: bool = False


def inherit(situation: Situation, edits: Edits) -> Inheritance:
    lineage, parent = situation.lineage, situation.lineage.parent
    if parent is None or parent.dialect != situation.prompt.dialect.name or edits is NO_EDITS:
        return Inheritance(NO_EDITS)
    edits = _for_this_history(situation, parent, edits)
    # Else the parent had its edits on grounds that this request lacks, however alike the two are.
    parent_stated_all = not (parent.presumed or parent.unique_from)
    if lineage.certain or (parent_stated_all and parent.variant == situation.variant):
        return Inheritance(edits)
    current = {record.key: record for record in (*current_values(situation, edits), *situation.stated)}
    if parent_stated_all and _only_clocks_differ(situation, parent, edits, current):
        return Inheritance(edits)
    safe = _for_a_look_alike(situation, edits, current)
    if safe != edits and _may_presume(situation, parent, edits):
        return Inheritance(edits, presumed=True)
    return Inheritance(safe)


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


def _may_presume(situation: Situation, parent: Turn, edits: Edits) -> bool:
    lineage, system = situation.lineage, situation.system
    if not lineage.sole or lineage.telling:
        return lineage.sole
    restless = parent.restless | (situation.habit.restless if situation.habit else frozenset())
    before, keys, elapsed = live(edits.records), names(edits), situation.now - parent.time
    return parent.template == system.template and all(
        keys.get(slot) in before and ticked(before[keys[slot]].body, system.values[slot], elapsed)
        for slot in system.changed_since(parent.values) - restless
    )


def _only_clocks_differ(situation: Situation, parent: Turn, edits: Edits, current: dict[str, Record]) -> bool:
    lineage = situation.lineage
    same_asker = parent.identity == situation.hints.identity and parent.template == situation.system.template
    if not same_asker or lineage.contradicted or lineage.previous is None:
        return False
    if not situation.system.changed_since(parent.values) <= set(edits.placeholders):
        return False
    elapsed = situation.now - parent.time
    return all(
        key in current and _same_or_ticked(record, current[key], elapsed)
        for key, record in live(edits.records).items()
        if not _is_shared(situation, record)
    )


def _for_a_look_alike(situation: Situation, edits: Edits, current: dict[str, Record]) -> Edits:
    records = tuple(
        record
        for record in edits.records
        if _is_shared(situation, record) or (record.key in current and _same(record, current[record.key]))
    )
    compaction = None if edits.compaction and edits.compaction.private else edits.compaction
    tools = () if edits.tool_changes else edits.tools
    return replace(edits, records=records, compaction=compaction, pin=None, tools=tools, tool_changes=())


def _is_shared(situation: Situation, record: Record) -> bool:
    """What was recalled from a project's memories is for anyone in that project."""
    return record.key.startswith(("memory:", "passage:")) and bool(situation.hints.project)


def _same_or_ticked(old: Record, new: Record, elapsed: float) -> bool:
    return _same(old, new) or (is_derived(old) and ticked(old.body, new.body, elapsed))


def _same(one: Record, other: Record) -> bool:
    return record_digest(one) == record_digest(other)
