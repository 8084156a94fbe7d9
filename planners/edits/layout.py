"""Render the edits that reorder or split a text, and note where its shared prefixes end."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate

from msgspec import structs

from planners.context import PlanContext
from planners.draft import Draft
from planners.editors.splits import takes_split
from planners.edits.model import Edits, InputLayout
from planners.edits.wording import standing_notice
from planners.sharing.template import (
    Arrangement,
    append_paragraph,
    moved_text,
    repeat_arrangement,
    trim_breaks,
)
from providers.dialect import Dialect
from providers.prompt import Segment, Segments


def arrangement_of(context: PlanContext, edits: Edits) -> Arrangement | None:
    if edits.rearranged is None:
        return None
    arrangement = repeat_arrangement(context.instructions, edits.rearranged.constant)
    assert arrangement, "the instructions lack blocks that were to stay"
    return arrangement


def lay_out_instructions(context: PlanContext, draft: Draft, arrangement: Arrangement | None) -> Draft:
    """`draft` lacks the blocks that move. They are put at the end, unless they go beside a turn."""
    edits, dialect, segments = draft.edits, context.prompt.dialect, draft.prompt.system[:]
    names = []
    if not segments:
        return draft.with_prompt(draft.prompt, "rearranged")
    if arrangement and edits.rearranged:
        parts = dialect.parts(segments[-1].raw)
        last = len(parts) - 1
        assert parts[last].kind == "text"
        constant = parts[last].text
        if edits.rearranged.beside_turn:
            ending = "" if edits.placeholders else standing_notice(context, edits)
        else:
            ending = moved_text(context.instructions, arrangement.moved)
        if ending:
            raw = dialect.with_text(segments[-1].raw, {last: append_paragraph(constant, ending)})
            segments[-1] = context.segmenter.message(dialect, raw)
        cuts = {(len(segments) - 1, last): [constant.count("\n") + 1]}
        is_visible = arrangement.freed_tokens or (arrangement.moved and edits.rearranged.beside_turn)
        names += ["rearranged"] * bool(is_visible)
    else:
        cuts = _instruction_cuts(context, edits.splits)
    if takes_split(context):
        before = sum(segment.parts for segment in segments)
        for (index, part), counts in sorted(cuts.items(), reverse=True):
            segments[index : index + 1] = _split(context, segments[index], part, counts)
        names += ["split"] * (sum(segment.parts for segment in segments) > before)
    return draft.with_prompt(replace(draft.prompt, system=Segments(segments)), *names)


def lay_out_input(context: PlanContext, segment: Segment, layouts: Sequence[InputLayout]) -> Segment:
    dialect, ends = context.prompt.dialect, list[int]()
    for layout in sorted(layouts, key=lambda layout: -layout.part):
        marked = layout.marked and context.profile.cache != "automatic"
        make = partial(_lay_out_part, dialect, segment.raw, layout, marked)
        laid_out = context.segmenter.build(dialect, (segment.key, layout, marked), make)
        own = range(layout.part, layout.part + marked * (len(layout.splits) or 1))
        segment, ends = laid_out, [*own, *(end + laid_out.parts - segment.parts for end in ends)]
    return structs.replace(segment, shared_ends=tuple(ends))


def _lay_out_part(dialect: Dialect, raw: bytes, layout: InputLayout, marked: bool) -> bytes:
    part = dialect.parts(raw)[layout.part]
    if part.kind != "text":
        return raw
    text, counts = part.text, layout.splits
    if layout.moved:
        constant, moved = _divide(text.split("\n"), layout.moved)
        text, counts = append_paragraph(constant, moved), (constant.count("\n") + 1,)
        raw = dialect.with_text(raw, {layout.part: text})
    offsets = _offsets(text, counts) if marked else []
    return ((offsets and dialect.split_text(raw, layout.part, offsets)) or [raw])[0]


def _divide(lines: list[str], ranges: Sequence[tuple[int, int]]) -> tuple[str, str]:
    moving = {number for start, end in ranges for number in range(start, end)}
    constant = "\n".join(line for number, line in enumerate(lines) if number not in moving)
    moved = "\n".join(lines[number] for number in sorted(moving))
    return trim_breaks(constant), trim_breaks(moved)


def _instruction_cuts(context: PlanContext, splits: Sequence[int]) -> dict[tuple[int, int], list[int]]:
    """For each part, after how many of its lines it is split."""
    cuts: dict[tuple[int, int], list[int]] = {}
    place, count = None, 0
    for line, prefix in zip(context.system.lines, context.instructions.prefixes, strict=True):
        place, count = (line.segment, line.part), count + 1 if place == (line.segment, line.part) else 1
        if prefix in splits:
            cuts.setdefault(place, []).append(count)
    return cuts


def _split(context: PlanContext, segment: Segment, part: int, counts: Sequence[int]) -> list[Segment]:
    """The segment, or those that it becomes, each knowing after which of its parts a shared prefix ends."""
    dialect = context.prompt.dialect
    content = dialect.parts(segment.raw)[part]
    offsets = _offsets(content.text, counts) if content.kind == "text" else []
    raws = dialect.split_text(segment.raw, part, offsets) if offsets else [segment.raw]
    if raws is None:
        return [segment]
    pieces = [context.segmenter.message(dialect, raw) for raw in raws] if offsets else [segment]
    if len(pieces) > 1:
        return [structs.replace(p, shared_ends=(0,) * (n < len(counts))) for n, p in enumerate(pieces)]
    later = (end + len(offsets) for end in segment.shared_ends)
    return [structs.replace(pieces[0], shared_ends=(*range(part, part + len(counts)), *later))]


def _offsets(text: str, counts: Sequence[int]) -> list[int]:
    """Each piece but the first starts with its line break, and none is blank, which providers refuse."""
    ends = list(accumulate(len(line) + 1 for line in text.split("\n", max(counts))))
    inside = (ends[count - 1] for count in counts if count <= len(ends) and text[ends[count - 1] :].strip())
    return [end - 1 - text.endswith("\r\n", 0, end) for end in inside]
