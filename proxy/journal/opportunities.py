"""What calls could still have saved, added up by remedy, template and model, with example requests."""

from collections import defaultdict, deque
from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct

from planners.diagnosis.findings import Location, Opportunity
from proxy.journal.totals import nanos
from proxy.report import Report

MOST_SUBJECTS = 20  # of one kind; any further templates and models are counted together
OTHER = "(other)"
SHOWN_EXAMPLES = 3


class Subject(NamedTuple):
    """What one entry of a ranking is about."""

    kind: str
    template: str = ""
    model: str = ""

    def fits(self, *wanted: str | None) -> bool:
        """Field by field, where None stands for any value."""
        return all(asked in (None, own) for asked, own in zip(wanted, self, strict=True))


class Gain(Struct, frozen=True, gc=False):
    """A sum over the calls that had one opportunity. Money is in nanodollars."""

    calls: int = 0
    priced: int = 0
    tokens: int = 0
    saving: int = 0
    cost: int = 0

    @classmethod
    def of(cls, report: Report, found: Opportunity) -> "Gain":
        return cls(1, int(found.saving is not None), found.tokens, nanos(found.saving), nanos(report.cost))

    def __add__(self, other: "Gain") -> "Gain":
        return Gain(*(getattr(self, name) + getattr(other, name) for name in self.__struct_fields__))


class Example(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Enough of a call to list it without reading its report."""

    plan: str
    time: float
    tenant: str
    conversation: str = ""
    upstream: str = ""
    model: str = ""
    status: int = 200
    reset: str = "none"
    changed_settings: tuple[str, ...] = ()
    cost: float | None = None
    template: str = ""
    tokens: int = 0
    saving: float | None = None
    at: Location = Location()

    @classmethod
    def of(cls, report: Report, found: Opportunity) -> "Example":
        names = ("plan", "time", "tenant", "conversation", "upstream", "model", "status", "reset", "cost")
        own = {name: getattr(report, name) for name in (*names, "changed_settings")}
        return cls(**own, template=found.template, tokens=found.tokens, saving=found.saving, at=found.at)


class Entry(NamedTuple):
    """One line of a ranking."""

    subject: Subject
    gain: Gain
    examples: list[Example]  # the newest first
    tenant: str = ""


class Subjects:
    """Bounds the number of subjects, since clients choose their templates and models."""

    def __init__(self) -> None:
        self._seen: defaultdict[str, set[Subject]] = defaultdict(set)

    def of(self, report: Report) -> Iterator[tuple[Subject, Opportunity]]:
        for found in report.opportunities:
            subject, seen = Subject(found.kind, found.template, report.model), self._seen[found.kind]
            if len(seen) < MOST_SUBJECTS:
                seen.add(subject)
            yield subject if subject in seen else Subject(found.kind, OTHER, OTHER), found


class Ranking:
    """The opportunities of some calls, in memory."""

    def __init__(self) -> None:
        self._subjects = Subjects()
        self._gains: defaultdict[Subject, Gain] = defaultdict(Gain)
        self._examples: defaultdict[Subject, deque[Example]] = defaultdict(
            lambda: deque(maxlen=SHOWN_EXAMPLES)
        )

    def add(self, report: Report) -> None:
        for subject, found in self._subjects.of(report):
            self._gains[subject] += Gain.of(report, found)
            if is_example(found):
                self._examples[subject].appendleft(Example.of(report, found))

    def entries(self) -> list[Entry]:
        return rank(
            [Entry(subject, gain, [*self._examples[subject]]) for subject, gain in self._gains.items()]
        )


def is_example(found: Opportunity) -> bool:
    """Not a call on which the remedy would only have paid for a write."""
    return found.saving is None or found.saving >= 0


def rank(entries: list[Entry]) -> list[Entry]:
    """The most valuable first. One whose writes would cost more than its reads save is no opportunity."""
    kept = (entry for entry in entries if entry.gain.saving >= 0)
    return sorted(kept, key=lambda e: (e.gain.saving, e.gain.tokens, e.gain.calls), reverse=True)
