import json

import pytest

from tests.support import Conversation, assert_extends, filler, tool
from tests.support.plans import edits, reset
from tests.support.tools import callable_tools

SYSTEM = filler("rules", 2000)


def backwards(value):
    return {key: backwards(value[key]) for key in reversed(value)} if isinstance(value, dict) else value


def started(proxy, provider, dialect, model=None):
    talk = Conversation(dialect, proxy, model=model, system=SYSTEM, tools=["read", "write", "erase"])
    provider.call("read")
    talk.say("Start")
    talk.answer_tools("contents")
    return talk


def test_reordered_tools_and_keys_go_out_as_first_sent(start_proxy, provider, dialect):
    talk = started(start_proxy(), provider, dialect)
    talk.proxy, talk.tools = (
        start_proxy(),
        [backwards(tool(dialect, name)) for name in ("erase", "read", "write")],
    )
    response = talk.say("Next")
    assert (reset(response), "tools_order" in edits(response)) == ("none", True)
    Conversation(dialect, talk.proxy, system=SYSTEM, tools=["write", "erase", "read"]).say("Someone else")
    assert len({json.dumps(request.body["tools"]) for request in provider.received}) == 1


@pytest.mark.parametrize(
    ("dialect", "model", "steps"),
    [
        ("chat", "gpt-5.5", ["read write", "read", "read write erase"]),
        ("responses", "gpt-5.6", ["read write", "read write find", "find erase"]),
        ("messages", "claude-sonnet-5-5", ["read write", "read write find", "find erase"]),
    ],
)
def test_changes_are_appended_where_the_model_has_a_way(start_proxy, provider, dialect, model, steps):
    talk = started(start_proxy(), provider, dialect, model)
    for step in steps:
        talk.tools = step.split()
        assert reset(talk.say("Next")) == "none"
        assert callable_tools(provider.last) == set(talk.tools)
        assert_extends(*provider.received[-2:])


@pytest.mark.parametrize(
    ("dialect", "model", "tools"),
    [("messages", "claude-sonnet-4-6", ["read"]), ("chat", "gpt-5.5", ["read", "write", "erase", "find"])],
)
def test_elsewhere_it_is_an_honest_change(start_proxy, provider, dialect, model, tools):
    talk = started(start_proxy(), provider, dialect, model)
    talk.tools = tools
    assert reset(talk.say("Next")) == "tools_changed"
    assert provider.last.body["tools"] == talk.body()["tools"]
    assert reset(talk.say("And next")) == "none"


def test_a_removed_tool_cannot_be_called_under_any_choice(start_proxy, provider):
    talk = started(start_proxy(), provider, "chat")
    talk.tools = ["read", "write"]
    allowed = {"mode": "auto", "tools": [{"type": "function", "function": {"name": "read"}}]}
    for choice in ("required", {"type": "allowed_tools", "allowed_tools": allowed}, "auto"):
        talk.say("Next", tool_choice=choice)
        assert "erase" not in callable_tools(provider.last)


def test_no_tools_at_all_means_none(start_proxy, provider, dialect):
    talk = started(start_proxy(), provider, dialect)
    talk.tools = ["write", "read", "erase"]
    talk.say("Reordered")
    talk.tools = []
    talk.say("Without")
    assert "tools" not in provider.last.body


def test_a_redefined_tool_reaches_the_model(start_proxy, provider, dialect):
    talk = started(start_proxy(), provider, dialect)
    talk.tools[0] = json.loads(json.dumps(tool(dialect, "read")).replace("The read tool", "Reads only text"))
    talk.say("Next")
    assert "Reads only text" in provider.last.text


def test_a_change_whose_turn_was_interrupted_by_another_user_message(start_proxy, provider):
    talk = started(start_proxy(), provider, "messages")
    talk.tools = ["read", "find"]
    talk.say("Next")
    talk.history.pop()
    response = talk.say("No, wait")
    assert "tools_appended" in edits(response)
    assert callable_tools(provider.last) == {"read", "find"}
    talk.say("Go on")
    assert_extends(*provider.received[-2:])
