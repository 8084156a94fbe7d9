"""What every back end promises."""

import asyncio
import random

import pytest

from proxy.settings.storage import StorageSettings
from proxy.store import open_store
from proxy.store.base import Add, Append, Claim, Conflict, Delete, Expect, Put


@pytest.fixture(params=["sqlite", "memory", "redis", "redis_cluster"])
async def store(request, tmp_path):
    urls = {"sqlite": f"sqlite:///{tmp_path}/state.db", "memory": "sqlite://:memory:"}
    url = urls.get(request.param) or request.getfixturevalue(f"{request.param}_url")
    store = open_store(StorageSettings(store=url, store_timeout=10))
    yield store
    await store.close()


async def keys(store, prefix=""):
    return sorted([key async for key in store.scan(prefix)])


async def test_maps_are_read_in_the_order_asked(store):
    assert await store.read([]) == await store.write([]) == []
    changes = [Put("a", "x", b"1", 60), Put("b", "x", b"", None), Put("a", "y", b"\xff\0", 60)]
    assert await store.write(changes) == [None] * 3
    a = {"x": b"1", "y": b"\xff\0"}
    assert await store.read(["b", "none", "a", "a"]) == [{"x": b""}, {}, a, a]
    assert await store.read([]) == []


async def test_names_are_any_text(store):
    names = ["\ud835", "a\0b", "a\0c", "\u2028", "ÿ", "{}", "a}{b", "' OR 1 --", ""]
    await store.write([Put(f"k{name}", name, b"v", 60, keep=2) for name in names])
    assert await store.read([f"k{name}" for name in names]) == [{name: b"v"} for name in names]
    assert await keys(store, "k") == sorted(f"k{name}" for name in names)


async def test_a_capped_map_keeps_its_most_recently_put_fields(store):
    await store.write([Put("m", "pinned", b"", 60), *(Put("m", name, b"", 60, keep=3) for name in "abcad")])
    assert set((await store.read(["m"]))[0]) == {"pinned", "a", "c", "d"}
    await store.write([Delete("m", "d"), Put("m", "e", b"", 60, keep=3)])
    assert set((await store.read(["m"]))[0]) == {"pinned", "a", "c", "e"}


async def test_the_first_claim_wins(store):
    claims = [store.write([Claim("k", "f", b"%d" % n, 60)]) for n in range(50)]
    assert len({result[0] for result in await asyncio.gather(*claims)}) == 1


async def test_counters_are_exact(store):
    await asyncio.gather(*(store.write([Add("c", "n", 2, 60)]) for _ in range(50)))
    assert await store.write([Add("c", "n", -101, 60), Add("c", "big", 2**62 + 1, 60)]) == [
        b"-1",
        b"%d" % (2**62 + 1),
    ]
    assert (await store.read(["c"]))[0]["n"] == b"-1"


async def test_a_log_keeps_its_newest_values(store):
    await store.write([Append("log", b"%d" % n, 60, keep=3) for n in range(5)])
    assert await store.tail("log", 10) == [b"4", b"3", b"2"]
    assert await store.tail("log", 1) == [b"4"]
    assert await store.tail("log", 0) == await store.tail("none", 5) == []
    assert await store.read(["log"]) == [{}]
    await store.write([Delete("log")])
    assert await store.tail("log", 10) == []


async def test_a_failed_expectation_writes_nothing(store):
    await store.write([Expect("{t}a", "f", None), Put("{t}a", "f", b"", 60)])
    for stale in (None, b"other"):
        with pytest.raises(Conflict):
            await store.write(
                [Put("far", "f", b"", 60), Put("{t}b", "f", b"", 60), Expect("{t}a", "f", stale)]
            )
    assert await keys(store) == ["{t}a"]
    await store.write([Expect("{t}a", "f", b""), Delete("{t}a", "f")])
    assert await keys(store) == []
    assert store.healthy


async def test_expiry_follows_the_last_write_that_took_effect(store):
    await store.write([Put(key, "old", b"1", 60) for key in ("gone", "renewed", "forever")])
    await store.write(
        [
            Put("gone", "old", b"1", 0.1),
            *(Put("renewed", "old", b"1", ttl) for ttl in (0.1, 60)),
            *(Put("forever", "old", b"1", ttl) for ttl in (0.1, None)),
            Claim("lease", "by", b"first", 0.1),
            Claim("lease", "by", b"loser", 60),
            Append("log", b"1", 0.1, keep=5),
            Add("count", "n", 5, 0.1),
        ]
    )
    await asyncio.sleep(0.15)
    assert await keys(store) == ["forever", "renewed"]
    assert await store.read(["gone"]) == [{}]
    assert await store.tail("log", 5) == []
    again = [Claim("lease", "by", b"next", 60), Add("count", "n", 1, 60), Put("gone", "new", b"2", 60)]
    assert await store.write(again) == [b"next", b"1", None]
    assert await store.read(["gone"]) == [{"new": b"2"}]


async def test_a_scan_takes_its_prefix_literally(store):
    await store.write([Put(key, "f", b"", 60) for key in ("a*1", "ab", "a[b]", "a%", "A*")])
    assert await keys(store, "a*") == ["a*1"]
    assert await keys(store, "a[b") == ["a[b]"]
    assert await keys(store, "a%") == ["a%"]


async def test_many_keys_and_large_values(store):
    names = [f"{{t}}{n:04}" for n in range(2000)]
    await store.write([Put(name, "f", name.encode(), 60) for name in names])
    assert await store.read(names) == [{"f": name.encode()} for name in names]
    assert await keys(store, "{t}") == names
    large = random.Random(1).randbytes(3 << 20)
    await store.write([Put("large", "f", large, 60), *(Put("wide", str(n), b"", 60) for n in range(300))])
    assert await store.read(["large"]) == [{"f": large}]
    assert len((await store.read(["wide"]))[0]) == 300


async def test_concurrent_readers_each_get_their_own_answer(store):
    await store.write([Put(f"k{n}", "f", b"%d" % n, 60) for n in range(200)])
    reads = [asyncio.create_task(store.read([f"k{n}", "none"])) for n in range(200)]
    await asyncio.sleep(0)
    for read in reads[::3]:
        read.cancel()
    for n, read in enumerate(reads):
        if n % 3:
            assert await read == [{"f": b"%d" % n}, {}]


@pytest.mark.parametrize("key", ["plain", "{tag}", "open{", "}stray", "{}{late}"])
async def test_a_capped_map_starts_afresh_once_deleted(store, key):
    await store.write([*(Put(key, name, b"", 60, keep=2) for name in "abc"), Delete(key)])
    await store.write([Put(key, "b", b"", 60), *(Put(key, name, b"", 60, keep=2) for name in "xyz")])
    assert set((await store.read([key]))[0]) == {"b", "y", "z"}
    assert await keys(store) == [key]
