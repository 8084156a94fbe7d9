import pytest

from proxy.settings.storage import StorageSettings
from proxy.store import open_store


@pytest.fixture
async def opened():
    """Opens stores, and closes them after the test."""
    stores = []

    def open_one(url, *arguments, **settings):
        settings.setdefault("store_timeout", 10)  # a busy machine is no outage
        stores.append(open_store(StorageSettings(store=url, **settings), *arguments))
        return stores[-1]

    yield open_one
    for store in stores:
        await store.close()
