"""The server's store: it holds each tenant to its quota, and knows when writes are being refused."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Literal

from proxy.store.base import Append, Change, Claim, Put
from proxy.store.encoding import weight
from proxy.store.errors import Refused
from proxy.store.guarded import Backend, GuardedStore
from proxy.store.quota import UNMETERED, Quota

log = logging.getLogger(__name__)

RefusalReason = Literal["full", "quota"]
_REFUSING_SECONDS = 300
_ALIKE = 0.9  # pieces of archives differ a little in size
_LEASE_BYTES, _LEASE_SECONDS = 64, 3600


class MeteredStore(GuardedStore):
    def __init__(
        self,
        backend: Backend,
        timeout: float,
        tenant_max_bytes: int | None,
        on_error: Callable[[str], None],
        on_refusal: Callable[[RefusalReason], None],
        clock: Callable[[], float],
    ) -> None:
        super().__init__(backend, timeout, on_error)
        self.quota = Quota(self, tenant_max_bytes, lambda: on_refusal("quota"), clock)
        self._on_refusal, self._clock = on_refusal, clock
        self._refused_bytes, self._refusing_until = 0, 0.0

    @property
    def is_refusing_writes(self) -> bool:
        """A store that is nearly full still takes small writes, so only a large one ends this early."""
        return self._clock() < self._refusing_until

    async def write(self, changes: Sequence[Change]) -> list[bytes | None]:
        sizes: Counter[str] = Counter()
        for change in changes:
            if tenant := charged_tenant(change):
                sizes[tenant] += weight(change)
        for tenant, size in sizes.items():
            await self.quota.charge(tenant, size)
        try:
            results = await super().write(changes)
        except Refused as refusal:
            self._note_refusal(refusal, _value_bytes(changes))
            raise
        if self._refusing_until and _value_bytes(changes) >= self._refused_bytes * _ALIKE:
            self._refusing_until = 0
        return results

    async def close(self) -> None:
        await self.quota.close()
        await super().close()

    def _note_refusal(self, refusal: Refused, size: int) -> None:
        if not self.is_refusing_writes:
            log.warning("the store refuses writes: %s", refusal)
            self._refused_bytes = 1
        self._refused_bytes = max(self._refused_bytes, size)
        self._refusing_until = self._clock() + _REFUSING_SECONDS
        self._on_refusal("full")


def charged_tenant(change: Change) -> str | None:
    """Whose quota a change counts against. Counters and leases are free, so that limits and locks go on."""
    if not (isinstance(change, (Put, Claim, Append)) and change.key.startswith("t:")):
        return None
    tenant, _, name = change.key[2:].partition(":")
    is_lease = len(change.value) <= _LEASE_BYTES and change.ttl is not None and change.ttl <= _LEASE_SECONDS
    return None if is_lease or name.startswith(UNMETERED) else tenant


def _value_bytes(changes: Sequence[Change]) -> int:
    return sum(len(change.value) for change in changes if isinstance(change, (Put, Claim, Append)))
