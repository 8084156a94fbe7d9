"""Fetch the messages of one checkpoint for one tenant, from the store or from a running proxy."""

import asyncio
from typing import Protocol

import httpx

from providers.dialects import BY_NAME
from providers.util import rawjson
from proxy.access import Access, read_hash_key
from proxy.checkpoints.archive import Archive
from proxy.checkpoints.record import UnreadableArchive
from proxy.errors import Rejected
from proxy.settings import Settings
from proxy.store.base import Store, StoreError

_TIMEOUT_SECONDS = 30
_MISSING = "This tenant has no such checkpoint. It may have expired or been deleted."


class Unavailable(Exception):
    """The checkpoint cannot be had. The reason is for the model, and holds no secret."""


class CheckpointReader(Protocol):
    """Takes only a checkpoint's own id: nothing is listed, and a conversation's id finds nothing."""

    async def fetch(self, checkpoint: str) -> tuple[str, list[bytes]]:
        """The name of the dialect, and the messages without the instructions. Raises `Unavailable`."""


class StoreReader:
    """Reads as the tenant that the proxy makes of a request with this key."""

    def __init__(self, settings: Settings, store: Store, key: str) -> None:
        self._settings, self._store, self._key = settings, store, key
        self._archive = Archive(store, settings.archive_days)

    async def fetch(self, checkpoint: str) -> tuple[str, list[bytes]]:
        try:
            if record := await self._archive.get(await self._tenant(), checkpoint):
                return record.dialect, (await self._archive.original(record)).raw
        except (StoreError, UnreadableArchive, Rejected) as error:
            raise Unavailable(f"The archive cannot be read: {error}") from error
        raise Unavailable(f"{_MISSING} `prefixd mcp` needs the proxy's --store, and --key-env or --tenant.")

    async def _tenant(self) -> str:
        """Worked out on each call, since the proxy may start after this command."""
        access = Access(self._settings)
        access.hash_key = await read_hash_key(self._settings, self._store)
        return access.caller({"authorization": self._key} if self._key else {}).tenant


class ProxyReader:
    """Reads through the admin API, where a proxy key is refused any tenant but its own."""

    def __init__(self, http: httpx.AsyncClient, url: str, tenant: str, key: str) -> None:
        self._http, self._tenant = http, tenant
        self._url = f"{url.rstrip('/').removesuffix('/v1').removesuffix('/prefixd')}/prefixd/v1/checkpoints"
        self._headers = {"authorization": f"Bearer {key}"} if key else {}

    async def fetch(self, checkpoint: str) -> tuple[str, list[bytes]]:
        try:
            record = rawjson.loads(await self._get(checkpoint))
            if record["id"] != checkpoint:  # the route also takes a conversation's id
                raise Unavailable(_MISSING)
            body, dialect = await self._get(f"{checkpoint}/export"), BY_NAME[record["dialect"]]
            items = await asyncio.to_thread(
                lambda: rawjson.elements(rawjson.at(body, (dialect.history_key,)))
            )
            return dialect.name, items[len(items) - record["count"] :]
        except (ValueError, LookupError, TypeError) as error:
            raise Unavailable("The server at --url did not answer as prefixd does.") from error

    async def _get(self, path: str) -> bytes:
        try:
            response = await self._http.get(
                f"{self._url}/{path}",
                params={"tenant": self._tenant},
                headers=self._headers,
                timeout=_TIMEOUT_SECONDS,
            )
        except httpx.HTTPError as error:
            raise Unavailable(f"The proxy at --url cannot be reached ({type(error).__name__}).") from error
        if response.status_code == httpx.codes.NOT_FOUND:
            raise Unavailable(_MISSING)
        if not response.is_success:
            raise Unavailable(f"The proxy answered {response.status_code}: {response.json()['detail']}")
        return response.content
