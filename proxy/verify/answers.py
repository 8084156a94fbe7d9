"""The answers that have been paid for, in a JSON Lines file from which a run resumes."""

import os
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from providers.util import rawjson
from proxy.verify.actions import Action

VERSION = 1
_OPENING = b'{"version":%d,"key":' % VERSION


class BadAnswers(Exception):
    """Its message is for the user."""


class Cost(Struct, frozen=True):
    """What calls used, in tokens and in dollars."""

    tokens: int = 0  # input and output
    dollars: float = 0.0  # of the models that have a price

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(self.tokens + other.tokens, self.dollars + other.dollars)


class SavedAnswer(Struct, frozen=True, kw_only=True):
    """One answer of the model, kept so that a repeated run does not pay for it again."""

    version: int = VERSION
    key: str  # names the request, its upstream, and which of the three asks it was
    action: Action
    cost: Cost


class AnswerFile:
    """Each is appended as it arrives, so an interrupted run loses at most the call that was open."""

    def __init__(self, path: Path) -> None:
        self.path, self._known = path, dict[str, SavedAnswer]()
        try:
            lines = path.read_bytes().splitlines() if path.exists() else []
        except OSError as error:
            raise BadAnswers(f"cannot read {path}: {error.strerror}") from None
        for line in lines:
            if not _OPENING.startswith(line[: len(_OPENING)]):
                raise BadAnswers(
                    f"{path} is not a file of answers of this version; name another with --answers"
                )
            with suppress(ValueError):  # a line that was cut short
                answer = msgspec.convert(rawjson.loads(line), SavedAnswer)
                self._known[answer.key] = answer

    def get(self, key: str) -> SavedAnswer | None:
        return self._known.get(key)

    def add(self, answer: SavedAnswer) -> None:
        self._known[answer.key] = answer
        self._append(b"\n" + rawjson.dumps(msgspec.to_builtins(answer)))

    def check_writable(self) -> None:
        self._append(b"")

    def _append(self, line: bytes) -> None:
        try:
            with open(self.path, "ab", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                file.write(line if file.tell() else line.lstrip())
        except OSError as error:
            raise BadAnswers(f"cannot write {self.path}: {error.strerror}") from None
