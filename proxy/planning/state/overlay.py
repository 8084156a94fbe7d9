"""The store, overlaid with what this process wrote to it. None of these calls fails.

The overlay bridges the wait of a batched write, and a store that is down or was flushed.
Each packed value starts with the time of its writing, so the newer copy is simply the greater.
"""

from collections.abc import Callable, Sequence
from typing import TypeVar

import msgspec

from providers.util.lru import Lru
from proxy.store.base import Change, Claim, Put, Store, StoreError
from proxy.store.provisional import ProvisionalWrites
from proxy.store.write_behind import WriteBehind

T = TypeVar("T")
StoredFields = dict[str, bytes]

_STAMP_BYTES = 8
_FIELD_BYTES = 150
_VALUE = "v1"
_RENEW_SECONDS = 3600  # a write-once value that has expired in the store is offered again after this
_encode = msgspec.msgpack.Encoder().encode


class StoreOverlay:
    """Lets a process read its own writes at once."""

    def __init__(self, store: Store, writer: WriteBehind, max_bytes: int, clock: Callable[[], float]) -> None:
        self.store, self.writer, self._clock = store, writer, clock
        self._own: Lru[str, StoredFields] = Lru(max_bytes)
        self._stamp = 0

    async def read(self, keys: Sequence[str]) -> list[StoredFields]:
        try:
            maps = await self.store.read(keys)
        except StoreError:
            maps = [{} for _ in keys]
        for key, stored in zip(keys, maps, strict=True):
            own = self.local(key)
            for field, value in own.items():
                # Both take the newer copy, so that a later change starts from it.
                stored[field] = own[field] = max(value, stored.get(field, b""))
        return maps

    def local(self, key: str) -> StoredFields:
        return self._own.get(key) or {}

    def pack(self, value: msgspec.Struct) -> bytes:
        self._stamp = max(self._stamp + 1, int(self._clock() * 1e6))
        return self._stamp.to_bytes(_STAMP_BYTES) + _encode(value)

    def put(self, key: str, field: str, packed: bytes, ttl: float, keep: int = 0) -> Put:
        """This process sees the value at once. The store sees it when the change is written."""
        self.put_local(key, field, packed, keep)
        return Put(key, field, packed, ttl, keep)

    def put_local(self, key: str, field: str, packed: bytes, keep: int = 0) -> None:
        fields = {name: value for name, value in self.local(key).items() if name != field} | {field: packed}
        if keep and len(fields) > keep:
            del fields[next(iter(fields))]
        self._own.put(key, fields, sum(map(len, fields.values())) + _FIELD_BYTES * len(fields))

    async def write_now(self, changes: Sequence[Change]) -> list[bytes | None]:
        """If the store fails, the changes wait for it, and every result is None."""
        try:
            return await self.store.write(changes)
        except StoreError:
            self.writer.add(changes)
            return [None] * len(changes)

    def write_later(self, changes: Sequence[Change], *, urgent: bool = False) -> None:
        self.writer.add(changes, urgent=urgent)

    def forget(self, prefix: str) -> None:
        self._own.discard_where(lambda key: key.startswith(prefix))


class WriteOnce:
    """Values on which all replicas must agree: the first one stored wins, and is cached."""

    def __init__(self, overlay: StoreOverlay, ttl: float, max_bytes: int, clock: Callable[[], float]) -> None:
        self._overlay, self._ttl, self._clock = overlay, ttl, clock
        self._cached: Lru[str, tuple[bytes, float]] = Lru(max_bytes)

    async def claim(
        self, key: str, offer: Callable[[], bytes], writes: ProvisionalWrites | None = None
    ) -> bytes:
        """The value that stands. With `writes`, an offer lasts only if those are kept."""
        value, fresh = self._look_up(key)
        if fresh:
            return value
        value = value or offer()
        if writes is None:
            (standing,) = await self._overlay.write_now([Claim(key, _VALUE, value, self._ttl)])
            return await self._cache(key, standing or value)
        value = await writes.claim(key, _VALUE, value, self._ttl) or value
        await writes.when_kept(lambda: self._cache(key, value))
        return value

    async def put(self, key: str, value: bytes) -> None:
        """For a value that its key determines, so that there is nothing to wait for."""
        if not self._look_up(key)[1]:
            await self._cache(key, value)
            self._overlay.write_later([Claim(key, _VALUE, value, self._ttl)], urgent=True)

    async def get(self, key: str) -> bytes:
        return self._look_up(key)[0] or (await self._overlay.read([key]))[0].get(_VALUE, b"")

    def forget(self, prefix: str) -> None:
        self._cached.discard_where(lambda key: key.startswith(prefix))

    def _look_up(self, key: str) -> tuple[bytes, bool]:
        value, time = self._cached.get(key) or (b"", 0.0)
        return value, self._clock() - time < _RENEW_SECONDS

    async def _cache(self, key: str, value: bytes) -> bytes:
        return self._cached.put(key, (value, self._clock()), len(value))[0]


def unpacker(kind: type[T], version: int) -> Callable[[bytes | None], T | None]:
    """What is damaged, or of another version, reads as absent."""
    decode = msgspec.msgpack.Decoder(kind).decode

    def unpack(packed: bytes | None) -> T | None:
        try:
            value = decode(packed[_STAMP_BYTES:]) if packed else None
        except ValueError:
            return None
        return value if getattr(value, "version", None) == version else None

    return unpack
