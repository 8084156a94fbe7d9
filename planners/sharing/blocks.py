"""Divide a text into the blocks that may move: paragraphs, joined where their structure ties them."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple
from zlib import crc32

from planners.edits.system_text import Line

_LONGEST_PARAGRAPH = 2000  # characters; a text with none shorter has a paragraph on each line
_WRAPPED = 60  # a line this long that ends in mid-sentence goes on in the next

HEADING = re.compile(r"#{1,6}\s")
_FENCE = re.compile(r"\s{0,8}(```|~~~)")
_ITEM = re.compile(r"\s*(?:[-*+•]|\d{1,3}[.)])\s|\s*\|")
_TAG = re.compile(r"<(/?)([A-Za-z][\w:.-]{0,63})(?:\s[^<>]{0,300})?(?<!/)>")
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]|\\.){0,2000}"|[][{}]')


class Block(NamedTuple):
    """Lines from `start` up to `end`, with the blank ones that follow them."""

    start: int
    end: int
    id: int
    is_open: bool = False  # a code fence in it never closes, so nothing may be put after it


def find_blocks(all_lines: Sequence[Line]) -> list[Block]:
    blocks: list[Block] = []
    offset = 0
    for _, group in groupby(all_lines, lambda line: (line.segment, line.part)):
        lines = [line.text for line in group]
        spans, is_open = _enclosed(lines)
        tied, reach, starts = dict(spans), -1, []
        candidates = set(_paragraph_starts(lines))
        for number in range(len(lines)):
            if not number or (number in candidates and number > reach):
                starts.append(offset + number)
            reach = max(reach, tied.get(number, -1))
        offset += len(lines)
        for start, end in zip(starts, [*starts[1:], offset], strict=True):
            blocks.append(Block(start, end, _block_id(all_lines[start:end]), is_open and end == offset))
    return blocks


def _block_id(lines: Sequence[Line]) -> int:
    return crc32(b"".join(line.id for line in lines if line.text.strip() or not line.is_text))


def _paragraph_starts(lines: list[str]) -> Iterator[int]:
    """Where a paragraph begins that does not belong to the text above it."""
    above = ""
    for is_written, group in groupby(enumerate(lines), lambda pair: bool(pair[1].strip())):
        paragraph = list(group) if is_written else []
        by_line = sum(len(line) for _, line in paragraph) > _LONGEST_PARAGRAPH
        for position, (number, line) in enumerate(paragraph):
            may_start = not position or (by_line and not _is_wrapped(above, line))
            if may_start and above and not _introduces(above) and not _continues(line):
                yield number
            above = line


def _introduces(line: str) -> bool:
    return bool(HEADING.match(line)) or line.rstrip(" *_\r").endswith((":", "\N{FULLWIDTH COLON}"))


def _continues(line: str) -> bool:
    """A list stays with what it follows, as does an indented line."""
    return bool(_ITEM.match(line)) or line[0] in " \t"


def _is_wrapped(above: str, line: str) -> bool:
    ended = above.rstrip().endswith((".", "!", "?", "\N{IDEOGRAPHIC FULL STOP}"))
    return not ended and (len(above) >= _WRAPPED or line[0].islower())


def _enclosed(lines: list[str]) -> tuple[list[tuple[int, int]], bool]:
    """The first and last line of each fence, tag pair and JSON value, and whether a fence stays open."""
    spans: list[tuple[int, int]] = []
    tags: dict[str, list[int]] = {}
    brackets: list[int] = []
    fence, fence_start = "", 0
    for number, line in enumerate(lines):
        if (found := _FENCE.match(line)) and line.count(found[1]) == 1 and fence in ("", found[1]):
            spans += [(fence_start, number)] if fence else []
            fence, fence_start = "" if fence else found[1], number
        elif not fence:
            for closes, name in _TAG.findall(line) if "<" in line else ():
                if not closes:
                    tags.setdefault(name, []).append(number)
                elif tags.get(name):
                    spans.append((tags[name].pop(), number))
            for token in _STRING_OR_BRACKET.findall(line) if any(mark in line for mark in "[]{}") else ():
                if token in "[{":
                    brackets.append(number)
                elif token in "]}" and brackets:
                    spans.append((brackets.pop(), number))
    return sorted([*spans, *([(fence_start, len(lines))] if fence else [])]), bool(fence)
