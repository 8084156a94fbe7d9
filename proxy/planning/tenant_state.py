"""One small map for each tenant, read with every request: its secret, and pending manual compactions."""

import secrets
from typing import NamedTuple

from providers.lru import Lru
from proxy.planning import keys
from proxy.planning.mirror import Fields, Mirror
from proxy.store.base import Claim

TTL = 90 * 86400
_SECRET = "secret"
_MOST_BYTES = 1 << 20


class Secret(NamedTuple):
    """It delimits records. A flushed store gets a new one, which is how a flush is noticed."""

    value: str
    stored: bool


class Secrets:
    def __init__(self, mirror: Mirror) -> None:
        self._mirror = mirror
        self._known: Lru[str, str] = Lru(_MOST_BYTES)

    def read(self, tenant: str, state: Fields) -> Secret:
        if stored := state.get(_SECRET):
            return Secret(stored.decode(), True)
        return Secret(self._known.get(tenant) or "", False)

    async def ensured(self, tenant: str, secret: Secret) -> Secret:
        if secret.stored:
            return secret
        offer = secrets.token_hex(4)
        claim = Claim(keys.tenant_state(tenant), _SECRET, offer.encode(), TTL)
        (standing,) = await self._mirror.write_now([claim])
        value = standing.decode() if standing else secret.value or offer
        return Secret(self._known.put(tenant, value), True)


def manual_field(conversation: str) -> str:
    return f"compact:{conversation}"
