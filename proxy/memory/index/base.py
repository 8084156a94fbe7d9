"""The interface to stored memories and their inverted index, which change together or not at all."""

import asyncio
from collections.abc import Awaitable, Mapping, Sequence
from typing import Protocol, TypeVar

from msgspec import Struct

from proxy.store.base import StoreError

T = TypeVar("T")

TIMEOUT = 10  # for administration and jobs; a request gives up on recall much sooner


class Row(Struct, frozen=True):
    """One memory as the index stores it."""

    revision: int
    document: str  # one line of ASCII
    tokens: Sequence[str]  # hex digests, under each of which the index lists this row


class Swap(Struct, frozen=True):
    """Create, replace or delete one row."""

    id: str
    old: Row | None
    new: Row | None


class MemoryIndex(Protocol):
    """Every method raises `StoreError` when the store fails."""

    async def swap(self, tenant: str, swaps: Sequence[Swap]) -> bool:
        """Apply all, or none if any row's revision is no longer the old one."""

    async def fetch(self, tenant: str, ids: Sequence[str]) -> list[str]:
        """The documents that exist, in any order."""

    async def page(self, tenant: str, before: str, count: int) -> list[str]:
        """The documents with the highest ids below `before`, in any order."""

    async def counts(self, tenant: str, tokens: Sequence[str]) -> list[int]: ...

    async def postings(self, tenant: str, quotas: Mapping[str, int]) -> list[list[str]]:
        """For each token, that many of the newest ids listed under it."""

    async def tenants(self) -> list[str]: ...

    async def size_outside_keys(self, tenant: str) -> int:
        """The bytes that a scan of the tenant's keys does not find."""

    async def erase(self, tenant: str) -> None: ...


async def in_time(work: Awaitable[T]) -> T:
    try:
        async with asyncio.timeout(TIMEOUT):
            return await work
    except TimeoutError:
        raise StoreError(f"the store gave no answer in {TIMEOUT} s") from None
