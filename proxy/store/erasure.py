"""The last step of every erasure, and the erasure of a tenant's keys."""

from proxy.store.base import Change, Delete, Store, tenant_prefix
from proxy.store.quota import space_freed

_DELETES_A_BATCH = 200


async def delete_tenant_keys(store: Store, tenant: str) -> None:
    deletions: list[Change] = []
    async for key in store.scan(tenant_prefix(tenant)):
        deletions.append(Delete(key))
        if len(deletions) >= _DELETES_A_BATCH:
            await store.write(deletions)
            deletions = []
    await store.write(deletions)


async def finish_erasure(store: Store, tenant: str) -> None:
    """Give the space of what was deleted back to the tenant, and remove its traces from the store's files."""
    await store.write(space_freed(tenant))
    await store.purge()
