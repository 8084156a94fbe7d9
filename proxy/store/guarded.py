"""A store whose failures are quick: every call has a time limit, and one that keeps failing is rested."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Protocol, TypeVar

from proxy.store.base import Change, Conflict, Delete, Store, StoreError
from proxy.store.breaker import Breaker, within
from proxy.store.encoding import weight
from proxy.store.errors import Refused, Resting

T = TypeVar("T")

# Each of these adds one more `timeout` to a call's limit.
_BYTES_PER_TIMEOUT = 2 << 20
_ITEMS_PER_TIMEOUT = 250


class Backend(Store, Protocol):
    def scan_pages(self, prefix: str) -> AsyncIterator[list[str]]:
        """`scan`, with a bounded amount of work for each page. Pages may be empty."""

    def size_pages(self, prefix: str) -> AsyncIterator[list[tuple[str, int]]]:
        """The same, with the bytes that each key holds. In rare cases a key comes twice."""

    async def capacity(self) -> int:
        """The bytes that the store can hold, or 0 if it does not say."""


class GuardedStore:
    """Reads and writes rest apart, because a locked file or a replica still answers reads."""

    def __init__(self, backend: Backend, timeout: float, on_error: Callable[[str], None]) -> None:
        self.backend, self._timeout, self._on_error = backend, timeout, on_error
        self._reads = Breaker("reads", lambda: self._limited(backend.read(["probe"])))
        self._writes = Breaker("writes", lambda: self._limited(backend.write([Delete("probe")])))

    @property
    def healthy(self) -> bool:
        return not (self._reads.open or self._writes.open)

    async def read(self, keys: Sequence[str]) -> list[dict[str, bytes]]:
        scale = 1 + len(keys) / _ITEMS_PER_TIMEOUT
        return await self._call("read", self._reads, lambda: self.backend.read(keys), scale)

    async def write(self, changes: Sequence[Change]) -> list[bytes | None]:
        if not changes:
            return []
        scale = 1 + len(changes) / _ITEMS_PER_TIMEOUT + sum(map(weight, changes)) / _BYTES_PER_TIMEOUT
        return await self._call("write", self._writes, lambda: self.backend.write(changes), scale)

    async def tail(self, key: str, count: int) -> list[bytes]:
        scale = 1 + min(count / _ITEMS_PER_TIMEOUT, 10)
        return await self._call("tail", self._reads, lambda: self.backend.tail(key, count), scale)

    async def scan(self, prefix: str) -> AsyncIterator[str]:
        async for page in self._guard_pages(self.backend.scan_pages(prefix)):
            for key in page:
                yield key

    def size_pages(self, prefix: str) -> AsyncIterator[list[tuple[str, int]]]:
        return self._guard_pages(self.backend.size_pages(prefix))

    async def capacity(self) -> int:
        return await self._call("capacity", self._reads, self.backend.capacity, 2)

    async def purge(self) -> None:
        await self.backend.purge()  # no time limit, since it grows with the store

    async def durable(self) -> bool:
        return await self._call("durable", self._reads, self.backend.durable, 2)

    async def close(self) -> None:
        self._reads.stop()
        self._writes.stop()
        with suppress(StoreError):
            await self._limited(self.backend.close(), 5)

    async def _guard_pages(self, pages: AsyncIterator[list[T]]) -> AsyncIterator[list[T]]:
        while (page := await self._call("scan", self._reads, lambda: anext(pages, None), 5)) is not None:
            yield page

    async def _call(
        self, operation: str, breaker: Breaker, work: Callable[[], Awaitable[T]], scale: float
    ) -> T:
        if breaker.open or self._reads.open:
            self._on_error(operation)
            raise Resting((breaker if breaker.open else self._reads).cause)
        try:
            result = await self._limited(work(), scale)
        except StoreError as error:
            self._on_error(operation)
            if not isinstance(error, Refused):
                breaker.failed(str(error))
            raise
        breaker.succeeded()
        return result

    async def _limited(self, work: Awaitable[T], scale: float = 1) -> T:
        try:
            return await within(self._timeout * scale, work)
        except (StoreError, Conflict):
            raise
        except TimeoutError:
            raise StoreError(f"the store gave no answer in {self._timeout * scale:.2g} s") from None
        except Exception as error:
            raise StoreError(f"the store failed with {type(error).__name__}") from error
