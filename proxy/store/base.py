"""The store interface: maps of bytes and capped logs under string keys, all with expiry.

A tenant's keys start with `tenant_prefix(tenant)`, so that its data can be listed and erased.
Keys that must change together share one `{tag}`, which Redis Cluster keeps on one node.
"""

from collections.abc import AsyncIterator, Sequence
from typing import Protocol

from msgspec import Struct


class StoreError(Exception):
    """The store is down, slow or full. Back ends raise nothing else."""


class Conflict(Exception):
    """An `Expect` did not hold, so nothing in its batch was written."""


class Put(Struct, frozen=True):
    """Set a field. With `keep`, the map holds only that many of its most recently put fields."""

    key: str
    field: str
    value: bytes
    ttl: float | None  # seconds from now, for the whole key; None never expires
    keep: int = 0


class Claim(Struct, frozen=True):
    """Set a field unless it is set, and yield the value that stands. Losing leaves the expiry alone."""

    key: str
    field: str
    value: bytes
    ttl: float | None


class Add(Struct, frozen=True):
    """Add to a counter, and yield its total. Counters read and yield as decimal digits."""

    key: str
    field: str
    amount: int
    ttl: float | None


class Append(Struct, frozen=True):
    """Add to a log that holds its newest `keep` values."""

    key: str
    value: bytes
    ttl: float | None
    keep: int


class Delete(Struct, frozen=True):
    """Remove a field, or without one the whole map or log."""

    key: str
    field: str | None = None


class Expect(Struct, frozen=True):
    """Refuse the batch unless the field has this value (None: is unset). Its keys must share a tag."""

    key: str
    field: str
    value: bytes | None


Change = Put | Claim | Add | Append | Delete | Expect


class Store(Protocol):
    async def read(self, keys: Sequence[str]) -> list[dict[str, bytes]]:
        """The map under each key, empty if there is none, in one round trip."""

    async def write(self, changes: Sequence[Change]) -> list[bytes | None]:
        """Apply changes in order, in one round trip, atomically among keys that share a tag."""

    async def tail(self, key: str, count: int) -> list[bytes]:
        """A log's newest values, newest first."""

    def scan(self, prefix: str) -> AsyncIterator[str]:
        """Every live key that starts so. For administration, never for a request."""

    async def durable(self) -> bool:
        """Whether a finished write outlives a restart of the store."""

    async def purge(self) -> None:
        """Remove what has been deleted from the store's files, where they are ours. It can take long."""

    async def close(self) -> None: ...


def tenant_prefix(tenant: str) -> str:
    """Tenant ids hold only letters, digits, `_`, `.` and `-`, so none is a prefix of another's keys."""
    return f"t:{tenant}:"
