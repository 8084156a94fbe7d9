"""Where state is kept: SQLite or Redis behind one interface, which is in `base`."""

import time
from collections.abc import Callable
from pathlib import Path

from proxy.settings.storage import MEMORY_URL, StorageSettings
from proxy.store.guarded import Backend, GuardedStore
from proxy.store.sqlite import SqliteStore

__all__ = ["GuardedStore", "open_backend", "open_store"]


def open_store(
    settings: StorageSettings,
    on_error: Callable[[str], None] = lambda operation: None,
    clock: Callable[[], float] = time.time,
) -> GuardedStore:
    """Connects on first use. `on_error` is told the name of each operation that fails."""
    return GuardedStore(open_backend(settings, clock), settings.store_timeout, on_error)


def open_backend(settings: StorageSettings, clock: Callable[[], float]) -> Backend:
    url = settings.store
    if url.startswith("sqlite:"):
        path = None if url == MEMORY_URL else Path(url.removeprefix("sqlite:///")).expanduser().absolute()
        return SqliteStore(path, settings.sqlite_max_bytes, clock, settings.sqlite_rewrite_on_erasure)
    from proxy.store.redis import RedisStore  # slow to import, and most users never need it

    return RedisStore(url)
