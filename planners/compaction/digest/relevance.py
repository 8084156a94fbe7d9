"""How much each earlier text has to do with what the agent is working on now.

The weights were fitted to what recorded coding agents went on to quote. They are not sensitive.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from planners.compaction.digest.sources import Source, names_in

# A mention this many characters back counts half.
_NAME_MEMORY, _FILE_MEMORY = 4000, 8000
_TYPICAL_CHARS = 4000
_OWN = 1.4  # an agent returns to what it wrote more often than to what it read
_FILE = re.compile(r"[\w-]\.[a-z]{1,5}$")


def relevance(sources: Sequence[Source]) -> list[float]:
    """High for a long text, from a file in play, that is dense with the names the agent has lately used."""
    files = [_files(source) for source in sources]
    spread = Counter(name for source in sources for name in source.names)
    focus: dict[str, float] = defaultdict(float)
    in_play: dict[str, float] = defaultdict(float)
    for source, touched in zip(sources, files, strict=True):
        if source.own:
            for name in source.names:  # a name that turns up everywhere says little
                focus[name] += 1 / (1 + source.age / _NAME_MEMORY) / spread[name]
            for file in touched:
                in_play[file] += 1 / (1 + source.age / _FILE_MEMORY)
    scores = []
    for source, touched in zip(sources, files, strict=True):
        length = len(source.text) + 1
        density = 100 * sum(filter(None, map(focus.get, source.names))) / length
        play = max((in_play[file] for file in touched), default=0)
        score = (0.05 + density) ** 1.5 * (0.1 + play) ** 0.45 * (length / _TYPICAL_CHARS) ** 0.4
        scores.append(score * (_OWN if source.own else 1))
    return scores


def _files(source: Source) -> list[str]:
    return [name.rpartition("/")[2] for name in names_in(source.label) if _FILE.search(name)]
