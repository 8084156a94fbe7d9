"""The manual trigger."""

from proxy.planning import keys
from proxy.planning.tenant_state import TTL, manual_field
from proxy.store.base import Put, Store


async def request_compaction(store: Store, tenant: str, conversation: str) -> bool:
    """Have a conversation compacted on its next request. False if there is no such conversation."""
    (known,) = await store.read([keys.conversation(tenant, conversation)])
    if known:
        await store.write([Put(keys.tenant_state(tenant), manual_field(conversation), b"1", TTL)])
    return bool(known)
