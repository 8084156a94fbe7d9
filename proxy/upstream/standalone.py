"""Reaching upstreams from a command that runs without the server, with its user's own key."""

import os
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from pydantic import SecretStr

from providers.endpoints.credentials import KEY_VARIABLES
from proxy.errors import CallFailed, Rejected
from proxy.http_client import HttpClient
from proxy.metrics import Metrics
from proxy.settings import Settings
from proxy.settings.storage import MEMORY_URL
from proxy.store import open_store
from proxy.upstream.destination import Upstream, own_destination
from proxy.upstream.dispatch import Dispatcher
from proxy.upstream.internal_client import InternalClient, json_headers


@asynccontextmanager
async def open_dispatcher(settings: Settings) -> AsyncIterator[Dispatcher]:
    """It keeps to the settings' rate limits and retries, and leaves the configured store alone."""
    store = open_store(settings.model_copy(update={"store": MEMORY_URL}))
    try:
        async with HttpClient() as http:
            yield Dispatcher(settings, http, store, Metrics(), time.time)
    finally:
        await store.close()


def key_variable(upstream: Upstream) -> str:
    """That of the provider whose host it is, or else that it is named after. Empty for any other."""
    provider = upstream.name if upstream.owner == "generic" else upstream.owner
    return KEY_VARIABLES.get(provider, "") if upstream.entry.caller_key else ""


def find_key(upstream: Upstream) -> SecretStr | None:
    """The upstream's own, or else the one that its provider's SDK would send through prefixd."""
    return upstream.entry.key or SecretStr(os.environ.get(key_variable(upstream), "").strip()) or None


def own_client(
    dispatcher: Dispatcher, upstream: Upstream, dialect: str, model: str, key: SecretStr | None
) -> InternalClient:
    """Raises `CallFailed` if the upstream's address does not tell where it serves this dialect."""
    try:
        destination = own_destination(upstream, dialect, model, key)
    except Rejected as error:
        raise CallFailed(str(error)) from None
    return InternalClient(dispatcher, destination, json_headers(dialect, destination.credentials), "command")
