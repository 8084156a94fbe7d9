"""Whatever an agent does in a small window, it gets its answer, and nothing that it said is lost."""

import os
import random
import re

import pytest

from tests.e2e.compaction.agent import checkpoints_named, is_side_call, reads_a_file
from tests.e2e.compaction.test_native import compacted
from tests.support import Reply, assert_extends, filler
from tests.support.dialects import slow_on_cloud_dialects
from tests.support.received import CLOUD_ROUTES

WINDOW = 7000
STEPS = 50
NEWEST = 5  # the most messages that follow one reply
SEEDS = range(int(os.environ.get("PREFIXD_TEST_SEEDS", 2)))
MODELS = {"chat": ["gpt-5.5", "gpt-5.6"], "responses": ["in-house", "gpt-6.2-sol"]}
MODELS |= {"messages": ["claude-sonnet-5-5"], "gemini": ["gemini-3.6-flash"]}
MODELS |= {"converse": ["global.anthropic.claude-sonnet-5-5"]}


def model_that(chance):
    def answer(request):
        if request.dialect is None or "compaction" in request.body:
            return compacted(request, f"NATIVE-{chance.random()}")
        if is_side_call(request) or chance.random() < 0.25:
            return Reply(filler(f"reply-{chance.random()}", 60))
        return Reply("", reads_a_file(request).calls * chance.choice([1, 1, 3]))

    return answer


def add_input(agent, chance, step):
    """Returns the user's words, if there are any."""
    action = chance.choices(["read", "huge", "say", "instruct", "tools"], [14, 1, 3, 1, 1])[0]
    words = f"Rule {step} holds."
    if has_calls := bool(agent._open_calls()):
        size = 3 * WINDOW if action == "huge" else chance.choice([20, 300, 700])
        agent.add_tool_outputs(filler(f"output-{chance.choice([0, step])}", size))
    if says := action == "say" or not has_calls:
        agent.add_words(words)
    if action == "instruct" and agent.dialect not in CLOUD_ROUTES:
        agent.history.append({"role": "system", "content": f"Notice {step}."})
    if action == "tools" and agent.dialect != "converse":  # there a new tool voids all bound thinking
        agent.tools.append(f"tool_{step}")
    return [words] if says else []


@pytest.mark.parametrize("seed", SEEDS)
@slow_on_cloud_dialects
@pytest.mark.sampled
def test_an_agent_always_gets_its_answer(dialect, seed, begin, provider):
    chance = random.Random(f"{dialect}{seed}")
    summariser = chance.choice(["none", "own", "native"])
    guard = chance.choice([{"window": WINDOW}, {"max_tokens": 5000}, {}])
    client = {"model": chance.choice(MODELS[dialect])}
    if dialect == "messages" and chance.random() < 0.5:
        client["thinking"] = {"type": "adaptive"}
    if dialect == "converse" and chance.random() < 0.5:
        client["additionalModelRequestFields"] = {"thinking": {"type": "adaptive"}}
    states_records = chance.random() < 0.3
    provider.thinking, provider.window = True, WINDOW
    agent = begin(dialect, client=client, **{"max_tokens": None, "summariser": summariser} | guard)
    provider.handler = provider.routes["/v1/responses/compact"] = model_that(chance)

    past = []
    for step in range(STEPS):
        if len(past) > 4 and chance.random() < 0.1:
            del past[-chance.randint(1, 3) :]
            agent = past[-1][0].fork()
        said = (past[-1][1] if past else []) + add_input(agent, chance, step)
        records = {"prefixd": {"records": [{"key": "phase", "body": f"Phase {step // 7}."}]}}
        if chance.random() < 0.1:
            unheard = agent.fork()  # its reply never arrives
            unheard.send(**records if states_records else {})
            agent.sent = unheard.sent
        agent.send(**records if states_records else {})
        past.append((agent.fork(), said))

        assert not states_records or f"Phase {step // 7}." in agent.last.text
        if "NATIVE" not in agent.last.text:
            assert [words for words in said if words not in agent.last.text] == []
        if "compaction" not in agent.edits and agent.response.headers["x-prefixd-reset"] == "none":
            assert_extends(*agent.sent[-2:])

    for checkpoint in checkpoints_named(agent.last):
        exported = agent.get(f"/checkpoints/{checkpoint}/export")
        history = (
            exported.get("input") or exported.get("contents") or exported["messages"][dialect == "chat" :]
        )
        settled = history[:-NEWEST]  # a rewind may have replaced the rest
        assert settled == agent.history[: len(settled)]
    assert [refusal for refusal in provider.refusals if not re.search("token|window|too long", refusal)] == []
    assert len(provider.refusals) < STEPS / 5
