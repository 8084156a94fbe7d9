"""The history as it is sent: cut, stubbed, and with records and tool changes in their places."""

from collections import defaultdict
from functools import partial

from msgspec.structs import replace

from planners.context import PlanContext
from planners.edits.layout import lay_out_input
from planners.edits.model import Compaction, Edits, InputLayout, Record, ToolChange
from planners.edits.wording import standing_notice, wording_of
from planners.edits.wording.base import REMOVED
from providers.content import Role
from providers.prompt import Segment
from providers.util import rawjson

_BETWEEN = "[prefixd: the conversation continues]"


def render_history(context: PlanContext, edits: Edits, stripped: int, moved: str) -> list[Segment]:
    """Reasoning is left out of the messages before `stripped`. `moved` is what left the instructions."""
    return _Rendering(context, edits, stripped).segments(moved)


class _Rendering:
    def __init__(self, context: PlanContext, edits: Edits, stripped: int) -> None:
        self.context, self.edits, self.stripped = context, edits, stripped
        self.dialect, self.messages = context.prompt.dialect, context.prompt.messages
        self.build = partial(context.segmenter.build, self.dialect)
        self.records: dict[int, list[Record]] = defaultdict(list)
        for record in edits.records:
            if not record.hidden:
                self.records[record.at].append(record)
        self.tool_changes: dict[int, list[ToolChange]] = defaultdict(list)
        for change in edits.tool_changes:
            self.tool_changes[self._place_for(change)].append(change)
        self.stubs: dict[int, dict[int, str]] = defaultdict(dict)
        for stub in edits.compaction.cut.stubs if edits.compaction else ():
            self.stubs[stub.index][stub.part] = stub.text
        self.layouts: dict[int, list[InputLayout]] = defaultdict(list)
        for layout in edits.inputs:
            self.layouts[layout.message].append(layout)
        self.uncited = frozenset(edits.compaction.uncited if edits.compaction else ())
        last_edited = len(self.messages) if self.uncited else max((*self.stubs, *self.layouts), default=-1)
        self.edited_to = max(stripped, last_edited + 1)
        self.wording = wording_of(context, edits)
        self.told = bool(standing_notice(context, edits))
        self.notices_due = [] if self.told else list(edits.notices_due)
        self.must_retell = False
        self.result: list[Segment] = []

    def segments(self, moved: str) -> list[Segment]:
        compaction, done = self.edits.compaction, 0
        if compaction and compaction.cut.end > compaction.cut.start:
            self._keep(0, compaction.cut.start)
            self._digest(compaction)
            done = compaction.cut.end
        rearranged = self.edits.rearranged
        moved_to = [rearranged.at or self.context.insertion_point] if rearranged and moved else []
        opening = self.edits.moved_opening
        for at in sorted({*self.records, *self.tool_changes, *moved_to, *([opening.at] if opening else [])}):
            self._keep(done, at)
            done = max(done, at)
            while self.notices_due and self.notices_due[0] <= at:
                self.notices_due.pop(0)
                self.must_retell = True
            if at in moved_to:
                self._add_moved(moved, at, self._system_fits(done))
            self._add_records(self.records.get(at, []), self._system_fits(done))
            for change in self.tool_changes.get(at, []):
                self._add_tool_change(change)
            if opening and at == opening.at:
                self._copy(opening.index, opening.index + 1)
                self.result[-1] = replace(self.result[-1], is_moved=True)
        self._keep(done, len(self.messages))
        return self._guarded() if self.told and self.wording.guards_delimiter else self.result

    def _guarded(self) -> list[Segment]:
        delimiter = self.edits.delimiter.encode()
        return [
            self._without_delimiter(segment)
            if segment.role in ("user", "tool") and segment.ours != "records" and delimiter in segment.raw
            else segment
            for segment in self.result
        ]

    def _keep(self, start: int, end: int) -> None:
        """All but a message that goes elsewhere."""
        if (moved := self.edits.moved_opening) and start <= moved.index < end:
            self._copy(start, moved.index)
            start = moved.index + 1
        self._copy(start, end)

    def _copy(self, start: int, end: int) -> None:
        edited_to = min(end, max(start, self.edited_to))
        for index in range(start, edited_to):
            segment = self.messages[index]
            if texts := self.stubs.get(index):
                recipe = (segment.key, *texts.items())
                segment = self.build(recipe, partial(self.dialect.with_text, segment.raw, texts))
            elif layouts := self.layouts.get(index):
                segment = lay_out_input(self.context, segment, layouts)
            if self.uncited and self.dialect.may_cite(segment.raw):
                uncite = partial(self.dialect.without_citations, segment.raw, self.uncited)
                segment = self.build((segment.key, self.uncited), uncite)
            if index < self.stripped and segment.role == "assistant":
                if segment.reasoning and self.dialect.reasoning_stands_alone:
                    continue
                strip = partial(self.dialect.without_reasoning, segment.raw)
                segment = self.build(("stripped", segment.key), strip)
                if segment.calls and self.context.profile.signed_calls:
                    excuse = partial(self.dialect.with_unsigned_calls, segment.raw)
                    segment = self.build(("unsigned", segment.key), excuse)
            self.result.append(segment)
        self.result += self.messages[edited_to:end]

    def _digest(self, compaction: Compaction) -> None:
        """Messages that set tools or options outlast the cut, wherever the dialect lets them stand."""
        cut = compaction.cut
        lasting = [self.messages[index] for index in compaction.lasting]
        if compaction.items:
            self.result += [self.build(("native", item), item.encode) for item in compaction.items]
            self.result += [each for segment in lasting for each in (segment, self._text("user", _BETWEEN))]
            return
        for index in cut.retained:
            self._keep(index, index + 1)
        digest = self._text("user", cut.digest)
        if compaction.stand_ins:
            prepend = partial(self.dialect.with_blocks_first, digest.raw, compaction.stand_ins)
            digest = self.build((digest.key, compaction.stand_ins), prepend, "digest")
        if not self.dialect.system_must_precede_reply:
            for number, segment in enumerate(lasting, 1):
                self.result += [segment, digest if number == len(lasting) else self._text("user", _BETWEEN)]
        elif self.result and self.result[-1].role == "system":  # Claude Code's opening ends so
            self.result.append(self._text("assistant", _BETWEEN))
        if self.dialect.system_must_precede_reply or not lasting:
            self.result += [digest, *lasting]
            if lasting and (
                cut.end in self.records or self.messages[cut.end].role not in ("assistant", "system")
            ):
                self.result.append(self._text("assistant", _BETWEEN))

    def _system_fits(self, at: int) -> bool:
        if not self.dialect.system_must_precede_reply or at >= len(self.messages):
            return True
        return self.messages[at].role in ("assistant", "system")

    def _place_for(self, change: ToolChange) -> int:
        """It cannot go as user text, so it moves past input that came before any reply did."""
        compaction = self.edits.compaction
        at = change.at
        if compaction and compaction.cut.end > compaction.cut.start:
            at = max(at, compaction.cut.end)
        while not self._system_fits(at):
            at += 1
        return at

    def _add_records(self, records: list[Record], system_fits: bool) -> None:
        if not records:
            return
        wording, delimiter = self.wording, self.edits.delimiter
        role = self.context.late_role if system_fits else "user"
        notice = self._notice(role) if wording.needs_notice(records) else ""
        may_lead = wording.precedes_question and not any(record.trails for record in records)
        for its_role, text in wording.messages(records, self.edits.records, role, delimiter, notice).items():
            self._insert(self._text(its_role, text, True), may_lead)

    def _add_moved(self, text: str, at: int, system_fits: bool) -> None:
        """As instructions where the model takes them late, unless user text must follow."""
        rearranged, delimiter = self.edits.rearranged, self.edits.delimiter
        assert rearranged
        user_follows = any(record.authority != "runtime" for record in self.records.get(at, []))
        fits = system_fits and not (user_follows and self.dialect.system_must_precede_reply)
        role = self.context.late_role if fits else "user"
        text = self.wording.quote(text, role, delimiter, self._notice(role))
        trails = rearranged.trails if rearranged.at else self.context.follows_long_message(at)
        self._insert(replace(self._text(role, text, True), is_moved=True), not trails)

    def _notice(self, role: Role) -> str:
        """Empty after the first time, until a provider's compaction has taken that one out of sight."""
        notice = "" if self.told and not self.must_retell else self.wording.notice(self.edits.delimiter, role)
        if notice:
            self.told, self.must_retell = True, False
        return notice

    def _insert(self, segment: Segment, may_lead: bool) -> None:
        """Before the question where it can stand there, since a model answers what it has read last."""
        must_follow = segment.role == "system" and self.dialect.system_must_precede_reply
        leads = may_lead and not must_follow and self._ends_with_question()
        self.result.insert(len(self.result) - leads, segment)

    def _ends_with_question(self) -> bool:
        """Not one that follows a tool result, into which both could be merged."""
        if not self.result or (last := self.result[-1]).role != "user" or last.ours or last.lasting:
            return False
        return len(self.result) == 1 or self.result[-2].role != "tool"

    def _without_delimiter(self, segment: Segment) -> Segment:
        """A user or a tool that has come to know the delimiter still cannot head a note with it."""
        delimiter = self.edits.delimiter
        remove = partial(rawjson.replaced_in_strings, segment.raw, delimiter, REMOVED)
        return self.build(("guarded", segment.key, delimiter), remove, segment.ours)

    def _add_tool_change(self, change: ToolChange) -> None:
        raw = self.dialect.tool_change([tool.encode() for tool in change.added], change.removed)
        assert raw
        self.result.append(self.build(change, partial(bytes, raw), "records"))

    def _text(self, role: Role, text: str, is_record: bool = False) -> Segment:
        make = partial(self.dialect.text_message, role, text)
        return self.build((role, text), make, "records" if is_record else "digest")
