"""One small map for each tenant, read with every request: its secret, and pending manual compactions."""

import secrets

from providers.util.lru import Lru
from proxy.planning.state import keys
from proxy.planning.state.overlay import StoredFields
from proxy.store.base import Put, Store
from proxy.store.provisional import ProvisionalWrites

_TTL = 90 * 86400
_SECRET = "secret"
_MOST_BYTES = 1 << 20


class Secrets:
    """A tenant's secret delimits its records. A flushed store gets a new one, which shows the flush."""

    def __init__(self) -> None:
        self._last: Lru[str, str] = Lru(_MOST_BYTES)  # for while the store is down

    async def ensure(self, tenant: str, stored: str, writes: ProvisionalWrites) -> str:
        if stored:
            return stored
        offer = secrets.token_hex(4)
        standing = await writes.claim(keys.tenant_state(tenant), _SECRET, offer.encode(), _TTL)
        return self._last.put(tenant, standing.decode() if standing else self._last.get(tenant) or offer)


def stored_secret(state: StoredFields) -> str:
    return state.get(_SECRET, b"").decode()


def compaction_field(conversation: str) -> str:
    return f"compact:{conversation}"


async def request_compaction(store: Store, tenant: str, conversation: str) -> bool:
    """Have a conversation compacted on its next request. False if there is no such conversation."""
    (known,) = await store.read([keys.conversation(tenant, conversation)])
    if known:
        await store.write([Put(keys.tenant_state(tenant), compaction_field(conversation), b"1", _TTL)])
    return bool(known)
