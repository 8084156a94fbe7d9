"""Move `instructions` into a leading message where that is the only way to have it cached."""

from msgspec.structs import replace

from planners.edits import Edits
from planners.situation import Situation


def plan(situation: Situation, edits: Edits) -> Edits:
    prompt, profile, previous = situation.prompt, situation.profile, situation.lineage.previous
    if edits.instructions_moved or not prompt.system or not situation.hints.caching:
        return edits
    if previous and previous.model == situation.model and not situation.rewrote_history:
        return edits  # it would cost the history that is cached
    # `instructions` takes no breakpoint, which one-shot calls need to share it.
    needed = not profile.instructions_cached or (profile.cache == "breakpoints" and situation.one_shot)
    if not needed or prompt.dialect.instructions_as_message(prompt.system[0].raw) is None:
        return edits
    # A message, unlike `instructions`, is inherited by requests that chain from this one.
    may_be_chained = situation.habit and situation.habit.chained and prompt.value("store") is not False
    return edits if may_be_chained or situation.has_reasoning else replace(edits, instructions_moved=True)
