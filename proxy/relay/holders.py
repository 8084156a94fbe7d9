"""Which upstream holds each response, file, batch or other object that a tenant has stored at a provider."""

from collections.abc import Callable, Iterable, Sequence

from providers.dialect import Dialect
from providers.util.hashing import digest
from providers.util.lru import Lru
from proxy.errors import Busy
from proxy.store.base import Put, Store, StoreError, tenant_prefix
from proxy.store.write_behind import WriteBehind
from proxy.upstream.destination import Destination
from proxy.upstream.routing import Holder, Routes

_TTL = 90 * 86400  # from its last use; providers keep responses for 30 days, and files for longer
_RENEW_SECONDS = 3600
_MOST_BYTES = 2 << 20
_MOST_UPSTREAMS = 8
_OWN_ACCOUNT, _OTHER_ACCOUNT = b"caller", b"other"


class Holders:
    """Idle where a route and its headers leave only one upstream to choose.

    Each key is a map from an upstream's name to whose credential it was sent.
    """

    def __init__(self, routes: Routes, store: Store, writer: WriteBehind, clock: Callable[[], float]) -> None:
        self._routes, self._store, self._writer, self._clock = routes, store, writer, clock
        self._written: Lru[str, tuple[dict[str, bytes], float]] = Lru(_MOST_BYTES)

    async def find(self, tenant: str, ids: Sequence[str], replies_of: Dialect | None = None) -> Holder | None:
        """The holder of the first id that is known. Raises `Busy` if the store might know, but is down.

        An unknown id of a reply is sought where the tenant's requests in that dialect were answered.
        """
        names = [*ids, replies_of.path] if replies_of else ids
        if not (self._routes.has_choice and names):
            return None
        default = replies_of and self._routes.primary(replies_of.name, "").name
        for fields in await self._read([_key(tenant, name) for name in names]):
            if known := [name for name in fields if name in self._routes.upstreams]:
                name = default if default in known else known[0]
                return Holder(name, fields[name] == _OWN_ACCOUNT)
        return None

    async def note(
        self, tenant: str, destination: Destination, ids: Iterable[str], answered: Dialect | None = None
    ) -> None:
        """Call it before the client can read these ids, so that any replica knows them when it asks."""
        if not self._routes.has_choice:
            return
        field = destination.upstream.name
        value = _OWN_ACCOUNT if destination.own_account else _OTHER_ACCOUNT
        puts = [Put(_key(tenant, name), field, value, _TTL, keep=1) for name in ids]
        if answered:
            puts.append(Put(_key(tenant, answered.path), field, value, _TTL, keep=_MOST_UPSTREAMS))
        if puts := list(filter(self._remember, puts)):
            try:
                await self._store.write(puts)
            except StoreError:
                self._writer.add(puts)

    def _remember(self, put: Put) -> bool:
        """Whether the store has yet to be told."""
        fields, time = self._written.get(put.key) or ({}, 0.0)
        if fields.get(put.field) == put.value and self._clock() - time < _RENEW_SECONDS:
            return False
        self._written.put(put.key, ((fields if put.keep > 1 else {}) | {put.field: put.value}, self._clock()))
        return True

    async def _read(self, keys: Sequence[str]) -> list[dict[str, bytes]]:
        own = [(self._written.get(key) or ({}, 0.0))[0] for key in keys]
        try:
            return [stored or local for stored, local in zip(await self._store.read(keys), own, strict=True)]
        except StoreError:
            if any(own):
                return own
            message = "prefixd cannot tell which upstream holds this id while its store is down."
            raise Busy(503, message, "holder_unknown") from None


def _key(tenant: str, name: str) -> str:
    return f"{tenant_prefix(tenant)}holder:v1:{digest(name).hex()}"
