"""A client that is already right gets its prompt forwarded unchanged."""

import json

import pytest

from planners.caching.finishers import FINISHERS
from planners.editors import EDITORS, Editor
from proxy.logs import JsonFormatter
from tests.support import Conversation, Raw, assert_extends, filler
from tests.support.plans import edits, report, reset
from tests.support.received import ROUTES

SYSTEM = filler("rules", 3000)
MARKER = {"type": "ephemeral"}


def post(proxy, dialect, body, **headers):
    headers = {
        "content-type": "application/json",
        "x-api-key": "k",
        "anthropic-version": "2023-06-01",
    } | headers
    return proxy.http.post(ROUTES[dialect], content=body, headers=headers)


def test_a_client_with_its_own_markers_is_forwarded_byte_for_byte(start_proxy, provider):
    system = [{"type": "text", "text": SYSTEM, "cache_control": MARKER}]
    talk = Conversation("messages", start_proxy(), system=system, tools=["read"], cache_control=MARKER)
    for turn in range(3):
        talk.history.append({"role": "user", "content": f"Question {turn}"})
        body = json.dumps(talk.body()).encode()
        assert not edits(talk.send())
        assert provider.last.raw == body


def test_the_prompt_text_of_a_stable_client_is_never_changed(start_proxy, provider, dialect):
    system = f"Today is 2026-03-01, and your id is 4f9a11c2.\n{SYSTEM}"
    through, direct = (
        Conversation(dialect, to, system=system, tools=["read"]) for to in (start_proxy(), provider)
    )
    for turn in range(3):
        through.say(f"Question {turn}")
        planned = provider.last
        direct.history = through.history[:-1]
        direct.send()
        assert planned.blocks == provider.last.blocks


def test_spelling_and_unknown_fields_survive_an_edit_elsewhere(start_proxy, provider):
    proxy = start_proxy()
    odd = '"zeta":{"b":1.50,"a":1e2},"temperature":0.70'
    call = '{"id":"c1","type":"function","function":{"name":"read","arguments":"{ \\"b\\":1.0}"},"x":-0}'
    history = (
        f'{{"content":"Hi \\u00e9","role":"user"}},{{"role":"assistant","tool_calls":[{call}]}},'
        '{"role":"tool","tool_call_id":"c1","content":"ok"}'
    )
    records = '"prefixd":{"records":[{"key":"mood","body":"calm"}]}'
    response = post(proxy, "chat", f'{{"model":"gpt-5.5",{odd},"messages":[{history}],{records}}}')
    assert "records" in edits(response)
    assert provider.last.raw.decode().startswith(f'{{"model":"gpt-5.5",{odd},"messages":[{history},')


@pytest.mark.parametrize("text", ["\ud835 alone", "a\u2028b", "nul\0", "<|endoftext|>"], ids=ascii)
def test_odd_text_is_hashed_stored_and_sent_alike_on_every_turn(start_proxy, provider, dialect, text):
    talk = Conversation(
        dialect, start_proxy(), system=f"{text}\n{SYSTEM}", headers={"x-prefixd-session": "s"}
    )
    first = talk.say(text, prefixd={"records": [{"key": "note", "body": text}]})
    assert not report(talk.proxy, first)["planner_errors"]
    talk.proxy = start_proxy()
    assert reset(talk.say(f"again {text}")) == "none"
    assert provider.last.text.count(text) == 4
    assert_extends(*provider.received)


def test_observe_mode_changes_no_byte_and_still_names_the_miss(start_proxy, provider, dialect):
    talk = Conversation(dialect, start_proxy(mode="observe", max_tokens=100), stream=True)
    for minute in range(3):
        talk.system = f"It is 10:0{minute}.\n{SYSTEM}"
        talk.history.append({"role": "user", "content": "Go on"})
        body = json.dumps(talk.body()).encode()
        response = talk.send()
        assert provider.last.raw == body
    assert reset(response) == "stable_changed"


def test_the_cache_can_be_left_alone_for_one_request(start_proxy, provider, dialect):
    talk = Conversation(dialect, start_proxy(), system=SYSTEM)
    assert reset(talk.say("Hi", headers={"x-prefixd-cache": "off"})) == "cache_disabled"
    assert not provider.last.markers
    assert "prompt_cache_key" not in provider.last.body
    assert reset(talk.say("More")) == "cache_enabled"


def test_a_request_whose_history_the_provider_holds_is_only_relayed(start_proxy, provider):
    proxy = start_proxy()
    body = json.dumps(
        {"model": "gpt-6.2", "instructions": SYSTEM, "input": "Next", "previous_response_id": "r1"}
    )
    response = post(proxy, "responses", body)
    assert provider.last.raw == body.encode()
    assert report(proxy, response)["usage"]["output"] > 0


def test_json_that_we_cannot_read_is_left_for_the_provider_to_judge(start_proxy, provider):
    body = b'{"model": "gpt-5.5", "messages": "hello"}'
    assert post(start_proxy(), "chat", body).status_code == 400
    assert provider.last.raw == body


def broken(*_):
    raise ZeroDivisionError


def test_a_failing_planner_is_counted_and_the_request_goes_out(
    start_proxy, provider, dialect, monkeypatch, expect_errors
):
    expect_errors("faulty", "cache_key")
    monkeypatch.setattr("proxy.planning.pipeline.EDITORS", [Editor("faulty", broken), *EDITORS])
    monkeypatch.setitem(FINISHERS, "cache_key", broken)
    talk = Conversation(dialect, start_proxy(), system=SYSTEM)
    report(talk.proxy, talk.say("Still here", prefixd={"records": [{"key": "k", "body": "stated"}]}))
    assert "Still here" in provider.last.text
    assert "stated" in provider.last.text
    for stage in ("faulty", "cache_key"):
        assert talk.proxy.metric("prefixd_planner_errors_total", stage=stage) == 1


def test_an_edit_that_breaks_a_tool_pair_is_never_sent(
    start_proxy, provider, dialect, monkeypatch, expect_errors
):
    expect_errors("validation")
    monkeypatch.setattr(
        "planners.edits.render.render_history", lambda context, *_: context.prompt.messages[:-1]
    )
    talk = Conversation(dialect, start_proxy(), tools=["read"])
    provider.call("read")
    talk.say("Read it")
    response = talk.answer_tools("contents", prefixd={"records": [{"key": "k", "body": "v"}]})
    assert not provider.refusals
    assert report(talk.proxy, response)["planner_errors"] == ["validation"]


@pytest.mark.parametrize(
    ("stage", "error"),
    [
        ("providers.parsing.reader.Reader.read", "read"),
        ("proxy.planning.parsing.SystemText", "read"),
        ("proxy.planning.parsing._with_fields", "read"),
        ("proxy.planning.state.loader.find_match", "lookup"),
        ("proxy.planning.pipeline.make_plan", "pipeline"),
    ],
)
def test_if_all_planning_fails_the_clients_own_bytes_go_out(
    start_proxy, provider, monkeypatch, expect_errors, caplog, stage, error
):
    expect_errors(f"planner error: {error}", "ZeroDivisionError")
    monkeypatch.setattr(stage, broken)
    proxy, body = start_proxy(), b'{"model": "gpt-5.5", "messages": [{"role": "user", "content": "Hi"}]}'
    assert report(proxy, post(proxy, "chat", body))["planner_errors"]
    assert provider.last.raw == body
    logged = json.loads(JsonFormatter().format(next(line for line in caplog.records if line.exc_info)))
    assert logged["trace"][-1].endswith(" broken")


@pytest.mark.parametrize("header", [{"x-prefixd-scope": "galaxy"}, {"x-prefixd-session": "s" * 300}])
def test_a_bad_header_is_named(start_proxy, provider, dialect, header):
    response = Conversation(dialect, start_proxy(), headers=header).say("Hi", expect=400)
    assert next(iter(header)) in response.json()["error"]["message"]
    assert not provider.received


def refuses_moved_text(request):
    return None if "It is 10:0" in request.blocks[0].text else Raw(400, {"error": {"message": "Nope"}})


def tick(talk, minute, **options):
    talk.system = f"It is 10:0{minute}.\n{SYSTEM}"
    return talk.say("Go on", **options)


def test_after_an_unexplained_refusal_of_our_text_the_clients_own_bytes_go_out(
    start_proxy, provider, dialect
):
    provider.handler = refuses_moved_text
    talk = Conversation(dialect, start_proxy())
    response = [tick(talk, minute) for minute in range(2)][-1]
    asked = talk.fork()
    asked.history.pop()
    assert provider.last.raw == json.dumps(asked.body()).encode()
    assert not edits(response)
    assert report(talk.proxy, response)["changes"][0]["kind"] == "edits_withdrawn"

    for speaker in (talk, Conversation(dialect, start_proxy())):
        for minute in range(2, 5):
            tick(speaker, minute)
    assert [request.status for request in provider.received] == [200, 400, *[200] * 7]


def test_a_refusal_of_the_clients_own_request_is_not_blamed_on_our_text(start_proxy, provider, dialect):
    talk = Conversation(dialect, start_proxy())
    tick(talk, 0)
    for _ in range(2):
        provider.fail(400, "Nope")
    tick(talk, 1, expect=400)
    assert "placeholders" in edits(tick(talk, 2))


def test_added_fields_are_suspected_once_our_text_is_ruled_out(start_proxy, provider):
    provider.handler = lambda request: (
        Raw(400, {"error": {"message": "Nope"}})
        if "prompt_cache_key" in request.body and len(provider.received) > 1
        else None
    )
    talk = Conversation("chat", start_proxy())
    for minute in range(5):
        tick(talk, minute)
    assert [request.status for request in provider.received] == [200, 400, 200, 400, 200, 200, 200]
