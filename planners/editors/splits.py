"""Split the instructions at the line where other requests stop sharing them, so that a marker fits."""

from collections.abc import Callable, Iterable

from msgspec.structs import replace

from planners.context import PlanContext
from planners.edits.model import Edits
from planners.sharing.gains import LEAST_GAIN, is_cacheable, is_live, live_overlaps, shared_instruction_lines
from planners.sharing.index import Overlap, Sharing

_MOST_SPLITS = 2


def plan(context: PlanContext, edits: Edits) -> Edits:
    sharing, profile = context.shared_instructions, context.profile
    if edits.rearranged or (edits.splits and not set(edits.splits) <= set(context.instructions.prefixes)):
        edits = withdraw(edits)
    # Where no marker is needed nothing is split, but a routing key must follow the shared prefix.
    is_useful = takes_split(context) or profile.cache_key == "routes"
    if edits.rearranged or edits.pin or not (sharing and is_useful and context.may_change_instructions):
        return edits
    tools = context.prompt.prefix_tools.tokens
    counts = choose_splits(
        context,
        sharing,
        tools,
        lambda overlap: shared_instruction_lines(context, overlap, edits.placeholders),
    )
    splits = tuple(sharing.text.prefixes[count - 1] for count in counts)
    return replace(edits, splits=splits) if splits or context.match.previous is None else edits


def withdraw(edits: Edits) -> Edits:
    return replace(edits, splits=()) if edits.splits else edits


def takes_split(context: PlanContext) -> bool:
    profile, prompt = context.profile, context.prompt
    if profile.cache == "breakpoints":
        return context.hints.caching and not prompt.marks and not prompt.dialect.cache_options(prompt).given
    return context.hints.caching and profile.cache == "markers" and len(prompt.marks) < profile.max_markers


def can_share_prefix(context: PlanContext) -> bool:
    """Whether a prefix that ends inside a text can be cached at all."""
    return context.profile.cache == "automatic" or takes_split(context)


def choose_splits(
    context: PlanContext, sharing: Sharing, before: float, shared_lines: Callable[[Overlap], int]
) -> list[int]:
    """Numbers of leading lines. A prefix is found only if it is split as before, so old splits stand."""
    text = sharing.text
    if sharing.same and is_live(context, sharing.same):
        return _counts(sharing, sharing.same.splits, len(text.lines))
    live = [(shared_lines(overlap), overlap.sketch) for overlap in live_overlaps(context, sharing)]
    counts = max(
        (_counts(sharing, sketch.splits, lines) for lines, sketch in live), key=lambda c: c[-1:], default=[]
    )
    longest = text.last_written(max((lines for lines, _ in live), default=0))
    return with_split(context, sharing, before, counts, longest)


def with_split(
    context: PlanContext, sharing: Sharing, before: float, counts: list[int], count: int
) -> list[int]:
    """`counts`, and after them `count` if that brings enough into the cache."""
    tokens = sharing.text.tokens_before
    gains = tokens[count] - tokens[counts[-1] if counts else 0] >= LEAST_GAIN
    is_inside = count < sharing.text.last_written(len(sharing.text.lines))
    if gains and is_inside and len(counts) < _MOST_SPLITS and is_cacheable(context, before + tokens[count]):
        return [*counts, count]
    return counts


def _counts(sharing: Sharing, splits: Iterable[int], lines: int) -> list[int]:
    wanted = set(splits)
    return (
        [number + 1 for number in range(lines) if sharing.text.prefixes[number] in wanted] if wanted else []
    )
