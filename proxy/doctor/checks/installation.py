"""The store and the vocabulary."""

import asyncio
import os
import time
from urllib.parse import urlsplit

from proxy.doctor.findings import Finding
from proxy.planning.vocabulary import NAME, Vocabulary
from proxy.settings import Settings
from proxy.settings.storage import MEMORY_URL
from proxy.store import open_store
from proxy.store.base import Delete, Put, StoreError

_PROBE_SECONDS = 60  # it expires even if it cannot be deleted
_LOADING_SECONDS = 30


async def check_store(settings: Settings) -> Finding:
    store, place = open_store(settings), _without_password(settings.store)
    key, value = f"doctor:{os.urandom(8).hex()}", os.urandom(8)
    try:
        await store.write([Put(key, "probe", value, _PROBE_SECONDS)])
        began = time.perf_counter()
        (stored,) = await store.read([key])
        milliseconds = (time.perf_counter() - began) * 1000
        await store.write([Delete(key)])
        is_durable = await store.durable()
    except StoreError as error:
        return Finding("store", "failed", f"{place}: {error}")
    finally:
        await store.close()
    if stored.get("probe") != value:
        return Finding("store", "failed", f"{place} did not give back what was written to it")
    works = f"{place} takes a write, and reads it back in {milliseconds:.1f} ms"
    if is_durable:
        return Finding("store", "ok", works)
    remedy = "give it `appendonly yes` and `maxmemory-policy noeviction`"
    if settings.store == MEMORY_URL:
        remedy = "name a file"
    return Finding("store", "warning", f"{works}, but can lose edits and checkpoints: {remedy}")


async def check_vocabulary() -> Finding:
    vocabulary = Vocabulary()
    vocabulary.start()
    await asyncio.to_thread(vocabulary.wait, _LOADING_SECONDS)
    if vocabulary.counter.encode:
        return Finding("vocabulary", "ok", f"{NAME} is loaded")
    return Finding(
        "vocabulary",
        "warning",
        f"{NAME} did not load, so tokens are estimated from bytes. tiktoken downloads it once; without a "
        "network, point TIKTOKEN_CACHE_DIR at a copy",
    )


def _without_password(url: str) -> str:
    if url.startswith("sqlite:"):
        return url
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
