"""Short facts from replies to a person and from the data that tools returned, each with its subject."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec import Struct

from planners.compaction.digest.sources import Source
from planners.compaction.digest.statements import Statement, split_json, split_prose
from planners.compaction.tasks import is_task_tool
from providers.content import Message

_ROUND_REPLIES = 3  # what a tool gave longer before the person spoke again was the agent's own working
_TOLD = 3.0  # a fact that the person was told, against one that only a tool gave
_NO_VALUE = 0.1  # what a sentence counts that has no number or name
_MOST_VALUES = 4  # more in one statement make it a dump
_CROWD = 12  # a statement among many more than this, as in search results, counts less
_MEMORY_CHARS = 100_000  # a fact this far back counts half
_MOST_CONSIDERED = 20_000


class Facts(Struct, frozen=True):
    """What is kept of one source."""

    source: Source
    text: str


def find_factual(history: Sequence[Message], outputs: frozenset[int], sources: Sequence[Source]) -> list[int]:
    """The positions of the sources that hold talk or data, and not code or the contents of a file."""
    in_round, replies = set(), 0
    for index in range(len(history) - 1, sources[-1].index - 1 if sources else len(history), -1):
        if history[index].role == "user" and index not in outputs:
            replies = _ROUND_REPLIES
        elif replies:
            in_round.add(index)
            replies -= history[index].role == "assistant" and history[index - 1].role != "assistant"
    return [
        at
        for at, source in enumerate(sources)
        if not (source.files or (source.own and source.label) or is_task_tool(source.label.partition(" ")[0]))
        if (source.index in in_round and not source.is_code) or _data(source) is not None
    ]


def choose_facts(sources: Sequence[Source], chars: int) -> list[Facts]:
    """The statements that give the most for their length. Of equal ones the newest stays."""
    statements: list[list[Statement]] = []
    ranked: list[tuple[float, int, int]] = []
    seen: set[tuple[str, ...]] = set()
    for at, source in enumerate(sources):
        data = _data(source)
        statements.append(own := split_prose(source.text) if data is None else split_json(data))
        weight = (
            (_TOLD if source.own else 1) / (1 + source.age / _MEMORY_CHARS) / (1 + len(own) / _CROWD) ** 0.5
        )
        for position, statement in enumerate(own):
            whole = (source.label, *(own[link].text for link in _with_subjects(own, position)))
            if whole not in seen and not statement.text.endswith(("?", ":")):
                seen.add(whole)
                worth = weight * (min(statement.values, _MOST_VALUES) or _NO_VALUE) / len(statement.text)
                ranked.append((-worth, at, position))
        if len(ranked) > _MOST_CONSIDERED:
            break
    chosen: dict[int, set[int]] = defaultdict(set)
    for _, at, position in sorted(ranked):
        links = set(_with_subjects(statements[at], position))
        added = links - chosen[at]
        cost = sum(len(statements[at][link].text) + len(links) + len(" …") for link in added)
        if (cost := cost + (0 if chosen[at] else len(_heading(sources[at])) + 1)) <= chars:
            chosen[at] |= added
            chars -= cost
    kept = sorted((at for at in chosen if chosen[at]), reverse=True)
    return [Facts(sources[at], _heading(sources[at]) + _join(statements[at], chosen[at])) for at in kept]


def _data(source: Source) -> object:
    if source.own or not source.text.lstrip().startswith(("{", "[")):
        return None
    try:
        return json.loads(source.text)
    except (ValueError, RecursionError):
        return None


def _with_subjects(statements: list[Statement], position: int | None) -> Iterator[int]:
    while position is not None:
        yield position
        position = statements[position].subject


def _heading(source: Source) -> str:
    return "- you said:" if source.own else f"- {source.label or 'a tool'} gave:"


def _join(statements: list[Statement], chosen: set[int]) -> str:
    pieces: list[str] = []
    for position in sorted(chosen):
        statement = statements[position]
        text = " ".join(statement.text.split())  # or a key in JSON could open a line, as "you said"
        gap = bool(pieces) and position - 1 not in chosen
        line = "\n" + " " * len([*_with_subjects(statements, position)])
        pieces += [line if pieces and statement.opens_line else " … " if gap else " ", text]
    return "".join(pieces)
