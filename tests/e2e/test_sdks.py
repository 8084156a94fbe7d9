"""The official SDKs hold tool-calling conversations through prefixd, on every store."""

from itertools import pairwise

import anthropic
import openai
import pytest

from tests.e2e.sdk_agents import AGENTS
from tests.support import Reply, assert_extends, filler

SYSTEM = filler("RULES", 1500)

pytestmark = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


@pytest.fixture
def connect(dialect, stream, provider):
    provider.thinking = True
    agents = []

    def connect(endpoint):
        agents.append(AGENTS[dialect](endpoint.url, SYSTEM, stream))
        return agents[-1]

    yield connect
    for agent in agents:
        agent.client.close()


def work(agent, provider, tasks):
    """Each task is a question, two parallel calls, and an answer."""
    for task in range(tasks):
        provider.then(Reply(calls=[("read", {"path": f"src/{name}_{task}.py"}) for name in ("löw", "high")]))
        provider.say(f"Task {task} is done ✓")
        answer = agent.ask(f"Please do TASK-{task}.", lambda path: filler(f"CONTENT-OF-{path}", 400))
        assert answer == f"Task {task} is done ✓"


def test_the_sdks_work_with_the_fake_provider_alone(connect, provider):
    work(connect(provider), provider, tasks=2)
    for earlier, later in pairwise(provider.received):
        assert_extends(earlier, later)


@pytest.mark.independent("store_url")
def test_a_tool_loop_arrives_whole_and_hits_the_cache(connect, provider, start_proxy, store_url):
    work(connect(start_proxy(store=store_url)), provider, tasks=3)

    assert [request.status for request in provider.received] == [200] * 6
    for task in range(3):
        assert filler(f"CONTENT-OF-src/löw_{task}.py", 400) in provider.last.text
    for earlier, later in pairwise(provider.received):
        assert_extends(earlier, later)
        assert later.usage.read > earlier.usage.input - 128


@pytest.mark.independent("store_url")
@pytest.mark.sampled
def test_a_tool_loop_outlives_the_window(connect, provider, start_proxy, store_url):
    provider.window = 8000
    work(connect(start_proxy(store=store_url, window=provider.window)), provider, tasks=14)

    assert provider.refusals == []
    assert filler("CONTENT-OF-src/high_1.py", 400) not in provider.last.text
    for kept in (SYSTEM, filler("CONTENT-OF-src/high_13.py", 400), *(f"TASK-{task}." for task in range(14))):
        assert kept in provider.last.text
    pairs = list(pairwise(provider.received))
    uncut = [(earlier, later) for earlier, later in pairs if later.tokens > earlier.tokens]
    assert 1 <= len(pairs) - len(uncut) <= 4
    for earlier, later in uncut:
        assert_extends(earlier, later)
        assert later.usage.read > earlier.usage.input - 128


def test_a_providers_error_becomes_the_sdks_own_exception(connect, provider, start_proxy):
    provider.fail(401, "That key is not valid.")
    with pytest.raises((openai.AuthenticationError, anthropic.AuthenticationError), match="not valid"):
        connect(start_proxy()).ask("Hello?", read=None)
