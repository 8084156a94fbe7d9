"""Split prose and JSON into short statements, each tied to the one that names its subject."""

import json
import re
from collections.abc import Iterator

from msgspec import Struct

_MOST_CHARS = 240
_MEMBER_CHARS = 100
_TERSE_CHARS = 50  # a shorter sentence seldom names its own subject
_WORDS_BEFORE, _WORDS_AFTER = 9, 4  # kept around a value in an overlong sentence
_DEEPEST = 6
_MOST_STATEMENTS = 400
_NAME_WEIGHT = 0.4

# Not after a title, an initial or the number of an item.
_SENTENCE_END = re.compile(
    r"(?<=[.!?])(?<!\b[A-Z]\.)(?<!\b[A-Z][a-z]\.)(?<!Mrs\.)(?<!^\d\.)(?<!^\d\d\.) (?![a-z])"
    r"|(?<=[\u3002\uff01\uff1f])"
)
# From the outside in: a heading, then prose, and the kinds of item that either can introduce.
_LEVELS = [re.compile(kind) for kind in (r"#", r"(?![-*•|]|\d+[.)] |[\w ]{1,30}: )", r"\d+[.)] ", r"[-*•|]")]
_REFERS_BACK = re.compile(r"(?:It|Its|They|Their|Th(?:is|at|ese|ose)|He|His|She|Her|Both|Each)\b")
_VALUE = re.compile(r"[\d@]\S*|://\S*")
_NAME = re.compile(r"(?<=[a-z,] )[A-Z][a-z]")


class Statement(Struct, frozen=True, gc=False):
    """A sentence, an item of a list, or some members of an object."""

    text: str
    values: float  # how many numbers, ids and names it gives
    subject: int | None  # the earlier statement without which it could be misread
    opens_line: bool = True
    refers_back: bool = False  # its subject is that of the sentence before


def split_prose(text: str) -> list[Statement]:
    """An item goes with the line that heads its list, and "It costs $5" with the sentence before."""
    statements: list[Statement] = []
    heads: list[tuple[tuple[int, int], int]] = []  # of the open lists: each one's depth and position
    for line in filter(str.strip, text.replace("**", "").splitlines()):
        bare = line.lstrip()
        level = next((at for at, kind in enumerate(_LEVELS) if kind.match(bare)), len(_LEVELS))
        is_later_row = bare[0] == "|" and bool(statements) and statements[-1].text.endswith("|")
        depth = (len(line) - len(bare), level + is_later_row)
        while heads and heads[-1][0] >= depth:
            heads.pop()
        first = len(statements)
        _add_sentences(statements, bare, heads[-1][1] if heads else None)
        if len(statements) > first:
            heads.append((depth, len(statements) - 1 if bare.rstrip().endswith(":") else first))
        if len(statements) > _MOST_STATEMENTS:
            break
    return statements


def split_json(value: object) -> list[Statement]:
    """An object's short members stay together, and are the subject of all that is nested in it."""
    statements: list[Statement] = []
    _add_value(statements, "", value, None, _DEEPEST)
    return statements


def _add_sentences(statements: list[Statement], line: str, head: int | None, lead: str = "") -> None:
    first = len(statements)
    for sentence in filter(None, _SENTENCE_END.split(" ".join(line.split()))):
        is_terse = len(sentence) < _TERSE_CHARS and not _NAME.search(sentence)
        follows = len(statements) > first
        refers = (is_terse and follows) or bool(_REFERS_BACK.match(sentence) and statements and not lead)
        subject = head
        if refers and (follows or head is None):
            subject = statements[-1].subject if statements[-1].refers_back else len(statements) - 1
        for text in [sentence] if len(sentence) <= _MOST_CHARS else _around_values(sentence):
            values = len(_VALUE.findall(text)) + _NAME_WEIGHT * len(_NAME.findall(text))
            statements.append(Statement(lead + text, values, subject, len(statements) == first, refers))


def _around_values(sentence: str) -> Iterator[str]:
    words, end = sentence.split(), 0
    for at, word in enumerate(words):
        if at >= end and _VALUE.search(word):
            start, end = max(at - _WORDS_BEFORE, 0), at + 1 + _WORDS_AFTER
            if len(text := " ".join(words[start:end])) <= _MOST_CHARS:
                yield "…" * (start > 0) + text + "…" * (end < len(words))


def _add_value(
    statements: list[Statement], lead: str, value: object, subject: int | None, depth: int
) -> None:
    if not depth or len(statements) > _MOST_STATEMENTS:
        return
    if isinstance(value, str):
        _add_sentences(statements, value, subject, lead)
    elif len(text := _plain(value, depth)) <= _MOST_CHARS:
        statements.append(Statement(lead + text, text.count(", ") + 1, subject))
    elif isinstance(value, list):
        for element in value:
            _add_value(statements, lead, element, subject, depth - 1)
    elif isinstance(value, dict):
        members = {key: f"{key}: {_plain(inner, depth)}" for key, inner in value.items() if inner is not None}
        short = [member for member in members.values() if len(member) <= _MEMBER_CHARS]
        for number, group in enumerate(_grouped(short)):
            statements.append(Statement(lead + ", ".join(group), len(group), subject))
            subject = subject if number else len(statements) - 1
        for key, member in members.items():
            if len(member) > _MEMBER_CHARS:
                path = "" if short else lead
                _add_value(statements, f"{path}{key[:_MEMBER_CHARS]}: ", value[key], subject, depth - 1)


def _grouped(members: list[str]) -> list[list[str]]:
    groups: list[list[str]] = []
    for member in members:
        if not groups or sum(map(len, groups[-1])) + len(member) > _MOST_CHARS:
            groups.append([])
        groups[-1].append(member)
    return groups


def _plain(value: object, depth: int) -> str:
    """JSON on one line, without its quotes."""
    if isinstance(value, dict | list) and not depth:
        return "…"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_plain(inner, depth - 1)}" for key, inner in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(_plain(inner, depth - 1) for inner in value) + "]"
    return " ".join(value.split()) if isinstance(value, str) else json.dumps(value)
