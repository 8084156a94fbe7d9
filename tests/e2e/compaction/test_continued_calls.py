"""A request with a resumption or fallback token must go out as the one that it continues did."""

import pytest

from tests.e2e.compaction.agent import BUDGET, DIGEST, TASK, Agent, is_side_call
from tests.e2e.compaction.histories import reads, said
from tests.support import Reply, filler

TOKENS = {
    "resumption": lambda token: {"resumption": {"type": "enabled", "token": token}},
    "fallback": lambda token: {"fallback_credit_token": token, "model": "claude-opus-4-8"},
}


@pytest.fixture(params=TOKENS)
def token_of_last(request, provider):
    return lambda: TOKENS[request.param](str(len(provider.received) - 1))


@pytest.mark.parametrize("appended", [True, False])
def test_it_repeats_the_cut_the_records_and_the_markers(appended, token_of_last, resume, provider):
    history = [said("user", TASK), *reads("messages", "a", 8)]
    agent = resume("messages", history, {"system": f"Now: 10:00\n{filler('Rules', 900)}"})
    agent.system = agent.system.replace("10:00", "10:01")
    agent.say("Go on.")
    assert DIGEST in agent.last.text and agent.last.markers
    if not appended:
        agent.history.pop()
    agent.send(**token_of_last())
    assert provider.refusals == []


def test_it_is_not_cut_when_it_passes_a_guard(token_of_last, resume, provider):
    provider.then(Reply(filler("long", 6000)))
    agent = resume("messages", [said("user", TASK), *reads("messages", "a", 4)])
    agent.send(**token_of_last())
    assert "compaction" not in agent.edits and agent.last.tokens > BUDGET


def test_no_summary_is_asked_on_its_prefix(token_of_last, resume, provider):
    agent = resume("messages", [said("user", TASK), *reads("messages", "a", 4)], summariser="own")
    provider.then(Reply(filler("long", 6000)))
    agent.send(**token_of_last())
    assert not any(map(is_side_call, provider.received))


def test_it_gains_nothing_where_the_call_before_went_direct(token_of_last, provider, start_proxy):
    agent = Agent("messages", provider, provider, system=filler("Rules", 2000))
    agent.say(TASK)
    agent.proxy = start_proxy()
    agent.send(**token_of_last())
    assert not agent.last.markers
