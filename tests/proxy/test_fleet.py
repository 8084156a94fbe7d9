"""Two replicas on each kind of store, a real three-node Redis Cluster with TLS and a password among them."""

import asyncio

import pytest

from proxy.settings import Settings
from proxy.store import open_store
from tests.proxy.agent import BUDGET, Agent
from tests.support import Conversation, Gate, Reply, assert_extends, eventually, filler
from tests.support.redis_server import running_cluster


@pytest.fixture(scope="module")
def secure_cluster(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("tls"), durable=True, password="p@ss", tls=True) as cluster:
        yield cluster


@pytest.fixture(params=["sqlite", "redis", "cluster", "secure cluster"])
def store(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/state.db"
    if request.param != "secure cluster":
        return request.getfixturevalue("redis_url" if request.param == "redis" else "redis_cluster_url")
    cluster = request.getfixturevalue("secure_cluster")
    cluster.flush()
    return cluster.url.replace("://", "://:p%40ss@")


@pytest.fixture
def start(store, start_proxy):
    return lambda **more: [start_proxy(store=store, **more) for _ in range(2)]


def contents(store):
    async def read_all():
        opened = open_store(Settings(store=store, store_timeout=10))
        keys = [key async for key in opened.scan("")]
        found = dict(zip(keys, await opened.read(keys), strict=True))
        await opened.close()
        return found

    return asyncio.run(read_all())


@pytest.mark.independent("dialect")
def test_replicas_take_turns_in_one_conversation(start, provider, dialect):
    replicas = start(max_tokens=BUDGET, checkpoint_required=True)
    agent, cuts = Agent(provider, replicas[0], dialect), 0
    for turn in range(24):
        before, dropped, agent.chat.proxy = provider.last, agent.dropped, replicas[turn % 2]
        agent.work(stream=turn % 3 == 0)
        if agent.dropped == dropped:
            assert_extends(before, provider.last)
        cuts += agent.dropped != dropped
    assert 2 <= cuts <= 5
    agent.assert_archived()
    assert provider.refusals == []
    assert [replica.metric("prefixd_store_errors_total") for replica in replicas] == [0, 0]


@pytest.mark.parametrize(
    "limit", [{"tenant_rpm": 2}, {"upstream_rpm": 2}, {"tenant_tpm": 1200}, {"upstream_tpm": 1200}]
)
@pytest.mark.independent("store")
def test_replicas_share_a_limit(start, provider, clock, limit):
    one, two = start(queue_seconds=0, **limit)
    replies = [Conversation("chat", proxy).say("word " * 500, expect=None) for proxy in (one, two, one, two)]
    assert ([reply.status_code for reply in replies], len(provider.received)) == ([200, 200, 429, 429], 2)
    assert {replies[-1].json()["error"]["code"]} == set(limit)
    clock.advance(int(replies[-1].headers["retry-after"]))
    Conversation("chat", one).say("word " * 500)


@pytest.mark.parametrize("whole_tenant", [False, True])
@pytest.mark.independent("store")
@pytest.mark.sampled
def test_erasure_through_one_replica_leaves_no_text_in_the_store(start, store, provider, whole_tenant):
    one, two = start(
        max_tokens=BUDGET, tenant_header="x-team", response_cache_seconds=600, capture_prompts=True
    )
    kept = Agent(provider, one, name="spared", headers={"x-team": "zeta" if whole_tenant else "acme"})
    compacted = kept.work_until_compacted()
    doomed = Agent(provider, one, name="doomed", headers={"x-team": "acme"})
    doomed.work_until_compacted()
    doomed.work_until_compacted()
    conversation = doomed.response.headers["x-prefixd-conversation"]
    plan = f"/prefixd/v1/plans/{doomed.response.headers['x-prefixd-plan']}?tenant=acme"
    eventually(lambda: two.http.get(plan).is_success)
    one.settle()  # a job that is stopped can leave its lease, which names the conversation
    one.stop()
    assert "doomed" in repr(contents(store))

    path = "" if whole_tenant else f"/conversations/{conversation}"
    two.http.delete(f"/prefixd/v1/tenants/acme{path}").raise_for_status()
    traces = ("doomed", "acme" if whole_tenant else conversation)
    assert [
        key for key, fields in contents(store).items() if any(t in f"{key}{fields}" for t in traces)
    ] == []
    kept.chat.proxy = two
    assert_extends(compacted, kept.work(tokens=10))
    kept.assert_archived()


def test_erasing_a_tenant_stops_a_summary_that_is_being_written(start_proxy, provider, proxy_settings):
    gate, proxy = Gate(), start_proxy(tenant="acme", max_tokens=BUDGET, summariser="own")
    provider.handler = lambda request: (
        Reply(filler("Answer", 600)) if request.blocks[-1].text == "Go on" else Reply("A summary", gate=gate)
    )
    chat = Conversation("chat", proxy)
    for _ in range(14):
        chat.say("Go on")
    gate.wait_until_reached()
    proxy.http.delete("/prefixd/v1/tenants/acme").raise_for_status()
    gate.open()
    eventually(lambda: proxy.metric("prefixd_own_calls_total"))
    proxy.stop()
    assert [key for key in contents(proxy_settings({})["store"]) if "acme" in key] == []
