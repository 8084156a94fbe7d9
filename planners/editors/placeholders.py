"""Dates, times and nonces that are seen to vary leave the instructions, and travel as records."""

from msgspec.structs import replace

from planners.caching.statistics import TrafficStats
from planners.caching.traffic import fixed_is_warm, in_recent_use
from planners.context import PlanContext
from planners.editors.records import replace_records
from planners.edits.model import Edits, Record
from planners.edits.records import ADDITIONS_KEY, is_derived
from planners.edits.wording import wording_of
from planners.edits.wording.base import MovedValue
from planners.sharing.gains import slots_in_shared_text
from planners.sharing.template import repeat_arrangement

MOST_PLACEHOLDERS = 16  # more than this is other data, not a clock


def plan(context: PlanContext, edits: Edits) -> Edits:
    system = context.system
    if not context.insertion_point:
        return withdraw(edits)
    wanted = {*edits.placeholders, *_newly_varying(context, edits)} - _moved_slots(context, edits)
    slots = tuple(slot for slot in system.values if slot in wanted) if wanted else ()
    if len(slots) > MOST_PLACEHOLDERS:
        slots = ()
    if slots != edits.placeholders:
        edits = replace(withdraw(edits), placeholders=slots)
    return replace_records(context, edits, current_values(context, edits)) if slots else edits


def withdraw(edits: Edits) -> Edits:
    records = tuple(
        record for record in edits.records if not is_derived(record) or record.key == ADDITIONS_KEY
    )
    return replace(edits, placeholders=(), records=records)


def stand_ins(context: PlanContext, edits: Edits) -> dict[bytes, str]:
    """What the instructions say in each slot."""
    wording, role = wording_of(context, edits), context.late_role
    return {slot: wording.placeholder(number, role) for number, slot in enumerate(edits.placeholders, 1)}


def current_values(context: PlanContext, edits: Edits) -> list[Record]:
    # Shown an old value and a new one, a small model often gives the old. Servers of such models take no
    # late system message and write their cache for free, so there the old value can be taken out.
    is_cheap = context.profile.cache == "automatic" and context.late_role == "user"
    replaceable = is_cheap and wording_of(context, edits).replaces_values
    values = _moved_values(context, edits)
    return [Record(moved.key, "text", moved.text, replaceable=replaceable) for moved in values]


def drifting_keys(context: PlanContext, edits: Edits) -> set[str]:
    """Those of the records whose values are known to change within a conversation."""
    drifting = context.traffic.drifting if context.traffic else frozenset()
    return {moved.key for moved in _moved_values(context, edits) if not drifting.isdisjoint(moved.slots)}


def _moved_values(context: PlanContext, edits: Edits) -> list[MovedValue]:
    return wording_of(context, edits).moved_values(context.system, edits.placeholders)


def _newly_varying(context: PlanContext, edits: Edits) -> set[bytes]:
    """Moving a value changes the prefix, so it comes only at the start or when the prefix breaks anyway."""
    system, traffic, match = context.system, context.traffic, context.match
    if not system.values or not context.may_start_text_edit or match.repeat:
        return set()
    starts = match.previous is None and not context.has_reasoning and (context.opens or match.parent)
    if (context.changed_template and not edits.pin) or (starts and traffic is None):
        return slots_in_shared_text(context, edits.rearranged is not None)
    own = set(context.changed_slots)
    if traffic and (own or (starts and _pays_from_the_start(context, traffic))):
        return own | traffic.varying | system.changed_since(traffic.values)
    return own


def _moved_slots(context: PlanContext, edits: Edits) -> set[bytes]:
    """A value in a block that moves goes along with it."""
    has_slots = edits.rearranged and context.system.values
    arrangement = (
        edits.rearranged and has_slots and repeat_arrangement(context.instructions, edits.rearranged.constant)
    )
    lines = arrangement.moved_lines if arrangement else ()
    return {slot.id for number in lines for slot in context.system.lines[number].slots}


def _pays_from_the_start(context: PlanContext, traffic: TrafficStats) -> bool:
    """Either a value will change in mid-conversation, or other conversations are there to share with."""
    prompt = context.prompt
    if traffic.chained or prompt.fixed_tokens < context.profile.min_tokens * 0.8:
        return False
    return bool(traffic.drifting) or (in_recent_use(context) and not fixed_is_warm(context, prompt, "sent"))
