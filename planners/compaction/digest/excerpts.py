"""Passages of code and output that the agent is likely to need again, such as the files it is editing."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec import Struct

from planners.compaction.digest.relevance import relevance
from planners.compaction.digest.sources import Source

_REACH_CHARS = 400_000  # nothing older is quoted
_MOST_PASSAGES = 3000
_PASSAGE_LINES = 8
_LINE_CHARS = 600
_TYPICAL_LINE = 60  # far longer lines are logs or minified code
_TRIVIAL_LINE = 16  # a shorter line, such as a closing brace, recurs without being a repeat
_MOSTLY_NEW = 0.6  # such a passage keeps its repeated lines, since code with holes is hard to read
_CODE = 7.0  # how much likelier code is to be needed again than other text
_LIKELY = 0.19  # the worth at which a passage repays being read on every call
_GAP = "…"
_CODE_ENDINGS = tuple(";{}(),:")
_LINE_NUMBER = re.compile(r"^ {0,8}\d{1,6}(?:\t|\| ?|→|: )", re.MULTILINE)


class _Passage(Struct, frozen=True, gc=False):
    source: int  # into the sources, which come newest first
    position: int
    lines: list[str]
    worth: float  # for each character


def render_excerpts(sources: Sequence[Source], end: int, least: int, most: int) -> str:
    """The best passages of the messages before `end`, oldest first.

    Past `least` characters, only those that are likely to be needed are added, up to `most`.
    """
    near = [source for source in sources if source.age <= _REACH_CHARS]
    shown = {line.strip() for source in near if source.index >= end for line in _lines(source)}
    chosen: dict[int, dict[int, list[str]]] = defaultdict(dict)
    used = 0
    for passage in sorted(_passages(near, end), key=lambda passage: -passage.worth):
        if lines := _without_repeats(passage.lines, shown):
            used += sum(map(len, lines)) + len(lines) + len(_GAP) + 1
            used += 0 if passage.source in chosen else len(_heading(near[passage.source])) + 1
            if used > most or (used > least and passage.worth < _LIKELY):
                break
            chosen[passage.source][passage.position] = lines
            shown.update(map(str.strip, lines))
    return "\n".join(line for at in sorted(chosen, reverse=True) for line in _quote(near[at], chosen[at]))


def _passages(sources: Sequence[Source], end: int) -> Iterator[_Passage]:
    """Of equal lines only the newest counts, so a file's newest read or write displaces the older ones."""
    seen: set[str] = set()
    examined = 0
    for at, (source, worth) in enumerate(zip(sources, relevance(sources), strict=True)):
        lines = _lines(source)
        for position, first in enumerate(range(0, len(lines), _PASSAGE_LINES)):
            block = lines[first : first + _PASSAGE_LINES]
            if source.index < end and (fresh := _without_repeats(block, seen)):
                code = sum([line.endswith(_CODE_ENDINGS) or " = " in line for line in fresh]) / len(fresh)
                sprawl = max(sum(map(len, fresh)) / len(fresh) / _TYPICAL_LINE, 1)
                yield _Passage(at, position, block, worth * _CODE**code / sprawl)
                examined += 1
            seen.update(map(str.strip, block))
        if examined > _MOST_PASSAGES:
            return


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
        return f"## you wrote: {source.label}" if source.label else "## you wrote"
    return f"## output of: {source.label}" if source.label else "## output"


def _quote(source: Source, passages: dict[int, list[str]]) -> Iterator[str]:
    yield _heading(source)
    previous = ""
    for position in sorted(passages):
        adjoins = position == 0 or position - 1 in passages
        for line in passages[position] if adjoins else [_GAP, *passages[position]]:
            if not line == previous == _GAP:
                yield line
            previous = line
    if previous != _GAP and (max(passages) + 1) * _PASSAGE_LINES <= source.text.count("\n"):
        yield _GAP
