"""Reads the journal back. A tenant of None stands for all of them."""

from collections.abc import Callable, Iterable, Sequence

from msgspec.json import Decoder

from proxy.journal import keys, sums
from proxy.journal.activity import Activity
from proxy.journal.findings import read_gains
from proxy.journal.opportunities import SHOWN_EXAMPLES, Entry, Example, Subject, rank
from proxy.journal.totals import Totals
from proxy.report import Report
from proxy.settings.journal import JournalSettings
from proxy.store.base import Store

LISTED_TENANTS = 50  # a list over all tenants draws on this many, the most recently active

_reports = Decoder(Report)
_activities = Decoder(Activity)
_examples = Decoder(Example)


class Reader:
    def __init__(self, settings: JournalSettings, store: Store, clock: Callable[[], float]) -> None:
        self.clock = clock
        self.retention = settings.journal_days * keys.DAY
        self._store = store

    def days(self, spare: int = 0) -> range:
        """The days on record. A day's keys can outlast them by a day, which `spare` covers."""
        now = int(self.clock())
        return range((now - self.retention) // keys.DAY - spare, now // keys.DAY + 1)

    async def tenants(self, tenant: str | None = None) -> list[str]:
        """The most recently active first."""
        if tenant is not None:
            return [tenant]
        [seen] = await self._store.read([keys.TENANTS])
        return sorted(seen, key=lambda name: float(seen[name]), reverse=True)

    async def sums(self, tenant: str | None, step: int, since: int) -> dict[sums.Cell, Totals]:
        page = keys.PAGES[step]
        starts = range(since // page * page, int(self.clock()) + 1, page)
        pages = await self._store.read([keys.sums(tenant, step, start) for start in starts])
        return {cell: totals for cell, totals in sums.cells(pages).items() if cell.time >= since}

    async def activities(self, tenant: str | None) -> list[Activity]:
        """The newest first."""
        names = (await self.tenants(tenant))[:LISTED_TENANTS]
        pages = await self._store.read([keys.activity(name) for name in names])
        found = (_activities.decode(value) for page in pages for value in page.values())
        oldest = self.clock() - self.retention
        return sorted((one for one in found if one.time >= oldest), key=lambda one: one.time, reverse=True)

    def start_of(self, hours: int) -> int:
        """Of a period of whole hours, besides the one that is running."""
        return (int(self.clock()) - min(hours * keys.HOUR, self.retention)) // keys.HOUR * keys.HOUR

    async def gains(self, tenant: str | None, since: int) -> list[Entry]:
        """Every subject's sum, without examples and in no order."""
        entries = []
        for name in (await self.tenants(tenant))[:LISTED_TENANTS]:
            pages = await self._store.read([keys.opportunities(name, day) for day in self._days_from(since)])
            entries += [Entry(subject, gain, [], name) for subject, gain in read_gains(pages, since).items()]
        return entries

    async def ranked(self, gains: list[Entry], since: int, limit: int) -> list[Entry]:
        return [
            entry._replace(
                examples=await self.examples([(entry.tenant, entry.subject)], since, SHOWN_EXAMPLES)
            )
            for entry in rank(gains)[:limit]
        ]

    async def examples(
        self, subjects: Sequence[tuple[str, Subject]], since: int, limit: int | None = None
    ) -> list[Example]:
        """Of these tenants' subjects, the newest first."""
        found: list[Example] = []
        for day in reversed(self._days_from(since)):
            if subjects and (limit is None or len(found) < limit):
                pages = await self._store.read(
                    [keys.examples(name, day, subject) for name, subject in subjects]
                )
                found += (_examples.decode(value) for page in pages for value in page.values())
        return sorted(
            (one for one in found if one.time >= since), key=lambda one: (one.time, one.plan), reverse=True
        )[:limit]

    async def turns(self, tenant: str | None, conversation: str) -> list[Report]:
        """A conversation's calls, the oldest first."""
        for name in await self.tenants(tenant):
            if found := await self._reports(name, conversation, f"{conversation}/"):
                return found
        return []

    async def plan(self, tenant: str | None, plan: str, time: float | None = None) -> Report | None:
        """Our own calls on a plan's behalf can carry its id. Without a `time`, the client's call is meant."""
        for name in await self.tenants(tenant):
            pages = await self._store.read([keys.plans(name, day, plan) for day in self.days()])
            for conversation in (page[plan].decode() for page in pages if plan in page):
                found = await self._reports(name, conversation or plan, f"{conversation}/{plan}/")
                return min(found, key=lambda report: (report.time != time, report.own), default=None)
        return None

    async def session(self, tenant: str | None, session: str) -> list[tuple[str, str]]:
        """The tenant and the id of each conversation with this digest of a session, the newest first."""
        times: dict[tuple[str, str], float] = {}
        for name in await self.tenants(tenant):
            for page in await self._store.read([keys.sessions(name, day, session) for day in self.days()]):
                for field, time in page.items():
                    if field.endswith(f"/{session}"):
                        times[name, field.partition("/")[0]] = float(time)
        return sorted(times, key=times.__getitem__, reverse=True)

    async def last_miss(self, tenant: str | None) -> Report | None:
        """The newest miss other than a first request; failing that, the newest call."""
        activities = [one for one in await self.activities(tenant) if not one.own]
        misses = sorted((one for one in activities if one.miss_plan), key=lambda one: -one.miss_time)
        return await self._first_kept((one.tenant, one.miss_plan) for one in misses) or (
            await self._first_kept((one.tenant, one.plan) for one in activities)
        )

    def _days_from(self, since: int) -> range:
        return range(since // keys.DAY, int(self.clock()) // keys.DAY + 1)

    async def _first_kept(self, plans: Iterable[tuple[str, str]]) -> Report | None:
        for tenant, plan in plans:
            if report := await self.plan(tenant, plan):
                return report
        return None

    async def _reports(self, tenant: str, group: str, prefix: str) -> list[Report]:
        pages = await self._store.read([keys.turns(tenant, day, group) for day in self.days()])
        found = (
            _reports.decode(value)
            for page in pages
            for field, value in page.items()
            if field.startswith(prefix)
        )
        oldest = self.clock() - self.retention
        return sorted((one for one in found if one.time >= oldest), key=lambda one: (one.time, one.plan))
