"""A cache bounded in bytes, safe to share between threads."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from threading import Lock
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")

ENTRY_BYTES = 300  # the key, the slot and the objects around a small value


class Lru(Generic[K, V]):
    """Evicts the least recently used. Each entry counts as its `size` plus `ENTRY_BYTES`."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._entries: OrderedDict[K, tuple[V, int]] = OrderedDict()
        self._lock = Lock()
        self.bytes = 0

    def get(self, key: K) -> V | None:
        with self._lock:
            entry = self._entries.get(key)
            if entry is None:
                return None
            self._entries.move_to_end(key)
            return entry[0]

    def put(self, key: K, value: V, size: int = 0) -> V:
        size += ENTRY_BYTES
        with self._lock:
            self.bytes -= self._entries.pop(key, (value, 0))[1]
            if size <= self._max_bytes:
                self._entries[key] = (value, size)
                self.bytes += size
            while self.bytes > self._max_bytes:
                self.bytes -= self._entries.popitem(last=False)[1][1]
        return value

    def discard(self, key: K) -> None:
        with self._lock:
            self.bytes -= self._entries.pop(key, (None, 0))[1]

    def discard_where(self, unwanted: Callable[[K], bool]) -> None:
        with self._lock:
            for key in list(filter(unwanted, self._entries)):
                self.bytes -= self._entries.pop(key)[1]

    def items(self) -> list[tuple[K, V]]:
        with self._lock:
            return [(key, value) for key, (value, _) in self._entries.items()]

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()
            self.bytes = 0
