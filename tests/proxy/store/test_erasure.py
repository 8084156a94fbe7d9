"""What is erased is in none of SQLite's files, and its space goes back to the disk."""

import gzip
import random
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from proxy.store import sqlite_file
from proxy.store.base import Delete, Put, StoreError
from proxy.store.erasure import delete_tenant_keys, finish_erasure
from tests.proxy.store.contents import long_talk
from tests.support import eventually
from tests.support.running import PREFIXD

API = "/prefixd/v1"
RELEASED = Path(__file__).parents[2] / "formats" / "format-1.db.gz"


@pytest.fixture(params=["new", "released"])
def path(request, tmp_path):
    path = tmp_path / "state.db"
    if request.param == "released":
        path.write_bytes(gzip.decompress(RELEASED.read_bytes()))
    return path


def on_disk(path):
    """Read by another process, because closing the file here would drop this one's locks on it."""
    return subprocess.run(["cat", *path.parent.glob("state.db*")], capture_output=True, check=True).stdout


def rows(path, statement):
    with closing(sqlite3.connect(path)) as database:
        return [value for (value,) in database.execute(statement)]


@pytest.mark.parametrize(
    "way", ["tenant", "conversation", "checkpoint", "checkpoint command", "memory", "memory command"]
)
@pytest.mark.slow
def test_each_kind_of_erasure_clears_the_files_while_replicas_have_them_open(start_proxy, path, way):
    url = f"sqlite:///{path}"
    one, two = (
        start_proxy(store=url, tenant="acme", max_tokens=6000, capture_prompts=True) for _ in range(2)
    )
    conversation = long_talk("chat", one, "CANARY", 200_000).send().headers["x-prefixd-conversation"]
    memory = one.http.post(f"{API}/memories", json={"title": "Note", "body": "FINCH " * 500}).json()["id"]
    one.settle()
    one.flush()  # or its totals, which name the tenant and the conversation, would come after the erasure
    two.http.get(f"{API}/conversations/{conversation}").raise_for_status()
    (piece,) = rows(path, "SELECT substr(value, 100000, 24) FROM fields WHERE length(value) > 150000")
    traces = {
        "tenant": [piece, b"CANARY", b"FINCH", b"t:acme:"],
        "conversation": [piece, b"CANARY", conversation.encode()],
        "checkpoint": [piece],
        "memory": [b"FINCH", b"finch"],
    }[way.split()[0]]
    before = on_disk(path)
    assert all(trace in before for trace in traces)

    if way.endswith("command"):
        words = ["memories", "delete", memory] if "memory" in way else ["checkpoints", "delete", conversation]
        subprocess.run(
            [PREFIXD, *words, "--store", url, "--store-timeout", "10", "--tenant", "acme"], check=True
        )
    else:
        routes = {
            "tenant": "tenants/acme",
            "conversation": f"tenants/acme/conversations/{conversation}",
            "checkpoint": f"checkpoints/{conversation}",
            "memory": f"memories/{memory}",
        }
        two.http.delete(f"{API}/{routes[way]}").raise_for_status()

    after = on_disk(path)
    assert [trace for trace in traces if trace in after] == []
    assert len(after) < len(before) - (0 if "memory" in way else 200_000)
    assert rows(path, "PRAGMA freelist_count") == [0]
    assert "compaction" in long_talk("chat", one, "later").send().headers["x-prefixd-edits"]
    assert one.http.get(f"{API}/memories?q=finch").json()["data"] == [] or b"FINCH" not in traces


async def test_copies_that_sqlite_left_as_it_moved_rows_go_too(tmp_path, opened):
    path, choose = tmp_path / "state.db", random.Random(2)
    store = opened(f"sqlite:///{path}", store_timeout=10)
    for _ in range(200):
        changes = []
        for tenant in choose.choices(range(4), k=50):
            key, text = f"t:{tenant}:{choose.randrange(800)}", b"CANARY%d " % tenant
            size = choose.randrange(1, choose.choice([20, 200]))
            changes.append(Delete(key) if choose.random() < 0.15 else Put(key, "f", text * size, 600))
        await store.write(changes)
    await delete_tenant_keys(store, "3")
    await finish_erasure(store, "3")
    assert (b"CANARY3" in on_disk(path), b"CANARY2" in on_disk(path)) == (False, True)


async def test_what_has_expired_but_was_not_yet_swept_goes_too(tmp_path, opened, clock):
    store = opened(f"sqlite:///{tmp_path}/state.db", print, clock)
    await store.write([Put("t:acme:k", "f", b"CANARY", 60)])
    clock.advance(61)
    await delete_tenant_keys(store, "acme")
    await finish_erasure(store, "acme")
    assert b"CANARY" not in on_disk(tmp_path / "state.db")


async def test_without_the_rewrite_the_text_is_overwritten_and_the_file_keeps_its_size(tmp_path, opened):
    path = tmp_path / "state.db"
    store = opened(f"sqlite:///{path}", store_timeout=10, sqlite_rewrite_on_erasure=False)
    await store.write([Put("t:acme:k", "f", b"CANARY" * 50_000, 60)])
    await delete_tenant_keys(store, "acme")
    await finish_erasure(store, "acme")
    assert (b"CANARY" in on_disk(path), path.stat().st_size > 300_000) == (False, True)


async def test_a_reader_that_keeps_the_text_alive_is_reported(tmp_path, opened, monkeypatch):
    monkeypatch.setattr(sqlite_file, "LOCK_WAIT", 0.2)
    path = tmp_path / "state.db"
    store = opened(f"sqlite:///{path}", store_timeout=10)
    await store.write([Put("t:acme:k", "f", b"CANARY", 60)])
    with closing(sqlite3.connect(path, isolation_level=None)) as backup:
        backup.execute("BEGIN")
        backup.execute("SELECT * FROM keys").fetchall()
        await delete_tenant_keys(store, "acme")
        with pytest.raises(StoreError, match=r"traces may remain.*another program"):
            await finish_erasure(store, "acme")
    await finish_erasure(store, "acme")
    assert b"CANARY" not in on_disk(path)


async def test_on_redis_the_text_stays_in_the_log_until_it_is_rewritten(redis_server, opened):
    def logged():
        return b"".join(file.read_bytes() for file in redis_server.folder.rglob("*.aof*"))

    redis_server.command("CONFIG", "SET", "appendfsync", "always")
    store = opened(redis_server.url, store_timeout=10)
    await store.write([Put("t:acme:k", "f", b"CANARY", 60)])
    await delete_tenant_keys(store, "acme")
    await finish_erasure(store, "acme")
    assert (redis_server.command("DBSIZE"), b"CANARY" in logged()) == (0, True)
    redis_server.command("BGREWRITEAOF")
    eventually(lambda: not redis_server.command("INFO")["aof_rewrite_in_progress"])
    eventually(lambda: len([*redis_server.folder.rglob("*.incr.aof")]) <= 1)
    assert b"CANARY" not in logged()
