"""What a request stores before the provider has accepted it, and takes back if it is refused.

A write that the request relies on is made at once, under a hold. Any other waits for `keep`. So nothing
that leads a later request to a cut is stored until the cut's checkpoint is there to stay.
"""

import logging
from collections.abc import Awaitable, Callable, Mapping
from functools import partial

from proxy.store import holds
from proxy.store.base import Claim, Delete, Store, StoreError
from proxy.store.write_behind import WriteBehind

log = logging.getLogger(__name__)

Action = Callable[[], Awaitable[object]]


class ProvisionalWrites:
    """The writes of one attempt at one upstream. Of `keep` and `undo`, the first to be called counts."""

    def __init__(self, store: Store, writer: WriteBehind) -> None:
        self._store, self._writer = store, writer
        self._on_keep: list[Action] = []
        self._on_undo: list[Action] = []
        self._kept = False

    async def claim(self, key: str, field: str, value: bytes, ttl: float, **beside: bytes) -> bytes | None:
        """Set a field, and others `beside` it, unless it is set. Returns the value that stands.

        If the store fails it returns None, and the claim is queued once it is kept.
        """
        fields = {field: value, **beside}
        try:
            hold, standing = await holds.acquire(self._store, key, field, ttl, fields)
        except StoreError:
            await self.when_kept(partial(self._claim_later, key, fields, ttl))
            return None
        if hold:
            self.when_undone(partial(self._release, hold, fields))
        return standing.get(field)

    async def when_kept(self, action: Action) -> None:
        if self._kept:
            await action()
        else:
            self._on_keep.append(action)

    def when_undone(self, action: Action) -> None:
        self._on_undo.append(action)

    async def keep(self) -> None:
        actions, self._on_keep, self._on_undo, self._kept = self._on_keep, [], [], True
        for action in actions:
            await action()

    async def undo(self) -> None:
        """Newest first. What the store fails to delete stays until it expires."""
        if self._kept:
            return
        actions, self._on_keep, self._on_undo = self._on_undo, [], []
        for action in reversed(actions):
            try:
                await action()
            except StoreError as error:
                log.warning("what a refused request stored was not deleted: %s", error)

    async def _claim_later(self, key: str, fields: Mapping[str, bytes], ttl: float) -> None:
        claims = [Claim(key, *pair, ttl) for pair in fields.items()]
        self._writer.add([*claims, holds.join(key, ttl)], urgent=True)

    async def _release(self, hold: holds.Hold, fields: Mapping[str, bytes]) -> None:
        if await holds.release(self._store, hold):
            await holds.delete_unheld(self._store, hold, [Delete(hold.key, name) for name in fields])
