"""Apply edits to the client's prompt, and write its bytes. The same input always gives the same result."""

from dataclasses import replace
from functools import partial
from itertools import pairwise

from planners.calibration import find_scale
from planners.context import PlanContext
from planners.draft import Draft
from planners.editors import placeholders, tools
from planners.edits.history import render_history
from planners.edits.layout import arrangement_of, lay_out_instructions
from planners.edits.model import Edits
from planners.edits.validation import check_history
from planners.edits.wording import standing_notice
from planners.sharing.template import moved_text, trim_breaks
from providers.dialect import Dialect
from providers.prompt import Prompt, Segment, Segments


def render(context: PlanContext, edits: Edits, earlier: Draft) -> Draft:
    """A draft that keeps the audit trail of an `earlier` one. Raises if the result would be invalid."""
    draft = Draft(context.prompt, edits)
    if edits.tools:
        draft = _pin_tools(context, draft)
    arrangement = arrangement_of(context, edits)
    if edits.placeholders or edits.pin or (arrangement and arrangement.moved):
        draft = _rewrite_instructions(context, draft, arrangement.moved_lines if arrangement else set())
    if edits.instructions_moved:
        draft = _move_instructions(context, draft)
    if arrangement or edits.splits:
        draft = lay_out_instructions(context, draft, arrangement)
    beside_turn = arrangement and edits.rearranged and edits.rearranged.beside_turn
    moved = moved_text(context.instructions, arrangement.moved) if arrangement and beside_turn else ""
    is_relaid = edits.inputs or edits.moved_opening or moved
    if edits.compaction or edits.records or edits.tool_changes or edits.stale_before or is_relaid:
        draft = _edit_history(context, draft, moved)
    if context.unheld:
        draft = draft.with_prompt(draft.prompt, "window_held")
    check_history(context.prompt, draft.prompt)
    scale = find_scale(context, draft.prompt)
    return Draft(
        draft.prompt,
        edits,
        scale,
        tuple(dict.fromkeys(draft.names)),
        changes=earlier.changes,
        guard=earlier.guard,
    )


def _pin_tools(context: PlanContext, draft: Draft) -> Draft:
    received, dialect, edits = context.prompt.tools, context.prompt.dialect, draft.edits
    pinned = tools.segments(context, edits.tools)
    if received.marked:
        marked = dialect.marked_tool(pinned[-1].raw, received[received.marked[0]].marks[0])
        pinned[-1] = context.segmenter.tool(dialect, marked)
    draft = draft.with_prompt(replace(draft.prompt, tools=Segments(pinned)))
    if edits.tool_changes:
        draft = draft.with_prompt(dialect.with_tool_changes(draft.prompt), "tools_appended")
    if len(tools.offered(context, edits)) > len(received):
        restricted = dialect.with_allowed_tools(draft.prompt, [tool.name for tool in received])
        assert restricted, "the model could call a tool that the client removed"
        return draft.with_prompt(restricted, "tools_restricted")
    reordered = not edits.tool_changes and draft.prompt.tools.digests != received.digests
    return draft.with_prompt(draft.prompt, "tools_order") if reordered else draft


def _rewrite_instructions(context: PlanContext, draft: Draft, moved: set[int]) -> Draft:
    system, edits, dialect = context.system, draft.edits, context.prompt.dialect
    withheld = system.added_since(edits.pin.base) if edits.pin else []
    assert withheld is not None
    texts = system.rewrite(placeholders.stand_ins(context, edits), {*withheld, *moved})
    if moved:
        texts = {place: trim_breaks(text) for place, text in texts.items()}
    if edits.placeholders and (notice := standing_notice(context, edits)):
        last = max(place for place, text in texts.items() if text.strip())
        texts[last] += f"\n\n{notice}"
    segments: list[Segment] = []
    for index, segment in enumerate(context.prompt.system):
        parts = {part: text for (owner, part), text in texts.items() if owner == index}
        if not parts:
            segments.append(segment)
        elif raw := _replace_texts(dialect, segment.raw, parts):
            segments.append(context.segmenter.message(dialect, raw))
    names = ["placeholders"] * bool(edits.placeholders) + ["system_pinned"] * bool(edits.pin)
    return draft.with_prompt(replace(draft.prompt, system=Segments(segments)), *names)


def _replace_texts(dialect: Dialect, raw: bytes, texts: dict[int, str]) -> bytes | None:
    """Providers refuse blank text, so such a part goes, and with its last part the whole segment."""
    blank = [number for number, text in texts.items() if not text.strip()]
    if blank and len(blank) == len(dialect.parts(raw)):
        return None
    raw = dialect.with_text(raw, {number: text for number, text in texts.items() if text.strip()})
    return dialect.without_text(raw, blank) if blank else raw


def _move_instructions(context: PlanContext, draft: Draft) -> Draft:
    dialect, system = context.prompt.dialect, draft.prompt.system
    if not (system and (raw := dialect.instructions_as_message(system[0].raw))):
        return draft
    moved = Segments([context.segmenter.message(dialect, raw), *system[1:]])
    return draft.with_prompt(replace(draft.prompt, system=moved), "instructions_moved")


def _edit_history(context: PlanContext, draft: Draft, moved: str) -> Draft:
    dialect, edits, stripped = context.prompt.dialect, draft.edits, draft.edits.stale_before
    may_drop = edits.open_round < stripped and "drop_block" not in context.learned.refused
    if may_drop and (lenient := dialect.with_stale_reasoning_dropped(draft.prompt)):
        draft, stripped = draft.with_prompt(lenient, "drop_block"), edits.open_round
    prompt = replace(draft.prompt, messages=Segments(render_history(context, edits, stripped, moved)))
    prompt = prompt.counted_by(context.profile.images)
    if edits.compaction and edits.compaction.items:
        prompt = dialect.with_compacted_items(prompt)
    present = {
        "rearranged": edits.moved_opening or any(layout.moved for layout in edits.inputs),
        "split": any(layout.marked for layout in edits.inputs),
        "compaction": edits.compaction,
        "records": any(not record.hidden for record in edits.records),
        "reasoning_stripped": edits.stale_before,
    }
    return draft.with_prompt(prompt, *(name for name, holds in present.items() if holds))


def serialise(context: PlanContext, sent: Prompt) -> bytes:
    profile, stored = context.profile, context.head.edits
    folds_records = profile.user_ends_round and (stored.folds_records or not stored.delimiter)
    if (profile.strict_turns or folds_records) and sent.messages is not context.prompt.messages:
        sent = replace(sent, messages=Segments(_merge_insertions(context, sent.messages.segments)))
    return sent.dialect.write(sent)


def _merge_insertions(context: PlanContext, segments: list[Segment]) -> list[Segment]:
    """Fold what we inserted into its neighbours, where a template cannot take it as a message of its own."""
    dialect, result = context.prompt.dialect, segments[:1]
    for before, segment in pairwise(segments):
        last = result[-1]
        in_one_turn = last.role in ("user", "tool") and segment.role == "user"
        in_round = last.role == "tool" and segment.ours == "records"
        must_fold = (before.ours or segment.ours) if context.profile.strict_turns else in_round
        is_wanted = in_one_turn and must_fold and not (last.lasting or segment.lasting)
        if is_wanted and (last.markable or dialect.takes_text(last.raw)):
            leads = last.ours == "records"
            folds = last.role == "tool" and bool(segment.ours) and context.profile.user_ends_round
            merge = dialect.folded if folds else partial(dialect.joined, like_second=leads)
            recipe = ("joined", last.key, segment.key, leads, folds)
            result[-1] = context.segmenter.build(dialect, recipe, partial(merge, last.raw, segment.raw))
        else:
            result.append(segment)
    return result
