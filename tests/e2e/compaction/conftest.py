import pytest

from tests.e2e.compaction.agent import BUDGET, TASK, Agent, reads_a_file
from tests.support import FakeProvider
from tests.support.in_process import InProcessProxy


@pytest.fixture
def serve_app(provider):
    return lambda app: InProcessProxy(app, provider)


@pytest.fixture
def start_proxy(start_proxy):
    return lambda **settings: start_proxy(**{"max_tokens": BUDGET} | settings)


@pytest.fixture
def begin(provider, start_proxy):
    """Starts a proxy with these settings, and an agent whose first call is open."""
    provider.handler = reads_a_file

    def begin(dialect, proxy=None, client=None, **settings):
        agent = Agent(dialect, proxy or start_proxy(**settings), provider, **client or {})
        agent.say(TASK)
        return agent

    return begin


@pytest.fixture
def other_server(clock):
    """A background model, a fallback or a webhook."""
    server = FakeProvider(clock)
    yield server
    server.stop()


@pytest.fixture
def resume(provider, start_proxy):
    """Starts a proxy with these settings, and sends it a history that it has never seen."""

    def resume(dialect, history, client=None, expect=200, **settings):
        agent = Agent(dialect, start_proxy(**settings), provider, **client or {})
        agent.history = list(history)
        agent.send(expect=expect)
        return agent

    return resume
