"""Every miss has a named cause, and conversations are recognised without an id."""

import uuid

import pytest

from tests.support import Conversation, filler
from tests.support.plans import conversation, epoch, report, reset

SYSTEM = f"Keep the rules.\n{filler('text', 9000)}"


@pytest.fixture
def talk(start_proxy, provider, dialect):
    """Two turns in, with a tool call that makes it unmistakable."""
    talk = Conversation(dialect, start_proxy(), system=SYSTEM, tools=["read"])
    provider.call("read")
    talk.first = talk.say("Read the file")
    talk.second = talk.answer_tools("contents")
    return talk


def test_an_appended_turn_keeps_the_conversation_the_epoch_and_the_cache(talk, provider):
    third = talk.say("Thanks", temperature=0.2)
    assert [reset(response) for response in (talk.first, talk.second, third)] == [
        "cold_start",
        "none",
        "none",
    ]
    assert len({(conversation(response), epoch(response)) for response in (talk.first, third)}) == 1
    assert uuid.UUID(third.headers["x-prefixd-plan"]).version == 7
    assert provider.last.usage.read > 0.9 * provider.last.usage.input


def test_lanes_add_up_and_are_corrected_by_the_providers_count(talk, provider):
    third = talk.say("Thanks")
    told = report(talk.proxy, third)
    assert sum(told["lanes"].values()) == int(third.headers["x-prefixd-prefix-tokens"])
    assert sum(told["lanes"].values()) == pytest.approx(provider.last.tokens, rel=0.01)
    assert told["lanes"]["stable"] > told["lanes"]["tools"] > told["lanes"]["records"] == 0
    assert told["usage"]["cache_read"] == provider.last.usage.read
    assert told["cost"] > 0


def test_reworded_instructions(talk):
    talk.system = SYSTEM.replace("rules", "laws")
    response = talk.say("Next")
    assert (reset(response), conversation(response)) == ("stable_changed", conversation(talk.first))
    assert epoch(response) != epoch(talk.first)
    told = report(talk.proxy, response)
    assert (told["broke_lane"], told["broke_segment"], told["broke_line"]) == ("stable", 0, 1)
    assert told["miss_cost"] > 0


def test_another_model(talk):
    talk.model = "claude-opus-5" if talk.dialect == "messages" else "gpt-5.4"
    response = talk.say("Next")
    assert (reset(response), response.headers["x-prefixd-common-tokens"]) == ("model_changed", "0")


def test_a_rewritten_message(talk):
    talk.history = talk.history[:-2]
    response = talk.answer_tools("other contents")
    assert reset(response) == "message_prefix_changed"
    assert report(talk.proxy, response)["broke_segment"] == 2


def test_another_setting(talk):
    choice = {"type": "any"} if talk.dialect == "messages" else "required"
    assert reset(talk.say("Next", tool_choice=choice)) == "settings_changed"


def test_a_pause_longer_than_the_cache_lives(talk, clock):
    clock.advance(2 * 3600)
    assert reset(talk.say("Back again")) == "ttl_expired"


def test_a_miss_that_is_the_providers_own(talk, provider):
    provider.cache.clear()
    response = talk.say("Next")
    assert reset(response) == "none"
    assert report(talk.proxy, response)["reset"] == "provider_miss"


def test_the_callers_epoch(talk):
    assert epoch(talk.say("Next", headers={"x-prefixd-epoch": "2"})) != epoch(talk.first)


def test_what_clients_change_without_meaning_is_no_change(talk):
    kind = "input_text" if talk.dialect == "responses" else "text"
    talk.history[0] = {"content": [{"text": "Read the file", "type": kind}], "role": "user"}
    assert reset(talk.say("Next")) == "none"


def test_a_retry_is_the_same_conversation(talk, provider):
    talk.history = talk.history[:-1]
    response = talk.send()
    assert (reset(response), conversation(response)) == ("none", conversation(talk.first))
    assert provider.last.raw == provider.received[-2].raw


def test_another_key_of_the_clients(start_proxy, provider):
    talk = Conversation("chat", start_proxy(), system=SYSTEM)
    talk.say("Hi", prompt_cache_key="one")
    assert reset(talk.say("More", prompt_cache_key="two")) == "cache_key_changed"


def test_another_dialect(start_proxy, provider):
    proxy = start_proxy()
    chat, responses = (Conversation(name, proxy, system=SYSTEM) for name in ("chat", "responses"))
    chat.say("Hi")
    responses.history = [{"role": message["role"], "content": message["content"]} for message in chat.history]
    assert reset(responses.say("More")) == "projection_changed"


def test_another_provider(start_proxy, provider):
    talk = Conversation("chat", start_proxy(tenant="t"), system=SYSTEM)
    report(talk.proxy, talk.say("Hi"))
    talk.proxy = start_proxy(tenant="t", upstreams=[{"name": "other", "url": provider.url, "models": ["*"]}])
    assert reset(talk.say("More")) == "provider_changed"


@pytest.mark.parametrize("header", ["x-prefixd-session", "x-claude-code-session-id", "x-opencode-session-id"])
def test_sub_agents_and_title_calls_under_one_id_do_not_reset_each_other(start_proxy, dialect, header):
    proxy = start_proxy()
    talks = [
        Conversation(dialect, proxy, system=f"You are the {role}.\n{SYSTEM}", headers={header: "one"})
        for role in ("agent", "explorer", "title writer")
    ]
    rounds = [[talk.say(f"Task {n} of {talk.system[:20]}") for talk in talks] for n in range(3)]
    assert {reset(response) for responses in rounds[1:] for response in responses} == {"none"}
    assert len({conversation(response) for responses in rounds for response in responses}) == 3


def test_purposes_are_tracked_apart(talk):
    side = talk.fork()
    aside = side.say("Classify this", headers={"x-prefixd-purpose": "classification"})
    assert conversation(aside) != conversation(talk.first)
    assert report(talk.proxy, aside)["purpose"] == "classification"
    assert reset(talk.say("Go on")) == "none"


def test_tenants_are_apart_and_a_named_one_outlives_its_token(start_proxy, dialect):
    for settings, expected in (({}, "cold_start"), ({"tenant": "acme"}, "none")):
        talk = Conversation(dialect, start_proxy(**settings), system=SYSTEM)
        talk.say("Hi")
        talk.key = "sk-rotated"
        assert reset(talk.say("More")) == expected


def test_a_rewrite_is_not_blamed_on_a_change_that_came_long_before_it(talk):
    talk.say("Next")
    talk.system = SYSTEM.replace("rules", "laws")
    for _ in range(2):
        talk.say("Next")
    next(item for item in talk.history if item.get("content") == "Next")["content"] = "Rewritten"
    assert reset(talk.say("Next")) == "message_prefix_changed"
