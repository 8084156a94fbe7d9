"""One small map for each tenant, read with every request: its secret, and pending manual compactions."""

import secrets
from typing import NamedTuple

from providers.lru import Lru
from proxy.planning import keys
from proxy.planning.mirror import Fields
from proxy.store.provisional import ProvisionalWrites

TTL = 90 * 86400
_SECRET = "secret"
_MOST_BYTES = 1 << 20


class Secret(NamedTuple):
    """It delimits records. A flushed store gets a new one, which is how a flush is noticed."""

    value: str
    stored: bool


class Secrets:
    def __init__(self) -> None:
        self._known: Lru[str, str] = Lru(_MOST_BYTES)

    def read(self, tenant: str, state: Fields) -> Secret:
        if stored := state.get(_SECRET):
            return Secret(stored.decode(), True)
        return Secret(self._known.get(tenant) or "", False)

    async def ensured(self, tenant: str, secret: Secret, writes: ProvisionalWrites) -> Secret:
        if secret.stored:
            return secret
        offer = secrets.token_hex(4)
        standing = await writes.claim(keys.tenant_state(tenant), _SECRET, offer.encode(), TTL)
        value = standing.decode() if standing else secret.value or offer
        return Secret(self._known.put(tenant, value), True)


def manual_field(conversation: str) -> str:
    return f"compact:{conversation}"
