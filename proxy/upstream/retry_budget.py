"""A cap on retries, so that they do not multiply an outage, which one tenant cannot use up for the others."""

from collections.abc import Callable

from providers.util.lru import ENTRY_BYTES, Lru

_RESERVE = 10.0
_MAX_BALANCE = 10  # as a multiple of the reserve
_MAX_TENANTS = 10_000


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
