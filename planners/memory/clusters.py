"""Groups of near-duplicate memories, found without comparing all pairs."""

import math
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Mapping

from msgspec import Struct

MAX_SIZE = 5
KEYS = 12  # the most terms under which a memory is filed
NEIGHBOURS = 16  # the most memories that it meets under each


class Cluster(Struct, frozen=True):
    """Near-duplicate memories, with the similarity of the closest two."""

    ids: tuple[str, ...]
    score: float


def similarity(one: frozenset[str], other: frozenset[str]) -> float:
    shared = len(one & other)
    return shared / (len(one) + len(other) - shared) if shared else 0


def find_clusters(memories: Mapping[str, frozenset[str]], threshold: float) -> list[Cluster]:
    """Disjoint clusters, best first, in each of which every two members reach the threshold."""
    pairs = sorted(_similar_pairs(memories, threshold), key=lambda pair: (-pair[0], pair[1:]))
    neighbours: dict[str, list[str]] = defaultdict(list)
    for _, one, other in pairs:
        neighbours[one].append(other)
        neighbours[other].append(one)
    found: list[Cluster] = []
    taken: set[str] = set()
    for score, *members in pairs:
        if not taken.isdisjoint(members):
            continue
        taken.update(members)
        for id in neighbours[members[0]] + neighbours[members[1]]:
            if len(members) == MAX_SIZE:
                break
            if id not in taken and all(similarity(memories[id], memories[m]) >= threshold for m in members):
                members.append(id)
                taken.add(id)
        found.append(Cluster(tuple(sorted(members)), score))
    return found


def _similar_pairs(
    memories: Mapping[str, frozenset[str]], threshold: float
) -> Iterator[tuple[float, str, str]]:
    """Prefix filtering: two sets that are similar enough share one of each other's rarest terms."""
    holders = Counter(term for terms in memories.values() for term in terms)
    filed: dict[str, deque[str]] = defaultdict(lambda: deque(maxlen=NEIGHBOURS))
    for id in sorted(memories):
        terms = memories[id]
        rarest = sorted(terms, key=lambda term: (holders[term], term))
        prefix = rarest[: len(terms) - math.floor(threshold * len(terms)) + 1]
        keys = [term for term in prefix if holders[term] > 1][:KEYS]
        for other in {other for key in keys for other in filed[key]}:
            if (score := similarity(terms, memories[other])) >= threshold:
                yield score, other, id
        for key in keys:
            filed[key].append(id)
