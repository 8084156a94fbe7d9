"""Rank memories for a query. The index supplies a few candidates, and all scoring happens here."""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct

from planners.memory.model import MemoryEntry
from planners.memory.terms import heading_terms, terms

QUERY_TERMS = 48
QUERY_CHARS = 1500  # from each end of a text: people ask before or after what they paste
POSTINGS = 400  # read for one question, however many memories there are
BY_CHANCE = 3  # a match is significant if at most this many memories would share its terms by chance
RUNNER_UP = 0.4  # the share of the best score below which a match is noise


class IndexedMemory(Struct, frozen=True):
    """A memory, with the terms under which it is indexed."""

    entry: MemoryEntry
    terms: frozenset[str]


class Frequencies(Struct, frozen=True):
    """How many active memories are in the searched projects, and how many of them hold each term."""

    total: int
    holders: Mapping[str, int]

    def weight(self, term: str) -> float:
        return math.log(1 + self.total / self.holders[term])


class SearchHit(Struct, frozen=True):
    """A memory that a search found."""

    entry: MemoryEntry
    score: float
    significant: bool  # strong enough to put into a prompt unasked


def index_memory(entry: MemoryEntry) -> IndexedMemory:
    said = terms("\n".join((entry.body, *(section.text for section in entry.sections))))
    return IndexedMemory(entry, frozenset((*heading_terms(entry), *said)))


def query_terms(texts: Sequence[str]) -> list[str]:
    """The last text goes first, since clients put their reminders before the user's own words."""
    found: dict[str, None] = {}
    for text in reversed(texts[-8:]):
        head = terms(text[:QUERY_CHARS])
        tail = terms(text[-QUERY_CHARS:]) if len(text) > QUERY_CHARS else head
        found |= dict.fromkeys((*head[: QUERY_TERMS // 2], *reversed(tail)))
        if len(found) >= QUERY_TERMS:
            break
    return list(found)[:QUERY_TERMS]


def quotas(frequencies: Frequencies) -> dict[str, int]:
    """How many postings to read for each term: the rarest first, until the allowance is spent."""
    allowed, left = {}, POSTINGS
    for term in sorted(frequencies.holders, key=lambda term: (frequencies.holders[term], term)):
        if left:
            allowed[term] = min(left, frequencies.holders[term])
            left -= allowed[term]
    return allowed


def nominate(postings: Mapping[str, Sequence[str]], frequencies: Frequencies, count: int) -> list[str]:
    scores: dict[str, float] = defaultdict(float)
    for term, ids in postings.items():
        weight = frequencies.weight(term)
        for id in ids:
            scores[id] += weight
    return [id for _, id in heapq.nlargest(count, zip(scores.values(), scores, strict=True))]


def rank(
    candidates: Iterable[IndexedMemory], asked: Sequence[str], frequencies: Frequencies
) -> list[SearchHit]:
    """Best first; of equals, the most recently changed."""
    matches = [_match(candidate, len(asked), frequencies) for candidate in candidates]
    return sorted(matches, key=lambda match: (-match.score, -match.entry.updated, match.entry.id))


def select_relevant(matches: Sequence[SearchHit]) -> list[MemoryEntry]:
    significant = [match for match in matches if match.significant]
    return [match.entry for match in significant if match.score >= RUNNER_UP * significant[0].score]


def _match(candidate: IndexedMemory, asked: int, frequencies: Frequencies) -> SearchHit:
    shared = [term for term in frequencies.holders if term in candidate.terms]
    heading = set(heading_terms(candidate.entry)).intersection(shared)
    score = sum(frequencies.weight(term) * (1.5 if term in heading else 1) for term in shared)
    score /= 1 + len(candidate.terms) / 200  # a long memory shares words with anything
    by_chance = frequencies.total * math.prod(frequencies.holders[t] / frequencies.total for t in shared)
    singled_out = by_chance <= BY_CHANCE and (len(shared) > 1 or bool(heading))
    return SearchHit(candidate.entry, score, singled_out or 2 * len(shared) >= asked)
