"""Passages of compacted history that a person's new message asks about, found by its words."""

import heapq
import math
import re
from array import array
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct

from planners.compaction.cut import Cut
from planners.compaction.digest.sources import find_cause, one_line, readable
from planners.compaction.tool_output import is_spoken, tool_outputs
from planners.memory.passages import INDEX_CHARS, Span, join_texts, split_spans, text_of
from planners.memory.ranking import QUERY_CHARS, query_terms
from planners.memory.records import RecordUpdate, cost
from planners.memory.terms import terms
from providers.content import Message, Part

INDEX_TERMS, INDEX_PASSAGES = 60_000, 20_000
PER_TURN = 3

_RECENT = 16  # messages that tell whether the newest is a person's
_REACH = 3  # passages after a question, a call or a heading that are still about its subject
_FOLLOWS, _BOTH = 0.6, 1.2  # what a word counts that is only in such an earlier passage, or in both
_NAMED = 2.0  # and one that the person wrote as a name or an id
_RARE, _FEW = 0.15, 8  # a word singles a passage out if only this share of them, or this many, hold it
_SHARE_OF_QUESTION, _SHARE_OF_STATEMENT = 0.45, 0.8  # of the message's weight, that a passage must match
_RUNNER_UP = 0.85
_MOST_TRIED = 12
_MARGIN_CHARS = 120  # on each side, for a fact that a passage's edge divides
_OCCASION_CHARS, _REQUEST_CHARS = 120, 200
_TERSE = 3  # so few words are a question, however they are put
_HEADING = "Compacted earlier, and maybe out of date;"
_POSTINGS_A_NAME = 50  # take as much memory as one term
_NAME = re.compile(r"(?<=[\w,] )[A-Z]\w+|\w*\d\w*")
_ASKS = re.compile(
    r"[?\uff1f\u061f]|\b(?:wh(?:at|en|ere|ich|o|y)|how|tell|remind|repeat|recall|again|earlier|forg[eo]t)\b",
    re.IGNORECASE,
)
# How people ask for something again, which says nothing of its subject.
_ABOUT_THE_TALK = frozenset(
    terms(
        "remind repeat remember recall forgot forget mention tell told say said gave give know "
        "earlier previously ago back last sorry exactly much many long one thing need want like go going next"
    )
)


class Query(Struct, frozen=True):
    """A person's message, as it is searched for."""

    terms: list[str]
    names: frozenset[str]  # those of its terms that were written as names or ids
    asks: bool


class WordIndex(Struct, frozen=True):
    """It holds positions and no passages. Text is always read from the asking request's own history."""

    spans: list[Span]  # newest first
    rounds: list[int]  # of each span: the person's message that is it or last precedes it, or -1
    requests: set[int]  # the spans that only ask
    holders: dict[str, "array[int]"]  # of each term: positions in `spans`

    def __len__(self) -> int:
        return len(self.spans) + len(self.holders) + sum(map(len, self.holders.values())) // _POSTINGS_A_NAME


def read_query(history: Sequence[Message]) -> Query | None:
    """None if a program sent the newest message, or if it has no word to look for."""
    recent = history[-_RECENT:]
    at = max((at for at, message in enumerate(recent) if message.role == "user"), default=None)
    if at is None or at in tool_outputs(recent):
        return None
    said = [part.text for part in recent[at].parts if is_spoken(part)]
    own = [text for text in said if not text.lstrip().startswith("<")] or said  # clients add tagged notes
    words = [term for term in query_terms(own) if term not in _ABOUT_THE_TALK]
    ends = "\n".join(f"{text[:QUERY_CHARS]}\n{text[-QUERY_CHARS:]}" for text in own[-2:])
    names = frozenset(terms(" ".join(_NAME.findall(ends)))).intersection(words)
    return Query(words, names, len(words) <= _TERSE or bool(_ASKS.search(ends))) if words else None


def build_index(history: Sequence[Message], cut: Cut) -> WordIndex:
    index, left, outputs = WordIndex([], [], set(), {}), INDEX_CHARS, tool_outputs(history)
    for at in reversed(range(cut.start, cut.end)):
        is_persons = history[at].role == "user" and at not in outputs
        for number, part in reversed(list(enumerate(history[at].parts))):
            text = text_of(part)[:left]
            left -= len(text)
            if text and _only_asks(part, is_persons):
                index.requests.add(len(index.spans))
            for start, end in reversed(list(split_spans(text))):
                for term in terms(text[start:end]):
                    if term in index.holders or len(index.holders) < INDEX_TERMS:
                        index.holders.setdefault(term, array("I")).append(len(index.spans))
                index.spans.append(Span(at, number, start, end))
        if is_persons:
            index.rounds.extend([at] * (len(index.spans) - len(index.rounds)))
        if not left or len(index.spans) > INDEX_PASSAGES:
            break
    index.rounds.extend([-1] * (len(index.spans) - len(index.rounds)))
    return index


def choose(
    index: WordIndex,
    history: Sequence[Message],
    cut: Cut,
    query: Query,
    live: Mapping[str, str],
    tokens: int,
) -> list[RecordUpdate]:
    """The best passages that the prompt lacks, oldest first, so that the newest is read last."""
    if not (best := list(_best_passages(index, query))):
        return []
    kept = join_texts(history[at] for at in (*range(cut.start), *range(cut.end, len(history))))
    in_prompt = [cut.digest, kept, *live.values()]
    chosen: dict[Span, str] = {}
    for position in best:
        span = index.spans[position]
        text = text_of(history[span.message].parts[span.part])
        lines = map(str.strip, text[span.start : span.end].split("\n"))
        if span.key in live or all(any(line in known for known in in_prompt) for line in lines):
            continue
        quoted = _with_margins(text, span).replace(_HEADING, "…")  # only we say whose words they were
        passage = f"{_heading(history, span, index.rounds[position])}\n{quoted}"
        if cost(passage) <= tokens and len(chosen) < PER_TURN:
            chosen[span] = passage
            in_prompt.append(passage)
            tokens -= cost(passage)
    return [(span.key, chosen[span]) for span in sorted(chosen)]


def _best_passages(index: WordIndex, query: Query) -> Iterator[int]:
    """Those close to the best, and those that bring a name of the question which the better ones lack."""
    counts = {term: len(index.holders.get(term, ())) for term in query.terms}
    rare = {term for term, count in counts.items() if 0 < count <= max(_FEW, _RARE * len(index.spans))}
    if not rare:
        return
    # A name that the cut lacks shows that the message is about something else. Another word shows little.
    weights = {
        term: (_NAMED if term in query.names else 1) * math.log(1 + len(index.spans) / (count or 1))
        if count or term in query.names
        else 1
        for term, count in counts.items()
    }
    matches = _match(index, weights)
    scores = {at: sum(found.values()) for at, found in matches.items() if not rare.isdisjoint(found)}
    least = sum(weights.values()) * (_SHARE_OF_QUESTION if query.asks else _SHARE_OF_STATEMENT)
    covered: set[str] = set()
    best = 0.0
    for at in heapq.nsmallest(_MOST_TRIED, scores, key=lambda at: (-scores[at], at)):
        names = query.names.intersection(rare, matches[at]) - covered
        if (query.asks and names) or scores[at] >= max(least, _RUNNER_UP * best):
            yield at
            if index.rounds[at] != index.spans[at].message:  # the digest has the user's own words
                best = max(best, scores[at])
                covered |= names


def _match(index: WordIndex, weights: Mapping[str, float]) -> dict[int, dict[str, float]]:
    """What each term counts for each passage. A reply or a result is about what was asked just before."""
    matches: dict[int, dict[str, float]] = defaultdict(dict)
    for term, weight in weights.items():
        holders = set(index.holders.get(term, ()))
        following = {
            later
            for at in holders
            for later in range(max(at - _REACH, 0), at)
            if index.rounds[later] == index.rounds[at]
        }
        for at in (holders | following) - index.requests:
            matches[at][term] = weight * (_FOLLOWS if at not in holders else _BOTH if at in following else 1)
    return matches


def _only_asks(part: Part, is_persons: bool) -> bool:
    """Such a text lends its words to what follows it, and is not worth bringing back itself."""
    is_question = is_persons and bool(_ASKS.search(part.text[:_REQUEST_CHARS]))
    return len(part.text) <= _REQUEST_CHARS and (is_question or part.kind == "call")


def _heading(history: Sequence[Message], span: Span, round_start: int) -> str:
    """A text such as "It costs $5" means nothing without what it answered."""
    message = history[span.message]
    part = message.parts[span.part]
    if round_start == span.message and is_spoken(part):
        return f"{_HEADING} the user said:"
    if message.role == "assistant" and part.kind in ("text", "call"):
        origin = "you wrote"
    elif part.kind == "result" and (call := find_cause(history, span.message, part)):
        origin = one_line(f"{call.name} {readable(call)}", _OCCASION_CHARS) + " gave"
    else:
        origin = "this was quoted"
    asked = one_line(join_texts(history[round_start : round_start + 1]), _OCCASION_CHARS)
    return f"{_HEADING} after «{asked}» {origin}:" if asked else f"{_HEADING} {origin}:"


def _with_margins(text: str, span: Span) -> str:
    start, end = max(span.start - _MARGIN_CHARS, 0), span.end + _MARGIN_CHARS
    # A value that is cut short would read as another value.
    before = re.sub(r"^\S*\s*", "…", text[start : span.start], count=1) if start else text[: span.start]
    after = re.sub(r"\S*\Z", "…", text[span.end : end], count=1) if end < len(text) else text[span.end :]
    return f"{before}{text[span.start : span.end]}{after}".strip("\n")
