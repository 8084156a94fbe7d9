"""The clouds' SDKs hold tool-calling conversations through prefixd."""

from itertools import pairwise

import pytest

from tests.e2e.clouds.agents import AGENTS, CLAUDE, CLAUDE_AGENTS, BedrockSigned
from tests.e2e.sdk_agents import MessagesAgent
from tests.support import Reply, assert_extends, eventually, filler

SYSTEM = filler("RULES", 1500)

pytestmark = [
    pytest.mark.usefixtures("aws_account"),
    pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"]),
]


def work(agent, provider, tasks, renewing=()):
    """Each task is a question, two parallel calls, and an answer."""
    for task in range(tasks):
        provider.then(Reply(calls=[("read", {"path": f"src/{name}_{task}.py"}) for name in ("löw", "high")]))
        provider.say(f"Task {task} is done ✓")
        if task in renewing:
            agent.renew()
        answer = agent.ask(f"Please do TASK-{task}.", lambda path: filler(f"CONTENT-OF-{path}", 400))
        assert answer == f"Task {task} is done ✓"


def test_the_fake_cloud_takes_the_sdks_own_signature(connect, cloud, provider, stream):
    work(connect(BedrockSigned, cloud.url, SYSTEM, stream), provider, tasks=1)
    assert cloud.refusals == []


@pytest.mark.independent("stream")
@pytest.mark.parametrize("kind", AGENTS)
@pytest.mark.sampled
def test_a_tool_loop_outlives_the_window_and_its_tokens(connect, kind, stream, cloud, provider, start_proxy):
    provider.thinking, provider.window = True, 8000
    proxy = start_proxy(**{kind.setting: cloud.url}, window=provider.window)
    work(connect(kind, proxy.url, SYSTEM, stream), provider, tasks=10, renewing=(1, 5, 6, 9))

    assert cloud.refusals == []
    assert (
        len([request for request in cloud.seen if request.method == "POST"]) == len(provider.received) == 20
    )
    assert filler("CONTENT-OF-src/high_1.py", 400) not in provider.last.text
    for kept in (SYSTEM, filler("CONTENT-OF-src/high_9.py", 400), *(f"TASK-{task}." for task in range(10))):
        assert kept in provider.last.text
    pairs = list(pairwise(provider.received))
    uncut = [(earlier, later) for earlier, later in pairs if later.tokens > earlier.tokens]
    assert 1 <= len(pairs) - len(uncut) <= 3
    for earlier, later in uncut:
        assert_extends(earlier, later)
        assert later.usage.read > earlier.usage.input - 128
    read = sum(request.usage.read for request in provider.received)
    eventually(lambda: proxy.metric("prefixd_tokens_total", **{"class": "cache_read"}) == read)


@pytest.mark.parametrize("kind", CLAUDE_AGENTS)
@pytest.mark.sampled
def test_claude_costs_what_it_does_on_anthropics_own_route(
    connect, kind, stream, cloud, provider, start_proxy
):
    provider.thinking, bills = True, []
    for client, model in ((MessagesAgent, CLAUDE), (kind, kind.model)):
        proxy = start_proxy(**{kind.setting: cloud.url}, tenant=client.__name__)
        agent = connect(client, proxy.url, SYSTEM, stream)
        agent.options["model"] = model
        work(agent, provider, tasks=3)
        eventually(lambda: proxy.metric("prefixd_requests_total") == 6)  # noqa: B023
        bills.append(
            ([request.usage for request in provider.received], proxy.metric("prefixd_cost_dollars_total"))
        )
        provider.received.clear()
        provider.cache.clear()

    (own_usage, own_dollars), (usage, dollars) = bills
    assert usage == own_usage and usage[-1].read > 0
    assert dollars == pytest.approx(own_dollars) and dollars > 0
