"""Move the varying blocks of the instructions after the constant ones, or beside the newest turn."""

from zlib import crc32

from msgspec.structs import replace

from planners.context import PlanContext
from planners.editors.splits import can_share_prefix
from planners.edits.model import Edits, Rearrangement
from planners.sharing.gains import LEAST_GAIN, find_arrangement, gain_of_moving, is_cacheable, is_live
from planners.sharing.template import Arrangement, moved_text, related, repeat_arrangement

_FLOATING_TOKENS = (
    250  # text this short costs less uncached on every turn than the history that it would break
)


def plan(context: PlanContext, edits: Edits) -> Edits:
    if not context.may_rearrange or edits.pin or not context.system.lines:
        return withdraw(edits)
    current = edits.rearranged
    arrangement = repeat_arrangement(context.instructions, current.constant) if current else None
    if arrangement is None:
        current, arrangement = None, _new_arrangement(context)
    if arrangement is None:
        return withdraw(edits)
    if (current and current.beside_turn) or pays_beside_turn(context, arrangement):
        return replace(edits, rearranged=_place_beside_turn(context, arrangement, current))
    if current or pays_at_end(context, arrangement):
        return replace(edits, rearranged=Rearrangement(arrangement.constant))
    return withdraw(edits)


def withdraw(edits: Edits) -> Edits:
    return replace(edits, rearranged=None) if edits.rearranged else edits


def pays_beside_turn(context: PlanContext, arrangement: Arrangement) -> bool:
    """Whether instructions that change within a conversation cost it a history worth caching."""
    prompt, sharing = context.prompt, context.shared_instructions
    # One other version may be a handover to another agent, whose instructions must keep their place.
    if not (
        context.changed_template and sharing and len(related(sharing.others)) > 1 and context.insertion_point
    ):
        return False
    history = prompt.messages.tokens_before(prompt.messages.newest_exchange)
    cached = prompt.prefix_tools.tokens + arrangement.constant_tokens + history
    return history >= LEAST_GAIN and is_cacheable(context, cached)


def floats(context: PlanContext, arrangement: Arrangement) -> bool:
    """Whether the text that goes beside a turn follows the newest message each time, and is never cached."""
    is_short = context.instructions.tokens_before[-1] - arrangement.constant_tokens <= _FLOATING_TOKENS
    return is_short and _may_follow_tools(context) and context.profile.bound_reasoning == "no"


def _may_follow_tools(context: PlanContext) -> bool:
    """User text after a tool result opens a new turn, which can cost the round its reasoning."""
    return context.profile.late_system or not context.has_reasoning


def _new_arrangement(context: PlanContext) -> Arrangement | None:
    sharing = context.shared_instructions
    if not (sharing and context.may_start_text_edit and context.may_change_instructions):
        return None
    if sharing.same and not sharing.same.constant and is_live(context, sharing.same):
        return None  # they are cached as they are
    return find_arrangement(sharing)


def pays_at_end(context: PlanContext, arrangement: Arrangement) -> bool:
    """If they vary only at their end, nothing moves, and this only fixes where they are split."""
    sharing, tools = context.shared_instructions, context.prompt.prefix_tools.tokens
    assert sharing
    if not can_share_prefix(context):
        return False
    if not arrangement.freed_tokens:
        if context.prompt.system.marked:
            return False  # its marker would end up after the text that varies
        return arrangement.constant_tokens >= LEAST_GAIN and is_cacheable(
            context, tools + arrangement.constant_tokens
        )
    sent_so = any(overlap.sketch.constant == arrangement.constant for overlap in sharing.others)
    return sent_so or gain_of_moving(context, sharing, arrangement, tools) >= LEAST_GAIN


def _place_beside_turn(
    context: PlanContext, arrangement: Arrangement, current: Rearrangement | None
) -> Rearrangement:
    """Short text goes with the newest message. Longer text stays where it was put until it changes."""
    text, messages = context.instructions, context.prompt.messages
    if floats(context, arrangement):
        return Rearrangement(arrangement.constant, beside_turn=True)
    version = crc32(moved_text(text, arrangement.moved).encode(errors="surrogatepass"))
    if current and current.at > messages.superseded and current.version == version:
        return current
    at = context.insertion_point
    while not _may_follow_tools(context) and at > 1 and messages[at - 1].role != "user":
        at -= 1
    if at <= messages.superseded:  # the provider would not read it there
        at = context.insertion_point
    trails = context.follows_long_message(at)
    return Rearrangement(arrangement.constant, beside_turn=True, at=at, version=version, trails=trails)
