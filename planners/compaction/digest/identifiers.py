"""The paths, symbols and ids of a history, ranked by how likely the agent is to want them again."""

import heapq
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from planners.compaction.digest.sources import Source

_OWN = 4.0  # a name that the agent used, against one that it was only shown
_MEMORY_CHARS = 8000  # a mention this far back counts half
_CROWD = 40  # a name among many more than this, as in a listing, counts less
_NUMBERED = 0.25  # most names with digits are versions, hashes and times
_LIKELY = 0.0004  # the rank at which a name repays being read on every call
_MOST_RANKED = 4000
_JOINT = re.compile(r"[./]")
_DIGIT = re.compile(r"\d")


def render_names(sources: Sequence[Source], shown: Iterable[str], least: int, most: int) -> str:
    """The best names for their length, but for those that `shown` or a longer name spells out.

    Past `least` characters, only those that are likely to be needed are added, up to `most`.
    """
    covered = {piece for name in set(shown) for piece in _pieces(name)}
    ranks = {name: _rank(name, weight) for name, weight in _weights(sources).items() if name not in covered}
    chosen: dict[str, None] = {}
    used = 0
    for name in heapq.nlargest(_MOST_RANKED, ranks, key=ranks.__getitem__):
        if name in covered:
            continue
        pieces = _pieces(name)
        absorbed = [piece for piece in pieces if piece in chosen]
        used += len(name) + 1 - sum(map(len, absorbed)) - len(absorbed)
        if used > most or (used > least and ranks[name] < _LIKELY):
            break
        for piece in absorbed:
            del chosen[piece]
        chosen[name] = None
        covered |= pieces
    return " ".join(sorted(chosen))


def _weights(sources: Sequence[Source]) -> dict[str, float]:
    weights: dict[str, float] = defaultdict(float)
    for source in sources:
        weight = (_OWN if source.own else 1) / (1 + source.age / _MEMORY_CHARS)
        weight /= (1 + len(source.names) / _CROWD) ** 0.3
        for name in source.names:
            weights[name] += weight
    return weights


def _rank(name: str, weight: float) -> float:
    """A long name costs more to keep, and is also wanted less often."""
    return weight * (_NUMBERED if _DIGIT.search(name) else 1) / float(len(name) ** 1.5)


def _pieces(name: str) -> set[str]:
    """`a/b.c` spells out `a`, `a/b`, `b`, `b.c` and `c`."""
    pieces = {name}
    if "." in name or "/" in name:
        pieces.update(_JOINT.split(name))
        for joint in _JOINT.finditer(name):
            pieces.update((name[: joint.start()], name[joint.end() :]))
    return pieces
