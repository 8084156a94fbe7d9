"""When two answers agree, and what the counts come to."""

import json

import pytest

from providers.content import Part
from providers.dialects import BY_NAME
from proxy.verify.actions import action_in, same_action, same_tools
from proxy.verify.findings import share, sign_test


def said(text):
    return action_in([Part("text", text)])


def called(*calls):
    return action_in(Part("call", arguments, f"id{id(calls)}", name) for name, arguments in calls)


@pytest.mark.parametrize(
    ("first", "second", "agree"),
    [
        ("The time is 10:02.", "The current time is 10:02", True),
        ("The time is 10:02.", "The time is 10:03.", False),
        ("Your order ID is KT482913.", "Your order ID is {{value_1}}.", False),
        ("The capital is Paris.", "Paris is the capital.", True),
        ("The capital is Paris.", "The capital is Rome.", False),
        ("You can get a refund.", "You can't get a refund.", False),
        ("Let me look that up.", "Which size do you need?", False),
        ('{"a": 1, "b": "x"}', '{"b":"x","a":1}', True),
        ('{"team": "billing", "urgent": true}', '{"team": "billing", "urgent": false}', False),
        ("订单已经发货了", "您的订单已经发货", True),
        ("订单已经发货了", "请问还有什么问题", False),
        ("👍", "👎", False),
        ("", "", False),
    ],
)
def test_texts(first, second, agree):
    assert same_action(said(first), said(second)) == same_action(said(second), said(first)) == agree


def test_calls_agree_whatever_their_ids_order_and_spelling():
    first = called(("read", '{"path": "a", "n": 1}'), ("list", "{}"))
    assert same_action(first, called(("list", "{}"), ("read", '{"n":1,"path":"a"}')))
    other = called(("list", "{}"), ("read", '{"n":1,"path":"b"}'))
    assert (same_action(first, other), same_tools(first, other)) == (False, True)
    assert not same_tools(first, said("read list"))


def test_intervals_and_the_sign_test_match_known_values():
    assert (share(8, 10).low, share(8, 10).high) == pytest.approx((0.4902, 0.9433), abs=1e-4)
    assert (share(0, 10).low, share(10, 10).high) == (0, 1)
    assert [sign_test(5, 0), sign_test(8, 2), sign_test(0, 0)] == [1 / 32, 56 / 1024, 1]


@pytest.mark.parametrize("kind", ["shell_call", "hologram_call"])
def test_a_built_in_tool_is_an_action_unless_the_provider_ran_it(kind):
    def action(call_id, command):
        search = {"type": "web_search_call", "id": call_id, "action": {"query": call_id}}
        call = {"type": kind, "call_id": call_id, "action": {"commands": [command]}}
        return action_in(BY_NAME["responses"].reply_parts(json.dumps({"output": [search, call]}).encode()))

    assert same_action(action("id_1", "ls"), action("id_2", "ls"))
    assert not same_action(action("id_1", "ls"), action("id_1", "pwd"))
