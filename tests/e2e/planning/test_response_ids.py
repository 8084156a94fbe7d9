"""Responses that the provider holds are continued where they are, and accounted as one conversation."""

import pytest

from tests.e2e.planning.applications import RULES, paragraphs, share_read
from tests.support import Conversation, FakeProvider
from tests.support.plans import conversation, report, reset


def chained(talk, earlier, **options):
    talk.history = []
    return talk.say("Next", previous_response_id=earlier.json()["id"], **options)


def test_a_chain_is_one_conversation_with_one_budget(start_proxy, provider):
    talk = Conversation("responses", start_proxy(conversation_tokens=60), store=True)
    first = talk.say("Hi")
    second = chained(talk, first)
    third = chained(talk, second)
    assert conversation(first) == conversation(second) == conversation(third)
    assert "conversation_tokens" in chained(talk, third, expect=429).text


@pytest.fixture
def chain(start_proxy):
    talk = Conversation(
        "responses", start_proxy(), model="gpt-5.4", system=f"Be kind.\n{RULES}\nUse English.", store=True
    )
    talk.first = talk.say(paragraphs("question", 30))
    return talk


@pytest.mark.parametrize("length", [1, 3])
@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"instructions": f"Be brief.\n{RULES}"}, "stable_changed"),
        ({"instructions": None}, "stable_changed"),
        ({"tools": [{"type": "function", "name": "read"}]}, "tools_changed"),
        ({"model": "gpt-5.2"}, "model_changed"),
        ({"reasoning": {"effort": "high"}}, "settings_changed"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_chained_call_that_changes_its_prefix(chain, provider, length, change, reason):
    response = chain.first
    for _ in range(length - 1):
        response = chained(chain, response)
        assert (reset(response), share_read(provider.last) > 0.9) == ("none", True)
    response = chained(chain, response, **change)
    told, usage = report(chain.proxy, response), provider.last.usage
    assert (reset(response), told["reset"], usage.read) == (reason, reason, 0)
    assert 0.9 * usage.input < told["lost_tokens"] <= usage.input
    assert 0.7 * told["cost"] < told["miss_cost"] < told["cost"]
    assert [found["kind"] for found in told["opportunities"]] == [reason]
    assert reset(chained(chain, response, **change)) == "none"


def test_a_chained_break_is_located_to_the_line(chain):
    response = chained(chain, chain.first, instructions=chain.system.replace("English", "French"))
    assert report(chain.proxy, response)["broke_line"] == chain.system.count("\n") + 1


def test_a_chain_misses_after_a_pause_or_by_the_providers_fault(chain, provider, clock):
    provider.cache.clear()
    response = chained(chain, chain.first)
    assert report(chain.proxy, response)["reset"] == "provider_miss"
    clock.advance(3600)
    assert reset(chained(chain, response)) == "ttl_expired"


def test_what_follows_the_held_history_is_no_reset(chain):
    chain.history = [{"role": "developer", "content": "From now on, be brief."}]
    assert reset(chain.say("Next", previous_response_id=chain.first.json()["id"])) == "none"
    chain.model, chain.history = "gpt-6.2", []
    response = chained(chain, chained(chain, chain.first), instructions="These come last on this model.")
    assert reset(response) == "none"


def test_a_chain_that_began_on_a_fallback_stays_there(start_proxy, provider):
    spare = FakeProvider()
    upstreams = [
        {"name": "main", "url": provider.url, "models": ["*"], "fallbacks": [{"upstream": "spare"}]},
        {"name": "spare", "url": spare.url, "key": "sk-spare", "models": []},
    ]
    try:
        talk = Conversation("responses", start_proxy(upstreams=upstreams), store=True)
        provider.fail(503)
        response = chained(talk, talk.say("Hi"))
    finally:
        spare.stop()
    assert (response.headers["x-prefixd-upstream"], len(provider.received)) == ("spare", 1)


def test_each_thread_is_a_conversation_of_its_own(start_proxy):
    talk = Conversation("messages", start_proxy(), headers={"anthropic-beta": "message-threads-2026-08-12"})
    first, other = (talk.fork().say("Hi", thread={"type": "create"}) for _ in range(2))
    second = talk.say("More", thread={"type": "continue", "previous_message_id": first.json()["id"]})
    assert conversation(first) == conversation(second) != conversation(other)
    assert (reset(first), reset(second)) == ("cold_start", "none")
