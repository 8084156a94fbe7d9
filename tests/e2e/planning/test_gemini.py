"""What is particular to Gemini's `generateContent`."""

import json

import pytest

from tests.e2e.planning.applications import instructions_of, share_read
from tests.support import Conversation, assert_extends, filler
from tests.support.gemini import continuation_token
from tests.support.plans import edits, report, reset

RULES = filler("rules", 6500)
RECORD = {"records": [{"key": "cwd", "body": "/srv/shop"}]}


@pytest.fixture(autouse=True)
def dialect():
    return "gemini"


@pytest.fixture
def talk(start_proxy):
    return Conversation("gemini", start_proxy(), system=RULES, tools=["read"])


def post(talk, body):
    response = talk.proxy.http.post(talk.path(), content=json.dumps(body), headers=talk.standard_headers())
    return response.raise_for_status()


def test_a_client_that_caches_well_gets_its_own_bytes_and_no_cache_is_created(talk, provider):
    for _ in range(3):
        talk.say("Hi")
        assert provider.last.raw == json.dumps(talk.body() | {"contents": talk.history[:-1]}).encode()
    assert provider.other == []


def test_a_clock_moves_in_snake_case_too_and_where_one_item_stands_for_a_list(talk, provider):
    for minute in range(3):
        instructions = {"parts": {"text": f"Now: 10:0{minute}\n{RULES}"}}
        response = post(
            talk, {"system_instruction": instructions, "contents": {"parts": {"text": "abc"[minute]}}}
        )
    assert "placeholders" in edits(response) and share_read(provider.last) > 0.9
    assert "10:02" in provider.last.text and "10:02" not in instructions_of(provider.last)
    assert list(provider.last.body) == ["system_instruction", "contents"]


@pytest.mark.parametrize("output", [{"output": "text"}, {"rows": [1], "more": False}], ids=["text", "object"])
def test_a_record_in_a_tool_round_opens_no_new_turn(talk, provider, output):
    provider.call("read")
    talk.say("Hi")
    talk.history.append(
        {"role": "user", "parts": [{"functionResponse": {"name": "read", "response": output}}]}
    )
    talk.send(prefixd=RECORD)
    (part,) = provider.last.body["contents"][-1]["parts"]
    assert len(provider.last.body["contents"]) == 3 and "/srv/shop" in json.dumps(part["functionResponse"])
    talk.say("Thanks")
    assert_extends(*provider.received[-2:])


def test_a_signature_may_come_back_in_the_other_alphabet(talk, provider):
    provider.call("read")
    talk.say("Hi")
    talk.answer_tools("contents", prefixd=RECORD)
    (call,) = talk.history[1]["parts"]
    call["thoughtSignature"] = call["thoughtSignature"].replace("+", "-").replace("/", "_")
    assert reset(talk.say("Thanks")) == "none"
    assert provider.last.body["contents"][1]["parts"] == [call] and "/srv/shop" in provider.last.text


def test_a_continuation_repeats_the_edits_of_the_call_that_it_continues(talk, provider):
    for minute in range(3):
        talk.system = f"Now: 10:0{minute}\n{RULES}"
        response = talk.say("Hi")
    talk.history.pop()
    talk.send(continuationToken=continuation_token(provider.last))
    assert "placeholders" in edits(response) and not provider.refusals


@pytest.mark.parametrize("field", [{"cachedContent": "cachedContents/a"}, {"cacheControl": {"mode": "OFF"}}])
def test_a_request_that_decides_its_own_caching_is_only_priced(talk, provider, field):
    for minute in range(3):
        body = {"contents": [{"parts": [{"text": f"Now: 10:0{minute}\n\n{RULES}"}]}]} | field
        response = post(talk, body)
        assert provider.last.raw == json.dumps(body).encode()
    assert report(talk.proxy, response)["cost"] > 0


def test_a_stream_without_alt_sse_is_one_array_and_is_accounted(talk, provider):
    response = talk.say("Hi", stream=True, query="")
    told = report(talk.proxy, response)
    assert len(response.json()) > 1 and told["ending"] == "done"
    assert (told["usage"]["plain"], told["usage"]["source"]) == (provider.last.usage.input, "provider")


def test_the_response_cache_tells_models_and_framings_apart(start_proxy, provider):
    talk = Conversation("gemini", start_proxy(response_cache_seconds=60))
    for options in ({}, {}, {"model": "gemini-3.1-pro"}, {"stream": True}, {"stream": True, "query": ""}):
        talk.fork().say("Hi", **options)
    assert len(provider.received) == 4
