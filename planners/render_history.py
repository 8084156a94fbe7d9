"""The history as it is sent: cut, stubbed, and with records and tool changes in their places."""

from collections import defaultdict
from functools import partial
from itertools import pairwise

from planners.edits import Compaction, Edits, Record, ToolChange
from planners.records import frame, notice
from planners.situation import Situation
from providers.content import Role
from providers.prompt import Segment

_BETWEEN = "[prefixd: the conversation continues]"


def render_history(situation: Situation, edits: Edits, stripped: int) -> list[Segment]:
    """Reasoning is left out of the messages before `stripped`."""
    return _Rendering(situation, edits, stripped).segments()


def merged(situation: Situation, segments: list[Segment]) -> list[Segment]:
    """Fold what we inserted into its neighbours, for templates that demand alternating roles."""
    dialect, result = situation.prompt.dialect, segments[:1]
    for before, segment in pairwise(segments):
        last = result[-1]
        in_one_turn = last.role in ("user", "tool") and segment.role == "user"
        if in_one_turn and (before.ours or segment.ours) and not (last.lasting or segment.lasting):
            join = partial(dialect.joined, last.raw, segment.raw)
            result[-1] = situation.segmenter.made(dialect, ("joined", last.key, segment.key), join)
        else:
            result.append(segment)
    return result


class _Rendering:
    def __init__(self, situation: Situation, edits: Edits, stripped: int) -> None:
        self.situation, self.edits, self.stripped = situation, edits, stripped
        self.dialect, self.messages = situation.prompt.dialect, situation.prompt.messages
        self.made = partial(situation.segmenter.made, self.dialect)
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
        self.needs_notice = not edits.placeholders  # with those, it is in the instructions
        self.result: list[Segment] = []

    def segments(self) -> list[Segment]:
        compaction, done = self.edits.compaction, 0
        if compaction and compaction.cut.end > compaction.cut.start:
            self._keep(0, compaction.cut.start)
            self._digest(compaction)
            done = compaction.cut.end
        for at in sorted({*self.records, *self.tool_changes}):
            self._keep(done, at)
            done = max(done, at)
            self._add_records(self.records.get(at, []), self._system_fits(done))
            for change in self.tool_changes.get(at, []):
                self._add_tool_change(change)
        self._keep(done, len(self.messages))
        return self.result

    def _keep(self, start: int, end: int) -> None:
        edited_to = min(end, max(start, self.stripped, max(self.stubs, default=-1) + 1))
        for index in range(start, edited_to):
            segment = self.messages[index]
            if texts := self.stubs.get(index):
                recipe = (segment.key, *texts.items())
                segment = self.made(recipe, partial(self.dialect.with_text, segment.raw, texts))
            if index < self.stripped and segment.role == "assistant":
                if segment.reasoning and self.dialect.reasoning_stands_alone:
                    continue
                strip = partial(self.dialect.without_reasoning, segment.raw)
                segment = self.made(("stripped", segment.key), strip)
            self.result.append(segment)
        self.result += self.messages[edited_to:end]

    def _digest(self, compaction: Compaction) -> None:
        """Messages that set tools or options outlast the cut, wherever the dialect lets them stand."""
        cut = compaction.cut
        if compaction.items:
            self.result += [self.made(("native", item), item.encode) for item in compaction.items]
            return
        lasting = [self.messages[index] for index in compaction.lasting]
        digest = self._text("user", cut.digest)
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
        highest: Role = "system" if self.situation.profile.late_system and system_fits else "user"
        frames: dict[Role, list[str]] = {"user": [], "system": []}
        if records and self.needs_notice:
            frames[highest].append(notice(self.edits.delimiter))
            self.needs_notice = False
        for record in records:
            role = highest if record.authority == "runtime" else "user"
            frames[role].append(frame(record, self.edits.delimiter))
        self.result += [self._text(role, "\n".join(texts), True) for role, texts in frames.items() if texts]

    def _add_tool_change(self, change: ToolChange) -> None:
        raw = self.dialect.tool_change([tool.encode() for tool in change.added], change.removed)
        assert raw
        self.result.append(self.made(change, partial(bytes, raw), "records"))

    def _text(self, role: Role, text: str, is_record: bool = False) -> Segment:
        make = partial(self.dialect.text_message, role, text)
        return self.made((role, text), make, "records" if is_record else "digest")
