"""Move `instructions` into a leading message where that is the only way to have it cached."""

from msgspec.structs import replace

from planners.context import PlanContext
from planners.edits.model import Edits
from planners.sharing.gains import is_cacheable


def plan(context: PlanContext, edits: Edits) -> Edits:
    prompt, profile, previous = context.prompt, context.profile, context.match.previous
    if edits.instructions_moved or not prompt.system or not context.may_start_text_edit:
        return edits
    if (
        previous
        and previous.model == context.model
        and not (context.rewrote_history or context.changed_template)
    ):
        return edits  # it would cost the history that is cached
    # `instructions` takes no breakpoint, which requests need to share it without their history.
    is_shared = (
        (context.one_shot and is_cacheable(context, prompt.fixed_tokens)) or edits.splits or edits.rearranged
    )
    needed = not profile.instructions_cached or (profile.cache == "breakpoints" and is_shared)
    if not needed or prompt.dialect.instructions_as_message(prompt.system[0].raw) is None:
        return edits
    # A message, unlike `instructions`, is inherited by requests that chain from this one.
    may_be_chained = context.traffic and context.traffic.chained and prompt.dialect.may_be_stored(prompt)
    return edits if may_be_chained or context.has_reasoning else replace(edits, instructions_moved=True)
