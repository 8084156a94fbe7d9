"""A durable memory, and the edits that can be made to it."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import force_setattr, replace

MemoryType = Literal["user", "project", "reference", "feedback"]
Status = Literal["active", "superseded"]

GLOBAL = ""  # the project of a memory that all of a tenant's requests may see
MAX_TEXT = 20_000
MAX_LABEL = 256
MAX_TAGS = 16
ID = re.compile(r"[A-Za-z0-9_-]{1,48}")


class Fact(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What a memory says. A field with a mistyped name is refused: a lost `project` would make it global."""

    title: str
    body: str
    type: MemoryType = "project"
    tags: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        force_setattr(self, "title", " ".join(self.title.split()))
        force_setattr(self, "body", self.body.strip())
        force_setattr(self, "tags", tuple(dict.fromkeys(filter(None, map(str.strip, self.tags)))))
        _check_length("title", self.title, MAX_LABEL)
        _check_length("body", self.body, MAX_TEXT)
        if len(self.tags) > MAX_TAGS:
            raise ValueError(f"a memory has at most {MAX_TAGS} tags")
        for tag in self.tags:
            _check_length("tag", tag, MAX_LABEL)


class Section(Struct, frozen=True, forbid_unknown_fields=True):
    """Text that a merge appended."""

    text: str
    added: float = 0

    def __post_init__(self) -> None:
        force_setattr(self, "text", self.text.strip())
        _check_length("section", self.text, MAX_TEXT)


class MemoryEntry(Fact, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A stored memory."""

    id: str
    project: str = GLOBAL
    source: str = "import"
    conversations: tuple[str, ...] = ()  # all that its text came from, so that erasing one finds it
    sections: tuple[Section, ...] = ()
    status: Status = "active"
    superseded_by: tuple[str, ...] = ()
    supersedes: tuple[str, ...] = ()
    created: float = 0
    updated: float = 0
    revision: int = 1

    def __post_init__(self) -> None:
        Fact.__post_init__(self)
        force_setattr(self, "project", project_name(self.project))
        if not all(map(ID.fullmatch, (self.id, *self.supersedes, *self.superseded_by))):
            raise ValueError("an id is 1 to 48 letters, digits, `_` and `-`")
        if not 0 < self.revision < 2**31:
            raise ValueError("a revision is a positive 32-bit number")
        if not all(0 <= at < 2**37 for at in (self.created, self.updated, *(s.added for s in self.sections))):
            raise ValueError("a time is in seconds since 1970")
        if len(self.project) > MAX_LABEL:
            raise ValueError(f"a project's name has at most {MAX_LABEL} characters")
        _check_length("source", self.source, MAX_LABEL)
        _check_length("body with its sections", self.text, MAX_TEXT)

    @property
    def active(self) -> bool:
        return self.status == "active"

    @property
    def text(self) -> str:
        return "\n\n".join([self.body, *(f"Update: {section.text}" for section in self.sections)])

    def ends_with(self, text: str) -> bool:
        """Whether this is its latest statement, but for case and spacing."""
        return fold_text(text) == fold_text(self.sections[-1].text if self.sections else self.body)

    def with_section(self, text: str, conversations: Sequence[str], now: float) -> "MemoryEntry":
        return replace(
            self,
            sections=(*self.sections, Section(text, now)),
            conversations=tuple(dict.fromkeys((*self.conversations, *conversations))),
            updated=now,
            revision=self.revision + 1,
        )

    def with_successors(self, successors: Sequence[str], now: float) -> "MemoryEntry":
        """With no successors, the memory is active again."""
        return replace(
            self,
            status="superseded" if successors else "active",
            superseded_by=tuple(successors),
            updated=now,
            revision=self.revision + 1,
        )


def project_name(typed: str) -> str:
    return unicodedata.normalize("NFC", typed.strip())


def fold_text(text: str) -> str:
    return " ".join(text.casefold().split())


def _check_length(name: str, text: str, limit: int) -> None:
    if not 0 < len(text) <= limit:
        raise ValueError(f"a {name} has 1 to {limit:,} characters, not {len(text):,}")
