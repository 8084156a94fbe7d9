import asyncio

import pytest

from planners.memory.model import MAX_TEXT, Fact, MemoryEntry
from proxy.memory import repository as module
from proxy.memory.repository import MemoryNotFound
from proxy.store.base import Conflict, StoreError


async def titles(memory, text, tenant="acme", projects=("shop",)):
    return [match.entry.title for match in await memory.repository.search(tenant, projects, [text])]


async def test_the_index_follows_every_edit(memory, remember):
    entry = await remember("Queue", "Jobs go through RabbitMQ.")
    assert await titles(memory, "kafka") == []
    entry = await memory.repository.merge("acme", entry.id, "Events go through Kafka.")
    assert await titles(memory, "kafka") == await titles(memory, "rabbitmq") == ["Queue"]

    [new] = await memory.repository.supersede(
        "acme", [entry], [Fact(title="Bus", body="Only Kafka.")], "test"
    )
    old = await memory.repository.get("acme", entry.id)
    assert (old.status, old.superseded_by, old.text) == ("superseded", (new.id,), entry.text)
    assert new.supersedes == (entry.id,)
    assert await titles(memory, "kafka rabbitmq") == ["Bus"]

    await memory.repository.delete("acme", new.id)
    assert await titles(memory, "kafka") == []
    with pytest.raises(MemoryNotFound):
        await memory.repository.get("acme", new.id)


async def test_tenants_and_projects_are_apart(memory, remember):
    entry = await remember("Queue", "Kafka")
    assert await titles(memory, "kafka", tenant="other") == []
    assert await titles(memory, "kafka", projects=["", "blog", "shop*", "Shop"]) == []
    with pytest.raises(MemoryNotFound):
        await memory.repository.delete("other", entry.id)


async def test_any_text_is_stored_and_is_never_query_syntax(memory, remember):
    odd = 'kafka" OR NEAR(* \ud835 \x00 \u2028 \n {x} \\'
    entry = await remember("Odd", odd, project="a b\ud835")
    assert (await memory.repository.get("acme", entry.id)).body == odd
    assert await titles(memory, odd, projects=["a b\ud835"]) == ["Odd"]


async def test_merges_from_several_replicas_all_land(memory, remember, replica):
    entry = await remember("Log", "Start")
    await asyncio.gather(*(replica().repository.merge("acme", entry.id, f"note {n}") for n in range(5)))
    sections = (await memory.repository.get("acme", entry.id)).sections
    assert sorted(section.text for section in sections) == [f"note {n}" for n in range(5)]


async def test_a_full_memory_refuses_a_merge(memory, remember, stored):
    entry = await remember("Log", "x" * (MAX_TEXT - 5))
    with pytest.raises(ValueError, match="20,000"):
        await memory.repository.merge("acme", entry.id, "too much")
    assert await stored() == [entry]


async def test_of_two_rival_successors_one_is_stored(memory, remember, replica, stored):
    sources = [await remember("One", "first"), await remember("Two", "second")]
    rivals = (replica().repository.supersede("acme", sources, [Fact(title=t, body=t)], "test") for t in "AB")
    results = await asyncio.gather(*rivals, return_exceptions=True)
    assert sum(isinstance(result, Conflict) for result in results) == 1
    assert [entry.active for entry in await stored()] == [True, False, False]


async def test_an_old_memory_is_found_among_many_that_share_its_words(memory, stored):
    entries = [
        MemoryEntry(id=f"m{n:04}", project="shop", title=f"Host {n}", body=f"serves zone{n}")
        for n in range(450)
    ]
    assert await memory.repository.add_missing("acme", entries) == 450
    assert (await titles(memory, "Which host serves zone3?"))[0] == "Host 3"
    assert await stored() == entries[::-1]


async def test_erasing_a_tenant_leaves_the_others(memory, remember, stored):
    await remember("Queue", "Kafka")
    await remember("Queue", "Kafka", tenant="acme2")
    await memory.erase_tenant("acme")
    assert await stored() == await titles(memory, "kafka") == []
    assert await memory.repository.tenants() == ["acme2"]
    assert await titles(memory, "kafka", tenant="acme2") == ["Queue"]


async def test_erasing_a_conversation_follows_its_text_into_successors(memory, remember, stored):
    private = await remember("Private", "Kafka, said Ann", conversations=["c1"])
    other = await remember("Other", "Kafka", conversations=["c2"])
    await memory.repository.supersede(
        "acme", [private, other], [Fact(title="Both", body="Ann: Kafka")], "test"
    )
    await memory.erase_conversation("acme", "c1")
    assert [entry.id for entry in await stored()] == [other.id]
    assert await titles(memory, "kafka ann") == ["Other"]


async def test_an_unknown_version_is_not_misread(memory, remember, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(module, "VERSION", 2)
        entry = await remember("Queue", "Kafka")
    with pytest.raises(StoreError, match="newer prefixd"):
        await memory.repository.get("acme", entry.id)


async def test_it_works_on_a_redis_cluster(replica, redis_cluster_url):
    memory = replica(store=redis_cluster_url)
    for tenant in ("acme", "other"):
        entry = await memory.repository.create(tenant, Fact(title="Queue", body="Kafka"), source="test")
        await memory.repository.supersede(tenant, [entry], [Fact(title=tenant, body="Kafka")], "test")
    assert await titles(memory, "kafka", projects=[""]) == ["acme"]
    assert (await memory.gardener.run())["dedup"]["scanned"] == 2
    await memory.erase_tenant("acme")
    assert await memory.repository.tenants() == ["other"]
