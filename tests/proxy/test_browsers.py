"""Off loopback, as in the image: other sites' pages are refused, and ordinary clients are not."""

from tests.proxy.scripted import KEY, ask

# The test server listens on loopback whatever `host` says; the setting only chooses the rules.
PUBLIC = {"host": "0.0.0.0", "admin_token": "t-admin"}
SERVICE = {"host": "prefixd:8787"}
FOREIGN = [
    {"origin": "http://other.test", "content-type": "text/plain"},
    {"origin": "null"},
    {"origin": "http://prefixd:3000"},
    {"origin": "http://prefixd:8787.other.test"},
    {"origin": "https://other.test", "sec-fetch-site": "cross-site", "x-forwarded-host": "llm.test"},
    {"sec-fetch-site": "cross-site"},
    {"sec-fetch-site": "same-site"},
]
OWN = [
    {},
    {"sec-fetch-mode": "cors"},  # Node's fetch
    {"sec-fetch-site": "none"},
    {"origin": "http://prefixd:8787"},
    {"origin": "https://app.test", "sec-fetch-site": "cross-site"},
    # Behind ingresses that keep, move or drop the browser's Host.
    {"origin": "https://llm.test", "host": "LLM.test:443"},
    {"origin": "http://llm.test", "x-forwarded-host": "llm.test, inner.test"},
    {"origin": "https://llm.test", "sec-fetch-site": "same-origin"},
]


def statuses(proxy, headers):
    """Of a planned, a relayed and an admin route."""
    headers = SERVICE | headers
    admin = proxy.http.get("/prefixd/v1/status", headers=headers | {"authorization": "Bearer t-admin"})
    replies = (ask(proxy, headers=KEY | headers), proxy.http.get("/v1/files", headers=KEY | headers), admin)
    return {reply.status_code for reply in replies}


def test_only_its_own_and_listed_origins_may_call(bench):
    upstream = bench.upstream()
    proxy = bench.proxy(upstream, allowed_origins="https://App.test:443/", **PUBLIC)
    assert [statuses(proxy, headers) for headers in FOREIGN] == [{403}] * len(FOREIGN)
    assert proxy.http.options("/v1/chat/completions", headers=FOREIGN[0]).status_code == 403
    assert upstream.seen == []
    assert [statuses(proxy, headers) for headers in OWN] == [{200}] * len(OWN)
    assert proxy.http.get("/prefixd/", headers={"sec-fetch-site": "cross-site"}).status_code == 200


def test_a_star_allows_every_origin(bench):
    proxy = bench.proxy(bench.upstream(), allowed_origins="*", **PUBLIC)
    assert [statuses(proxy, headers) for headers in FOREIGN] == [{200}] * len(FOREIGN)


def test_allowed_hosts_refuses_other_names_but_no_address_or_probe(bench):
    proxy = bench.proxy(bench.upstream(), allowed_hosts="prefixd:8787,https://LLM.test/", **PUBLIC)
    for host in (
        "prefixd",
        "prefixd:80",
        "llm.test.",
        "localhost:8787",
        "192.0.2.7:8787",
        "[2001:db8::7]:8787",
    ):
        assert statuses(proxy, {"host": host}) == {200}, host
    rebound = {"host": "other.test:8787", "origin": "http://other.test:8787", "sec-fetch-site": "same-origin"}
    for headers in (
        rebound,
        {"host": "prefixd.other.test"},
        {"host": "other.test", "x-forwarded-host": "prefixd"},
    ):
        assert statuses(proxy, headers) == {403}, headers
    for path in ("/healthz", "/readyz", "/metrics"):
        assert proxy.http.get(path, headers={"host": "pod-1.prefixd.svc"}).status_code == 200
