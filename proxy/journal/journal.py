"""Writes each call's report to the store, off the request's path."""

import asyncio
import time
from collections.abc import Callable, Iterator

from msgspec.json import encode
from msgspec.structs import replace

from providers.util.lru import Lru
from proxy.journal import keys
from proxy.journal.activity import Activities
from proxy.journal.findings import Findings
from proxy.journal.opportunities import Ranking
from proxy.journal.reader import Reader
from proxy.journal.sums import Sums
from proxy.journal.totals import Totals
from proxy.report import Report
from proxy.settings.journal import JournalSettings
from proxy.store.base import Change, Delete, Put, Store
from proxy.store.tenants import is_credential_hash
from proxy.store.write_behind import WriteBehind

FLUSH_SECONDS = 1.0
MAX_TENANTS = 1000
MAX_ACTIVITIES = 10_000
UNVERIFIED = "k-unverified"  # the tenant of failed calls whose keys may be made up
UNVERIFIED_KEPT = 4  # in each group a day
ANSWERED_CACHE_BYTES = 4 << 20
INDEXED_CACHE_BYTES = 1 << 20
MAX_NAME = 120
MAX_TEXT = 4000


class Journal:
    def __init__(
        self,
        settings: JournalSettings,
        store: Store,
        writer: WriteBehind,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self.reader = Reader(settings, store, clock)
        self.totals = Totals()  # of this process, since it started
        self.ranking = Ranking()  # likewise
        self._settings, self._store, self._writer = settings, store, writer
        self._ttl = settings.journal_days * keys.DAY
        self._sums = Sums(self._ttl)
        self._findings = Findings(self._ttl)
        self._activities = Activities(MAX_ACTIVITIES)
        self._callers: dict[str, float] = {}
        self._answered: Lru[str, bool] = Lru(ANSWERED_CACHE_BYTES)
        self._indexed: Lru[tuple[str, str, str, int], bool] = Lru(INDEXED_CACHE_BYTES)
        self._timer: asyncio.TimerHandle | None = None

    def record(self, report: Report) -> None:
        report = _storable(self._attributed(report))
        tenant, conversation, totals = report.tenant, report.conversation, Totals.of(report)
        self.totals += totals
        self._sums.note(report, totals)
        self.ranking.add(report)
        self._findings.note(report)
        self._callers[tenant] = report.time
        self._activities.note(report, totals)
        day, keep, ttl = int(report.time) // keys.DAY, self._settings.journal_turns, self._ttl
        if tenant == UNVERIFIED:
            keep = UNVERIFIED_KEPT
        turn = f"{conversation}/{report.plan}/{report.time}"
        self._writer.add(
            [
                Put(keys.turns(tenant, day, conversation or report.plan), turn, encode(report), ttl, keep),
                Put(keys.plans(tenant, day, report.plan), report.plan, conversation.encode(), ttl, keep),
                *self._index_sessions(report, day),
            ]
        )
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(FLUSH_SECONDS, self._queue_totals)

    async def erase_conversation(self, tenant: str, conversation: str) -> None:
        """Remove its turns and its place in the lists. The totals over time name no conversation."""
        await self.flush()
        self._activities.forget(tenant, conversation)
        self._indexed.discard_where(lambda key: key[:2] == (tenant, conversation))
        held = [
            keys.activity(tenant),
            *(keys.turns(tenant, day, conversation) for day in self.reader.days(1)),
            *[key async for key in self._store.scan(keys.all_examples(tenant))],
            *[key async for key in self._store.scan(keys.all_sessions(tenant))],
        ]
        doomed: list[Change] = []
        for key, fields in zip(held, await self._store.read(held), strict=True):
            doomed += [Delete(key, field) for field in fields if field.startswith(f"{conversation}/")]
        for report in await self.reader.turns(tenant, conversation):
            doomed.append(Delete(keys.plans(tenant, int(report.time) // keys.DAY, report.plan), report.plan))
        await self._store.write(doomed)

    async def flush(self) -> None:
        self._queue_totals()
        await self._writer.flush()

    async def close(self) -> None:
        await self.flush()

    def _attributed(self, report: Report) -> Report:
        """Anyone can invent a key, so one gets a journal of its own only once a provider has answered it."""
        if not is_credential_hash(report.tenant) or self._answered.get(report.tenant):
            return report
        if report.own or 200 <= report.status < 300:
            self._answered.put(report.tenant, True)
            return report
        return replace(report, tenant=UNVERIFIED, conversation="", identity="", sessions=())

    def _index_sessions(self, report: Report, day: int) -> Iterator[Put]:
        """Once a day for each of a conversation's ids."""
        for session in report.sessions if report.conversation else ():
            if not self._indexed.get(entry := (report.tenant, report.conversation, session, day)):
                self._indexed.put(entry, True)
                key, field = keys.sessions(report.tenant, day, session), f"{report.conversation}/{session}"
                yield Put(key, field, encode(report.time), self._ttl, self._settings.journal_turns)

    def _queue_totals(self) -> None:
        if self._timer is None:
            return
        self._timer.cancel()
        callers, self._callers, self._timer = self._callers, {}, None
        seen = [Put(keys.TENANTS, name, encode(at), self._ttl, MAX_TENANTS) for name, at in callers.items()]
        active = [
            Put(
                keys.activity(one.tenant),
                one.field,
                encode(one),
                self._ttl,
                self._settings.journal_conversations,
            )
            for one in self._activities.drain()
        ]
        self._writer.add([*seen, *active, *self._sums.drain(), *self._findings.drain()])


def _storable(report: Report) -> Report:
    """Bound the fields that can hold a client's or a provider's text."""
    return replace(
        report,
        model=_clip(report.model, MAX_NAME),
        identity=_clip(report.identity, MAX_NAME),
        compaction=_clip(report.compaction, MAX_TEXT),
        diff=_clip(report.diff, MAX_TEXT),
        changes=[replace(change, reason=_clip(change.reason, MAX_TEXT)) for change in report.changes],
    )


def _clip(text: str, limit: int) -> str:
    return text[:limit].encode(errors="backslashreplace").decode()
