"""What is particular to Bedrock's Converse."""

import json

import pytest

from tests.e2e.planning.applications import RULES, instructions_of, paragraphs, share_read, text_of
from tests.support import Conversation, Raw, Reply, assert_extends
from tests.support.plans import edits, report

POINT, LONG_POINT = ({"cachePoint": {"type": "default"} | ttl} for ttl in ({}, {"ttl": "1h"}))
LLAMA = "us.meta.llama4-maverick-17b-instruct-v1:0"
RECORD = {"records": [{"key": "cwd", "body": "/srv/shop"}]}


@pytest.fixture(autouse=True)
def dialect():
    return "converse"


@pytest.fixture
def talk(start_proxy):
    return Conversation("converse", start_proxy(), system=RULES, tools=["read"])


def test_a_plain_client_gets_cache_points_and_shares_its_instructions(talk, provider):
    other = talk.fork()
    for turn in range(3):
        talk.say(paragraphs(f"turn{turn}", 2), stream=turn == 1)
    assert provider.last.usage.read == provider.received[-2].tokens
    assert provider.last.body["system"] == [{"text": RULES}, POINT]
    assert provider.last.body["messages"][-1]["content"][-1] == POINT
    other.say("Another customer")
    assert share_read(provider.last) > 0.95


@pytest.mark.parametrize("place", ["system", "message"])
def test_shared_text_is_split_off_and_marked(talk, provider, place):
    for name in ("Ada", "Grace", "Edsger"):
        asking, text = talk.fork(), f"{RULES}\n\n{paragraphs(name, 2)}"
        asking.system = text if place == "system" else None
        response = asking.say("Hi" if asking.system else text)
    assert "split" in edits(response) and share_read(provider.last) > 0.85
    assert (instructions_of(provider.last) or text_of(provider.last, "user")) == text


def test_the_clients_own_cache_points_count_and_may_move(talk, provider):
    talk.system, talk.tools = [{"text": RULES}, LONG_POINT], ["read", LONG_POINT]
    for turn in range(4):
        for message in talk.history:
            message["content"] = [block for block in message["content"] if block != POINT]
        response = talk.say([{"text": paragraphs(f"turn{turn}", 2)}, POINT])
    assert response.headers["x-prefixd-reset"] == "none" and not provider.refusals
    assert provider.last.usage.read == provider.received[-2].tokens
    assert provider.last.body["toolConfig"] == talk.body()["toolConfig"]


def test_no_cache_point_follows_a_document(talk, provider):
    talk.say(
        [{"text": "Read it."}, {"document": {"name": "a", "format": "txt", "source": {"bytes": "aGk="}}}]
    )
    assert provider.last.markers and not provider.refusals


def test_many_parallel_calls_do_not_outrun_the_look_back(talk, provider):
    talk.say(paragraphs("opening", 4))
    provider.then(Reply(calls=[("read", {"path": str(number)}) for number in range(15)]))
    talk.say(paragraphs("task", 4))
    talk.answer_tools("contents")
    assert provider.last.usage.read == provider.received[-2].tokens


def test_reordered_tools_go_out_as_first_sent(talk, provider):
    provider.call("read")
    talk.tools = ["read", "write"]
    talk.say("Hi")
    talk.tools.reverse()
    assert "tools_order" in edits(talk.answer_tools("contents"))
    assert_extends(*provider.received)


def test_a_model_without_a_cache_gets_the_clients_bytes(talk, provider):
    talk.model = LLAMA
    for minute in range(3):
        talk.system = f"Now: 10:0{minute}\n{RULES}"
        talk.say("Hi")
        assert provider.last.raw == json.dumps(talk.body() | {"messages": talk.history[:-1]}).encode()


def test_a_record_goes_inside_the_result_where_text_may_not_stand_beside_one(talk, provider):
    talk.model = LLAMA
    provider.call("read")
    talk.say("Hi")
    talk.answer_tools("contents", prefixd=RECORD)
    (block,) = provider.last.body["messages"][-1]["content"]
    assert "/srv/shop" in block["toolResult"]["content"][-1]["text"]


def test_an_arn_gets_cache_points_by_a_profile_and_loses_them_if_they_are_refused(start_proxy, provider):
    arn = "arn:aws:bedrock:us-east-1:1:application-inference-profile%2F"
    provider.aliases = {
        arn.replace("%2F", "/") + name: model for name, model in (("a", "claude-opus-5-5"), ("b", LLAMA))
    }
    proxy = start_proxy(profiles=[{"model": "arn:*", "like": "global.anthropic.claude-opus-5-5"}])
    for name in "ab":
        talk = Conversation("converse", proxy, model=arn + name, system=RULES)
        talk.say("Hi")
        talk.say("More")
        assert provider.last.route == f"/model/{arn}{name}/converse"
    assert [(bool(each.markers), each.status) for each in provider.received] == [
        *[(True, 200)] * 2,
        (True, 403),
        *[(False, 200)] * 2,
    ]


def test_text_is_not_moved_to_where_a_guardrail_would_assess_it(talk, provider):
    for minute in range(3):
        talk.system = f"Now: 10:0{minute}\n{RULES}"
        talk.say("Hi", guardrailConfig={"guardrailIdentifier": "g", "guardrailVersion": "1"})
    assert instructions_of(provider.last) == talk.system


def test_a_stored_prompt_is_relayed_and_priced(talk, provider):
    response = talk.say("Hi", promptVariables={"city": {"text": "Oslo"}})
    assert not provider.last.markers and report(talk.proxy, response)["cost"] > 0


def test_a_count_of_another_kind_of_input_is_relayed(talk, provider):
    path, body = f"/model/{talk.model}/count-tokens", b'{"input": {"invokeModel": {"body": "e30="}}}'
    provider.routes[path] = lambda _: Raw(200, {"inputTokens": 7})
    assert (
        talk.proxy.http.post(path, content=body, headers=talk.standard_headers()).json()["inputTokens"] == 7
    )
    assert provider.other[-1].raw == body
