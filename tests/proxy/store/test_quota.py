"""One tenant cannot fill the store, and the operator is told when a tenant or the store has no room."""

import asyncio

import pytest

from proxy.settings import Settings
from proxy.settings.storage import StorageSettings
from proxy.store import open_backend
from proxy.store.base import Add, Claim, Delete, Put
from proxy.store.erasure import finish_erasure
from proxy.store.errors import OverQuota
from proxy.store.metered import MeteredStore
from proxy.store.write_behind import WriteBehind
from tests.proxy.store.contents import long_talk, noise, stored_keys
from tests.support import assert_extends
from tests.support.replies import PATIENCE

API = "/prefixd/v1"
QUOTA, DAY = 1_000_000, 86400
REFUSED = "prefixd_store_refused_writes_total"


@pytest.fixture(autouse=True)
def _wait_for_slow_scans(monkeypatch):
    monkeypatch.setattr("proxy.store.quota._SCAN_WAIT_SECONDS", PATIENCE)


@pytest.fixture(params=["sqlite", "redis", "redis_cluster"])
async def replica(request, tmp_path, clock):
    """Opens the same store again on each call."""
    is_sqlite = request.param == "sqlite"
    url = f"sqlite:///{tmp_path}/state.db" if is_sqlite else request.getfixturevalue(f"{request.param}_url")
    stores = []

    def open_one(quota=QUOTA):
        backend = open_backend(StorageSettings(store=url), clock)
        stores.append(MeteredStore(backend, 10, quota, print, print, clock))
        return stores[-1]

    yield open_one
    for store in stores:
        await store.close()


async def finish_scans(store):
    """Until one ends, the count is only an upper bound, and no other replica can scan."""
    await asyncio.gather(*(scan for scan, _ in store.quota._scans.values()))


async def fill(stores, tenant="acme", ttl=DAY, label="k"):
    """The bytes that were taken before the first refusal."""
    for number in range(200):
        store = stores[number % len(stores)]
        try:
            await store.write([Put(f"t:{tenant}:{label}{number}", "f", bytes(20_000), ttl)])
        except OverQuota:
            return number * 20_000
        await finish_scans(store)
    raise AssertionError("Nothing was refused")


async def test_replicas_share_a_tenant_s_quota_and_other_tenants_go_on(replica):
    stores = [replica(), replica(), replica()]
    assert 0.85 * QUOTA < await fill(stores) < 1.1 * QUOTA
    assert await fill(stores, "acme2") > 0.85 * QUOTA
    with pytest.raises(OverQuota, match="tenant_max_bytes"):
        await replica().write([Put("t:acme:more", "f", bytes(100_000), DAY)])
    assert await replica().quota.tenants_refused() == ["acme", "acme2"]


async def test_overwriting_takes_no_more_room(replica):
    store = replica()
    for _ in range(100):
        await store.write([Put("t:acme:k", "f", bytes(50_000), DAY)])
    assert await store.quota.tenants_refused() == []


async def test_a_scan_that_fell_behind_the_writes_refuses_nothing(replica):
    store, is_over = replica(), asyncio.Event()

    async def hold_up_scan(tenant):
        await is_over.wait()
        return 0

    def note_scan(tenant):
        if store.quota._usage(tenant).shared > QUOTA - 100_000:
            is_over.set()
        return start_scan(tenant)

    store.quota.other_sizes.append(hold_up_scan)
    start_scan, store.quota._start_scan = store.quota._start_scan, note_scan
    for number in range(10):
        await store.write([Put(f"t:acme:k{min(number, 5)}", "f", bytes(100_000), DAY)])
    assert is_over.is_set()


async def test_erasure_through_another_replica_gives_room_at_once(replica):
    store, other = replica(), replica()
    await fill([store])
    await other.write([Delete(f"t:acme:k{number}") for number in range(25)])
    await finish_erasure(other, "acme")
    assert await store.quota.tenants_refused() == []
    assert 0.4 * QUOTA < await fill([store], label="again") < 0.6 * QUOTA


async def test_expiry_gives_room(replica, clock):
    store = replica()
    await fill([store])
    await store.write(
        [Add(f"t:acme:k{number}", "n", 0, 0.001) for number in range(60)]
    )  # shortens their lives
    await asyncio.sleep(0.01)
    clock.advance(60)
    assert await fill([store], label="again") > 0.85 * QUOTA


async def test_what_was_stored_before_there_was_a_quota_is_found(replica):
    await replica(0).write([Put(f"t:acme:old{number}", "f", bytes(100_000), DAY) for number in range(10)])
    store = replica()
    await store.write([Put("t:acme:a", "f", bytes(300_000), DAY)])
    await store.write([Put("t:acme:b", "f", b"", DAY)])  # starts a scan, without waiting for it
    await finish_scans(store)
    assert await fill([store]) == 0


async def test_limits_locks_the_journal_and_neighbours_in_a_batch_outlast_a_full_quota(replica):
    await replica(0).write([Put("t:acme:old", "f", bytes(QUOTA), DAY)])
    store = replica(1000)
    writer, value = WriteBehind(store), bytes(2000)
    kept = [Add("t:acme:rate", "f", 1, 60), Claim("t:acme:lease", "f", b"me", 60)]
    kept += [Put("t:acme:journal:1", "f", value, DAY), Put("t:zeta:turn", "f", b"v", DAY)]
    writer.add([kept[0], Put("t:acme:turn", "f", value, DAY), *kept[1:]])
    await writer.close()
    assert all(await store.read([change.key for change in kept]))
    assert (await store.read(["t:acme:turn"]), writer.dropped) == ([{}], 1)


def store_status(proxy, token=None):
    headers = {"authorization": f"Bearer {token}"} if token else {}
    return proxy.http.get(f"{API}/status", headers=headers).json()["store"]


def settle(proxy):
    proxy.settle()
    proxy.flush()
    proxy.run(finish_scans(proxy.app.services.store))


def is_compacted(talk):
    """As a child, for which no compaction is tried again in the background."""
    talk.headers["x-prefixd-scope"] = "child"
    response = talk.send()
    settle(talk.proxy)
    return "compaction" in response.headers["x-prefixd-edits"]


def fill_archive(proxy, size=100_000, **options):
    """The conversations that were compacted before one was not."""
    talks = []
    while is_compacted(talk := long_talk("chat", proxy, f"talk{len(talks)}", size, model="any", **options)):
        talks.append(talk)
        assert len(talks) < 20
    return talks


@pytest.fixture
def start(start_proxy):
    return lambda **more: start_proxy(max_tokens=6000, **more)


def test_a_tenant_at_its_quota_goes_uncompacted_alone_until_it_is_erased(start, store_url, provider, caplog):
    keys = {
        "proxy_keys": ["acme:acme-key", "zeta:zeta-key"],
        "admin_token": "admin-token",
        "openai_key": "sk-1",
    }
    proxy = start(store=store_url, tenant_max_bytes=400_000, **keys)
    talks = fill_archive(proxy, key="acme-key")
    assert len(talks) == 3
    assert "talk3 9: " in provider.last.text
    assert "tenant_max_bytes" in caplog.text
    assert len([key for key in stored_keys(store_url) if ":checkpoint:" in key]) == 3
    assert (proxy.metric(REFUSED, reason="quota"), proxy.metric(REFUSED, reason="full")) == (1, 0)
    seen = [
        store_status(proxy, token)["tenants_at_quota"] for token in ("admin-token", "acme-key", "zeta-key")
    ]
    assert seen == [["acme"], ["acme"], []]
    assert is_compacted(long_talk("chat", proxy, size=100_000, key="zeta-key", model="any"))

    talks[0].say("And then?")
    assert_extends(provider.received[0], provider.last)
    settle(proxy)

    admin = {"authorization": "Bearer admin-token"}
    oldest = proxy.http.get(f"{API}/checkpoints?tenant=acme", headers=admin).json()["checkpoints"][-1]
    proxy.http.delete(f"{API}/checkpoints/{oldest['id']}", headers=admin).raise_for_status()
    assert store_status(proxy, "admin-token")["tenants_at_quota"] == []
    assert is_compacted(long_talk("chat", proxy, "after", 100_000, key="acme-key", model="any"))


def test_a_mandatory_checkpoint_s_refusal_names_the_quota(start, store_url):
    proxy = start(store=store_url, tenant_max_bytes=50_000, checkpoint_required=True, window=20_000)
    message = long_talk("chat", proxy).send(expect=400).json()["error"]["message"]
    assert message.startswith("BLOCKED_MISSING_PREREQUISITE:")
    assert "`tenant_max_bytes`" in message


def test_memories_count(start, store_url, clock):
    proxy = start(store=store_url, tenant="acme", tenant_max_bytes=400_000)
    for number in range(40):
        memory = {"title": f"Note {number}", "body": noise(number, 3000).replace("/", "").replace("+", "")}
        proxy.http.post(f"{API}/memories", json=memory).raise_for_status()
    assert len(fill_archive(proxy)) < 3


def test_refused_requests_use_up_no_quota(start, store_url, provider):
    proxy = start(store=store_url, tenant="acme", tenant_max_bytes=400_000)
    for number in range(6):
        provider.fail(401)
        long_talk("chat", proxy, f"bad{number}", 100_000, model="any").send(expect=401)
        settle(proxy)
    assert len(fill_archive(proxy)) == 3


def test_by_default_one_key_gets_half_of_the_store(start):
    proxy = start(sqlite_max_bytes=1 << 20)
    assert len(fill_archive(proxy, key="greedy")) == 4
    assert is_compacted(long_talk("chat", proxy, key="modest"))


def test_the_default_follows_redis_s_memory_limit(start, redis_server):
    redis_server.command("CONFIG", "SET", "maxmemory", 100_000_000)
    assert store_status(start(store=redis_server.url))["tenant_max_bytes"] == 50_000_000


@pytest.mark.parametrize(
    ("settings", "quota"),
    [
        ({"tenant": "app"}, 0),
        ({"proxy_keys": ["app:old-key-1", "app:new-key-1"], "require_proxy_key": True}, 0),
        ({"tenant": "app", "tenant_max_bytes": 5}, 5),
        ({"tenant": "app", "tenant_header": "x-team"}, 4 << 30),
        ({"proxy_keys": ["app:old-key-1"]}, 4 << 30),
        ({"tenant_max_bytes": 0}, 0),
    ],
)
async def test_a_sidecar_s_only_tenant_has_no_quota_unless_one_is_set(proxy_settings, clock, settings, quota):
    from proxy.services import Services

    store = Services(Settings(**proxy_settings(settings)), clock).store
    assert await store.quota.max_bytes() == quota
    await store.close()


def test_a_full_file_is_reported_and_keeps_no_part_of_what_it_refused(start, proxy_settings):
    proxy = start(tenant="acme", sqlite_max_bytes=1 << 20, max_bytes=1 << 30, window=10**7)
    assert not store_status(proxy)["refusing_writes"]
    assert not is_compacted(long_talk("chat", proxy, size=1_200_000, model="any"))
    assert store_status(proxy)["refusing_writes"]
    assert proxy.metric(REFUSED, reason="full") == 1
    assert not [key for key in stored_keys(proxy_settings({})["store"]) if "{" in key]
    assert is_compacted(long_talk("chat", proxy, size=600_000, model="any"))
    assert not store_status(proxy)["refusing_writes"]


def test_a_full_redis_is_reported_until_it_has_room(start, redis_server, clock):
    proxy = start(store=redis_server.url, tenant="acme")
    redis_server.command("CONFIG", "SET", "maxmemory", "1")
    assert not is_compacted(long_talk("chat", proxy))
    assert store_status(proxy)["refusing_writes"]
    assert proxy.metric(REFUSED, reason="full") > 0
    redis_server.command("CONFIG", "SET", "maxmemory", "0")
    assert is_compacted(long_talk("chat", proxy))
    assert not store_status(proxy)["refusing_writes"]
