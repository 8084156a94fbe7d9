"""Split a templated message where others stop sharing it, or move its varying blocks to its end."""

from itertools import groupby

from msgspec.structs import replace

from planners.context import PlanContext
from planners.editors.splits import can_share_prefix, choose_splits, takes_split, with_split
from planners.edits.model import Edits, InputLayout
from planners.sharing.gains import LEAST_GAIN, find_arrangement, gain_of_moving, is_live, tokens_before_input
from planners.sharing.index import Sharing
from planners.sharing.shapes import expected_prefix
from planners.sharing.template import Arrangement
from planners.sharing.text import Text


def plan(context: PlanContext, edits: Edits) -> Edits:
    """A message is laid out once, when it opens a conversation, and is then sent so for good."""
    sharing, match = context.shared_input, context.match
    if sharing is None or match.previous or not context.hints.caching:
        return edits
    first = sharing.text.lines[0].segment
    if match.shared_messages > first or any(layout.message >= first for layout in edits.inputs):
        return edits
    before = tokens_before_input(context, sharing)
    may_move = context.may_rearrange and context.may_start_text_edit
    if may_move and (arrangement := paying_arrangement(context, sharing, before)):
        layouts = [_move(context, sharing.text, arrangement)]
    elif takes_split(context):
        counts = choose_splits(context, sharing, before, lambda overlap: overlap.prefix)
        counts = with_split(context, sharing, before, counts, expected_prefix(context, sharing))
        layouts = _split(sharing.text, counts)
    else:
        return edits
    return replace(edits, inputs=(*edits.inputs, *layouts)) if layouts else edits


def paying_arrangement(context: PlanContext, sharing: Sharing, before: float) -> Arrangement | None:
    """Blocks move only within the last text of the input, so that no message changes its speaker."""
    if sharing.same and not sharing.same.constant and is_live(context, sharing.same):
        return None
    arrangement, lines = find_arrangement(sharing), sharing.text.lines
    if not (arrangement and arrangement.moved and arrangement.freed_tokens and can_share_prefix(context)):
        return None
    in_last_text = lines[arrangement.moved[0].start][:2] == lines[-1][:2]
    return (
        arrangement
        if in_last_text and gain_of_moving(context, sharing, arrangement, before) >= LEAST_GAIN
        else None
    )


def _first_line(text: Text, number: int) -> int:
    """The first line of the part that holds this one."""
    place = text.lines[number][:2]
    return next(n for n, line in enumerate(text.lines) if line[:2] == place)


def _move(context: PlanContext, text: Text, arrangement: Arrangement) -> InputLayout:
    line, first = text.lines[-1], _first_line(text, len(text.lines) - 1)
    moved = tuple((block.start - first, block.end - first) for block in arrangement.moved)
    return InputLayout(line.segment, line.part, moved=moved, marked=takes_split(context))


def _split(text: Text, counts: list[int]) -> list[InputLayout]:
    return [
        InputLayout(
            *place, splits=tuple(count - _first_line(text, count - 1) for count in group), marked=True
        )
        for place, group in groupby(counts, lambda count: text.lines[count - 1][:2])
    ]
