"""Reference counts on keys, so that a key is deleted only when every request that used it was refused.

A request that is accepted never releases its hold, so acceptance costs no write and a crash deletes
nothing. A key without a generation, as earlier releases wrote them, is permanent.
"""

import secrets
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from proxy.store.base import Add, Change, Conflict, Delete, Expect, Put, Store, StoreError

_COUNT = "holds"
_GENERATION = "generation"  # tells a key from one of the same name that was erased or flushed
_ATTEMPTS = 8


class Hold(NamedTuple):
    key: str
    generation: bytes
    ttl: float


async def acquire(
    store: Store, key: str, field: str, ttl: float, initial: Mapping[str, bytes]
) -> tuple[Hold | None, Mapping[str, bytes]]:
    """Hold a key, creating it with `initial` unless it is held already or has `field`.

    Returns the hold, which is None if the key is permanent, and the fields that stand.
    """
    for _ in range(_ATTEMPTS):
        generation = secrets.token_bytes(6)
        created = {**initial, _GENERATION: generation, _COUNT: b"1"}
        absent = (Expect(key, field, None), Expect(key, _GENERATION, None))
        if await _write_if(store, [*absent, *(Put(key, *pair, ttl) for pair in created.items())]):
            return Hold(key, generation, ttl), initial
        (fields,) = await store.read([key])
        if generation := fields.get(_GENERATION, b""):
            if await _write_if(store, [Expect(key, _GENERATION, generation), join(key, ttl)]):
                return Hold(key, generation, ttl), fields
        elif field in fields:
            return None, fields
    raise StoreError("a key keeps being created and deleted")


def join(key: str, ttl: float) -> Change:
    return Add(key, _COUNT, 1, ttl)


async def release(store: Store, hold: Hold) -> bool:
    """Whether that was the last hold."""
    # A full Redis lets a script go on if its first write is a deletion.
    changes = [_is_current(hold), Delete(hold.key, ""), Add(hold.key, _COUNT, -1, hold.ttl)]
    try:
        return (await store.write(changes))[-1] == b"0"
    except Conflict:
        return False


async def delete_unheld(store: Store, hold: Hold, deletions: Sequence[Delete]) -> bool:
    """Apply deletions that share the key's tag, unless another request has acquired it since."""
    counters = (Delete(hold.key, _COUNT), Delete(hold.key, _GENERATION))
    return await _write_if(store, [_is_current(hold), Expect(hold.key, _COUNT, b"0"), *deletions, *counters])


def _is_current(hold: Hold) -> Change:
    return Expect(hold.key, _GENERATION, hold.generation)


async def _write_if(store: Store, changes: Sequence[Change]) -> bool:
    try:
        await store.write(changes)
    except Conflict:
        return False
    return True
