"""Passages of compacted history that the newest turn refers to by a path, a symbol or an id."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from planners.compaction.cut import Cut
from planners.memory.passages import INDEX_CHARS, Span, join_texts, split_spans, text_of
from planners.memory.records import RecordUpdate, cost
from providers.content import Message

INDEX_NAMES = 40_000
PLACES = 6  # remembered for each name
TURN_CHARS = 8000  # read from each end of each text in the newest turn
ASKED_NAMES = 32
PER_TURN = 2

_TOKEN = re.compile(r"\w[\w./-]{3,200}\w")
_NAME_LIKE = re.compile(r"[_/]|\w\w\.[A-Za-z]|[a-z][A-Z]|[A-Za-z]-?\d|\d[A-Za-z]{2}|^\d{6,}$")
_DEFINED = re.compile(r"\b(?:def|class|function|fn|func|struct|enum|interface|type|const)\s+(\w{5,})")


class Mention(NamedTuple):
    """A passage in which a name occurs."""

    place: Span
    defines: bool  # the name's definition, or the start of what a call that named it returned


# It holds positions and no passages. Text is always read from the asking request's own history.
Index = Mapping[str, Sequence[Mention]]


def names(text: str) -> list[str]:
    """Paths, symbols and ids, each also by its last component: `src/app/main.py` is `main.py` too."""
    found = []
    for token in filter(_NAME_LIKE.search, dict.fromkeys(_TOKEN.findall(text))):
        found.append(token)
        pieces = [token.rpartition("/")[2]] if "/" in token else token.split(".")
        found += (piece for piece in pieces if len(piece) > 4 and _NAME_LIKE.search(piece))
    return list(dict.fromkeys(found))


def build_index(history: Sequence[Message], cut: Cut) -> Index:
    """The newest mentions come first, since they are the least likely to be out of date."""
    index: dict[str, list[Mention]] = {}
    answers: dict[str, Span] = {}
    left = INDEX_CHARS
    for at in reversed(range(cut.start, cut.end)):
        for number, part in enumerate(history[at].parts):
            text = text_of(part)[:left]
            left -= len(text)
            for start, end in split_spans(text):
                place, passage = Span(at, number, start, end), text[start:end]
                if part.kind == "result" and not start:
                    answers[part.ref] = place
                answer = answers.get(part.ref) if part.kind == "call" else None
                if answer and answer.end > len(text):  # the call only asked; its result has the substance
                    _add_mentions(index, names(passage), answer, defined=None)
                else:
                    _add_mentions(index, names(passage), place, set(_DEFINED.findall(passage)))
        if not left:
            break
    return index


def find_asked_names(turn: Sequence[Message], index: Index) -> list[str]:
    """The turn's names that the cut holds too: what was said before what tools printed, then the rarest."""
    parts = [part for message in turn for part in message.parts]
    printed: dict[str, bool] = {}
    for part in parts[-16:]:
        text = text_of(part)
        ends = text if len(text) <= 2 * TURN_CHARS else f"{text[:TURN_CHARS]}\n{text[-TURN_CHARS:]}"
        for name in filter(index.__contains__, names(ends)):
            printed[name] = printed.get(name, True) and part.kind == "result"
    return sorted(printed, key=lambda name: (printed[name], len(index[name])))[:ASKED_NAMES]


def choose(
    index: Index,
    history: Sequence[Message],
    cut: Cut,
    turn: Sequence[Message],
    live: Mapping[str, str],
    tokens: int,
) -> list[RecordUpdate]:
    """The few passages that best explain those of the turn's names that only the cut still holds."""
    asked = find_asked_names(turn, index)
    if not asked:
        return []
    kept = (*range(cut.start), *range(cut.end, len(history) - len(turn)))
    earlier = "\n".join([join_texts(history[at] for at in kept), *live.values()])
    missing = {name for name in asked if name not in earlier}
    in_prompt = [earlier, cut.digest, join_texts(turn)]
    records: list[RecordUpdate] = []
    for place, explained in _best_places(index, [name for name in asked if name in missing]):
        if place.key in live or missing.isdisjoint(explained):
            continue
        passage = text_of(history[place.message].parts[place.part])[place.start : place.end].strip("\n")
        text = f"Compacted earlier, and maybe out of date; it concerns {explained[0]}:\n{passage}"
        if not _is_missing_from(passage, in_prompt):
            missing.difference_update(explained)
        elif cost(text) <= tokens:
            records.append((place.key, text))
            missing.difference_update(explained)
            in_prompt.append(passage)
            tokens -= cost(text)
        if len(records) == PER_TURN:
            break
    return records


def _add_mentions(
    index: dict[str, list[Mention]], found: list[str], place: Span, defined: set[str] | None
) -> None:
    """With None for `defined`, the place defines every name."""
    for name in found:
        if name not in index and len(index) >= INDEX_NAMES:
            continue
        mentions = index.setdefault(name, [])
        defines = defined is None or name in defined
        if len(mentions) < PLACES:
            mentions.append(Mention(place, defines))
        elif defines and not any(mention.defines for mention in mentions):
            mentions[-1] = Mention(place, defines)


def _best_places(index: Index, asked: Sequence[str]) -> list[tuple[Span, list[str]]]:
    scores: dict[Span, float] = defaultdict(float)
    explained: dict[Span, list[str]] = defaultdict(list)
    for name in asked:
        for place, defines in index[name]:
            scores[place] += (3 if defines else 1) / math.sqrt(len(index[name]))
            explained[place].append(name)
    best = sorted(scores, key=lambda place: (-scores[place], -place.message, place.start))
    return [(place, explained[place]) for place in best]


def _is_missing_from(passage: str, in_prompt: Sequence[str]) -> bool:
    """Whether the prompt lacks most of it. A file that was just read again needs no older copy."""
    lines = sorted(filter(None, map(str.strip, passage.split("\n"))), key=len)[-8:]
    known = sum(any(line in text for text in in_prompt) for line in lines)
    return 2 * known < len(lines)
