"""Dates, times and nonces that are seen to vary leave the instructions, and travel as records."""

from msgspec.structs import replace

from planners.edits import Edits, Record
from planners.habits import Habit
from planners.records import ADDITIONS_KEY, VALUE_PREFIX, appended, is_derived
from planners.situation import Situation
from planners.warmth import fixed_is_warm, in_recent_use

MOST_PLACEHOLDERS = 16  # more than this is other data, not a clock


def plan(situation: Situation, edits: Edits) -> Edits:
    system = situation.system
    if not situation.insertion_point:
        return withdraw(edits)
    wanted = {*edits.placeholders, *_newly_varying(situation)}
    slots = tuple(slot for slot in system.values if slot in wanted) if wanted else ()
    if len(slots) > MOST_PLACEHOLDERS:
        slots = ()
    if slots != edits.placeholders:
        edits = replace(withdraw(edits), placeholders=slots)
    if not slots:
        return edits
    records = appended(edits.records, current_values(situation, edits), situation.insertion_point)
    return replace(edits, records=records)


def withdraw(edits: Edits) -> Edits:
    records = tuple(
        record for record in edits.records if not is_derived(record) or record.key == ADDITIONS_KEY
    )
    return replace(edits, placeholders=(), records=records)


def names(edits: Edits) -> dict[bytes, str]:
    return {slot: f"{VALUE_PREFIX}{number}" for number, slot in enumerate(edits.placeholders, 1)}


def current_values(situation: Situation, edits: Edits) -> list[Record]:
    values = situation.system.values
    return [Record(name, "text", values[slot]) for slot, name in names(edits).items() if slot in values]


def _newly_varying(situation: Situation) -> set[bytes]:
    """A placeholder changes the prefix, so it comes only at the start or when the prefix breaks anyway."""
    system, habit, lineage = situation.system, situation.habit, situation.lineage
    if not system.values or not situation.hints.caching or lineage.repeat:
        return set()
    own = system.changed_since(lineage.previous.values) if lineage.previous else set()
    starts = lineage.previous is None and not situation.has_reasoning and (situation.opens or lineage.parent)
    if habit and (own or (starts and _pays_from_the_start(situation, habit))):
        return own | habit.varying | system.changed_since(habit.values)
    return own


def _pays_from_the_start(situation: Situation, habit: Habit) -> bool:
    """Either a value will change in mid-conversation, or other conversations are there to share with."""
    prompt = situation.prompt
    if habit.chained or prompt.fixed_tokens < situation.profile.min_tokens * 0.8:
        return False
    return bool(habit.drifting) or (in_recent_use(situation) and not fixed_is_warm(situation, prompt, "sent"))
