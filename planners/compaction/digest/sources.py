"""The texts of a history that a digest may quote, newest first, and bounded in amount."""

import re
from collections.abc import Iterator, Sequence

from msgspec import Struct

from planners.compaction.arguments import named_values, render_arguments
from planners.compaction.tool_output import is_spoken
from providers.content import Message, Part

_TEXT_CHARS = 60_000  # of a longer text only the ends are read, which also keeps each regex call short
_ALL_CHARS = 600_000
_MOST_SOURCES = 3000
_LABEL_CHARS = 110
_COLOUR = re.compile(r"\x1b\[[\d;]{0,40}[mK]")
_WORD = re.compile(r"(?<![\\<])(?:https?://|/)?\w[\w./@-]{3,160}")
# What sets a path, a symbol or an id apart from a word of prose.
_TECHNICAL = re.compile(r"[_./]\w|[a-z][A-Z]|[A-Z]{2}[a-z]|[A-Za-z]-?\d|\d[A-Za-z]|\d{5}")
_CODE_ENDINGS = tuple(";{}(),:")
_CODE_SHARE = 0.25
_FILE = re.compile(r"[\w-]\.[a-z]{1,5}$")
_NAMES_FILES = re.compile(r"path|file|command|cmd|^$", re.IGNORECASE)  # of an argument's name
_PATCHED = re.compile(r"^(?:\*\*\* \w+ File:|\+\+\+) (.{1,200})", re.MULTILINE)
_COMMAND_CHARS = 600


class Source(Struct, frozen=True, gc=False):
    index: int  # of its message
    own: bool  # the agent wrote it; otherwise it is a tool's output
    label: str  # the call or command that it is, or that it answers; empty for prose
    text: str
    age: int  # characters between it and the end of the history
    names: tuple[str, ...]
    files: tuple[str, ...]  # that its call or command names, without their folders
    is_code: bool


def read_sources(history: Sequence[Message], start: int, end: int, outputs: frozenset[int]) -> list[Source]:
    """The newest texts from `start` on: a bounded share of the tail after `end`, and of the middle."""
    sources: list[Source] = []
    technical: dict[str, str] = {}
    labels: dict[int, tuple[str, tuple[str, ...]]] = {}  # each cause's label and files
    age = 0
    for first, last, chars in ((end, len(history), _ALL_CHARS // 4), (start, end, _ALL_CHARS)):
        most_age, most_sources = age + chars, len(sources) + _MOST_SOURCES
        for index, part in _quotable(history, first, last, outputs):
            if age > most_age or len(sources) > most_sources:
                break
            own = history[index].role == "assistant" and part.kind in ("text", "call")
            text = readable(part)
            cause = part if own else find_cause(history, index, part)
            if cause and id(cause) not in labels:
                labels[id(cause)] = _label(cause, text if own else readable(cause)), _files(cause)
            label, files = labels[id(cause)] if cause else (one_line(part.name, _LABEL_CHARS), ())
            is_code = code_share(text.split("\n")) > _CODE_SHARE
            sources.append(Source(index, own, label, text, age, _names(text, technical), files, is_code))
            age += len(text)
    return sources


def names_in(text: str) -> tuple[str, ...]:
    """The paths, symbols and ids in a text, each once."""
    return _names(text, {})


def code_share(lines: list[str]) -> float:
    return sum([line.endswith(_CODE_ENDINGS) or " = " in line for line in lines]) / len(lines)


def one_line(text: str, chars: int) -> str:
    line = " ".join(text[: chars * 4].split())
    return line if len(line) <= chars else f"{line[:chars]}…"


def _names(text: str, technical: dict[str, str]) -> tuple[str, ...]:
    words = dict.fromkeys(_WORD.findall(text))
    for word in words.keys() - technical.keys():
        technical[word] = word.rstrip("./-") if _TECHNICAL.search(word) else ""
    return tuple(dict.fromkeys(filter(None, map(technical.__getitem__, words))))


def _quotable(
    history: Sequence[Message], start: int, end: int, outputs: frozenset[int]
) -> Iterator[tuple[int, Part]]:
    for index in range(end - 1, start - 1, -1):
        prose = history[index].role == "assistant" or index in outputs
        for part in reversed(history[index].parts):
            is_output = part.kind in ("result", "document") or (part.kind == "text" and not is_spoken(part))
            if part.kind == "call" or (part.text and (is_output or (prose and part.kind == "text"))):
                yield index, part


def readable(part: Part) -> str:
    """Output loses its colours. Arguments are given as their values, so that code has its lines again."""
    text = part.text
    if len(text) > _TEXT_CHARS:
        text = f"{text[: _TEXT_CHARS // 2]}\n…\n{text[-_TEXT_CHARS // 2 :]}"
    return render_arguments(text) if part.kind == "call" else _COLOUR.sub("", text)


def _label(part: Part, text: str) -> str:
    if part.kind == "call":
        return one_line(f"{part.name[:64]} {text[: _LABEL_CHARS * 4]}", _LABEL_CHARS)
    return one_line(_fenced_command(text), _LABEL_CHARS)


def _fenced_command(reply: str) -> str:
    fenced = reply.rsplit("```", 2)
    return fenced[1].partition("\n")[2] if len(fenced) > 2 else ""


def _files(cause: Part) -> tuple[str, ...]:
    """Those in a path argument, on the first line of a command, or at the head of a patch."""
    text = cause.text[:_TEXT_CHARS]
    places = []
    for name, value in named_values(text) if cause.kind == "call" else [("", _fenced_command(text))]:
        places += _PATCHED.findall(value)
        if _NAMES_FILES.search(name):
            places.append(value[:_COMMAND_CHARS].partition("\n")[0])
    paths = filter(_FILE.search, names_in("\n".join(places)))
    return tuple(dict.fromkeys(path.rpartition("/")[2] for path in paths))


def find_cause(history: Sequence[Message], index: int, output: Part) -> Part | None:
    """The nearest call with this result's id or, without function calling, the reply before."""
    if output.kind == "document" and not output.ref:
        return None
    kind = "text" if output.kind == "text" else "call"
    for earlier in range(index - (kind == "text"), max(index - 65, -1), -1):
        for part in history[earlier].parts[-64:]:
            if part.kind == kind and part.ref == output.ref:
                return part
    return None
