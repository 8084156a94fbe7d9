"""How likely an agent is to need each passage of its history again.

The weights began as a Poisson regression on the lines that recorded coding agents went on to quote or edit,
and were then adjusted by replaying those recordings. See docs/compaction.md.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence

from planners.compaction.digest.sources import Source, code_share, names_in
from planners.memory.terms import terms

_NAME_MEMORY, _EDIT_MEMORY = 4000, 30_000  # a mention or an edit this many characters back counts half
_WRITTEN_CHARS, _READ_CHARS = 2000, 200_000  # either ages a text as much
_NO_FOCUS = 0.05
_FEW_LINES = 3  # make a command or its acknowledgement, and no file
_EDITED_PROSE = 0.3  # prose in a file that is being edited counts as this much code
_TYPICAL_LINE = 60  # far longer lines are logs or minified code

# How much likelier a passage is to be needed if it is code, if its file was the first to be opened, and
# if the user's words name that file.
_CODE, _FIRST_FILE, _ASKED_FILE = 4.2, 2.0, 1.6
_OWN, _NOT_A_FILE = 0.2, 0.3  # its own text and other output, against a file that it has just read
# Exponents.
_OWN_AGEING, _OUTPUT_AGEING = 0.1, 0.75
_EDITED, _TEXT_FOCUS, _PASSAGE_FOCUS = 0.2, 0.35, 0.44


class Relevance:
    """What an agent has read is for its next edits, so it ages as the agent writes, and hardly before."""

    def __init__(self, sources: Sequence[Source], task: str) -> None:
        spread = Counter(name for source in sources for name in source.names)
        self._focus: dict[str, float] = defaultdict(float)
        for source in sources:
            for name in source.names if source.own else ():  # a name that turns up everywhere says little
                self._focus[name] += 1 / (1 + source.age / _NAME_MEMORY) / spread[name]
        edits, written = _count_edits(sources), 0
        of_file = _weigh_files(edits, task)
        self._is_edited = [any(map(edits.__getitem__, source.files)) for source in sources]
        read = {file for source in sources if _is_reading(source) for file in source.files}
        self._of_source: list[float] = []
        for source in sources:
            age = 1 + written / _WRITTEN_CHARS + source.age / _READ_CHARS
            focus = self._density(source.names, source.text) ** _TEXT_FOCUS
            file = max(map(of_file.__getitem__, source.files), default=1)
            kind = _OWN if source.own else 1 if source.files else _NOT_A_FILE
            ageing = age ** (_OWN_AGEING if source.own else _OUTPUT_AGEING)
            self._of_source.append(kind * focus * file / ageing)
            # A new file uses up nothing: the edits that tie it in are still to come.
            if _is_writing(source) and (not source.files or read.intersection(source.files)):
                written += len(source.text)

    def of(self, source: int, lines: list[str]) -> float:
        """For each character of these lines of a source."""
        text = "\n".join(lines)
        sprawl = max(len(text) / len(lines) / _TYPICAL_LINE, 1)
        focus = self._density(names_in(text), text) ** _PASSAGE_FOCUS
        code = max(code_share(lines), _EDITED_PROSE if self._is_edited[source] else 0)
        return float(self._of_source[source] * focus * _CODE**code / sprawl)

    def _density(self, names: Sequence[str], text: str) -> float:
        """Of the names that the agent has lately used."""
        return _NO_FOCUS + 100 * sum(filter(None, map(self._focus.get, names))) / (len(text) + 1)


def _count_edits(sources: Sequence[Source]) -> dict[str, float]:
    """For each file, in the order in which they were first opened. Older edits count less."""
    edits: dict[str, float] = {}
    for source in reversed(sources):
        recency = 1 / (1 + source.age / _EDIT_MEMORY) if source.files and _is_writing(source) else 0
        for file in source.files:
            edits[file] = edits.get(file, 0) + recency
    return edits


def _weigh_files(edits: dict[str, float], task: str) -> dict[str, float]:
    asked, weights = set(terms(task)), {}
    for rank, (file, edited) in enumerate(edits.items()):
        words = terms(file.rpartition(".")[0])
        named = len(asked.intersection(words)) / (len(words) or 1)
        weights[file] = _FIRST_FILE ** (1 / (1 + rank / 2)) * _ASKED_FILE**named * (1 + 4 * edited) ** _EDITED
    return weights


def _is_reading(source: Source) -> bool:
    return not source.own and source.text.count("\n") > _FEW_LINES


def _is_writing(source: Source) -> bool:
    return source.own and source.text.count("\n") > _FEW_LINES and bool(source.files or source.is_code)
