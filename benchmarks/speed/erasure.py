"""How long an erasure keeps writers out of a SQLite file, by the file's size."""

import os
import tempfile
import time
from collections.abc import AsyncIterator
from pathlib import Path

from benchmarks.speed.rig import Rig
from proxy.store.base import Put
from proxy.store.sqlite import SqliteStore

MEGABYTES = (100, 1000)
SIZES = [2000] * 250 + [500_000]  # a megabyte: half turns, half archive


async def rows(rig: Rig) -> AsyncIterator[dict[str, str]]:
    for megabytes in (max(1, int(size * rig.scale)) for size in MEGABYTES):
        with tempfile.TemporaryDirectory() as folder:
            store = SqliteStore(Path(folder, "state.db"))
            for _ in range(megabytes):
                await store.write([Put(os.urandom(16).hex(), "f", os.urandom(size), None) for size in SIZES])
            began, cpu = time.perf_counter(), time.process_time()
            await store.purge()
            yield {
                "Stored": f"{megabytes} MB",
                "One erasure": f"{time.perf_counter() - began:.1f} s",
                "CPU": f"{time.process_time() - cpu:.1f} s",
            }
            await store.close()
