import asyncio
import json

import pytest

from proxy.errors import CallFailed

TOOLS = ["kafka", "redis", "nginx", "grafana", "postgres", "vault"]
PIECES = {"memories": [{"title": "Stack", "body": " ".join(TOOLS[n::2])} for n in range(2)]}
DEPLOYS = "Deploys happen on Fridays at noon"
SAME = {"same": True, "memory": {"title": "Deploys", "body": f"{DEPLOYS}, Oslo time."}}


@pytest.fixture
def blob(remember):
    return lambda sections=4, **given: remember("Stack", "kafka", sections=TOOLS[1 : sections + 1], **given)


@pytest.fixture
def twins(remember):
    async def twins(**given):
        return [await remember("Deploys", f"{DEPLOYS}{end}", **given) for end in (".", ", Oslo time.")]

    return twins


async def test_a_blob_is_split_and_kept(memory, model, blob, stored):
    source = await blob(conversations=["c1"])
    model.answers = [PIECES]
    report = await memory.gardener.run()
    assert report["blobs"] == {"scanned": 1, "flagged": 1, "split": 1, "failed": 0, "skipped": None}
    assert report["dedup"]["scanned"] == 2
    *pieces, old = await stored()
    assert (old.text, set(old.superseded_by)) == (source.text, {piece.id for piece in pieces})
    assert {(piece.project, piece.conversations) for piece in pieces} == {("shop", ("c1",))}
    assert model.calls[0][:2] == ("acme", "garden_blobs")


async def test_duplicates_become_one(memory, model, twins, stored):
    await twins()
    model.answers = [f"Sure!\n```json\n{json.dumps(SAME)}\n```"]
    counts = (await memory.gardener.run())["dedup"]
    assert list(counts.values()) == [2, 1, 1, 2, 0, None]
    new, *old = await stored()
    assert [entry.superseded_by for entry in old] == [(new.id,)] * 2


async def test_an_empty_worklist_costs_no_call(memory, model, remember, blob):
    await blob(3)
    for scope in ({}, {"project": "blog"}, {"project": ""}, {"tenant": "other"}):
        await remember("Deploys", DEPLOYS, **scope)
    report = await memory.gardener.run()
    assert (report["blobs"]["scanned"], report["dedup"]["clustered"], model.calls) == (5, 0, [])


async def test_what_the_model_declines_is_left_until_it_changes(memory, model, blob, twins, stored):
    source = await blob()
    await twins()
    before = await stored()
    model.answers = [{"memories": PIECES["memories"][:1]}, {"same": False}, PIECES]
    for _ in range(2):
        report = await memory.gardener.run()
        assert report["blobs"]["failed"] == report["dedup"]["failed"] == 0
    assert (len(model.calls), await stored()) == (2, before)
    await memory.repository.merge("acme", source.id, "vault")
    assert (await memory.gardener.run())["blobs"]["split"] == 1


async def test_bad_answers_change_nothing_and_the_run_goes_on(replica, model, blob, twins, stored):
    nonsense = [{"title": "A few words", "body": f"one fact {n}"} for n in range(2)]
    bad = [
        CallFailed("timeout"),
        "",
        '{"memories": [{"title": "cut off',
        '{"a":' * 5000,
        {"memories": ["a", "b"], "same": "yes"},
        {"memories": [{"title": "", "body": "x"}] * 2, "same": True},
        {"memories": nonsense, "same": True, "memory": nonsense[0]},
    ]
    for n in range(len(bad)):
        await blob(project=f"p{n}")
        await twins(project=f"p{n}")
    before = await stored()
    model.answers = bad * 2
    report = await replica().gardener.run()
    assert report["blobs"]["failed"] == report["dedup"]["failed"] == len(bad)
    assert await stored() == before


async def test_the_cap_takes_the_worst_first_and_failures_wait_their_turn(replica, model, blob):
    await blob(4, tenant="mild")
    await blob(5, tenant="worst")
    model.answers = ["no", PIECES]
    gardener = replica(garden_cap=1).gardener
    assert (await gardener.run())["blobs"]["flagged"] == 2
    await gardener.run()
    assert [tenant for tenant, _, _ in model.calls] == ["worst", "mild"]
    assert [run["blobs"]["split"] for run in await gardener.runs(None, 9)] == [1, 0]
    assert [run["blobs"]["split"] for run in await gardener.runs("worst", 9)] == [0, 0]


async def test_edits_during_a_run_win(memory, model, twins, stored):
    first, second = await twins(), await twins(project="blog")

    async def edited_meanwhile():
        await memory.repository.merge("acme", first[0].id, "Never in December.")
        await memory.repository.delete("acme", second[0].id)
        return SAME

    model.answers = [edited_meanwhile]
    counts = (await memory.gardener.run())["dedup"]
    assert (counts["clustered"], counts["consolidated"], counts["failed"], len(model.calls)) == (2, 0, 1, 1)
    assert [entry.active for entry in await stored()] == [True] * 3


async def test_a_dry_run_only_counts(memory, model, blob, twins):
    await blob()
    await twins()
    report = await memory.gardener.run(dry_run=True)
    assert (report["blobs"]["flagged"], report["dedup"]["clustered"]) == (1, 1)
    assert model.calls == await memory.gardener.runs(None, 9) == []


async def test_without_a_model_it_warns_and_skips(replica, blob, caplog):
    await blob()
    report = await replica(background=None).gardener.run()
    assert report["blobs"]["skipped"] in caplog.text
    assert "no background model" in caplog.text


async def test_one_replica_gardens_once_a_day(memory, replica, model, blob, clock):
    await blob()

    async def while_another_tries():
        assert (await replica().gardener.run())["blobs"]["skipped"] == "another replica is gardening"
        return "no"

    model.answers = [while_another_tries, PIECES]
    await memory.gardener.run(if_due=True)
    clock.advance(23 * 3600)
    await replica().gardener.run(if_due=True)
    assert len(model.calls) == 1
    clock.advance(3600)
    await memory.start()
    async with asyncio.timeout(30):
        while len(await memory.gardener.runs(None, 9)) < 2:
            await asyncio.sleep(0.01)
    assert len(model.calls) == 2
