"""With `rearrange`, what varies goes after what is constant."""

import pytest

from tests.e2e.planning.applications import (
    EVERY_CACHE,
    EVERY_SETUP,
    MARKERS,
    RULES,
    Application,
    bill_of,
    instructions_of,
    paragraphs,
    share_read,
    text_of,
)
from tests.support import Reply, assert_extends
from tests.support.plans import edits, report, reset

NAMES = ["Ada", "Grace", "Edsger", "Barbara"]
MARK = {"cache_control": {"type": "ephemeral"}}


@pytest.fixture(params=EVERY_SETUP)
def app(request, start_proxy):
    return Application(start_proxy, request.param, rearrange=True)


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
@pytest.mark.sampled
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
    notice = 100 * (app.dialect == "gemini")  # which heads passages that must go as user text
    assert provider.received[-2].usage.input - provider.received[-2].usage.read < 700 + 120 * size + notice
    assert not provider.refusals


def passages_in_the_first_message(talk, turn, passages=None):
    """As LlamaIndex sends them to a model that it thinks takes no system prompt."""
    passages = f"Use this:\n---\n{paragraphs(passages or f'passage{turn}', 6)}\n---"
    talk.history[:2] = [{"role": "user", "content": text} for text in (passages, RULES)]
    return passages, talk.say(f"Question {turn}")


@pytest.mark.parametrize("app", EVERY_CACHE.values(), ids=EVERY_CACHE, indirect=True)
def test_a_first_message_that_is_replaced_goes_before_the_newest_question(app, provider):
    talk = app.talk()
    for turn in range(7):
        passages, response = passages_in_the_first_message(talk, turn)
        assert provider.last.text.count("Use this:") == 1
    assert provider.last.text.startswith(RULES) and provider.last.text.endswith(f"{passages}\nQuestion 6")
    assert (reset(response), "rearranged" in edits(response)) == ("none", True)
    assert provider.last.usage.input - provider.last.usage.read < 750
    report(talk.proxy, response)
    talk.proxy = app.restart()
    passages_in_the_first_message(talk, 7, "passage6")
    assert_extends(*provider.received[-2:])


def test_a_first_message_stays_if_it_is_edited_once_or_is_the_only_one(start_proxy, provider):
    app = Application(start_proxy, MARKERS, rearrange=True)
    once, only = (
        app.talk(headers={"x-prefixd-session": "once"}),
        app.talk(RULES, headers={"x-prefixd-session": "only"}),
    )
    for turn in range(5):
        only.history[:1] = [{"role": "user", "content": f"Task {turn}"}][:turn]
        responses = (
            only.say(paragraphs(f"more{turn}", 4)),
            passages_in_the_first_message(once, turn, str(turn > 2))[1],
        )
        assert not any("rearranged" in edits(response) for response in responses)


@pytest.mark.parametrize("in_instructions", [True, False])
def test_windows_line_endings_are_kept(start_proxy, provider, in_instructions):
    app = Application(start_proxy, MARKERS, rearrange=True)
    for name in NAMES:
        text = f"For {name}.\n\n{RULES}\n\nAbout {name}.\n\n{paragraphs('more', 4)}\n".replace("\n", "\r\n")
        app.talk(text).say("Hi") if in_instructions else app.talk().say(text)
    constant, moved = (block.text for block in provider.last.blocks[:2])
    assert constant == f"{RULES}\n\n{paragraphs('more', 4)}".replace("\n", "\r\n")
    assert moved == f"\r\n\r\nFor {name}.\r\n\r\nAbout {name}."


@pytest.mark.parametrize("setup", ["anthropic", "gpt-5.6-chat"])
def test_a_client_that_marks_its_rules_above_what_varies_is_left_alone(start_proxy, provider, setup):
    app = Application(start_proxy, EVERY_CACHE[setup], rearrange=True)
    mark = MARK if setup == "anthropic" else {"prompt_cache_breakpoint": {"mode": "explicit"}}
    for name in NAMES * 2:
        own = paragraphs(f"{name}{len(provider.received)}", 6)
        app.talk([{"type": "text", "text": RULES} | mark, {"type": "text", "text": own}]).say("Hi")
    assert [(block.text, bool(block.marker)) for block in provider.last.blocks[:2]] == [
        (RULES, True),
        (own, False),
    ]
    assert share_read(provider.last) > 0.7


def test_nothing_moves_if_no_marker_is_left_to_share_it_by(start_proxy):
    app = Application(start_proxy, MARKERS, rearrange=True)
    for name in NAMES:
        blocks = [{"type": "text", "text": text} | MARK for text in (f"For {name}.", RULES, "Hi", "there")]
        assert "rearranged" not in edits(app.talk(blocks[:2]).say(blocks[2:]))


def test_passages_keep_their_order_when_two_requests_retrieve_the_same_one(start_proxy):
    app = Application(start_proxy, MARKERS, rearrange=True)
    for name in NAMES[:2]:
        passages = "\n\n".join(paragraphs(label, 1, words=900) for label in (name, "popular"))
        assert "rearranged" not in edits(app.talk(passages).say("Hi")) | edits(app.talk().say(passages))


@pytest.mark.parametrize("headers", [{}, {"x-prefixd-session": "s"}], ids=["anonymous", "named"])
def test_a_window_under_changing_passages_is_held_only_with_an_id(start_proxy, provider, headers):
    provider.handler = lambda _: Reply(paragraphs(f"reply{len(provider.received)}", 2))
    talk = Application(start_proxy, MARKERS, rearrange=True, hold_window=True).talk(headers=headers)
    for turn in range(14):
        talk.system = f"Context:\n{paragraphs(f'passage{turn}', 4)}\n\n{RULES}"
        del talk.history[:-16]
        response = talk.say(paragraphs(f"question{turn}", 2))
        assert provider.last.text.count("Context:") == 1
    found = [each["kind"] for each in report(talk.proxy, response)["opportunities"]]
    assert ("window_held" in edits(response), found) == (
        (True, []) if headers else (False, ["hold_window_session"])
    )
    assert (bill_of([provider.last]) < 0.35 * provider.last.tokens) == bool(headers)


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
