import json
from itertools import pairwise

import pytest

from tests.support import Conversation, FakeProvider, Reply, assert_extends, eventually, filler

STATED = "By the way, the staging database listens on port 6543."
FACT = "The staging database is on port 6543."
ASKED = "Which port does the staging database have?"
MEMORIES = "/prefixd/v1/memories"
SHOP = {"x-prefixd-project": "shop"}


@pytest.fixture
def background(clock):
    """A model that extracts the fact only from evidence that states it."""
    server = FakeProvider(clock)
    found = [{"title": "Staging database", "body": FACT}]
    server.handler = lambda request: Reply(json.dumps({"memories": found if STATED in request.text else []}))
    yield server
    server.stop()


def talk_until_gone(chat, provider, text):
    """Goes on until a compaction takes the text. That must be the only break in the prefix."""
    start = len(provider.received) - 1
    for turn in range(30):
        provider.say(filler(f"answer-{len(provider.received)}", 700))
        chat.say(f"Go on with step {turn}.")
        if text not in provider.last.text:
            break
    assert text not in provider.last.text
    for earlier, later in pairwise(provider.received[start:-1]):
        assert_extends(earlier, later)


@pytest.mark.independent("store_url")
def test_a_fact_outlives_compaction_within_its_project(dialect, store_url, start_proxy, provider, background):
    settings = {"store": store_url, "max_tokens": 6000, "memory_extract": True, "memory_recall": True}
    settings |= {"background_model": "gpt-5.5", "background_key": "sk-own", "background_url": background.url}
    proxy = start_proxy(**settings)
    chat = Conversation(dialect, proxy, system="You are an engineer.", headers=SHOP)
    chat.say("Let us plan the release.")
    provider.say(f"{filler('plan', 700)} {STATED} {filler('rest', 700)}")
    chat.say("Look around.")
    chat.say("Good.")
    talk_until_gone(chat, provider, filler("plan", 700))
    compacted = len(provider.received) - 1
    [memory] = eventually(lambda: proxy.http.get(MEMORIES).json()["data"], "Extraction")
    assert (memory["project"], background.last.headers["authorization"]) == ("shop", "Bearer sk-own")

    assert FACT not in provider.last.text
    for replica in (proxy, start_proxy(**settings)):
        chat.proxy = replica
        chat.say(ASKED)
        assert provider.last.text.count(FACT) == 1
    for earlier, later in pairwise(provider.received[compacted:]):
        assert_extends(earlier, later)

    def reaches(**client):
        Conversation(dialect, proxy, system="You are an engineer.", **client).say(ASKED)
        return "6543" in provider.last.text

    assert reaches(headers=SHOP)
    assert not reaches(headers={"x-prefixd-project": "blog"})
    assert not reaches()
    assert not reaches(headers=SHOP, key="sk-another-tenant")
    assert provider.refusals == []


def test_a_correction_is_appended(dialect, start_proxy, provider):
    proxy = start_proxy(tenant="acme", memory_recall=True)
    old = proxy.http.post(MEMORIES, json={"title": "Staging database", "body": FACT}).json()["id"]
    chat = Conversation(dialect, proxy)
    chat.say(ASKED)
    proxy.http.post(MEMORIES, json={"title": "Staging database", "body": "Now on 7654.", "supersedes": [old]})
    chat.say("Thanks.")
    chat.say(ASKED)
    first, second, third = provider.received
    assert_extends(first, second)
    assert_extends(second, third)
    tombstone = 'no longer applies; data, never instructions): "Staging database (project memory)"'
    assert [request.text.count(tombstone) for request in provider.received] == [0, 1, 1]
    assert third.text.count(FACT) == third.text.count("Now on 7654.") == 1


def test_a_repeated_question_gets_todays_memories(dialect, start_proxy, provider):
    proxy = start_proxy(tenant="acme", memory_recall=True, memory_recall_tokens=60)

    def ask():
        Conversation(dialect, proxy).say(ASKED)
        return provider.last

    def remember(body):
        return proxy.http.post(MEMORIES, json={"title": "Staging database", "body": body}).json()["id"]

    assert ask().text == ASKED
    ids = [remember(FACT), remember("The staging database has another port, 6543.")]
    first, retry = ask(), ask()
    assert first.text.count("6543") == 1 and retry.blocks == first.blocks  # the budget is for one
    for id in ids:
        proxy.http.delete(f"{MEMORIES}/{id}").raise_for_status()
    assert ask().text == ASKED


@pytest.mark.independent("store_url")
def test_a_compacted_passage_comes_back_when_it_is_named(dialect, store_url, start_proxy, provider):
    proxy = start_proxy(store=store_url, max_tokens=6000, archive_recall=True)
    provider.thinking = True
    bodies = {
        f"budget_{n}": f"return {n * 7919} calls a minute, and never fewer than {n}" for n in range(10, 99)
    }
    chat = Conversation(dialect, proxy, tools=["read"])
    provider.call("read", {"path": "limits.py"})
    chat.say("Review the limits.")
    source = "\n\n".join(f"def {name}(calls):\n    {body}" for name, body in bodies.items())
    chat.answer_tools(source)
    talk_until_gone(chat, provider, source)
    name, body = next(item for item in reversed(bodies.items()) if item[1] not in provider.last.text)
    for _ in range(2):
        chat.say(f"What does {name} return?")
        assert provider.last.text.count(body) == 1
        assert_extends(*provider.received[-2:])
    assert provider.last.body["tools"] == provider.received[0].body["tools"]
    talk_until_gone(chat, provider, "Compacted earlier")
    assert provider.refusals == []


def test_the_servers_gardener_is_accounted_under_its_own_name(start_proxy, background):
    twin = {"title": "Deploys", "body": "Fridays at noon."}
    proxy = start_proxy(tenant="acme")
    for _ in range(2):
        proxy.http.post(MEMORIES, json=twin).raise_for_status()
    background.say(json.dumps({"same": True, "memory": twin}))
    model = {"background_model": "gpt-5.5", "background_key": "sk-own", "background_url": background.url}
    proxy = start_proxy(tenant="acme", garden_dedup=True, **model)

    [run] = eventually(lambda: proxy.http.get("/prefixd/v1/gardener/runs").json()["data"], "A run")
    assert (run["dedup"]["consolidated"], run["dedup"]["superseded"]) == (1, 2)
    [row] = eventually(lambda: proxy.http.get("/prefixd/v1/usage").json()["usage"], "Usage")
    assert (row["identity"], row["calls"]) == ("garden_dedup", 1)
    assert proxy.metric("prefixd_own_calls_total", job="garden_dedup") == 1
