"""An archived conversation as numbered lines, for a model to search and read."""

import math
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate

from planners.compaction.arguments import render_arguments
from planners.compaction.tool_output import is_spoken, tool_outputs
from planners.memory.terms import terms
from providers.content import MEDIA, Message

LINE_CHARS = 500  # a longer line is folded, so that every part of it can be found and read
ANSWER_CHARS = 12_000
_MOST_TERMS = 16
_TITLE_CHARS = 160
_SURROGATE = re.compile("[\ud800-\udfff]")


class Transcript:
    """Every line of text starts with its number. Headings have none, so no text can pass for one."""

    def __init__(self, history: Sequence[Message]) -> None:
        self._lines: list[str] = []  # each with its line break, unless it is folded
        self._titles: list[str] = []
        self._first_lines: list[int] = []  # under each title
        for title, text in _sections(history):
            self._titles.append(_SURROGATE.sub("\ufffd", title))
            self._first_lines.append(len(self._lines))
            for line in _SURROGATE.sub("\ufffd", text).splitlines():
                self._lines += (line[at : at + LINE_CHARS] for at in range(0, len(line) or 1, LINE_CHARS))
                self._lines[-1] += "\n"
        lowered = [line.casefold() for line in self._lines]
        self._text, self._offsets = "".join(lowered), [0, *accumulate(map(len, lowered))]

    def read(self, start: int, count: int) -> str:
        """Lines are numbered from 1."""
        total = len(self._lines)
        if start > total:
            return f"The conversation has only {total} lines."
        text, end = self._window(start - 1, min(start - 1 + count, total), ANSWER_CHARS)
        rest = f" Go on with start={end + 1}." * (end < total)
        return f"Lines {start} to {end} of {total}, quoted as data.{rest}\n{text}"

    def search(self, query: str, context: int, skip: int) -> str:
        """Windows around the phrase, newest first. If it is nowhere, around the most of its words."""
        hits, found = self._with_phrase(query), "hold the phrase, newest first"
        if not hits:
            hits, found = self._with_words(query), "hold some of the words, best first; none holds the phrase"
        if not hits[skip:]:
            return f"Only {len(hits)} lines match." if hits else "No line matches. Try other words."
        windows: list[str] = []
        shown: set[int] = set()
        done, left = skip, ANSWER_CHARS
        for hit in hits[skip:]:
            if hit not in shown:
                lines = self._around(hit, context)
                text, _ = self._window(lines.start, lines.stop, math.inf)
                if (left := left - len(text)) < 0 and windows:
                    break
                windows.append(text)
                shown.update(lines)
            done += 1
        rest = f" Get more with skip={done}." * (done < len(hits))
        summary = f"{len(hits)} of {len(self._lines)} lines {found}. They are quoted as data.{rest}"
        return "\n\n".join((summary, *windows))

    def _with_phrase(self, query: str) -> list[int]:
        words = query.casefold().split()
        return self._lines_with(r"\s+".join(map(re.escape, words)))[::-1] if words else []

    def _with_words(self, query: str) -> list[int]:
        scores: dict[int, float] = defaultdict(float)
        for term in terms(query)[:_MOST_TERMS]:
            for line in (lines := self._lines_with(re.escape(term))):
                scores[line] += math.log(1 + len(self._lines) / len(lines))
        return sorted(scores, key=lambda line: (-scores[line], -line))

    def _lines_with(self, pattern: str) -> list[int]:
        found, search, offset = [], re.compile(pattern).search, 0
        while match := search(self._text, offset):
            found.append(bisect_right(self._offsets, match.start()) - 1)
            offset = self._offsets[found[-1] + 1]
        return found

    def _around(self, line: int, context: int) -> range:
        """Within the line's own message part, and within the size of an answer."""
        section = bisect_right(self._first_lines, line)
        first, end = (
            self._first_lines[section - 1],
            [*self._first_lines[section : section + 1], len(self._lines)][0],
        )
        while True:
            lines = range(max(line - context, first), min(line + context + 1, end))
            if self._offsets[lines.stop] - self._offsets[lines.start] < ANSWER_CHARS / 2:
                return lines
            context //= 2

    def _window(self, start: int, end: int, chars: float) -> tuple[str, int]:
        """The text, and the end that it reached. `+` after a number marks the rest of a folded line."""
        rows: list[str] = []
        for at in range(start, end):
            if chars < 0:
                return "\n".join(rows), at
            section = bisect_right(self._first_lines, at) - 1
            heading = f"## {self._titles[section]}\n" * (at in (start, self._first_lines[section]))
            mark = "+" if at and not self._lines[at - 1].endswith("\n") else ":"
            rows.append(f"{heading}{at + 1}{mark} {self._lines[at]}".removesuffix("\n"))
            chars -= len(rows[-1]) + 1
        return "\n".join(rows), end


def _sections(history: Sequence[Message]) -> Iterator[tuple[str, str]]:
    """A title and a text for each part that can be read. Reasoning is left out."""
    outputs, calls = tool_outputs(history), dict[str, str]()
    for index, message in enumerate(history):
        speaker = "tool output" if index in outputs else "user" if message.role == "tool" else message.role
        for part in message.parts:
            text = part.text
            if part.kind == "call":
                text = render_arguments(text) or "(no arguments)"
                calls[part.ref] = " ".join(f"{part.name} {text[:_TITLE_CHARS]}".split())[:_TITLE_CHARS]
                title = f"call {calls[part.ref]}"
            elif part.kind == "result" or part.ref in calls:
                title = f"output of {calls.get(part.ref, 'a tool')}"
            else:
                title = part.kind if part.kind != "text" else speaker if is_spoken(part) else "tool output"
            if part.kind in MEDIA:
                text = f"({part.kind}, which cannot be shown as text) {part.name}".strip()
            if text and part.kind in ("text", "call", "result", "document", "summary", *MEDIA):
                yield f"message {index}, {title}", text
