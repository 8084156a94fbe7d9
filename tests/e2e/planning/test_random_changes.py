"""Whatever a client changes or takes back, the model is told the client's present state and no other."""

import copy
import random
import re

import pytest

from tests.support import Conversation, Reply, filler
from tests.support.dialects import slow_on_cloud_dialects
from tests.support.tools import callable_tools

RULES = filler("rules", 1200)
MODELS = {
    "chat": ["gpt-5.5", "gpt-5.6"],
    "responses": ["gpt-5.6", "gpt-6.2"],
    "messages": ["claude-sonnet-5-5", "claude-sonnet-4-6"],
    "converse": ["global.anthropic.claude-sonnet-5-5", "global.anthropic.claude-sonnet-4-6"],
    "gemini": ["gemini-3.6-flash", "gemini-3.1-pro"],
}
TOOLS = ["write", "find", "erase"]
STEPS = 50


def current(request, key):
    return re.findall(rf"^{key}(?: \(updated\))?: (.*)", request.text, re.MULTILINE)[-1]


@pytest.mark.parametrize("seed", range(2))
@slow_on_cloud_dialects
@pytest.mark.sampled
def test_instructions_tools_and_records_are_current(start_proxy, provider, dialect, seed):
    chance = random.Random(f"{dialect}{seed}")
    provider.handler = lambda request: (
        Reply(calls=[("read", {})]) if chance.random() < 0.4 else Reply(filler(f"r{chance.random()}", 200))
    )
    proxy = start_proxy(max_tokens=5000)
    headers = {"x-prefixd-session": "s"} if seed % 2 else {}
    talk = Conversation(dialect, proxy, model=MODELS[dialect][0], tools=["read", *TOOLS], headers=headers)
    facts, asked = [], []
    for step in range(STEPS):
        move = chance.choices(["next", "retry", "interrupt", "rewind", "rewrite"], [10, 2, 1, 2, 1])[0]
        if asked and move in ("retry", "interrupt"):
            talk.history = asked.pop()
        elif len(asked) > 3 and move == "rewind":
            del asked[-chance.randint(1, 2) :]
            talk.history = asked.pop()
        else:
            questions = [item for item in talk.history if item.get("role") == "user"]
            plain = [item for item in questions[-3:] if isinstance(item.get("content"), str)]
            if plain and move == "rewrite":
                chance.choice(plain)["content"] = f"Rewritten at {step}"
            if talk.history and talk._open_calls():
                talk.add_tool_outputs(filler(f"output{step}", 400))
            else:
                talk.add_words(f"Question {step}")
        if move == "interrupt":
            talk.add_words(f"Wait {step}")
        asked.append(copy.deepcopy(talk.history))

        if chance.random() < 0.3:
            facts.insert(chance.randint(0, len(facts)), f"fact {step}.")
        elif facts and chance.random() < 0.15:
            facts.pop(chance.randrange(len(facts)))
        if chance.random() < 0.2:
            talk.tools = ["read", *chance.sample(TOOLS, chance.randint(0, 3))]
        if chance.random() < 0.08:
            talk.model = chance.choice(MODELS[dialect])
        time, mood = f"10:{step // 2:02}", chance.choice(["calm", "tense"])
        talk.system = "\n".join([f"Now: {time}", *facts, RULES])
        talk.send(prefixd={"records": [{"key": "mood", "body": mood}]})

        sent, where = provider.last, f"step {step}: {move}"
        assert set(re.findall(r"^fact \d+\.", sent.text, re.MULTILINE)) == set(facts), where
        assert current(sent, "Now") == time, where
        assert current(sent, "mood") == mood, where
        assert callable_tools(sent) == set(talk.tools), where
    assert not provider.refusals
    assert proxy.metric("prefixd_planner_errors_total") == 0
