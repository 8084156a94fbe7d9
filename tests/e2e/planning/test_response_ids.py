"""Responses that the provider holds are continued where they are, and accounted as one conversation."""

from tests.support import Conversation, FakeProvider
from tests.support.plans import conversation


def chained(talk, earlier, **options):
    talk.history = []
    return talk.say("Next", previous_response_id=earlier.json()["id"], **options)


def test_a_chain_is_one_conversation_with_one_budget(start_proxy, provider):
    talk = Conversation("responses", start_proxy(conversation_tokens=25), store=True)
    first = talk.say("Hi")
    second = chained(talk, first)
    third = chained(talk, second)
    assert conversation(first) == conversation(second) == conversation(third)
    assert "conversation_tokens" in chained(talk, third, expect=429).text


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
