"""Redis's kinds of URL, its durability, and what happens when it fails."""

import asyncio
import time
import traceback

import pytest
from pydantic import ValidationError

from proxy.settings.storage import StorageSettings
from proxy.store.base import Delete, Put, StoreError
from proxy.store.breaker import within
from proxy.store.errors import Refused, Resting
from tests.support.redis_server import RedisServer, certificate, running_cluster
from tests.support.running import free_port
from tests.support.stores import impatient

PUT = [Put("k", "f", b"v", 60)]


async def round_trip(store):
    await store.write(PUT)
    assert await store.read(["k"]) == [{"f": b"v"}]


async def recovered(store):
    async with asyncio.timeout(30):
        while not store.healthy:
            await asyncio.sleep(0.02)


async def trip(store):
    results = await asyncio.gather(*(store.read(["k"]) for _ in range(3)), return_exceptions=True)
    assert all(isinstance(result, StoreError) for result in results)
    assert not store.healthy
    with pytest.raises(Resting):
        await store.write(PUT)


async def test_a_password_and_a_database(tmp_path, opened):
    with RedisServer(tmp_path, password="p@ss/word") as server:
        await round_trip(opened(f"redis://:p%40ss%2Fword@127.0.0.1:{server.port}/3"))
        assert list(server.command("INFO", "keyspace")) == ["db3"]
        wrong = opened(f"redis://:hunter2@127.0.0.1:{server.port}")
        with pytest.raises(StoreError, match="invalid username-password") as caught:
            await wrong.read(["k"])
        assert "hunter2" not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    "url",
    ["redis://:hunter2/x@host", "redis://u:hunter2#@host", "postgres://u:hunter2@host", "sqlite://a", "a.db"],
)
def test_a_bad_url_is_refused_without_quoting_it(url):
    with pytest.raises(ValidationError, match="expected") as caught:
        StorageSettings(store=url)
    assert "hunter2" not in str(caught.value)


async def test_a_unix_socket(tmp_path_factory, opened):
    folder = tmp_path_factory.mktemp("s")
    with RedisServer(folder, "--unixsocket", "r.sock"):
        await round_trip(opened(f"unix://{folder}/r.sock"))


async def test_tls_checks_the_certificate(tmp_path, opened):
    port = free_port()
    with RedisServer(tmp_path, "--tls-port", port, *certificate(tmp_path), password="secret") as server:
        url = f"rediss://:secret@127.0.0.1:{port}"
        store = opened(f"{url}?ssl_ca_certs={tmp_path}/cert", store_timeout=10)
        await asyncio.gather(*(round_trip(store) for _ in range(4)))
        with pytest.raises(StoreError, match="certificate"):
            await opened(url, store_timeout=10).read(["k"])
        server.restart()
        await asyncio.sleep(0.05)
        await round_trip(store)


async def test_a_cluster_may_be_named(redis_cluster_url, opened):
    store = opened(redis_cluster_url.replace("redis:", "redis+cluster:"), store_timeout=10)
    await round_trip(store)
    assert await store.durable()


async def test_a_burst_opens_a_bounded_number_of_connections(shared_redis_cluster, opened):
    store, node = opened(shared_redis_cluster.url, store_timeout=30), shared_redis_cluster.nodes[1]
    before = node.command("INFO")["total_connections_received"]
    await asyncio.gather(*(store.read([f"k{n}" for n in range(9)]) for _ in range(200)))
    assert node.command("INFO")["total_connections_received"] - before < 40


async def test_durable_only_while_redis_persists_and_does_not_evict(redis_server, opened):
    store = opened(redis_server.url)
    redis_server.command("CONFIG", "SET", "maxmemory", "100mb")
    assert await store.durable()
    redis_server.command("CONFIG", "SET", "maxmemory-policy", "volatile-lru")
    assert not await store.durable()
    redis_server.command("CONFIG", "SET", "maxmemory", "0")
    assert await store.durable()
    redis_server.command("CONFIG", "SET", "appendonly", "no")
    assert not await store.durable()


async def test_every_key_expires_or_is_deleted_with_its_map(redis_server, opened):
    store = opened(redis_server.url)
    await store.write([Put("k", "f", b"", 60, keep=2)])
    assert [redis_server.command("TTL", key) > 0 for key in redis_server.command("KEYS", "*")] == [True] * 2
    await store.write([Delete("k")])
    assert redis_server.command("DBSIZE") == 0


async def test_down_at_start(redis_server, opened):
    redis_server.kill()
    errors = []
    store = opened(redis_server.url, errors.append)
    await trip(store)
    assert errors == ["read", "read", "read", "write"]
    redis_server.start()
    await recovered(store)
    await round_trip(store)


async def test_a_restart_or_a_flush_between_calls_costs_no_error(redis_server, opened):
    store = opened(redis_server.url)
    await round_trip(store)
    redis_server.restart()
    await asyncio.sleep(0.05)
    assert await store.read(["k"]) == [{"f": b"v"}]
    redis_server.flush()
    assert await store.read(["k"]) == [{}]
    await round_trip(store)


async def test_late_replies_of_a_hung_server_reach_nobody(redis_server, opened):
    store = opened(redis_server.url)
    await round_trip(store)
    redis_server.pause()
    with impatient(store):
        await trip(store)
    redis_server.resume()
    await recovered(store)
    assert await asyncio.gather(*(store.read(["other"]) for _ in range(5))) == [[{}]] * 5


async def test_a_full_server_refuses_writes_but_serves_reads(redis_server, opened):
    store = opened(redis_server.url)
    await round_trip(store)
    redis_server.command("CONFIG", "SET", "maxmemory", "1")
    for _ in range(5):
        with pytest.raises(Refused, match="maxmemory"):
            await store.write(PUT)
    assert await store.read(["k"]) == [{"f": b"v"}]
    await store.write([Delete("k")])


async def test_a_cluster_that_loses_a_node_recovers(tmp_path, opened):
    with running_cluster(tmp_path, durable=True) as cluster:
        store = opened(cluster.url)
        keys = [f"k{n}" for n in range(30)]
        await store.write([Put(key, "f", b"v", 60) for key in keys])
        cluster.nodes[0].kill()
        with pytest.raises(StoreError):
            await store.read(keys)
        cluster.nodes[0].start()
        cluster.wait_until_ready()
        await recovered(store)
        assert await store.read(keys) == [{"f": b"v"}] * 30


async def test_a_stall_of_our_own_loop_is_not_a_timeout():
    async def stalled():
        time.sleep(0.3)
        for _ in range(2):
            await asyncio.sleep(0)
        return "answer"

    assert await within(0.2, stalled()) == "answer"
