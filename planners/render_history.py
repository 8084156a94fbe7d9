"""The history as it is sent: cut, stubbed, and with records and tool changes in their places."""

from collections import defaultdict
from functools import partial
from itertools import pairwise

from planners.edits import Compaction, Edits, Record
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
        joinable = (
            last.role in ("user", "tool") and segment.role == "user" and not (last.lasting or segment.lasting)
        )
        if joinable and (before.ours or segment.ours):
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
        for at in sorted({*self.records, *(change.at for change in self.edits.tool_changes)}):
            self._keep(done, at)
            done = max(done, at)
            self._insert(at, self.messages[done] if done < len(self.messages) else None)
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
                segment = self.made(
                    ("stripped", segment.key), partial(self.dialect.without_reasoning, segment.raw)
                )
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

    def _insert(self, at: int, following: Segment | None) -> None:
        fits = (
            not self.dialect.system_must_precede_reply
            or not following
            or following.role in ("assistant", "system")
        )
        privileged = self.situation.profile.late_system and fits
        records, delimiter = self.records.get(at, []), self.edits.delimiter
        for role in ("user", "system"):
            group = [r for r in records if (privileged and r.authority == "runtime") == (role == "system")]
            frames = [frame(record, delimiter) for record in group]
            if self.needs_notice and records and privileged == (role == "system"):
                frames.insert(0, notice(delimiter))
                self.needs_notice = False
            if frames:
                self.result.append(
                    self._text("system" if role == "system" else "user", "\n".join(frames), True)
                )
        for change in self.edits.tool_changes:
            if change.at == at:
                raw = self.dialect.tool_change([tool.encode() for tool in change.added], change.removed)
                assert raw
                self.result.append(self.made(change, partial(bytes, raw), "records"))

    def _text(self, role: Role, text: str, is_record: bool = False) -> Segment:
        make = partial(self.dialect.text_message, role, text)
        return self.made((role, text), make, "records" if is_record else "digest")
