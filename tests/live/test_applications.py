"""LlamaIndex and LangGraph, through prefixd to the fake provider. docs/testing.md says how to run it."""

import json
import random
from pathlib import Path

import pytest

from tests.e2e.planning.applications import RULES, bill_of, paragraphs
from tests.live.clients import Framework
from tests.live.test_clients import FOLDER, journal, only_loopback, pytestmark  # noqa: F401
from tests.support import Reply

APPLICATIONS = Path(__file__).with_name("applications.py")
HANDBOOK = [paragraphs(f"section{number}", 3) for number in range(40)]


@pytest.fixture
def play(provider, start_proxy, tmp_path):
    """Runs an application under some settings. Gives what the provider received, and the proxy."""
    provider.handler = lambda _: Reply(paragraphs(f"reply{len(provider.received)}", 2))

    def play(name, model, script, **settings):
        folder = tmp_path / "-".join(["run", *settings])
        provider.received.clear()
        provider.cache.clear()
        proxy = start_proxy(store=f"sqlite:///{folder}.db", **settings)
        client = Framework(Path(FOLDER).resolve(), folder, proxy.url, model)
        (folder / "script.json").write_text(json.dumps(script))
        client.run(client.folder / "py" / "bin" / "python", APPLICATIONS, name, model, folder / "script.json")
        assert provider.refusals == []
        return provider.received[:], journal(proxy, provider), proxy

    return play


def advised(proxy):
    return proxy.http.get("/prefixd/v1/opportunities").json()["opportunities"][0]


def cost(conversations):
    return sum(turn["cost"] for turns in conversations for turn in turns)


# From GPT-5 on, LlamaIndex sends as user messages what it otherwise sends as the system prompt.
@pytest.mark.parametrize(
    ("engine", "model"),
    [
        ("context_chat", "gpt-4.1"),
        ("context_chat", "gpt-5.4"),
        ("context_chat", "gpt-5.6-sol"),
        ("condensed_context_chat", "gpt-4.1"),
    ],
)
def test_llama_index_puts_passages_above_the_rules(play, engine, model):
    chance = random.Random(0)
    turns = [{"question": f"What about case {n}?", "passages": chance.sample(HANDBOOK, 2)} for n in range(14)]
    script = {"rules": RULES, "turns": turns}

    plain, before, proxy = play(engine, model, script)
    moved, after, _ = play(engine, model, script, rearrange=True)

    for own, sent in zip(plain, moved, strict=True):
        assert sorted(sent.text.split()) == sorted(own.text.split())
    assert min(len(before[0]), len(after[0])) >= 13
    assert bill_of(moved) < 0.7 * bill_of(plain)
    assert advised(proxy)["kind"] == "rearrange"
    assert advised(proxy)["estimated_savings"] == pytest.approx(
        cost(before) - cost(after), abs=0.1 * cost(before)
    )


@pytest.mark.parametrize("model", ["gpt-5.4", "claude-sonnet-4-6"])
def test_langgraph_trims_messages_to_a_budget(play, model):
    chance = random.Random(0)
    turns = [{"question": paragraphs(f"question{n}", chance.choice([1, 1, 6]))} for n in range(40)]
    script = {"rules": "Be brief.", "turns": turns, "max_tokens": 4000}

    plain, before, proxy = play("trimmed_chat", model, script)
    held, after, _ = play("trimmed_chat", model, script, hold_window=True)

    for own, sent in zip(plain, held, strict=True):
        assert sent.text.endswith(own.text.removeprefix("Be brief."))
    assert (len(before), len(after)) == (1, 1)
    assert bill_of(held) < 0.7 * bill_of(plain)
    assert advised(proxy)["kind"] == "hold_window"
    assert advised(proxy)["estimated_savings"] == pytest.approx(
        cost(before) - cost(after), abs=0.1 * cost(before)
    )
