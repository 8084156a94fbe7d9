"""Values on which all replicas must agree, where the first to be offered stands."""

from collections.abc import Callable

from providers.lru import Lru
from proxy.planning.mirror import Mirror
from proxy.store.base import Claim
from proxy.store.provisional import ProvisionalWrites

_FIELD = "v1"
_RENEW_SECONDS = 3600  # what has expired in the store is offered again after this


class Firsts:
    def __init__(self, mirror: Mirror, ttl: float, max_bytes: int, clock: Callable[[], float]) -> None:
        self._mirror, self._ttl, self._clock = mirror, ttl, clock
        self._known: Lru[str, tuple[bytes, float]] = Lru(max_bytes)

    async def agreed(
        self, key: str, offer: Callable[[], bytes], writes: ProvisionalWrites | None = None
    ) -> bytes:
        """With `writes`, it is for a request that the provider may yet refuse."""
        value, fresh = self._recall(key)
        if fresh:
            return value
        value = value or offer()
        if writes:
            value = await writes.claim(key, _FIELD, value, self._ttl) or value
            await writes.when_kept(lambda: self._keep(key, value))
        else:
            value = (await self._mirror.write_now([Claim(key, _FIELD, value, self._ttl)]))[0] or value
            await self._keep(key, value)
        return value

    async def state(self, key: str, value: bytes) -> None:
        """For a value that its key determines, so that there is nothing to wait for."""
        if not self._recall(key)[1]:
            await self._keep(key, value)
            self._mirror.write_later([Claim(key, _FIELD, value, self._ttl)], urgent=True)

    async def get(self, key: str) -> bytes:
        return self._recall(key)[0] or (await self._mirror.read([key]))[0].get(_FIELD, b"")

    def forget(self, prefix: str) -> None:
        self._known.discard_where(lambda key: key.startswith(prefix))

    def _recall(self, key: str) -> tuple[bytes, bool]:
        value, time = self._known.get(key) or (b"", 0.0)
        return value, self._clock() - time < _RENEW_SECONDS

    async def _keep(self, key: str, value: bytes) -> None:
        self._known.put(key, (value, self._clock()), len(value))
