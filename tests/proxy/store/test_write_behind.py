import asyncio
import random

import pytest

from proxy.store.base import Add, Append, Claim, Delete, Put, StoreError
from proxy.store.errors import Refused, Resting
from proxy.store.sqlite import SqliteStore
from proxy.store.write_behind import WriteBehind


class Watched(SqliteStore):
    def __init__(self):
        super().__init__(None)
        self.batches, self.failure = [], None

    async def write(self, changes):
        await asyncio.sleep(0)
        if self.failure:
            raise self.failure("down")
        self.batches.append(changes)
        return await super().write(changes)


@pytest.fixture
async def store():
    store = Watched()
    yield store
    await store.close()


async def settle():
    for _ in range(20):
        await asyncio.sleep(0)


async def test_it_writes_at_once_when_idle_or_urgent_and_merges_otherwise(store):
    writer = WriteBehind(store, interval=60)
    writer.add([Put("k", "f", b"first", 60)])
    await settle()
    for n in range(10):
        writer.add([Put("k", "f", b"%d" % n, 60), Add("k", "n", 2, 60)])
        await settle()
    assert len(store.batches) == 1
    writer.add([], urgent=True)
    await settle()
    assert store.batches[1:] == [[Put("k", "f", b"9", 60), Add("k", "n", 20, 60)]]
    await writer.close()


@pytest.mark.parametrize("seed", range(5))
async def test_merging_and_outages_do_not_change_the_result(store, seed):
    chance, direct, writer = random.Random(seed), SqliteStore(None), WriteBehind(store, interval=0)
    for step in range(1000):
        key, field, value = chance.choice("ab"), chance.choice("wxyz"), b"%d" % step
        common = [
            Put(key, field, value, 60),
            Add(key, field, step, 60),
            Put("capped", field, value, 60, keep=2),
        ]
        rare = [Delete(key), Delete(key, field), Claim(key, field, value, 60), Append("log", value, 60, 5)]
        change = chance.choice(common * 8 + rare)
        await direct.write([change])
        writer.add([change])
        store.failure = Resting if chance.random() < 0.5 else None
        if chance.random() < 0.05:
            await writer.flush()
        elif chance.random() < 0.2:
            await asyncio.sleep(0)
    store.failure = None
    await writer.close()
    assert await store.read(["a", "b", "capped"]) == await direct.read(["a", "b", "capped"])
    assert await store.tail("log", 9) == await direct.tail("log", 9)
    await direct.close()


async def test_the_oldest_changes_go_when_the_store_stays_down(store):
    writer, store.failure = WriteBehind(store, max_bytes=25_000), Resting
    for n in range(10):
        writer.add([Put("k", str(n), bytes(10_000), 60)])
        await writer.flush()
    store.failure = None
    await writer.close()
    assert set((await store.read(["k"]))[0]) == {"8", "9"}
    assert writer.dropped == 8


@pytest.mark.parametrize(("failure", "left"), [(StoreError, {"f": b"v"}), (Refused, {})])
async def test_a_write_that_may_have_landed_is_not_counted_twice(store, failure, left):
    writer, store.failure = WriteBehind(store), failure
    writer.add([Put("k", "f", b"v", 60), Add("k", "n", 1, 60)])
    await writer.flush()
    store.failure = None
    await writer.close()
    assert await store.read(["k"]) == [left]


async def test_a_backlog_goes_out_in_bounded_batches(store):
    writer = WriteBehind(store)
    writer.add([Put("k", str(n), b"", 60) for n in range(1000)])
    await writer.close()
    assert [len(batch) for batch in store.batches] == [256, 256, 256, 232]
