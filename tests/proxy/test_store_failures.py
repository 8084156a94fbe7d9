"""Conversations go on while Redis is killed, hung, full or flushed, and nothing is dropped unsaved."""

from contextlib import nullcontext

import pytest

from tests.proxy.agent import BUDGET, Agent
from tests.support import assert_extends, eventually
from tests.support.stores import impatient

OUTAGES = {
    "killed": (lambda redis: redis.kill(), lambda redis: redis.start()),
    "hung": (lambda redis: redis.pause(), lambda redis: redis.resume()),
    "full": (
        lambda redis: redis.command("CONFIG", "SET", "maxmemory", "1"),
        lambda redis: redis.command("CONFIG", "SET", "maxmemory", "0"),
    ),
}


@pytest.fixture
def start(start_proxy, redis_server):
    return lambda **more: start_proxy(store=redis_server.url, max_tokens=BUDGET, **more)


def is_healthy(proxy):
    return proxy.http.get("/prefixd/v1/status").json()["store"]["healthy"]


@pytest.mark.parametrize("outage", OUTAGES)
@pytest.mark.independent("dialect")
def test_known_edits_are_repeated_and_no_new_cut_is_made_until_the_store_is_back(
    start, provider, redis_server, dialect, outage
):
    begin, end = OUTAGES[outage]
    proxy = start(tenant_rpm=1000, response_cache_seconds=60)
    agent = Agent(provider, proxy, dialect)
    compacted, dropped = agent.work_until_compacted(), agent.dropped
    begin(redis_server)
    with impatient(proxy.app.services.store) if outage == "hung" else nullcontext():
        assert_extends(compacted, agent.work(12))
    assert (agent.dropped, provider.last.tokens > BUDGET) == (dropped, True)
    assert proxy.metric("prefixd_store_errors_total") > 0
    end(redis_server)
    eventually(lambda: is_healthy(proxy))
    assert agent.work().tokens < BUDGET
    agent.assert_archived()
    assert (provider.refusals, proxy.metric("prefixd_planner_errors_total")) == ([], 0)


def test_a_store_that_is_down_at_start_is_taken_up_when_it_comes(start, provider, redis_server):
    redis_server.kill()
    proxy = start(tenant="acme")
    agent = Agent(provider, proxy)
    assert (agent.work(12).tokens > BUDGET, agent.dropped) == (True, set())
    redis_server.start()
    eventually(lambda: is_healthy(proxy))
    compacted = agent.work_until_compacted()
    agent.assert_archived()
    agent.chat.proxy = start(tenant="acme")
    assert_extends(compacted, agent.work(tokens=10))


def test_after_a_flush_the_prefix_holds_and_the_next_checkpoint_is_whole(start, provider, redis_server):
    agent = Agent(provider, start(tenant="acme"))
    compacted = agent.work_until_compacted()
    redis_server.flush()
    assert_extends(compacted, agent.work(tokens=10))
    compacted = agent.work_until_compacted()
    agent.assert_archived()
    agent.chat.proxy = start(tenant="acme")
    assert_extends(compacted, agent.work(tokens=10))


def test_a_replica_that_knows_nothing_sends_the_whole_history(start, provider, redis_server):
    first, second = start(), start()
    agent = Agent(provider, first)
    agent.work_until_compacted()
    redis_server.kill()
    agent.chat.proxy = second
    agent.work()
    assert (agent.dropped, provider.refusals) == (set(), [])
