"""How much of the store each tenant takes, and whether it may take more.

    t:TENANT:usage:1   `measured`: bytes at the last scan; `written`: bytes written since;
                       `fresh_until`: when the scan is old enough to repeat for a tenant at its quota
    quota:1:reached    tenant -> when it was last refused

A count of writes cannot see expiry, overwriting or erasure, so it is only an upper bound. As it nears
the quota, one replica scans the tenant's keys and starts the count again from what it finds.
"""

import asyncio
import logging
import math
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass

from providers.util.lru import Lru
from proxy.store.base import Add, Change, Delete, Put, StoreError, tenant_prefix
from proxy.store.errors import OverQuota
from proxy.store.guarded import GuardedStore
from proxy.store.lease import Lease
from proxy.store.tenants import is_credential_hash

log = logging.getLogger(__name__)

UNMETERED = ("journal:", "usage:")  # after the tenant's prefix; the journal has limits of its own
REACHED = "quota:1:reached"
DEFAULT_SHARE = 0.5  # of the store
_CHECKPOINT_SHARE = 0.9  # of a quota; the rest is for the edits of running conversations
_SYNC_SHARE = 0.01  # what a worker may write before it adds that to the shared count
_SCAN_SHARE = 0.25  # the most that is written between two scans
_SCAN_WAIT_SECONDS = 2
_FRESH_SECONDS, _FRESH_FOR_SCANS = 30, 20  # the longer counts, so that a slow scan stays rare
_CAPACITY_SECONDS = 60
_USAGE_SECONDS = 90 * 86400
_REACHED_SECONDS, _MOST_REACHED = 600, 100
_CACHE_BYTES = 4 << 20


@dataclass(slots=True)
class _Usage:
    """What this worker knows of one tenant."""

    shared: int = 0  # the shared count when it was last read
    unshared: int = 0  # written here since
    is_synced: bool = False
    is_answered: bool = False


class Quota:
    """`max_bytes` is None for a share of the store, and 0 for no quota."""

    def __init__(
        self,
        store: GuardedStore,
        max_bytes: int | None,
        on_refusal: Callable[[], None],
        clock: Callable[[], float],
    ) -> None:
        self._store, self._on_refusal, self._clock = store, on_refusal, clock
        self._max_bytes = max_bytes or 0
        self._max_bytes_until = -math.inf if max_bytes is None else math.inf
        self._usages: Lru[str, _Usage] = Lru(_CACHE_BYTES)
        self._scans: dict[str, tuple[asyncio.Task[None], float]] = {}
        self.other_sizes: list[Callable[[str], Awaitable[int]]] = []  # of what is not kept under keys

    async def max_bytes(self) -> int:
        if self._clock() > self._max_bytes_until:
            with suppress(StoreError):
                self._max_bytes = int(await self._store.capacity() * DEFAULT_SHARE)
                self._max_bytes_until = self._clock() + _CAPACITY_SECONDS
        return self._max_bytes

    def note_answer(self, tenant: str) -> None:
        """A provider has accepted this tenant's credential, so its count may be stored."""
        usage = self._usage(tenant)
        if not usage.is_answered:
            usage.is_answered, usage.is_synced = True, False

    async def charge(self, tenant: str, size: int) -> None:
        """Count bytes that are about to be written, or raise `OverQuota`."""
        if not (limit := await self.max_bytes()):
            return
        usage = self._usage(tenant)
        fits = usage.shared + usage.unshared + size <= limit
        if not (fits and usage.is_synced and usage.unshared < limit * _SYNC_SHARE):
            await self._require_room(tenant, size, limit)
        usage.unshared += size

    async def admit_checkpoint(self, tenant: str, size: int) -> None:
        """Raises `OverQuota` before the first piece of a checkpoint that would not fit."""
        if limit := await self.max_bytes():
            await self._require_room(tenant, size, limit * _CHECKPOINT_SHARE)
            await self._store.write([Delete(REACHED, tenant)])

    async def tenants_refused(self) -> list[str]:
        """Those refused lately by any replica, and neither admitted nor erased since."""
        (reached,) = await self._store.read([REACHED])
        return sorted(name for name, at in reached.items() if self._clock() - float(at) < _REACHED_SECONDS)

    async def close(self) -> None:
        scans = [scan for scan, _ in self._scans.values()]
        for scan in scans:
            scan.cancel()
        await asyncio.gather(*scans, return_exceptions=True)

    def _usage(self, tenant: str) -> _Usage:
        return self._usages.get(tenant) or self._usages.put(tenant, _Usage())

    async def _require_room(self, tenant: str, size: int, limit: float) -> None:
        for _ in range(2):  # a scan that was already running may have counted writes twice
            if size <= limit and await self._sync(tenant, limit - size) <= limit - size:
                return
        self._on_refusal()
        now = repr(self._clock()).encode()
        with suppress(StoreError):
            await self._store.write([Put(REACHED, tenant, now, _REACHED_SECONDS, _MOST_REACHED)])
        raise OverQuota(tenant, self._max_bytes)

    async def _sync(self, tenant: str, allowed: float) -> int:
        """Add this worker's writes to the shared count and return that, corrected if it is over `allowed`."""
        usage, key = self._usage(tenant), _usage_key(tenant)
        (fields,) = await self._store.read([key])
        usage.is_synced = True
        if not (fields or usage.is_answered) and is_credential_hash(tenant):
            return 0  # its key may be made up, and then nothing that it writes will stay
        measured, written = int(fields.get("measured", 0)), int(fields.get("written", 0))
        if usage.unshared or (usage.is_answered and not fields):
            unshared, usage.unshared = usage.unshared, 0
            written = int((await self._store.write([Add(key, "written", unshared, _USAGE_SECONDS)]))[0] or 0)
        usage.shared = measured + max(written, 0)
        is_over = usage.shared > allowed
        between_scans = min((allowed - measured) / 2, self._max_bytes * _SCAN_SHARE)
        is_stale = self._clock() > float(fields.get("fresh_until", 0))
        if written > max(between_scans, self._max_bytes * _SYNC_SHARE) or (is_over and is_stale):
            scan, deadline = self._start_scan(tenant)
            if is_over:
                await asyncio.wait([scan], timeout=max(deadline - asyncio.get_running_loop().time(), 0))
        return usage.shared

    def _start_scan(self, tenant: str) -> tuple[asyncio.Task[None], float]:
        """The scan in progress, and until when a write may wait for it."""
        if tenant not in self._scans:
            deadline = asyncio.get_running_loop().time() + _SCAN_WAIT_SECONDS
            self._scans[tenant] = asyncio.create_task(self._scan(tenant)), deadline
        return self._scans[tenant]

    async def _scan(self, tenant: str) -> None:
        try:
            async with Lease(self._store, f"{_usage_key(tenant)}:lease").hold() as won:
                if won:
                    self._usage(tenant).shared = await self._measure(tenant)
        except StoreError as error:
            log.warning("the size of tenant %s was not measured: %s", tenant, error)
        finally:
            del self._scans[tenant]

    async def _measure(self, tenant: str) -> int:
        """Returns the new shared count. What is written during the scan may be counted twice."""
        key, prefix, began = _usage_key(tenant), tenant_prefix(tenant), self._clock()
        (fields,) = await self._store.read([key])
        size = sum([await other_size(tenant) for other_size in self.other_sizes])
        async for page in self._store.size_pages(prefix):
            size += sum(held for name, held in page if not name.startswith(UNMETERED, len(prefix)))
        now = self._clock()
        fresh_until = now + max(_FRESH_SECONDS, (now - began) * _FRESH_FOR_SCANS)
        since, *_ = await self._store.write(
            [
                Add(key, "written", -int(fields.get("written", 0)), _USAGE_SECONDS),
                Put(key, "measured", b"%d" % size, _USAGE_SECONDS),
                Put(key, "fresh_until", repr(fresh_until).encode(), _USAGE_SECONDS),
            ]
        )
        return size + max(int(since or 0), 0)


def space_freed(tenant: str) -> list[Change]:
    """Write these after deleting a tenant's data, so that no replica refuses it on an earlier scan."""
    return [Delete(_usage_key(tenant), "fresh_until"), Delete(REACHED, tenant)]


def _usage_key(tenant: str) -> str:
    return f"{tenant_prefix(tenant)}usage:1"
