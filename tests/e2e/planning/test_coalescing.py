"""Concurrent requests that share a large cold prefix write it once."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import Conversation, Gate, eventually, filler

SYSTEM = filler("rules", 8000)


@pytest.fixture
def pool():
    with ThreadPoolExecutor(8) as pool:
        yield pool


def ask(proxy, text, system=SYSTEM, expect=200):
    return Conversation("messages", proxy, system=system).say(text, expect=expect)


def test_followers_on_any_replica_read_what_the_first_wrote(start_proxy, provider, pool, store_url):
    replicas, gate = [start_proxy(store=store_url, tenant="t", group_wait=60) for _ in range(2)], Gate()
    provider.say("First", gate=gate)
    asked = [pool.submit(ask, replicas[0], "Question")]
    gate.wait_until_reached()
    asked += [pool.submit(ask, replicas[number % 2], f"Question {number}") for number in range(4)]
    eventually(lambda: sum(replica.metric("prefixd_in_flight") for replica in replicas) == 5)
    assert len(provider.received) == 1
    gate.open()
    for future in asked:
        future.result()
    assert [request.usage.read > 8000 for request in provider.received] == [False] + [True] * 4


@pytest.mark.parametrize(
    ("wait", "system"), [(0.05, SYSTEM), (60, filler("small", 1500))], ids=["bound", "small"]
)
def test_the_wait_is_bounded_and_only_for_large_prefixes(start_proxy, provider, pool, wait, system):
    proxy, gate = start_proxy(group_wait=wait), Gate()
    provider.say("First", gate=gate)
    first = pool.submit(ask, proxy, "Question", system)
    gate.wait_until_reached()
    ask(proxy, "Another", system)
    assert not first.done()
    gate.open()


def test_a_failed_leader_releases_its_followers(start_proxy, provider, pool):
    proxy, gate = start_proxy(group_wait=600), Gate()
    provider.fail(400, gate=gate)
    first = pool.submit(ask, proxy, "Question", expect=400)
    gate.wait_until_reached()
    second = pool.submit(ask, proxy, "Another")
    eventually(lambda: proxy.metric("prefixd_in_flight") == 2)
    gate.open()
    assert (first.result().status_code, second.result().status_code) == (400, 200)
