import asyncio
import json
import random

import pytest

from proxy.checkpoints.archive import MAX_CHAIN, Archive, InUse
from proxy.checkpoints.record import PIECE_BYTES, UnreadableArchive
from proxy.store.base import Delete, Put, StoreError
from tests.proxy.checkpoints.samples import checkpoint, series

DAY = 86400
on_sqlite = pytest.mark.parametrize("url", ["sqlite"], indirect=True)


@pytest.fixture(params=["sqlite", "redis", "redis_cluster"])
def url(request, url):
    return url if request.param == "sqlite" else request.getfixturevalue(f"{request.param}_url")


@pytest.fixture
def archive(store):
    return Archive(store, days=30)


async def save(archive, *checkpoints):
    for saved in checkpoints:
        await archive.save(saved)
    return await archive.get(saved.tenant, saved.id)


async def keys(store):
    return {key async for key in store.scan("")}


async def test_a_chain_stores_each_message_once_and_gives_all_back(archive):
    noise = random.Random(1).randbytes(PIECE_BYTES).hex()
    first = checkpoint(["\ud835 \0 \u2028", noise], model="odd \ud835")
    second = checkpoint(["\ud835 \0 \u2028", noise, "", "more"], first, head=b'{"system":"new"}')
    record = await save(archive, first, second)
    assert record.size == len(second.head) + sum(map(len, second.raw[2:]))
    original = await archive.original(record)
    assert (original.head, original.raw) == (second.head, second.raw)
    assert original.body() == b'{"model":"some-model","system":"new","messages":[%b]}' % b",".join(second.raw)
    earlier = await archive.get(None, first.id)
    assert len(earlier.pieces) == 3
    assert (await archive.original(earlier)).raw == first.raw


async def test_saving_again_or_at_once_doubles_nothing(archive, store):
    first, second = series(2)
    await save(archive, first)
    await asyncio.gather(*(archive.save(second) for _ in range(4)))
    before = await keys(store)
    record = await save(archive, first, second)
    assert await keys(store) == before
    assert len(before) == 5
    assert [found.id for found in await archive.list("acme", "talk")] == [second.id, first.id]
    assert (await archive.original(record)).raw == second.raw


@on_sqlite
@pytest.mark.parametrize("writes_before_death", range(7))
async def test_a_writer_that_dies_leaves_all_or_nothing(archive, store, writes_before_death):
    class Dying:
        read, left = store.read, writes_before_death

        async def write(self, changes):
            if (left := self.left) == 0:
                raise StoreError("killed")
            self.left = left - 1
            return await store.write(changes)

    first = checkpoint(["a", "b"])
    second = checkpoint(["a", "b", "c" * PIECE_BYTES], first)
    await save(archive, first)
    with pytest.raises(StoreError):
        await Archive(Dying(), 30).save(second)
    if record := await archive.get("acme", second.id):
        assert (await archive.original(record)).raw == second.raw
    assert (await archive.original(await save(archive, second))).raw == second.raw
    assert await archive.erase_conversation("acme", "talk") == 2
    assert await keys(store) == set()


@pytest.mark.parametrize("lost", ["record", "piece"])
async def test_a_lost_ancestor_is_made_good_by_the_next_checkpoint(archive, store, lost):
    first, second, third = series(3)
    oldest, middle = await save(archive, first), await save(archive, second)
    await store.write([Delete(oldest.key if lost == "record" else oldest.piece_keys[0])])
    with pytest.raises(UnreadableArchive, match=first.id):
        await archive.original(middle)
    assert (await archive.original(await save(archive, third))).raw == third.raw


@on_sqlite
async def test_a_new_checkpoint_keeps_its_ancestors_alive(archive, store, clock):
    for saved in series(3):
        record = await save(archive, saved)
        clock.advance(20 * DAY)
    assert (await archive.original(record)).raw == saved.raw
    assert len(await archive.list("acme", "talk")) == 3
    clock.advance(11 * DAY)
    assert await keys(store) == set()


@on_sqlite
async def test_a_rewind_a_fork_and_a_long_chain(archive):
    chain = series(MAX_CHAIN + 1)
    assert (await save(archive, *chain)).start == 0
    rewound = checkpoint(["message 0.", "another way"], chain[3], start=1)
    assert (await archive.original(await save(archive, rewound))).raw == rewound.raw
    fork = checkpoint(["message 0.", "message 1.", "aside"], chain[0], conversation="fork")
    record = await save(archive, fork)
    await archive.erase_conversation("acme", "talk")
    assert (await archive.original(record)).raw == fork.raw


@on_sqlite
async def test_damage_and_unknown_versions_are_never_misread(archive, store):
    record = await save(archive, *series(1))
    (piece,) = await store.read(record.piece_keys)
    await store.write([Put(record.piece_keys[0], "data", piece["data"][:-4] + b"oops", 60)])
    with pytest.raises(UnreadableArchive, match="damaged"):
        await archive.original(record)
    await store.write([Put(record.key, "record", json.dumps({"version": 2}).encode(), 60)])
    with pytest.raises(UnreadableArchive, match="version 2"):
        await archive.get("acme", record.id)


async def test_tenants_are_apart(archive):
    ours, theirs = checkpoint(["Our Secret\nPlan: café"]), checkpoint(["their secret plan"], tenant="acme2")
    await save(archive, ours, theirs)
    assert await archive.get("acme", theirs.id) is None
    assert [record.id for record in await archive.list("acme")] == [ours.id]
    assert len(await archive.list(None)) == len(await archive.list(None, "talk")) == 2
    assert [hit.excerpt for hit in await archive.search("acme", "secret plan")] == ["Our Secret Plan: café"]
    assert len(await archive.search(None, "CAFÉ")) == 1
    assert await archive.search(None, ".*") == await archive.search(None, "role") == []
    await archive.erase_conversation("acme", "talk")
    assert [record.id for record in await archive.list(None)] == [theirs.id]


async def test_deleting_never_breaks_a_later_checkpoint(archive, store):
    first, second, third = [await save(archive, saved) for saved in series(3)]
    with pytest.raises(InUse, match="2 later"):
        await archive.delete(first)
    assert await archive.delete(third) == 1
    assert len((await archive.original(second)).raw) == 4
    assert await archive.delete(first, later=True) == 2
    assert await keys(store) == set()
