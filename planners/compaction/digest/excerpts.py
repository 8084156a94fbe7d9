"""Passages of code and output that the agent is likely to need again, such as the files it is editing."""

import re
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from itertools import groupby, pairwise

from msgspec import Struct

from planners.compaction.digest.relevance import Relevance
from planners.compaction.digest.sources import Source

_REACH_CHARS = 400_000  # nothing older is quoted
_MOST_PASSAGES = 3000
_PASSAGE_LINES = 8
_LINE_CHARS = 600
_TRIVIAL_LINE = 16  # a shorter line, such as a closing brace, recurs without being a repeat
_MOSTLY_NEW = 0.85  # such a passage keeps its repeated lines, since code with holes is hard to read
_LIKELY = 0.145  # the worth at which a passage repays being read on every call
_GAP = "…"
_LINE_NUMBER = re.compile(r"^ {0,8}\d{1,6}(?:\t|\| ?|→|: )", re.MULTILINE)


class _Passage(Struct, frozen=True, gc=False):
    source: int  # into the sources, which come newest first
    position: int
    lines: list[str]
    worth: float  # for each character


def render_excerpts(
    sources: Sequence[Source], end: int, skipped: Container[int], task: str, least: int, most: int
) -> str:
    """The best passages of the messages before `end`, oldest first, but for the `skipped` sources.

    Past `least` characters, only those that are likely to be needed are added, up to `most`.
    """
    near = [source for source in sources if source.age <= _REACH_CHARS]
    shown = {line.strip() for source in near if source.index >= end for line in _lines(source)}
    chosen: dict[int, dict[int, list[str]]] = defaultdict(dict)
    used = 0
    for passage in sorted(
        _passages(near, end, skipped, Relevance(near, task)), key=lambda passage: -passage.worth
    ):
        if lines := _without_repeats(passage.lines, shown):
            used += sum(map(len, lines)) + len(lines) + len(_GAP) + 1
            used += 0 if passage.source in chosen else len(_heading(near[passage.source])) + 1
            if used > most or (used > least and passage.worth < _LIKELY):
                break
            chosen[passage.source][passage.position] = lines
            shown.update(map(str.strip, lines))
    quoted: list[str] = []
    for heading, run in groupby(sorted(chosen, reverse=True), key=lambda at: _heading(near[at])):
        for number, at in enumerate(run):
            quoted += [_GAP if number else heading, *_quote(near[at], chosen[at])]
    return "\n".join(line for before, line in pairwise(["", *quoted]) if not before == line == _GAP)


def _passages(
    sources: Sequence[Source], end: int, skipped: Container[int], relevance: Relevance
) -> Iterator[_Passage]:
    """Of equal lines only the newest counts, so a file's newest read or write displaces the older ones."""
    seen: set[str] = set()
    examined = 0
    for at, source in enumerate(sources):
        if at in skipped or _is_bare_call(source):
            continue
        lines = _lines(source)
        for position, first in enumerate(range(0, len(lines), _PASSAGE_LINES)):
            block = lines[first : first + _PASSAGE_LINES]
            if source.index < end and (fresh := _without_repeats(block, seen)):
                yield _Passage(at, position, block, relevance.of(at, fresh))
                examined += 1
            seen.update(map(str.strip, block))
        if examined > _MOST_PASSAGES:
            return


def _is_bare_call(source: Source) -> bool:
    """Such as the reading of a file: the heading of its output says all of it."""
    return source.own and source.label.endswith(" ".join(source.text[:_LINE_CHARS].split()))


def _lines(source: Source) -> list[str]:
    """Without the numbers of a numbered listing: they cost tokens, and every edit makes them wrong."""
    text, numbers = (source.text, 0) if source.own else _LINE_NUMBER.subn("", source.text)
    lines = (text if numbers > 3 else source.text).split("\n")
    return [line if len(line) <= _LINE_CHARS else line[:_LINE_CHARS] + _GAP for line in lines]


def _without_repeats(lines: list[str], shown: set[str]) -> list[str]:
    """A gap mark takes the place of each run of lines that are already shown. Empty if nothing is new."""
    kept: list[str] = []
    novel = in_gap = False
    for line in lines:
        bare = line.strip()
        if len(bare) >= _TRIVIAL_LINE:
            in_gap = bare in shown
            novel = novel or not in_gap
        if not in_gap or bare not in shown:
            kept.append(line)
        elif kept[-1:] != [_GAP]:
            kept.append(_GAP)
    if not novel:
        return []
    return lines if sum(map(len, kept)) > _MOSTLY_NEW * sum(map(len, lines)) else kept


def _heading(source: Source) -> str:
    if source.own:
        return f"## you wrote, working on {source.files[0]}" if source.files else "## you wrote"
    return f"## output of: {source.label}" if source.label else "## output"


def _quote(source: Source, passages: dict[int, list[str]]) -> Iterator[str]:
    for position in sorted(passages):
        adjoins = position == 0 or position - 1 in passages
        yield from passages[position] if adjoins else [_GAP, *passages[position]]
    if (max(passages) + 1) * _PASSAGE_LINES <= source.text.count("\n"):
        yield _GAP
