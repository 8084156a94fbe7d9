import json

import pytest

PORT = {"title": "Staging port", "body": "It listens on 6543.", "project": "shop", "tags": ["db"]}
MEMORIES = "/prefixd/v1/memories"


@pytest.fixture
def http(start_proxy, store_url):
    return start_proxy(store=store_url, tenant="acme").http


def found(http, **params):
    return [memory["id"] for memory in http.get(MEMORIES, params=params).raise_for_status().json()["data"]]


def test_a_memory_from_creation_to_deletion(http, clock):
    first = http.post(MEMORIES, json=PORT).json()["id"]
    merged = http.post(f"{MEMORIES}/{first}/merge", json={"text": "TLS only \u2028 <b>"}).json()
    assert [section["text"] for section in merged["sections"]] == ["TLS only \u2028 <b>"]
    assert found(http, q="tls") == found(http, q="db", project="shop") == [first]
    assert found(http, q="tls", project="blog") == []

    clock.advance(1)
    second = http.post(MEMORIES, json={"title": "Port", "body": "7654", "supersedes": [first]}).json()
    assert second["project"] == "shop"
    assert http.get(f"{MEMORIES}/{first}").json()["superseded_by"] == [second["id"]]
    assert http.post(f"{MEMORIES}/{first}/merge", json={"text": "late"}).status_code == 409
    assert found(http, limit=1) == found(http, status="active") == [second["id"]]
    assert found(http, before=second["id"]) == [first]

    assert http.delete(f"{MEMORIES}/{first}").status_code == 200
    assert http.get(f"{MEMORIES}/{first}").status_code == 404
    assert http.get("/prefixd/v1/gardener/runs").json() == {"data": []}


def test_an_export_imports_whole_and_only_once(http):
    first = http.post(MEMORIES, content=json.dumps(PORT | {"body": "odd \ud835\x00"})).json()["id"]
    http.post(MEMORIES, json=PORT | {"supersedes": [first]})
    export = http.get(f"{MEMORIES}/export").content
    results = [http.post(f"{MEMORIES}/import?tenant=copy", content=export).json() for _ in range(2)]
    assert results == [{"imported": 2, "existing": 0}, {"imported": 0, "existing": 2}]
    assert http.get(f"{MEMORIES}/export?tenant=copy").content == export
    assert len(found(http, q="6543", tenant="copy")) == 1


def test_bad_input_is_named_and_stores_nothing(start_proxy):
    http = start_proxy(tenant="acme").http
    cases = [
        (PORT | {"projcet": "shop"}, "projcet"),
        (PORT | {"type": "note"}, "type"),
        (PORT | {"title": " "}, "title"),
        (PORT | {"body": "x" * 20_001}, "20,000"),
        (PORT | {"project": "p" * 257}, "project"),
        (PORT | {"type": "\ud835"}, ""),
        ([], "object"),
    ]
    for body, cause in cases:
        for path, content in (("", body), ("/import", {"version": 1, "memories": [PORT, body]})):
            response = http.post(MEMORIES + path, content=json.dumps(content))
            assert (response.status_code, cause in response.json()["detail"]) == (400, True), response.text
    assert http.post(MEMORIES, content=b"[" * 100_000).status_code == 400
    assert http.post(MEMORIES, content=b" " * (2 << 20)).status_code == 413
    assert "version" in http.post(f"{MEMORIES}/import", json={"version": 2, "memories": []}).text
    assert found(http) == []


def test_a_tenant_reads_only_its_own_and_only_the_admin_writes(start_proxy):
    tokens = {name: f"{name}-token-of-some-length" for name in ("admin", "acme")}
    http = start_proxy(
        admin_token=tokens["admin"], proxy_keys=[{"key": tokens["acme"], "tenant": "acme"}]
    ).http
    http.headers["authorization"] = f"Bearer {tokens['admin']}"
    assert http.post(MEMORIES, json=PORT).status_code == 400
    own, other = (
        http.post(f"{MEMORIES}?tenant={name}", json=PORT).json()["id"] for name in ("acme", "other")
    )
    assert set(found(http)) == {own, other}

    http.headers["authorization"] = f"Bearer {tokens['acme']}"
    assert found(http) == found(http, q="staging") == [own]
    assert http.get(f"{MEMORIES}/{other}").status_code == 404
    refused = [
        http.get(f"{MEMORIES}/export?tenant=other"),
        http.post(MEMORIES, json=PORT),
        http.post(f"{MEMORIES}/import", json={}),
        http.post(f"{MEMORIES}/{own}/merge", json={"text": "x"}),
        http.delete(f"{MEMORIES}/{own}"),
    ]
    assert {response.status_code for response in refused} == {403}
