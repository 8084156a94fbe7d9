import os

import pytest

from proxy.memory.gardener import Gardener
from proxy.memory.repository import Repository
from proxy.services import standalone_model
from proxy.settings import Settings
from proxy.store import open_store

pytestmark = pytest.mark.live


@pytest.fixture
def store_url(tmp_path):
    return f"sqlite:///{tmp_path}/state.db"


async def test_whatever_a_tiny_model_answers_no_memory_is_lost(store_url, remember, stored, clock):
    if not (url := os.environ.get("PREFIXD_TEST_LLAMA_URL")):
        pytest.skip("set PREFIXD_TEST_LLAMA_URL to a running llama-server")
    updates = ["The cache is Redis.", "Ann owns billing.", "Tests run with pytest.", "Logs go to Loki."]
    await remember("Notes", "The queue is Kafka.", sections=updates)
    await remember("Deploys", "Deploys happen on Fridays at noon.")
    await remember("Deploys", "Deploys happen at noon on Fridays, Oslo time.")
    before = await stored()

    model = {"background_model": "tiny", "background_key": "unused", "background_url": url}
    settings = Settings(store=store_url, upstream=url, garden_blobs=True, garden_dedup=True, **model)
    store = open_store(settings)
    async with standalone_model(settings, store) as background:
        answers = []

        class Witness:
            async def ask(self, *arguments, **keywords):
                answers.append(await background.ask(*arguments, **keywords))
                return answers[-1]

        report = await Gardener(settings, store, Repository(store), Witness(), clock).run()
    await store.close()

    print(report, *answers, sep="\n")
    assert len(answers) >= 2
    after = {entry.id: entry for entry in await stored()}
    for entry in before:
        kept = after[entry.id]
        assert kept.text == entry.text
        assert kept.active or (kept.superseded_by and set(kept.superseded_by) <= after.keys())
