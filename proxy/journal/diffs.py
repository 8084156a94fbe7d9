"""Marks the words that changed in a diff, and spells out the characters that cannot be seen."""

import re
import unicodedata
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import groupby
from typing import Literal

from msgspec import Struct

_WORDS = re.compile(r"\w+|.", re.DOTALL)
_CUT = "…"  # ends a line that was too long to keep
_BLANKS = {" ": "·", "\t": "→"}
# Letters and marks that draw nothing: fillers, variation selectors and the grapheme joiner.
_UNDRAWN = re.compile("[\u034f\u115f\u1160\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]")


class Piece(Struct, frozen=True):
    text: str
    changed: bool = False
    invisible: bool = False  # `text` is the name or the symbol of a character


class Line(Struct, frozen=True):
    kind: Literal["same", "removed", "added", "gap"]
    pieces: list[Piece]


def mark_diff(diff: str) -> list[Line]:
    lines: list[Line] = []
    for differs, group in groupby(diff.split("\n") if diff else (), lambda line: line[:1] in ("+", "-")):
        if differs:
            lines += _mark_change(list(group))
        else:
            lines += (
                Line("gap", []) if line.startswith("@@") else Line("same", _pieces([line[1:]], set(), False))
                for line in group
            )
    return lines


def _mark_change(lines: list[str]) -> Iterator[Line]:
    """The removed and the added lines are compared as two texts, since a change can move a line break."""
    old, new = ("\n".join(line[1:] for line in lines if line[0] == sign) for sign in "-+")
    before, after = _WORDS.findall(old), _WORDS.findall(new)
    changes = [op for op in SequenceMatcher(None, before, after, False).get_opcodes() if op[0] != "equal"]
    if len(changes) > 1 and old.endswith(_CUT) and new.endswith(_CUT) and changes[-1][2] >= len(before) - 2:
        changes.pop()  # the two lines were only cut at different words
    look_alike = unicodedata.normalize("NFC", old) == unicodedata.normalize("NFC", new)
    sides: dict[Literal["removed", "added"], tuple[str, list[str], set[int]]] = {
        "removed": ("-", before, {at for _, start, end, _, _ in changes for at in range(start, end)}),
        "added": ("+", after, {at for _, _, _, start, end in changes for at in range(start, end)}),
    }
    for kind, (sign, words, changed) in sides.items():
        if any(line[0] == sign for line in lines):
            breaks = [at for at, word in enumerate(words) if word == "\n"]
            for start, end in zip([0, *(at + 1 for at in breaks)], [*breaks, len(words)], strict=True):
                yield Line(kind, _pieces(words[start:end], {at - start for at in changed}, look_alike))


def _pieces(words: list[str], changed: set[int], look_alike: bool) -> list[Piece]:
    pieces = []
    for is_changed, run in groupby(range(len(words)), changed.__contains__):
        text = "".join(words[at] for at in run)
        # Blanks between changed words speak for themselves.
        shows_blanks = is_changed and not text.strip()
        for character in text:
            if name := _name(character, shows_blanks, look_alike and is_changed):
                pieces.append(Piece(name, is_changed, invisible=True))
            elif pieces and (pieces[-1].changed, pieces[-1].invisible) == (is_changed, False):
                pieces[-1] = Piece(pieces[-1].text + character, is_changed)
            else:
                pieces.append(Piece(character, is_changed))
    return pieces


def _name(character: str, shows_blanks: bool, shows_accents: bool) -> str:
    """Empty for a character that is shown as it is."""
    if character in _BLANKS:
        return _BLANKS[character] if shows_blanks else ""
    category = unicodedata.category(character)
    is_unseen = category in ("Cc", "Cf", "Cs", "Zs", "Zl", "Zp") or _UNDRAWN.match(character)
    return f"U+{ord(character):04X}" if is_unseen or (shows_accents and category[0] == "M") else ""
