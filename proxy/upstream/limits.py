"""Limits on calls to upstreams: how many are open, how many start in a minute, and how many are retries."""

import asyncio
import random
from collections.abc import Callable, Sequence
from typing import NamedTuple

from providers.util.lru import ENTRY_BYTES, Lru
from proxy.errors import Busy
from proxy.store.base import Add, Store, StoreError

_BACKGROUND_SHARE = 0.8  # our own calls leave the rest of each allowance to users
_TTL = 180
_RESERVE = 10.0
_MAX_BALANCE = 10  # as a multiple of the reserve
_MAX_TENANTS = 10_000


class ConcurrencyLimit:
    """A cap on one worker's open calls to one upstream, with a bounded wait for a free slot."""

    def __init__(self, name: str, size: int, max_wait: float) -> None:
        self.active = 0
        self._name, self._max_wait = name, max_wait
        self._slots = asyncio.Semaphore(size)

    async def acquire(self, *, background: bool) -> None:
        await (self._queue(background) if self._slots.locked() else self._slots.acquire())
        self.active += 1

    def release(self) -> None:
        self.active -= 1
        self._slots.release()

    async def _queue(self, background: bool) -> None:
        try:
            async with asyncio.timeout(self._max_wait):
                # Our own calls stay out of the queue, so that every waiting user goes first.
                while background and self._slots.locked():
                    await asyncio.sleep(0.05)
                await self._slots.acquire()
        except TimeoutError:
            message = f"prefixd has too many open calls to upstream {self._name}; see `upstream_max_active`."
            raise Busy(503, message, "upstream_busy") from None


class Allowance(NamedTuple):
    """One limit a minute, and the amount that a call takes from it."""

    setting: str
    key: str
    limit: int
    amount: int


class RateLimit:
    """Requests and tokens a minute, counted in the store so that replicas share them.

    The window slides: this minute's count, plus the share of the last minute's that is still inside it.
    """

    def __init__(self, store: Store, max_wait: float, clock: Callable[[], float]) -> None:
        self._store, self._max_wait, self._clock = store, max_wait, clock

    async def take(self, allowances: Sequence[Allowance], *, background: bool) -> float:
        """The seconds waited, or `Busy`. Without the store nothing is throttled."""
        waited = 0.0
        while True:
            try:
                wait, setting = await self._charge(allowances, _BACKGROUND_SHARE if background else 1.0)
            except StoreError:
                return waited
            if not wait:
                return waited
            if waited + wait > self._max_wait:
                raise Busy(429, f"prefixd's `{setting}` limit is reached.", setting, wait)
            wait += random.uniform(0, 0.05)
            await asyncio.sleep(wait)
            waited += wait

    async def _charge(self, allowances: Sequence[Allowance], share: float) -> tuple[float, str]:
        minute, second = divmod(self._clock(), 60)
        # A call larger than a whole allowance could never go, so it takes all of it instead.
        charges = [Add(f"{a.key}:{minute:.0f}", a.setting, min(a.amount, a.limit), _TTL) for a in allowances]
        earlier = [Add(f"{a.key}:{minute - 1:.0f}", a.setting, 0, _TTL) for a in allowances]
        totals = [int(total or 0) for total in await self._store.write(charges + earlier)]
        waits = []
        for a, charge, total, last in zip(allowances, charges, totals, totals[len(charges) :], strict=False):
            room = max(a.limit * share - charge.amount, 0)
            waits.append((_seconds_until_room(room, total - charge.amount, last, second), a.setting))
        if (longest := max(waits))[0]:
            await self._store.write([Add(c.key, c.field, -c.amount, _TTL) for c in charges])
        return longest


def _seconds_until_room(room: float, current: int, last: int, second: float) -> float:
    if current > room:
        return 60 - second + 60 * (1 - room / current)
    if last <= 0:
        return 0.0
    return max(0.0, 60 * (1 - (room - current) / last) - second)


class _Account:
    """Retries earned by requests, above a reserve that time refills."""

    def __init__(self, reserve: float, now: float) -> None:
        self.balance = self._reserve = reserve
        self._refilled = now

    def add(self, retries: float) -> None:
        self.balance = max(-self._reserve, min(self.balance + retries, _MAX_BALANCE * self._reserve))

    def refill(self, share: float, now: float) -> None:
        if self.balance < self._reserve:
            refill = (now - self._refilled) * share * self._reserve / _RESERVE
            self.balance = min(self.balance + refill, self._reserve)
        self._refilled = now


class RetryBudget:
    """Each request earns `share` of a retry, and each retry costs one, for its tenant and for the worker.

    A tenant may always spend what it earned. It may spend its reserve only while the worker's account,
    whose reserve is twice as large, has some left.
    """

    def __init__(self, share: float, clock: Callable[[], float]) -> None:
        self._share, self._clock = share, clock
        self._worker = _Account(2 * _RESERVE, clock())
        self._tenants: Lru[str, _Account] = Lru(_MAX_TENANTS * ENTRY_BYTES)

    def earn(self, tenant: str) -> None:
        self._worker.add(self._share)
        self._account(tenant).add(self._share)

    def spend(self, tenant: str) -> bool:
        own, now = self._account(tenant), self._clock()
        own.refill(self._share, now)
        self._worker.refill(self._share, now)
        if own.balance < _RESERVE + 1 and min(own.balance, self._worker.balance) < 1:
            return False
        own.add(-1)
        self._worker.add(-1)
        return True

    def _account(self, tenant: str) -> _Account:
        return self._tenants.get(tenant) or self._tenants.put(tenant, _Account(_RESERVE, self._clock()))
