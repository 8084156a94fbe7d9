import pytest

from proxy.settings.storage import StorageSettings
from proxy.store import open_store
from tests.support import Clock


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def url(tmp_path):
    return f"sqlite:///{tmp_path}/state.db"


@pytest.fixture
async def store(url, clock):
    store = open_store(StorageSettings(store=url, store_timeout=10), clock=clock)
    yield store
    await store.close()
