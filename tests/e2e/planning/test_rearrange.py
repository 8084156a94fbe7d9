"""With `rearrange`, what varies goes after what is constant."""

import pytest

from tests.e2e.planning.applications import (
    EVERY_CACHE,
    MARKERS,
    RULES,
    Application,
    instructions_of,
    paragraphs,
    share_read,
    text_of,
)
from tests.support import Reply, assert_extends
from tests.support.plans import edits, reset

NAMES = ["Ada", "Grace", "Edsger", "Barbara"]


@pytest.fixture(params=EVERY_CACHE)
def app(request, start_proxy):
    return Application(start_proxy, EVERY_CACHE[request.param], rearrange=True)


def test_a_customers_details_go_after_the_rules(app, provider):
    for name in NAMES:
        response = app.talk(f"Customer: {name}\nPlan: gold\n\n{RULES}").say("Hi")
    assert instructions_of(provider.last) == f"{RULES}\n\nCustomer: {name}\nPlan: gold"
    assert share_read(provider.last) > 0.9
    assert "rearranged" in edits(response)


def test_a_batch_item_goes_after_the_rules_and_before_the_cue(app, provider):
    for name in NAMES:
        talk = app.talk()
        talk.say(f"Ticket from {name}:\nIt broke.\n\n{RULES}\n\nCategory:")
    assert text_of(provider.last, "user") == f"{RULES}\n\nTicket from {name}:\nIt broke.\n\nCategory:"
    assert share_read(provider.last) > 0.9
    talk.say("Why?")
    assert_extends(*provider.received[-2:])


@pytest.mark.parametrize("size", [1, 6], ids=["short", "long"])
def test_replaced_passages_go_beside_the_newest_turn(app, provider, size):
    talk = app.talk(tools=["read"])
    for turn in range(6):
        passages = f"Context:\n{paragraphs(f'passage{turn}', size)}"
        talk.system = f"{passages}\n\n{RULES}"
        provider.call("read")
        asked = talk.say(paragraphs(f"question{turn}", 4))
        assert passages in provider.last.text
        talk.answer_tools("contents")
        assert passages in provider.last.text
        assert f"assage{turn - 1}" not in provider.last.text
    assert reset(asked) == "none"
    assert provider.received[-2].usage.input - provider.received[-2].usage.read < 700 + 120 * size
    assert not provider.refusals


def test_instructions_that_are_nothing_but_passages(start_proxy, provider):
    talk = Application(start_proxy, MARKERS, rearrange=True).talk()
    for turn in range(7):
        talk.system = f"Use this:\n-----\n{paragraphs(f'passage{turn}', 1)}\n-----"
        talk.say(paragraphs(f"question{turn}", 6))
        assert provider.last.text.count(talk.system) == 1
    assert share_read(provider.last) > 0.65  # all but the passage, and two questions


def test_bound_thinking_survives_while_the_notes_stay_the_same(start_proxy, provider):
    provider.thinking, provider.handler = True, lambda _: Reply(calls=[("read", {})])
    app = Application(start_proxy, ("messages", "claude-sonnet-5-5", {}), rearrange=True)
    talk = app.talk(tools=["read"], thinking={"type": "adaptive"})
    for name in NAMES:
        talk.system = f"The user is {name}.\n\n{RULES}"
        talk.answer_tools(paragraphs(name, 4)) if talk.history else talk.say("Hi")
    refused = len(provider.refusals)
    for name in NAMES:
        talk.system = f"The user is {name}!\n\n{RULES}"
        talk.answer_tools("contents")
        talk.answer_tools("more")
        assert_extends(*provider.received[-2:])
    assert len(provider.refusals) == refused


@pytest.mark.parametrize(
    ("settings", "header", "moved"),
    [
        ({}, None, False),
        ({}, "on", True),
        ({"mode": "economy"}, None, True),
        ({"mode": "economy"}, "OFF", False),
        ({"mode": "economy", "rearrange": False}, None, False),
        ({"mode": "observe", "rearrange": True}, None, False),
    ],
)
def test_the_setting_and_the_header(start_proxy, provider, settings, header, moved):
    app = Application(start_proxy, MARKERS, **settings)
    for name in NAMES[:2]:
        app.talk(f"For {name}.\n\n{RULES}", headers=header and {"x-prefixd-rearrange": header}).say("Hi")
    assert instructions_of(provider.last).startswith("Rules") == moved


def test_nothing_moves_where_nothing_would_be_read(start_proxy, clock):
    app = Application(start_proxy, MARKERS, rearrange=True)
    for name in NAMES:
        assert "rearranged" not in edits(app.talk(f"For {name}.\n\n{paragraphs('short', 9)}").say("Hi"))
        assert "rearranged" not in edits(app.talk(f"To {name}.\n\n{RULES}").say("Hi"))
        clock.advance(3600)


def test_a_handover_to_another_agent_keeps_its_instructions_in_place(start_proxy, provider):
    talk = Application(start_proxy, MARKERS, rearrange=True).talk()
    for role in ("triage", "triage", "billing"):
        talk.system = f"{RULES}\n\nYou do {role}."
        talk.say(paragraphs(role, 6))
    assert instructions_of(provider.last) == talk.system
