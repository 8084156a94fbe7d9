import gzip
import http.client

import httpx2
import pytest

from tests.proxy.scripted import KEY, answer, hang_up, stall, stream
from tests.support.running import eventually


def test_each_vendor_gets_its_own_routes(bench):
    openai, anthropic = bench.upstream(), bench.upstream()
    proxy = bench.proxy(openai, anthropic_url=anthropic.url)
    proxy.http.get("/v1/models?limit=2&after=a%2Fb", headers=KEY)
    proxy.http.delete("/responses/resp_1", headers=KEY)
    proxy.http.get("/v1/models", headers={"x-api-key": "k", "anthropic-version": "2026-10-21"})
    proxy.http.post("/v1/messages/count_tokens", json={}, headers=KEY)
    assert [(s.method, s.path) for s in openai.seen] == [
        ("GET", "/v1/models?limit=2&after=a%2Fb"),
        ("DELETE", "/v1/responses/resp_1"),
    ]
    assert [seen.path for seen in anthropic.seen] == ["/v1/models", "/v1/messages/count_tokens"]
    assert anthropic.seen[0].headers["x-api-key"] == "k"


@pytest.mark.parametrize("chunked", [False, True])
def test_bytes_go_both_ways_as_they_are(bench, chunked):
    upload, download = bytes(range(256)) * 4096, gzip.compress(b"{}")
    upstream = bench.upstream(answer(body=download, headers={"content-encoding": "gzip"}))
    headers = {"content-type": "multipart/form-data; boundary=b", "x-prefixd-run": "r"}
    client = bench.proxy(upstream, max_body_bytes=1000).http
    with client.stream(
        "POST", "/v1/files", content=[upload] if chunked else upload, headers=headers
    ) as reply:
        assert b"".join(reply.iter_raw()) == download
    (seen,) = upstream.seen
    assert (seen.body, seen.headers["content-type"]) == (upload, headers["content-type"])
    assert "x-prefixd-run" not in seen.headers


def test_a_model_in_the_body_chooses_the_upstream(bench):
    default, local = bench.upstream(), bench.upstream()
    proxy = bench.proxy(default, upstreams=[{"name": "local", "url": local.url, "models": ["bge-*"]}])
    for model in ("bge-m3", "text-embedding-3"):
        proxy.http.post(
            "/v1/embeddings",
            content=b'{"input":"\\ud835","model":"%s"}' % model.encode(),
            headers={"content-type": "application/json"},
        )
    assert [b"bge" in seen.body for seen in local.seen + default.seen] == [True, False]


def test_either_side_ending_early_ends_the_other(bench):
    upstream = bench.upstream(stream(b"part", hang_up), stream(b"part", stall))
    proxy = bench.proxy(upstream)
    with pytest.raises(httpx2.RemoteProtocolError):
        proxy.http.get("/v1/files/f/content")
    with proxy.http.stream("GET", "/v1/files/f/content") as reply:
        next(reply.iter_bytes())
    eventually(upstream.abandoned.is_set)


def test_an_unreachable_upstream_is_retried_and_then_named(bench):
    proxy = bench.proxy()
    reply = proxy.http.post("/v1/files", content=b"data")
    assert (reply.status_code, reply.json()["error"]["message"]) == (
        502,
        "Upstream openai could not be reached.",
    )
    assert proxy.metric("prefixd_retries_total", cause="connect") == 2


def test_no_request_chooses_the_upstreams_address(bench):
    upstream, elsewhere = bench.upstream(), bench.upstream()
    proxy = bench.proxy(upstream=f"{upstream.url}/base/v1")
    authority = elsewhere.url.removeprefix("http://")
    statuses = []
    for target in (
        f"{elsewhere.url}/v1/models",
        f"//{authority}/m",
        f"/@{authority}/m",
        "/v1/../x",
        "/v1/%2e%2e/x",
    ):
        connection = http.client.HTTPConnection("127.0.0.1", proxy.port)
        connection.request("GET", target, headers={"host": authority, "x-forwarded-host": authority})
        statuses.append(connection.getresponse().status)
        connection.close()
    assert (statuses, elsewhere.seen) == ([200, 200, 200, 400, 400], [])
    assert all(seen.path.startswith("/base/") for seen in upstream.seen)


@pytest.mark.parametrize(
    ("asked", "sent"),
    [
        *(
            (path, path)
            for path in ("/api/tags", "/props?model=m", "/slots/", "/v2/rerank", "/v1beta/models")
        ),
        ("/v1/deployments/depl_1/run", "/v1/deployments/depl_1/run"),
        ("/models", "/v1/models"),
        ("/rerank", "/v1/rerank"),
        ("/openai/v1/files/", "/v1/files"),
        ("/v1/v1/anything", "/v1/anything"),
        ("/deployments/mine/embeddings", "/openai/deployments/mine/embeddings"),
    ],
)
def test_only_the_apis_own_routes_are_put_under_v1(bench, asked, sent):
    upstream = bench.upstream()
    bench.proxy(upstream=f"{upstream.url}/v1").http.get(asked)
    assert upstream.seen[0].path == sent


def test_mandatory_checkpoints_refuse_the_providers_compaction(bench):
    upstream = bench.upstream()
    reply = bench.proxy(upstream, checkpoint_required=True).http.post("/v1/responses/compact", json={})
    assert reply.json()["error"]["message"].startswith("BLOCKED_MISSING_PREREQUISITE:")
    assert upstream.seen == []
