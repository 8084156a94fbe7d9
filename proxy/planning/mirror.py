"""The store, overlaid with what this process wrote to it. None of its calls fails.

The overlay bridges the wait of a batched write, and a store that is down or was flushed.
Each mirrored value starts with the time of its writing, so the newer copy is simply the greater.
"""

from collections.abc import Callable, Sequence
from typing import TypeVar

import msgspec

from providers.lru import Lru
from proxy.store.base import Change, Put, Store, StoreError
from proxy.store.write_behind import WriteBehind

T = TypeVar("T")
Fields = dict[str, bytes]

_STAMP_BYTES = 8
_FIELD_BYTES = 150
_encode = msgspec.msgpack.Encoder().encode


class Mirror:
    def __init__(self, store: Store, writer: WriteBehind, max_bytes: int, clock: Callable[[], float]) -> None:
        self.store, self._writer, self._clock = store, writer, clock
        self._own: Lru[str, Fields] = Lru(max_bytes)
        self._stamp = 0

    async def read(self, keys: Sequence[str]) -> list[Fields]:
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

    def local(self, key: str) -> Fields:
        return self._own.get(key) or {}

    def pack(self, value: msgspec.Struct) -> bytes:
        self._stamp = max(self._stamp + 1, int(self._clock() * 1e6))
        return self._stamp.to_bytes(_STAMP_BYTES) + _encode(value)

    def put(self, key: str, field: str, packed: bytes, ttl: float, keep: int = 0) -> Put:
        """This process sees the value at once. The store sees it when the change is written."""
        fields = {name: value for name, value in self.local(key).items() if name != field} | {field: packed}
        if keep and len(fields) > keep:
            del fields[next(iter(fields))]
        self._own.put(key, fields, sum(map(len, fields.values())) + _FIELD_BYTES * len(fields))
        return Put(key, field, packed, ttl, keep)

    async def write_now(self, changes: Sequence[Change]) -> list[bytes | None]:
        """If the store fails, the changes wait for it, and every result is None."""
        try:
            return await self.store.write(changes)
        except StoreError:
            self._writer.add(changes)
            return [None] * len(changes)

    def write_later(self, changes: Sequence[Change], *, urgent: bool = False) -> None:
        self._writer.add(changes, urgent=urgent)

    def forget(self, prefix: str) -> None:
        self._own.discard_where(lambda key: key.startswith(prefix))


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
