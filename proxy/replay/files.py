"""The files that a replay is pointed at: which there are, in what order, and who wrote each."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from providers.logs import LOGS
from providers.logs.log import Log
from proxy.replay.lines import BadInput, Line, parse_object
from proxy.replay.shapes import is_recorded

SUFFIXES = (".jsonl", ".jsonl.gz", ".jsonl.zst")
_LINES_TO_TELL = 50


class File(NamedTuple):
    path: str
    size: int = 0
    written: float = 0.0

    @property
    def name(self) -> str:
        return "standard input" if self.path == "-" else Path(self.path).name


class Contents(NamedTuple):
    lines: Iterator[Line]
    log: type[Log] | None  # the kind, if an agent wrote it
    is_recording: bool = False


def usual_folders(log: type[Log]) -> list[str]:
    folders = [os.path.expanduser(folder) for folder in log.folders(os.environ)]
    if not (found := [folder for folder in folders if os.path.isdir(folder)]):
        raise BadInput(f"found no logs of {log.agent} in {' or '.join(folders)}; name their folder instead")
    return found


def find_files(paths: Sequence[str]) -> list[File]:
    """The newest first. The files in a folder that is named after a session come right after it."""
    files: dict[str, File] = {}
    for path in paths:
        if not os.path.isdir(path):
            found = [path]
        elif not (
            found := [str(each) for each in Path(path).rglob("*") if each.name.lower().endswith(SUFFIXES)]
        ):
            raise BadInput(f"{path}: holds no file whose name ends in {' or '.join(SUFFIXES)}")
        files |= {os.path.realpath(each): _described(each) for each in found}
    sessions = {Path(file.path.rpartition(".jsonl")[0] or file.path): file for file in files.values()}

    def order(file: File) -> tuple[float, str, bool, str]:
        session = next((sessions[each] for each in Path(file.path).parents if each in sessions), file)
        return -session.written, session.path, session is not file, file.path

    return sorted(files.values(), key=order)


def identify(lines: Iterator[Line]) -> Contents:
    """By the first line that only one kind of file can have."""
    seen: list[Line] = []
    for line in islice(lines, _LINES_TO_TELL):
        seen.append(line)
        with suppress(ValueError, RecursionError):
            entry = parse_object(line.text)
            if is_recorded(entry):
                return Contents(chain(seen, lines), None, is_recording=True)
            if log := next((log for log in LOGS if log.writes(entry)), None):
                return Contents(chain(seen, lines), log)
    return Contents(chain(seen, lines), None)


def _described(path: str) -> File:
    """Why a file cannot be read is said when it is opened."""
    with suppress(OSError):
        status = os.stat(path)
        return File(path, status.st_size, status.st_mtime)
    return File(path)
