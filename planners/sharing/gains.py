"""What the cache could hold of a text that others share, and whether that is worth an edit."""

from collections.abc import Collection

from planners.context import PlanContext
from planners.sharing.index import Overlap, Sharing, Sketch
from planners.sharing.template import Arrangement, infer_arrangement, related, repeat_arrangement
from planners.sharing.text import MIN_PROMPT_TOKENS

LEAST_GAIN = 200  # tokens that an edit must bring into the cache
_DOUBT = 0.9  # our count may be a little low
_SURE_PEERS, _SURE_SHARE = 3, 0.75


def is_live(context: PlanContext, sketch: Sketch) -> bool:
    """Whether texts like this one come often enough for one to find what another wrote."""
    lifetime = context.profile.lifetime
    return lifetime is None or context.now - sketch.time < lifetime.seconds


def live_overlaps(context: PlanContext, sharing: Sharing) -> list[Overlap]:
    return [overlap for overlap in sharing.others if is_live(context, overlap.sketch)]


def is_cacheable(context: PlanContext, tokens: float) -> bool:
    return tokens >= (context.profile.min_tokens or MIN_PROMPT_TOKENS) * _DOUBT


def shared_instruction_lines(
    context: PlanContext, overlap: Overlap, moved_slots: Collection[bytes] = ()
) -> int:
    """The index is blind to values, but the provider is not, unless they have been moved out."""
    changed = context.system.changed_since(overlap.sketch.values).difference(moved_slots)
    lines = context.system.lines[: overlap.prefix] if changed else ()
    return next(
        (n for n, line in enumerate(lines) if any(s.id in changed for s in line.slots)), overlap.prefix
    )


def shared_as_received(context: PlanContext, fixed_is_warm: bool) -> int:
    """The tokens with which the client's own prompt opens just as a recent one did, by the index."""
    prompt, sharing = context.prompt, context.shared_input if fixed_is_warm else context.shared_instructions
    if not (sharing and (live := live_overlaps(context, sharing))):
        return 0
    if fixed_is_warm:
        before, lines = tokens_before_input(context, sharing), max(overlap.prefix for overlap in live)
    else:
        before, lines = prompt.prefix_tools.tokens, max(shared_instruction_lines(context, o) for o in live)
    return round(before + sharing.text.tokens_before[lines])


def tokens_before_input(context: PlanContext, sharing: Sharing) -> int:
    return context.prompt.fixed_tokens + context.prompt.messages.tokens_before(sharing.text.lines[0].segment)


def find_arrangement(sharing: Sharing) -> Arrangement | None:
    """The arrangement in which related texts were sent, or else the one that they suggest."""
    if (
        sharing.same
        and sharing.same.constant
        and (own := repeat_arrangement(sharing.text, sharing.same.constant))
    ):
        return own
    return infer_arrangement(sharing.text, related(sharing.others))


def is_template(sharing: Sharing, peers: int, constant_tokens: float) -> bool:
    """A few texts with only a part in common may just have retrieved the same passage."""
    return peers >= _SURE_PEERS or constant_tokens >= sharing.text.tokens_before[-1] * _SURE_SHARE


def gain_of_moving(context: PlanContext, sharing: Sharing, arrangement: Arrangement, before: float) -> float:
    """The tokens that more requests could read. `before` is the size of what precedes the text."""
    live = live_overlaps(context, sharing)
    if not live or not is_cacheable(context, before + arrangement.constant_tokens):
        return 0
    if not is_template(sharing, len(related(live)), arrangement.constant_tokens):
        return 0
    shared = max(sharing.text.tokens_before[overlap.prefix] for overlap in live)
    return arrangement.constant_tokens - (shared if is_cacheable(context, before + shared) else 0)


def slots_in_shared_text(context: PlanContext, is_rearranged: bool) -> set[bytes]:
    """Of instructions that differ in more than values: the values that alone keep a shared part uncached."""
    sharing, lines = context.shared_instructions, context.system.lines
    live = related(live_overlaps(context, sharing)) if sharing else []
    if not (sharing and live):
        return set()
    # Most related texts must get this far, or it is a passage that two of them happen to have.
    count = len(lines) if is_rearranged else sorted(overlap.prefix for overlap in live)[len(live) // 4]
    changed = set().union(*(context.system.changed_since(overlap.sketch.values) for overlap in live))
    held = [
        (number, slot.id) for number in range(count) for slot in lines[number].slots if slot.id in changed
    ]
    tokens = sharing.text.tokens_before
    gains = held and tokens[count] - tokens[held[0][0]] >= LEAST_GAIN
    is_worthwhile = gains and is_cacheable(context, context.prompt.prefix_tools.tokens + tokens[count])
    return {slot for _, slot in held} if is_worthwhile else set()
