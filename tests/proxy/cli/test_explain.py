"""`prefixd explain`, on the store of a proxy that real requests went through."""

import asyncio
import json

import pytest

from proxy.cli import main
from proxy.store.sqlite import SqliteStore
from tests.support import Conversation, Reply
from tests.support.conversation import filler


@pytest.fixture
def explain(proxy_settings, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "400")

    def explain(*arguments):
        capsys.readouterr()
        status = main(
            ["explain", *arguments, "--store", proxy_settings({})["store"], "--store-timeout", "60"]
        )
        out, err = capsys.readouterr()
        return status, out + err

    return explain


def break_the_system_prompt(proxy, dialect="messages", new="Answer in French."):
    """Three turns, of which the second misses. Gives their plans."""
    talk = Conversation(dialect, proxy, system=f"Answer in English.\n{filler('rules', 3000)}")
    talk.headers["x-prefixd-session"] = "one"
    responses = [talk.say("One")]
    talk.system = talk.system.replace("Answer in English.", new)
    responses += [talk.say("Two"), talk.say("Three")]
    proxy.stop()
    return [response.headers["x-prefixd-plan"] for response in responses]


def test_the_default_is_the_last_miss(start_proxy, explain, dialect):
    plans = break_the_system_prompt(start_proxy(), dialect)

    status, text = explain()

    assert status == 0
    assert text.startswith("The system prompt changed (stable_changed).")
    for words in (
        plans[1],
        "Lane stable",
        "segment 0, line 1",
        "the miss is an estimated $",
        "To change",
    ):
        assert words in text
    assert "French" not in text


def test_what_could_still_be_saved_is_ranked_with_an_example(start_proxy, explain):
    proxy = start_proxy()
    for name in ("Ada", "Grace", "Edsger"):
        talk = Conversation("messages", proxy, system=f"Hello.\n\nFor {name}.\n\n{filler('rules', 3000)}")
        plan = talk.say("Hi").headers["x-prefixd-plan"]
    proxy.stop()

    ranking = explain()[1].partition("What could still be saved")[2]

    assert all(words in ranking for words in ("2 calls", "line 3 of the system prompt", "--rearrange", plan))
    assert "Could save" in explain(plan)[1]


def test_a_plan_can_be_named(start_proxy, explain):
    plans = break_the_system_prompt(start_proxy())

    assert explain(f" {plans[2].upper()}\r")[1].startswith("The prefix held.")
    assert json.loads(explain(plans[0], "--json")[1])["reset"] == "cold_start"
    assert explain(plans[0], "--tenant", "another")[0] == 1


def test_a_conversation_or_a_session_gives_its_last_miss(start_proxy, explain):
    plans = break_the_system_prompt(start_proxy())
    conversation = json.loads(explain(plans[0], "--json")[1])["conversation"]

    for name in (conversation, f"x-prefixd-conversation: {conversation.upper()}", "one", '"one"'):
        assert json.loads(explain(name, "--json")[1])["plan"] == plans[1]
    assert explain("one")[1].startswith(f"Conversation {conversation}: calls 3, misses 2, failed 0, $")
    assert explain("One")[0] == 1


def test_captured_text_is_shown_and_cannot_steer_the_terminal(start_proxy, explain):
    break_the_system_prompt(start_proxy(capture_prompts=True), new="[red]French\x1b[2J\x9b\u202e\ud835")

    _, text = explain()

    assert "[red]French" in text
    assert "English" in text
    assert "<U+202E>" in text
    assert not {"\x1b", "\x9b", "\u202e"} & set(text)


def test_a_client_that_is_quicker_than_the_store_gets_its_diff(start_proxy, explain, monkeypatch):
    write = SqliteStore.write

    async def write_late(store, changes):
        await asyncio.sleep(0.3 if any(":text:" in change.key for change in changes) else 0)
        return await write(store, changes)

    monkeypatch.setattr(SqliteStore, "write", write_late)
    break_the_system_prompt(start_proxy(capture_prompts=True))

    assert "-Answer in English.\n+Answer in French." in json.loads(explain("--json")[1])["diff"]


def trim_an_old_result(talk):
    talk.history[4]["content"] = "[trimmed]"


def reword_the_task(talk):
    talk.history[0]["content"] = "Mend the lexer."


def drop_the_oldest_exchange(talk):
    del talk.history[1:3]


def remove_a_tool(talk):
    talk.tools.pop()


@pytest.mark.parametrize(
    ("change", "place", "lines"),
    [
        (trim_an_old_result, "segment 4", ["-result-1 ", "+[trimmed]"]),
        (reword_the_task, "segment 0", ["-Mend the parser.", "+Mend the lexer."]),
        (drop_the_oldest_exchange, "segment 1", ["-[call read call_", "+[call read call_"]),
        (remove_a_tool, "Lane tools", ['-{"type": "function", "function": {"name": "edit"']),
    ],
    ids=["old result", "first message", "sliding window", "tool removed"],
)
def test_the_diff_shows_what_the_client_changed(start_proxy, provider, explain, change, place, lines):
    proxy = start_proxy(capture_prompts=True, mode="observe")
    provider.handler = lambda _: Reply(calls=[("read", {})])
    talk = Conversation("chat", proxy, tools=["read", "edit"], headers={"x-prefixd-session": "one"})
    talk.say("Mend the parser.")
    for turn in range(5):
        talk.answer_tools(filler(f"result-{turn}", 2000))
    change(talk)
    talk.answer_tools("Done.")
    proxy.stop()

    report = json.loads(explain("--json")[1])

    assert place in report["explanation"]["where"]
    diff = [line for line in report["diff"].splitlines() if line[0] in "+-"]
    assert [line[: len(start)] for line, start in zip(diff, lines, strict=True)] == lines
    assert report["miss_cost"] > 0.5 * report["cost"]


def test_without_a_miss_the_newest_request_is_explained(start_proxy, explain):
    proxy = start_proxy()
    plan = Conversation("chat", proxy).say("Hi").headers["x-prefixd-plan"]
    proxy.stop()

    _, text = explain()

    assert text.startswith("No miss is on record")
    assert plan in text


@pytest.mark.parametrize("arguments", [(), ("no-such-plan",)])
def test_an_empty_store_names_the_likely_cause(explain, arguments):
    status, text = explain(*arguments)

    assert status == 1
    assert "the same --store or --config" in text
