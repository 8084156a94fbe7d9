"""What an answered request adds to the index."""

from collections.abc import Iterator

from planners.context import PlanContext
from planners.edits.model import Edits
from planners.sharing.index import Sharing, Sketch, make_sketch

_FRESH_SECONDS = 30  # how stale the time of a sketch may be


def new_sketches(context: PlanContext, edits: Edits) -> Iterator[tuple[Sharing, Sketch]]:
    if sharing := context.shared_instructions:
        constant = edits.rearranged.constant if edits.rearranged else ()
        yield from _if_changed(context, sharing, edits.splits, constant, context.system.value_ids)
    if (sharing := context.shared_input) and context.match.previous is None:
        yield from _if_changed(context, sharing, *_as_laid_out(sharing, edits), b"")


def _if_changed(
    context: PlanContext, sharing: Sharing, splits: tuple[int, ...], constant: tuple[int, ...], values: bytes
) -> Iterator[tuple[Sharing, Sketch]]:
    same = sharing.same
    if (
        not same
        or (same.splits, same.constant) != (splits, constant)
        or context.now - same.time > _FRESH_SECONDS
    ):
        yield sharing, make_sketch(sharing, context.now, values=values, splits=splits, constant=constant)


def _as_laid_out(sharing: Sharing, edits: Edits) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The input's splits and constant blocks, in the index's terms."""
    text, splits, constant = sharing.text, list[int](), list[int]()
    firsts = {line[:2]: number for number, line in reversed(list(enumerate(text.lines)))}
    for layout in edits.inputs:
        if (first := firsts.get((layout.message, layout.part))) is not None:
            splits += [text.prefixes[first + count - 1] for count in layout.splits]
            if moved := {first + start for start, _ in layout.moved}:
                constant = [block.id for block in text.blocks if block.start not in moved]
    return tuple(splits), tuple(constant)
