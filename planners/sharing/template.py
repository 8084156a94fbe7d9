"""Tell the constant blocks of a template from those that vary, and so what could move to its end."""

import re
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from planners.sharing.blocks import HEADING, Block
from planners.sharing.index import NEIGHBOURS, Overlap, Sharing, is_complete
from planners.sharing.text import Text

_QUORUM = 0.75  # of the related texts; a passage that a few of them retrieved is not constant
_CHANCE_TOKENS = 40  # a block this short between two that vary may recur by chance
_FRAME_TOKENS = 100  # the most constant text that goes along as the heading or the close of what moves
_FAMILIES = 32  # for each tenant and model, which bounds their statistics
_POINTS_DOWN = re.compile(r"(?i)\b(below|following|follows)\b")
_POINTS_UP = re.compile(r"(?i)\b(above|preceding|foregoing)\b")


class Arrangement(NamedTuple):
    """A text divided into what stays and what goes after it."""

    constant: tuple[int, ...]  # the ids of the blocks that stay
    moved: list[Block]
    constant_tokens: float
    freed_tokens: float  # those of them that stood after something that varies

    @property
    def moved_lines(self) -> set[int]:
        return {number for block in self.moved for number in range(block.start, block.end)}


def related(overlaps: Sequence[Overlap]) -> list[Overlap]:
    """Those that look like the same template."""
    most = max((overlap.tokens for overlap in overlaps), default=0)
    return [overlap for overlap in overlaps if overlap.tokens >= most / 2][:NEIGHBOURS]


def recurring_lines(text: Text, overlaps: Sequence[Overlap]) -> set[int]:
    """The numbers of the written lines that most of these texts have too."""
    quorum = len(overlaps) * _QUORUM
    return {n for n in text.written if sum(text.ids[n] in overlap.lines for overlap in overlaps) >= quorum}


def find_family(sharing: Sharing | None) -> int:
    """One of a few numbers, which texts from one template agree on. 0 if no other resembles this one."""
    peers = related(sharing.others) if sharing else []
    if not (sharing and peers and (recurring := recurring_lines(sharing.text, peers))):
        return 0
    text = sharing.text
    return max((len(text.lines[number].text), text.ids[number]) for number in recurring)[1] % _FAMILIES + 1


def infer_arrangement(text: Text, overlaps: Sequence[Overlap]) -> Arrangement | None:
    """None if nothing varies, or nothing may move."""
    if not overlaps or not is_complete(text):
        return None
    blocks, varying = text.blocks, set(text.written) - recurring_lines(text, overlaps)
    moves = [not varying.isdisjoint(range(block.start, block.end)) for block in blocks]
    for start, end in _runs(moves, False):
        if start and end < len(blocks) and _tokens(text, blocks[start:end]) <= _CHANCE_TOKENS:
            moves[start:end] = [True] * (end - start)
    for start, end in _runs(moves, True):
        first, last = _with_introduction(text, blocks, start), _with_close(text, blocks, end)
        if first is None or last is None:
            return None
        moves[first:last] = [True] * (last - first)
    if any(moves) and not moves[-1] and _is_cue(text, blocks[-1]):
        moves[-1] = True
    return arrange(text, blocks, moves)


def repeat_arrangement(text: Text, constant: tuple[int, ...]) -> Arrangement | None:
    """With the same blocks staying. None unless all of them are here, in order."""
    blocks, moves, found = text.blocks, [], 0
    for block in blocks:
        stays = found < len(constant) and block.id == constant[found]
        moves.append(not stays)
        found += stays
    return arrange(text, blocks, moves, may_be_empty=True) if found == len(constant) else None


def arrange(
    text: Text, blocks: list[Block], moves: list[bool], *, may_be_empty: bool = False
) -> Arrangement | None:
    stay = [block for block, moved in zip(blocks, moves, strict=True) if not moved]
    moved = [block for block, moved in zip(blocks, moves, strict=True) if moved]
    if not (moved or may_be_empty) or any(block.is_open for block in stay[-1:]):
        return None
    if not all(text.lines[block.start].is_text for block in moved):
        return None
    freed = [block for block in stay if moved and block.start > moved[0].start]
    return Arrangement(tuple(block.id for block in stay), moved, _tokens(text, stay), _tokens(text, freed))


def moved_text(text: Text, moved: Sequence[Block]) -> str:
    """Each block is whole, and as far from the one before as it was, or else a paragraph apart."""
    pieces, end = [], None
    for block in moved:
        if end is not None and end != block.start and pieces[-1].strip():
            pieces.append("\r" * pieces[-1].endswith("\r"))
        pieces += [line.text for line in text.lines[block.start : block.end]]
        end = block.end
    return trim_breaks("\n".join(pieces))


def trim_breaks(text: str) -> str:
    return text.strip("\r\n")


def append_paragraph(text: str, paragraph: str) -> str:
    """With the line endings that the text has."""
    return text + ("\r\n\r\n" if "\r\n" in text else "\n\n") + paragraph


def _with_introduction(text: Text, blocks: list[Block], start: int) -> int | None:
    """Where a run that varies begins, with the heading or sentence that introduces it. None if it is tied."""
    place = text.lines[blocks[start].start][:2]
    above = [n for n in range(start) if text.lines[blocks[n].start][:2] == place]
    first_line = _lines(text, blocks[start])[0].rstrip()
    is_short = above and _tokens(text, blocks[start - 1 : start]) <= _FRAME_TOKENS
    if is_short and _POINTS_DOWN.search(_lines(text, blocks[start - 1])[-1]):
        return start - 1
    if HEADING.match(first_line) or first_line.endswith(":") or first_line.startswith("<"):
        return start
    heading = next((n for n in reversed(above) if any(map(HEADING.match, _lines(text, blocks[n])))), None)
    if heading is None:
        return start
    if heading and _tokens(text, blocks[heading:start]) <= _FRAME_TOKENS:
        return heading
    # A document's title introduces all of it, wherever a paragraph stands.
    return start if heading == 0 else None


def _with_close(text: Text, blocks: list[Block], end: int) -> int | None:
    """Where a run that varies ends, with a sentence that points back at it. None if that cannot go along."""
    if end == len(blocks) or not _POINTS_UP.search(_lines(text, blocks[end])[0]):
        return end
    return end + 1 if _tokens(text, blocks[end : end + 1]) <= _FRAME_TOKENS else None


def _is_cue(text: Text, block: Block) -> bool:
    """A closing line such as `Answer:`, which must stay last."""
    return _tokens(text, [block]) <= _CHANCE_TOKENS and _lines(text, block)[-1].rstrip().endswith((":", "?"))


def _lines(text: Text, block: Block) -> list[str]:
    return [line.text for line in text.lines[block.start : block.end] if line.text.strip()] or [""]


def _tokens(text: Text, blocks: Sequence[Block]) -> float:
    return sum(text.tokens_before[block.end] - text.tokens_before[block.start] for block in blocks)


def _runs(flags: list[bool], wanted: bool) -> list[tuple[int, int]]:
    groups = (
        list(group) for value, group in groupby(range(len(flags)), flags.__getitem__) if value == wanted
    )
    return [(group[0], group[-1] + 1) for group in groups]
