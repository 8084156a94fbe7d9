"""Whatever a client does, each request is valid, and extends the one before unless a reason says why."""

import random

import pytest

from tests.support import Conversation, Reply, assert_extends, filler
from tests.support.dialects import slow_on_cloud_dialects
from tests.support.plans import report, reset

RULES = filler("rules", 1500)
MODELS = {
    "chat": ["gpt-5.5", "gpt-5.6"],
    "responses": ["gpt-5.6", "gpt-6.2"],
    "messages": ["claude-sonnet-5-5", "claude-sonnet-4-6"],
    "converse": ["global.anthropic.claude-sonnet-5-5", "global.anthropic.claude-sonnet-4-6"],
    "gemini": ["gemini-3.6-flash", "gemini-3.1-pro"],
}
STEPS = 60


class Branch:
    """A client, and for each of its turns what it held and what the provider received."""

    def __init__(self, talk, past=()):
        self.talk, self.past = talk, list(past)


@pytest.mark.parametrize("seed", range(4))
@slow_on_cloud_dialects
@pytest.mark.sampled
def test_retries_forks_rewinds_restarts_and_replicas(start_proxy, provider, dialect, seed):
    chance = random.Random(f"{dialect}{seed}")
    provider.thinking = seed % 2 == 0 and dialect != "chat"
    provider.handler = lambda request: (
        Reply(calls=[("read", {"path": f"f{chance.random()}"})] * chance.choice([1, 1, 2]))
        if len(provider.received) == 1 or chance.random() < 0.6
        else Reply(filler(f"reply{chance.random()}", 60))
    )
    replicas = [start_proxy(max_tokens=7000) for _ in range(2)]
    talk = Conversation(
        dialect, replicas[0], model=MODELS[dialect][seed % 2], tools=["read", "write", "find"]
    )
    branches, resets = [Branch(talk)], []
    for step in range(STEPS):
        branch = chance.choice(branches)
        action = chance.choices(["next", "retry", "fork", "rewind", "restart"], [12, 2, 1, 1, 1])[0]
        if action == "restart":
            replicas.pop(0).stop()
            replicas.append(start_proxy(max_tokens=7000))
        if action == "fork":
            branch = Branch(branch.talk.fork(), branch.past)
            branches.append(branch)
        talk = branch.talk
        if action == "rewind" and len(branch.past) > 3:
            del branch.past[-chance.randint(1, 2) :]
            talk.history = list(branch.past[-1][0])
        talk.proxy, talk.system = chance.choice(replicas), f"Now: 10:{step:02}\n{RULES}"
        chance.shuffle(talk.tools)
        if action == "retry" and len(branch.past) > 2:
            talk.history = branch.past.pop()[0]
            while is_reply(talk.history[-1]):
                talk.history = talk.history[:-1]
            response = talk.send()
        else:
            text = filler(f"step{step}", chance.choice([20, 300, 900]))
            response = (
                talk.answer_tools(text) if talk.history and talk._open_calls() else talk.say(text[:200])
            )
        assert f"10:{step:02}" in provider.last.text
        if step == 0:
            report(talk.proxy, response)  # an unedited turn reaches the store only after its reply
        if len(branch.past) > 1:
            resets.append(reset(response))
            if not extends(branch.past[-1][1], provider.last):
                # A retry of the request that was cut extends that request, if not the one before.
                assert reset(response) != "none" or action == "retry", f"step {step}: {action}"
                assert "compaction" in response.headers["x-prefixd-edits"], f"step {step}: {action}"
        branch.past.append((list(talk.history), provider.last))
    assert not provider.refusals
    assert resets.count("none") > len(resets) / 2


def is_reply(item):
    return item.get("role", "assistant") in ("assistant", "model") and "output" not in item


def extends(earlier, later):
    try:
        assert_extends(earlier, later)
    except AssertionError:
        return False
    return True
