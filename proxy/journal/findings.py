"""Stores opportunities by the hour, and the newest requests of each opportunity, cause and failure."""

import json
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator

from msgspec.json import encode
from msgspec.structs import asdict

from planners.diagnosis.findings import Location, Opportunity
from proxy.journal import keys
from proxy.journal.failures import failure_kind
from proxy.journal.opportunities import Example, Gain, Subject, Subjects, is_example
from proxy.journal.totals import failed, missed, prevented
from proxy.report import Report
from proxy.store.base import Add, Change, Put

KEPT_EXAMPLES = 50  # of one subject, each day


def cause_subject(reason: str, *, was_prevented: bool) -> Subject:
    return Subject(f"{'prevented' if was_prevented else 'cause'}:{reason}")


def failure_subject(kind: str) -> Subject:
    return Subject(f"failed:{kind}")


class Findings:
    """Adds up in process, so that the writes of a second are bounded however many calls it had."""

    def __init__(self, ttl: float) -> None:
        self._ttl, self._day = ttl, 0
        self._subjects: defaultdict[str, Subjects] = defaultdict(Subjects)
        self._gains: defaultdict[tuple[str, int, Subject], Gain] = defaultdict(Gain)
        self._examples: defaultdict[tuple[str, int, Subject], deque[Example]] = defaultdict(
            lambda: deque(maxlen=KEPT_EXAMPLES)
        )

    def note(self, report: Report) -> None:
        tenant, day = report.tenant, int(report.time) // keys.DAY
        if day > self._day:
            self._day = day
            self._subjects.clear()
        for subject, found in self._subjects[tenant].of(report) if report.opportunities else ():
            self._gains[tenant, int(report.time) // keys.HOUR * keys.HOUR, subject] += Gain.of(report, found)
            if is_example(found):
                self._examples[tenant, day, subject].append(Example.of(report, found))
        if not report.billed_late and ((is_miss := missed(report)) or prevented(report)):
            subject = cause_subject(
                report.reset if is_miss else report.received_reset, was_prevented=not is_miss
            )
            at = Location(report.broke_lane, report.broke_segment, report.broke_line)
            lost = Opportunity(subject.kind, "", report.lost_tokens or 0, report.miss_cost, at)
            self._examples[tenant, day, subject].append(Example.of(report, lost))
        elif not report.billed_late and failed(report):
            subject = failure_subject(failure_kind(report))
            self._examples[tenant, day, subject].append(Example.of(report, Opportunity(subject.kind)))

    def drain(self) -> Iterator[Change]:
        for (tenant, hour, subject), gain in self._gains.items():
            key, place = keys.opportunities(tenant, hour // keys.DAY), json.dumps([hour, *subject])
            yield from (Add(key, f"{name} {place}", n, self._ttl) for name, n in asdict(gain).items() if n)
        for (tenant, day, subject), examples in self._examples.items():
            key = keys.examples(tenant, day, subject)
            for example in examples:
                yield Put(
                    key, f"{example.conversation}/{example.plan}", encode(example), self._ttl, KEPT_EXAMPLES
                )
        self._gains.clear()
        self._examples.clear()


def read_gains(pages: Iterable[dict[str, bytes]], since: int) -> dict[Subject, Gain]:
    """Read back what `Findings.drain` added."""
    gains: defaultdict[Subject, Gain] = defaultdict(Gain)
    for page in pages:
        for field, amount in page.items():
            name, place = field.split(" ", 1)
            hour, *subject = json.loads(place)
            if hour >= since:
                gains[Subject(*subject)] += Gain(**{name: int(amount)})
    return gains
