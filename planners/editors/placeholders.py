"""Dates, times and nonces that are seen to vary leave the instructions, and travel as records."""

from msgspec.structs import replace

from planners.caching.statistics import TrafficStats
from planners.caching.traffic import fixed_is_warm, in_recent_use
from planners.context import PlanContext
from planners.edits.model import Edits, Record
from planners.edits.records import ADDITIONS_KEY, VALUE_PREFIX, append_records, is_derived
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
    if not slots:
        return edits
    records = append_records(edits.records, current_values(context, edits), context.insertion_point)
    return replace(edits, records=records)


def withdraw(edits: Edits) -> Edits:
    records = tuple(
        record for record in edits.records if not is_derived(record) or record.key == ADDITIONS_KEY
    )
    return replace(edits, placeholders=(), records=records)


def names(edits: Edits) -> dict[bytes, str]:
    return {slot: f"{VALUE_PREFIX}{number}" for number, slot in enumerate(edits.placeholders, 1)}


def current_values(context: PlanContext, edits: Edits) -> list[Record]:
    values = context.system.values
    return [Record(name, "text", values[slot]) for slot, name in names(edits).items() if slot in values]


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
