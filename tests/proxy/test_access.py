import re

import pytest

from proxy.access import Access, TenantKey
from proxy.settings import Settings
from proxy.store import open_store
from proxy.store.base import Delete
from tests.proxy.scripted import KEY, MESSAGES, ask, question
from tests.support.running import eventually

STATUS = "/prefixd/v1/status"
# The test server listens on loopback whatever `host` says; the setting only chooses the rules.
PUBLIC = {"host": "0.0.0.0"}
SECRETS = {"admin_token": "t-admin", "read_token": "t-read", "proxy_keys": "acme:pk-acme,zeta:pk-zeta"}


def bearer(token):
    return {"authorization": f"Bearer {token}"}


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "localhost:1"}, 200),
        ({"host": "[::1]:1"}, 200),
        ({"host": "proxy.test"}, 200),
        ({"host": "localhost:1", "origin": "http://localhost:1"}, 200),
        ({"origin": "https://app.test", "sec-fetch-site": "cross-site"}, 200),
        ({"host": "evil.test", "origin": "http://evil.test"}, 403),
        ({"host": "127.0.0.1.evil.test"}, 403),
        ({"origin": "https://evil.test"}, 403),
        ({"origin": "null"}, 403),
        ({"host": "localhost:1", "origin": "http://localhost:2"}, 403),
        ({"sec-fetch-site": "cross-site"}, 403),
    ],
)
def test_a_web_page_cannot_use_the_loopback_port(bench, headers, status):
    proxy = bench.proxy(bench.upstream(), allowed_hosts="proxy.test", allowed_origins="https://app.test/")
    replies = [
        ask(proxy, headers=headers),
        *(proxy.http.get(p, headers=headers) for p in (STATUS, "/v1/models")),
    ]
    assert [reply.status_code for reply in replies] == [status] * 3


def test_another_site_may_link_to_the_dashboard(bench):
    assert bench.proxy().http.get("/prefixd/", headers={"sec-fetch-site": "cross-site"}).status_code == 200


def test_off_loopback_every_admin_route_needs_a_token(bench):
    proxy = bench.proxy(**PUBLIC)
    operations = [
        (m, p)
        for p, methods in proxy.app.openapi()["paths"].items()
        if p.startswith("/prefixd/v1/")
        for m in methods
    ]
    assert len(operations) > 10
    for method, path in operations:
        assert proxy.http.request(method, re.sub(r"\{\w+\}", "x", path)).status_code == 401, path
    assert [proxy.http.get(path).status_code for path in ("/healthz", "/readyz", "/metrics")] == [200] * 3


def test_what_each_token_may_do(bench):
    http, tokens = bench.proxy(**SECRETS).http, ("t-admin", "t-read", "pk-acme", "wrong")

    def statuses(method, path):
        return [
            http.request(method, f"/prefixd/v1/{path}", headers=bearer(token)).status_code for token in tokens
        ]

    assert statuses("GET", "conversations?tenant=acme") == [200, 200, 200, 401]
    assert statuses("GET", "conversations?tenant=zeta") == [200, 200, 403, 401]
    assert statuses("DELETE", "tenants/acme") == [204, 403, 403, 401]


def test_on_loopback_a_configured_key_replaces_the_callers(bench):
    upstream = bench.upstream()
    proxy = bench.proxy(upstream, openai_key="sk-ours", anthropic_key="sk-ant-ours")
    ask(proxy), ask(proxy, question(model="claude-sonnet-4-5"), path=MESSAGES)
    chat, messages = (seen.headers for seen in upstream.seen)
    assert chat["authorization"] == "Bearer sk-ours"
    assert (messages["x-api-key"], messages.get("authorization")) == ("sk-ant-ours", None)


@pytest.mark.parametrize("place", [PUBLIC, {}])
def test_a_configured_key_is_lent_only_for_a_proxy_key(bench, place):
    upstream = bench.upstream()
    proxy = bench.proxy(upstream, openai_key="sk-ours", **SECRETS, **place)
    for headers in (bearer("pk-acme"), {"x-api-key": "pk-acme"}, KEY | {"x-prefixd-key": "pk-zeta"}, KEY):
        ask(proxy, headers=headers).raise_for_status()
    assert [seen.headers["authorization"] for seen in upstream.seen] == ["Bearer sk-ours"] * 3 + [
        KEY["authorization"]
    ]
    assert "pk-" not in repr(upstream.seen)
    for headers in ({}, bearer("t-admin"), KEY | {"x-prefixd-key": "wrong"}):
        assert ask(proxy, headers=headers).status_code == 401
    assert len(upstream.seen) == 4


def test_a_proxy_key_can_be_required(bench):
    proxy = bench.proxy(bench.upstream(), require_proxy_key=True, **SECRETS)
    assert [ask(proxy, headers=headers).status_code for headers in (KEY, bearer("pk-acme"))] == [401, 200]


def test_what_names_a_tenant():
    access = Access(Settings(tenant_header="X-Team", tenant="sidecar", proxy_keys="acme:pk-acme"))
    assert access.caller(bearer("pk-acme") | {"x-team": "red"}).tenant == "acme"
    assert access.caller(KEY | {"x-team": "red"}).tenant == "red"
    assert access.caller(KEY).tenant == "sidecar"
    assert re.fullmatch(r"n-\w+", access.caller({"x-team": "a:b {c}"}).tenant)


async def test_replicas_agree_on_hashed_tenants_even_after_a_flush(tmp_path):
    settings = Settings(store=f"sqlite:///{tmp_path}/state.db", store_timeout=10)
    store, first, second = open_store(settings), Access(settings), Access(settings)
    keys = [TenantKey(settings, store, access) for access in (first, second)]
    await keys[0].start()
    await store.write([Delete(key) async for key in store.scan("")])
    await keys[0].agree()
    await keys[1].start()
    tenant = first.caller(KEY).tenant
    assert tenant == second.caller({"x-api-key": "sk-caller"}).tenant != second.caller(bearer("other")).tenant
    assert tenant != Access(settings).caller(KEY).tenant
    for part in (*keys, store):
        await part.close()


def test_requests_go_on_when_the_store_is_down_at_start(bench):
    store = bench.dead_url().replace("http", "redis")
    proxy = bench.proxy(bench.upstream(), store=store, tenant_rpm=1, response_cache_seconds=60)
    assert [ask(proxy).status_code for _ in range(3)] == [200] * 3
    eventually(lambda: not proxy.http.get(STATUS).json()["store"]["healthy"])
    assert proxy.http.get("/readyz").status_code == 200
    assert proxy.http.delete("/prefixd/v1/tenants/acme").status_code == 503
    assert proxy.metric("prefixd_store_errors_total") > 0


def test_erasing_a_tenant_or_a_conversation_leaves_the_others(bench):
    proxy = bench.proxy(bench.upstream(), response_cache_seconds=60, **SECRETS)

    def cached(text, key):
        proxy.settle()
        return ask(proxy, question(text), bearer(key) | {"cache-control": "only-if-cached"}).is_success

    def listed(tenant):
        return proxy.http.get("/prefixd/v1/conversations", headers=bearer(f"pk-{tenant}")).text

    doomed = ask(proxy, question("one"), bearer("pk-acme")).headers["x-prefixd-conversation"]
    kept = ask(proxy, question("two"), bearer("pk-acme")).headers["x-prefixd-conversation"]
    other = ask(proxy, question("one"), bearer("pk-zeta")).headers["x-prefixd-conversation"]
    proxy.settle()
    eventually(lambda: other in listed("zeta"))
    proxy.http.delete(
        f"/prefixd/v1/tenants/acme/conversations/{doomed}", headers=bearer("t-admin")
    ).raise_for_status()
    assert (doomed in listed("acme"), kept in listed("acme")) == (False, True)
    assert [cached("one", "pk-acme"), cached("two", "pk-acme")] == [False, True]
    proxy.http.delete("/prefixd/v1/tenants/acme", headers=bearer("t-admin")).raise_for_status()
    assert (kept in listed("acme"), other in listed("zeta")) == (False, True)
    assert [cached("two", "pk-acme"), cached("one", "pk-zeta")] == [False, True]
