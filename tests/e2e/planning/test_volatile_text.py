"""Dates, times, nonces and small additions leave the instructions and travel as records."""

import pytest

from tests.support import Conversation, assert_extends, filler
from tests.support.dialects import slow_on_cloud_dialects
from tests.support.plans import edits, report, reset

RULES = filler("rules", 3000)
VALUES = {
    "iso": lambda n: f"2026-03-01T10:0{n}:07Z",
    "words": lambda n: f"Monday, March 2, 2026 at 4:1{n} PM",
    "unix": lambda n: f"17723592{n}0",
    "uuid": lambda n: f"0b1f6c1e-52a{n}-4d0c-9c55-7f1e2a3b4c5d",
    "nonce": lambda n: f"k3J9x{n}QmZ7p",
}


def working(proxy, provider, dialect, system, **options):
    talk = Conversation(dialect, proxy, system=system, tools=["read"], **options)
    provider.call("read")
    talk.say("Start")
    return talk


@pytest.mark.parametrize("kind", VALUES)
def test_the_prefix_holds_and_the_current_value_is_in_the_prompt(start_proxy, provider, dialect, kind):
    value = VALUES[kind]
    talk = working(start_proxy(), provider, dialect, f"Now: {value(0)}\n{RULES}")
    for turn in range(1, 5):
        talk.system = f"Now: {value(turn)}\n{RULES}"
        provider.call("read")
        response = talk.answer_tools("contents")
        assert value(turn) in provider.last.blocks[-1].text
        if turn > 1:
            assert reset(response) == "none"
            assert_extends(*provider.received[-2:])
            assert provider.last.blocks[-1].tokens < 30
    told = report(talk.proxy, response)
    assert told["received_reset"] == "stable_changed"
    assert told["direct_cost"] > 2 * told["cost"]


@pytest.mark.parametrize("kind", ["iso", "nonce"])
def test_in_chats_without_tools_or_ids(start_proxy, provider, dialect, kind):
    proxy = start_proxy()
    for number, first_held in enumerate((2, 1)):
        talk = Conversation(dialect, proxy)
        for turn in range(5):
            talk.system = f"Now: {VALUES[kind](5 * number + turn)}\n{RULES}"
            response = talk.say(f"Question {number}.{turn}", stream=turn % 2 == 0)
            assert VALUES[kind](5 * number + turn) in provider.last.text
            if turn >= first_held:
                before, now = provider.received[-2:]
                assert reset(response) == "none"
                assert now.blocks[: len(before.blocks) - 2] == before.blocks[:-2]
                assert now.usage.read > before.tokens - 200
                assert VALUES[kind](5 * number + turn - 1) not in now.text


def test_the_prefix_is_shared_between_conversations_and_holds_nobodys_value(start_proxy, provider, dialect):
    proxy = start_proxy()
    for number in range(3):
        Conversation(dialect, proxy, system=f"Now: {VALUES['iso'](number)}\n{RULES}").say(
            f"Question {number}"
        )
    assert provider.last.usage.read > 2500
    assert [VALUES["iso"](number) in provider.last.text for number in range(3)] == [False, False, True]


def test_a_retry_with_a_later_clock_gets_its_own_value(start_proxy, provider, dialect):
    talk = working(start_proxy(), provider, dialect, f"Now: 10:00\n{RULES}")
    talk.system = f"Now: 10:01\n{RULES}"
    talk.answer_tools("contents")
    talk.history.append({"role": "user", "content": "Next"})
    provider.fail(401)
    for minute, status in ((2, 401), (3, 200)):
        talk.system = f"Now: 10:0{minute}\n{RULES}"
        talk.send(expect=status)
    assert "10:03" in provider.last.text
    assert "10:02" not in provider.last.text
    retried = provider.last
    talk.say("And next")
    assert_extends(retried, provider.last)


@slow_on_cloud_dialects
def test_a_growing_memory_block_is_appended(start_proxy, provider, dialect):
    def system(*facts):
        return "\n".join(["<memory>", *facts, "</memory>", RULES])

    talk = working(start_proxy(), provider, dialect, system("likes tea"))
    talk.answer_tools("contents")
    facts = ["likes tea"]
    for fact in ("owns a cat", "lives in Oslo"):
        facts.append(fact)
        talk.system = system(*facts)
        response = talk.say("Next")
        assert (reset(response), "system_pinned" in edits(response)) == ("none", True)
        assert any(fact in block.text for block in provider.last.blocks[-2:])
        assert_extends(*provider.received[-2:])
    talk.system = system("likes tea", "lives in Oslo")
    assert reset(talk.say("Forget the cat")) == "stable_changed"
    assert "owns a cat" not in provider.last.text
    assert "lives in Oslo" in provider.last.text


@pytest.mark.parametrize(
    "changed", [f"Never delete.\n{RULES}\n{filler('more', 2000)}", f"Always delete.\n{RULES}", RULES]
)
def test_large_reworded_or_removed_instructions_start_a_new_epoch(start_proxy, provider, dialect, changed):
    talk = working(start_proxy(), provider, dialect, f"Never delete.\n{RULES}")
    talk.system = changed
    assert reset(talk.answer_tools("contents")) == "stable_changed"
    assert changed in "".join(block.text for block in provider.last.blocks)


def test_thinking_stays_valid_under_a_clock(start_proxy, provider):
    provider.thinking = True
    talk = working(start_proxy(), provider, "messages", f"Now: 10:00\n{RULES}", thinking={"type": "adaptive"})
    for minute in range(1, 5):
        talk.system = f"Now: 10:0{minute}\n{RULES}"
        provider.call("read")
        talk.answer_tools("contents")
    assert not provider.refusals
    assert len(provider.last.dropped_thinking) <= 1
    assert sum(block.kind == "thinking" for block in provider.last.blocks) >= 3


def test_a_date_is_left_alone_where_nothing_would_be_shared(start_proxy, provider, dialect, clock):
    proxy = start_proxy()
    for day in range(1, 4):
        for question in ("First", "Second"):
            response = Conversation(dialect, proxy, system=f"Today is 2026-03-0{day}.\n{RULES}").say(question)
            assert "placeholders" not in edits(response)
        clock.advance(86400)


def test_a_part_added_to_a_system_message_leaves_its_other_parts(start_proxy, provider):
    def system(minute, *more):
        return [{"type": "text", "text": text} for text in (f"Now: 10:0{minute}\n{RULES}", *more)]

    talk = working(start_proxy(), provider, "chat", system(0))
    talk.system = system(1)
    talk.answer_tools("contents")
    talk.system = system(2, "The user owns a cat.")
    assert reset(talk.say("Next")) == "none"
    assert_extends(*provider.received[-2:])
    assert "owns a cat" in provider.last.blocks[-2].text


@pytest.mark.parametrize("change", ["a later clock", "another question"])
def test_added_lines_outlast_a_turn_that_is_sent_again(start_proxy, provider, dialect, change):
    talk = working(start_proxy(), provider, dialect, f"Now: 10:00\n{RULES}")
    talk.system = f"Now: 10:01\n{RULES}\nlikes tea"
    talk.answer_tools("contents")
    talk.system += "\nowns a cat"
    again = talk.fork()
    talk.say("Next")
    if change == "a later clock":
        again.system = again.system.replace("10:01", "10:02")
    again.say("Next" if change == "a later clock" else "Something else")
    assert [provider.last.text.count(f"\n{fact}") for fact in ("likes tea", "owns a cat")] == [1, 1]


def test_only_results_answer_a_turn_whose_server_tool_is_pending(start_proxy, provider):
    talk = working(start_proxy(), provider, "messages", f"Now: 10:00\n{RULES}", model="claude-sonnet-4-6")
    code = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "code_execution", "input": {}}
    talk.history[-1]["content"].insert(0, code)
    for minute in (1, 2):
        talk.history[-1]["content"][-1]["caller"] = {"type": "code_execution_20250825", "tool_id": code["id"]}
        talk.system = f"Now: 10:0{minute}\n{RULES}"
        provider.call("read")
        talk.answer_tools("contents")
        assert f"10:0{minute}" in provider.last.text
        after = provider.last.text.partition("srvtoolu_1")[2]
        assert "Now: " not in after
