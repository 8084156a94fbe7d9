import asyncio

from planners.memory.prompts import CHUNK_CHARS
from proxy.checkpoints import CheckpointInfo
from proxy.errors import CallFailed
from proxy.memory.extraction import RETRY_SECONDS

PORT = {"title": "Staging port", "body": "Staging listens on 6543."}


async def save(memory, *texts, project="shop", conversation="c1", start=0):
    checkpoint = CheckpointInfo("0" * 24, "acme", conversation, project, "chat", "m", "tokens", 0, "", start)
    [provider] = memory.checkpoint_providers
    await provider.save([{"index": n, "role": "user", "content": t} for n, t in enumerate(texts)], checkpoint)


async def work(memory):
    await memory.checkpoint_providers[0].work()


async def test_stored_evidence_is_extracted_later_and_once_by_any_replica(memory, replica, model, stored):
    await save(memory, "Seen before.", "Staging listens on 6543.", start=1)
    assert model.calls == []
    model.answers = [{"memories": [PORT | {"project": "", "id": "chosen"}]}]
    await asyncio.gather(work(replica()), work(replica()))
    await work(memory)
    assert model.calls == [("acme", "memory_extraction", '{"user": "Staging listens on 6543."}')]
    [entry] = await stored()
    assert (entry.project, entry.conversations, entry.body) == ("shop", ("c1",), PORT["body"])


async def test_nothing_is_extracted_without_a_project(memory, model):
    for project in ("", "  "):
        await save(memory, "My card ends in 4242.", project=project)
    await work(memory)
    assert model.calls == []


async def test_news_is_merged_and_repeats_add_nothing(memory, model, stored, remember):
    shared = await remember(**PORT, project="")
    moved = PORT | {"body": "It moved to 7654."}
    for n, fact in enumerate([PORT, PORT | {"title": "Other title"}, moved, moved, PORT]):
        model.answers = [{"memories": [fact]}]
        await save(memory, f"turn {n}")
        await work(memory)
    own, untouched = await stored()
    assert [section.text for section in own.sections] == [moved["body"], PORT["body"]]
    assert untouched == shared


async def test_only_the_failed_part_is_asked_again(memory, model, stored, clock):
    await save(memory, "a" * CHUNK_CHARS, "b" * CHUNK_CHARS)
    model.answers = ["Sorry!", {"memories": []}, CallFailed("down"), {"memories": [PORT]}]
    for wait in (0, *RETRY_SECONDS):
        clock.advance(wait)
        await work(memory)
        await work(memory)
    assert [text[10] for _, _, text in model.calls] == ["a", "b", "a", "a"]
    assert len(await stored()) == 1


async def test_retries_end(memory, model, clock):
    await save(memory, "anything")
    model.answers = ["Sorry!"] * 9
    for _ in range(9):
        await work(memory)
        clock.advance(max(RETRY_SECONDS))
    assert len(model.calls) == 1 + len(RETRY_SECONDS)


async def test_an_erased_conversation_leaves_no_memory_behind(memory, model, stored):
    async def erased_meanwhile():
        await memory.erase_conversation("acme", "c1")
        return {"memories": [PORT]}

    await save(memory, "Staging listens on 6543.")
    model.answers = [erased_meanwhile]
    await work(memory)
    assert len(model.calls) == 1
    assert await stored() == []
