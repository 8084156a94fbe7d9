import asyncio

from planners.compaction.cut import Cut
from planners.memory import by_names
from planners.memory.model import Fact
from planners.memory.records import cost
from providers.content import Message, Part
from proxy.memory.service import Memory
from proxy.settings import Settings
from proxy.store import open_store

ASKED = "Which port does the staging database listen on?"


async def test_all_but_passages_is_off_by_default(model):
    settings = Settings(store="sqlite:///:memory:", store_timeout=10, archive_recall=False)
    store = open_store(settings)
    memory = Memory(settings, store, model)
    assert memory.recall() is None
    assert memory.checkpoint_providers == []
    report = await memory.gardener.run()
    assert report["blobs"]["skipped"] == "garden_blobs is off"
    assert report["dedup"]["skipped"] == "garden_dedup is off"
    await store.close()


async def test_only_what_is_relevant_and_visible_is_recalled(memory, remember, question):
    own = await remember("Staging database", "It listens on port 6543.")
    shared = await remember("Database ports", "No staging port is open to the internet.", project="")
    await remember("Coffee", "Ann likes to listen to jazz over a flat white.")
    await remember("Staging database", "It listens on port 1111.", project="blog")
    await remember("Staging database", "It listens on port 2222.", tenant="other")
    recall = memory.recall()
    assert list(dict(await recall(question(ASKED)))) == [f"memory:{own.id}", f"memory:{shared.id}"]
    assert list(dict(await recall(question(ASKED, project="")))) == [f"memory:{shared.id}"]
    assert await recall(question("Write a poem about people who listen to the sea.")) == []
    assert await recall(question(ASKED, from_user=False)) == []


async def test_a_memory_is_sent_once_for_each_revision(memory, remember, question):
    entry = await remember("Staging database", "It listens on port 6543.")
    recall = memory.recall()
    live = dict(await recall(question(ASKED)))
    assert await recall(question(ASKED, live=live)) == []
    await memory.repository.merge("acme", entry.id, "It moved to 7654.")
    [(key, text)] = await recall(question("Thanks!", live=live))
    assert key in live
    assert "7654" in text


async def test_a_superseded_memory_gives_way_to_its_latest_successor(memory, remember, question):
    entry = await remember("Staging database", "It listens on port 6543.")
    live = dict(await memory.recall()(question(ASKED)))
    for port in ("7654", "8765"):
        [entry] = await memory.repository.supersede("acme", [entry], [Fact(title="Port", body=port)], "test")
    assert await memory.recall()(question("Thanks!", live=live)) == [
        (*live, None),
        (f"memory:{entry.id}", "Port (project memory)\n8765"),
    ]


async def test_a_memory_is_withdrawn_when_deleted_or_out_of_scope(memory, remember, question):
    entry = await remember("Staging database", "It listens on port 6543.")
    live = dict(await memory.recall()(question(ASKED))) | {"passage:1.0.0": "not a memory"}
    withdrawn = [(f"memory:{entry.id}", None)]
    assert await memory.recall()(question(ASKED, live=live, project="blog")) == withdrawn
    await memory.repository.delete("acme", entry.id)
    assert await memory.recall()(question(ASKED, live=live)) == withdrawn


async def test_budgets_hold_for_a_turn_and_for_the_prompt(replica, remember, question):
    for n in range(12):
        await remember(f"Staging database {n}", f"It listens on port 654{n}.")
    recall = replica(memory_recall_tokens=120, memory_prompt_tokens=300).recall()
    live = {}
    while records := dict(await recall(question(ASKED, live=live))):
        assert sum(map(cost, records.values())) <= 120
        assert not records.keys() & live.keys()
        live |= records
    assert 240 < sum(map(cost, live.values())) <= 300


async def test_a_long_memory_keeps_its_opening_and_its_newest_section(memory, remember, question):
    await remember("Staging database", "It listens on port 6543. " + "é" * 9000, sections=["Now 7654."])
    [(_, text)] = await memory.recall()(question(ASKED))
    assert cost(text) <= 600
    assert "6543" in text
    assert text.endswith("Now 7654.")


def about_an_order(question, depot):
    history = [
        Message("user", (Part("text", text),)) for text in ("Hi", f"ORD-1234 is in {depot}", "ORD-1234?")
    ]
    return question("ORD-1234?", history=history, cut=Cut(1, 2, "digest", (), "same"))


async def test_an_index_is_built_once_and_lends_no_text(replica, question, monkeypatch):
    builds, build = [], by_names.build_index
    monkeypatch.setattr(by_names, "build_index", lambda *given: builds.append(1) or build(*given))
    recall = replica(archive_recall=True, memory_recall=False).recall()
    hurried = asyncio.create_task(recall(about_an_order(question, "Oslo")))
    await asyncio.sleep(0)
    hurried.cancel()
    [(_, text)] = await recall(about_an_order(question, "Rome"))
    assert text.endswith("ORD-1234 is in Rome")
    assert len(builds) == 1


async def test_indexes_past_the_cache_bound_are_built_again(replica, question, monkeypatch):
    builds, build = [], by_names.build_index
    monkeypatch.setattr(by_names, "build_index", lambda *given: builds.append(1) or build(*given))
    recall = replica(archive_recall=True, memory_recall=False, memory_cache_bytes=1500).recall()
    for depot in ("Oslo", "Rome"):
        [(_, text)] = await recall(about_an_order(question, depot))
        assert text.endswith(depot)
    assert len(builds) == 2


async def test_passages_come_back_while_the_store_is_down(replica, question, redis_server):
    redis_server.kill()
    recall = replica(store=redis_server.url, archive_recall=True).recall()
    assert list(dict(await recall(about_an_order(question, "Oslo")))) == ["passage:1.0.0"]
