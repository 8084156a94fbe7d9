"""Apply edits to the client's prompt. The same edits and prompt always give the same result."""

from dataclasses import dataclass, field, replace

from planners.editors import placeholders, tools
from planners.edits import Edits
from planners.records import notice
from planners.render_history import render_history
from planners.situation import Situation
from providers.dialect import Dialect
from providers.prompt import Prompt, Run, Segment


@dataclass
class Draft:
    """A request on its way out."""

    prompt: Prompt
    edits: list[str] = field(default_factory=list)  # their names, for `x-prefixd-edits`
    headers: dict[str, str] = field(default_factory=dict)

    def amended(self, prompt: Prompt, *names: str) -> "Draft":
        return Draft(prompt, [*self.edits, *names], self.headers)


def render(situation: Situation, edits: Edits) -> Draft:
    draft = Draft(situation.prompt)
    if edits.tools:
        _pin_tools(situation, edits, draft)
    if edits.placeholders or edits.pin:
        _rewrite_instructions(situation, edits, draft)
    if edits.instructions_moved:
        _move_instructions(situation, draft)
    if edits.compaction or edits.records or edits.tool_changes or edits.stale_before:
        _edit_history(situation, edits, draft)
    return draft


def _pin_tools(situation: Situation, edits: Edits, draft: Draft) -> None:
    received, dialect = situation.prompt.tools, situation.prompt.dialect
    pinned = tools.segments(situation, edits.tools)
    if received.marked:
        marked = dialect.marked_tool(pinned[-1].raw, received[received.marked[0]].marks[0])
        pinned[-1] = situation.segmenter.tool(dialect, marked)
    draft.prompt = replace(draft.prompt, tools=Run(pinned))
    if edits.tool_changes:
        draft.prompt = dialect.with_tool_changes(draft.prompt)
        draft.edits.append("tools_appended")
    if len(tools.offered(situation, edits)) > len(received):
        restricted = dialect.with_allowed_tools(draft.prompt, [tool.name for tool in received])
        assert restricted, "the model could call a tool that the client removed"
        draft.prompt = restricted
        draft.edits.append("tools_restricted")
    elif not edits.tool_changes and draft.prompt.tools.trace != received.trace:
        draft.edits.append("tools_order")


def _rewrite_instructions(situation: Situation, edits: Edits, draft: Draft) -> None:
    system = situation.system
    withheld = system.added_since(edits.pin.base) if edits.pin else []
    assert withheld is not None
    texts = system.rewritten(placeholders.names(edits), set(withheld))
    if edits.placeholders:
        last = max(place for place, text in texts.items() if text.strip())
        texts[last] += f"\n\n{notice(edits.delimiter)}"
    segments: list[Segment] = []
    for index, segment in enumerate(situation.prompt.system):
        parts = {part: text for (owner, part), text in texts.items() if owner == index}
        if not parts:
            segments.append(segment)
        elif raw := _reworded(situation.prompt.dialect, segment.raw, parts):
            segments.append(situation.segmenter.message(situation.prompt.dialect, raw))
    draft.prompt = replace(draft.prompt, system=Run(segments))
    if edits.placeholders:
        draft.edits.append("placeholders")
    if edits.pin:
        draft.edits.append("system_pinned")


def _reworded(dialect: Dialect, raw: bytes, texts: dict[int, str]) -> bytes | None:
    """Providers refuse blank text, so such a part goes, and with its last part the whole segment."""
    blank = [number for number, text in texts.items() if not text.strip()]
    if blank and len(blank) == len(dialect.parts(raw)):
        return None
    raw = dialect.with_text(raw, {number: text for number, text in texts.items() if text.strip()})
    return dialect.without_text(raw, blank) if blank else raw


def _move_instructions(situation: Situation, draft: Draft) -> None:
    dialect, system = situation.prompt.dialect, draft.prompt.system
    if system and (raw := dialect.instructions_as_message(system[0].raw)):
        moved = situation.segmenter.message(dialect, raw)
        draft.prompt = replace(draft.prompt, system=Run([moved, *system[1:]]))
        draft.edits.append("instructions_moved")


def _edit_history(situation: Situation, edits: Edits, draft: Draft) -> None:
    dialect, stripped = situation.prompt.dialect, edits.stale_before
    may_drop = edits.open_round < stripped and "drop_block" not in situation.lesson.refused
    if may_drop and (lenient := dialect.with_stale_reasoning_dropped(draft.prompt)):
        draft.prompt, stripped = lenient, edits.open_round
        draft.edits.append("drop_block")
    draft.prompt = replace(draft.prompt, messages=Run(render_history(situation, edits, stripped)))
    if edits.compaction:
        draft.edits.append("compaction")
        if edits.compaction.items:
            draft.prompt = dialect.with_compacted_items(draft.prompt)
    if any(not record.hidden for record in edits.records):
        draft.edits.append("records")
    if edits.stale_before:
        draft.edits.append("reasoning_stripped")
