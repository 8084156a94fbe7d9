"""The key of the hash that makes a tenant of a credential, which all replicas must share."""

import asyncio
import hashlib
import secrets

from proxy.access import Access
from proxy.settings.server import AccessSettings
from proxy.store.base import Claim, Store, StoreError

_KEY, _FIELD, _SIZE = "tenant-key", "v1", 32
_RETRY_SECONDS, _RENEW_SECONDS = 1, 15


class TenantKey:
    """Each process offers the key that it holds, again and again, and takes the one that stands.

    So a flushed store gets the old key back, and a replica that started without the store
    serves under a key of its own until the store answers.
    """

    def __init__(self, settings: AccessSettings, store: Store, access: Access) -> None:
        self._secret, self._store, self._access = settings.tenant_secret, store, access
        self._task: asyncio.Task[None] | None = None

    async def start(self) -> None:
        if self._secret:
            self._access.hash_key = hashlib.sha256(self._secret.get_secret_value().encode()).digest()
        else:
            self._access.hash_key = secrets.token_bytes(_SIZE)
            self._task = asyncio.create_task(self._keep(await self.agree()))

    async def agree(self) -> bool:
        try:
            (standing,) = await self._store.write([Claim(_KEY, _FIELD, self._access.hash_key, None)])
        except StoreError:
            return False
        if standing and len(standing) == _SIZE:
            self._access.hash_key = standing
        return True

    async def close(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])

    async def _keep(self, agreed: bool) -> None:
        while True:
            await asyncio.sleep(_RENEW_SECONDS if agreed else _RETRY_SECONDS)
            agreed = await self.agree()
