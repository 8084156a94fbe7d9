import asyncio
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing

import pytest

from proxy.store.base import Append, Delete, Put, StoreError
from proxy.store.errors import Refused, Resting
from tests.support.stores import impatient

WORKER = """
import asyncio, pathlib, sys
from proxy.store.base import Add, Claim
from proxy.store.sqlite import SqliteStore

async def main():
    store = SqliteStore(pathlib.Path(sys.argv[1]))
    for _ in range(50):
        winner, _ = await store.write([Claim("k", "first", sys.argv[2].encode(), 60), Add("k", "n", 1, 60)])
    assert "redis" not in sys.modules
    print(winner)
    await store.close()

print("ready", flush=True)
sys.stdin.readline()
asyncio.run(main())
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "new folder?" / "state.db"


async def test_processes_that_start_at_once_share_the_file(path, opened):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    workers = [subprocess.Popen([sys.executable, "-c", WORKER, path, str(n)], **pipes) for n in range(4)]
    for worker in workers:
        worker.stdout.readline()
    for worker in workers:
        worker.stdin.write(b"\n")
        worker.stdin.flush()
    assert len({worker.communicate()[0] for worker in workers}) == 1
    assert [worker.returncode for worker in workers] == [0] * 4
    assert (await opened(f"sqlite:///{path}").read(["k"]))[0]["n"] == b"200"


async def test_only_the_owner_can_read_the_files(path, opened):
    store = opened(f"sqlite:///{path}")
    await store.write([Put("k", "f", b"v", 60)])
    assert stat.S_IMODE(path.parent.stat().st_mode) == 0o700
    assert [stat.S_IMODE(file.stat().st_mode) for file in path.parent.iterdir()] == [0o600] * 3
    assert await store.durable()
    assert not await opened("sqlite:///:memory:").durable()


async def test_relative_and_home_paths(tmp_path, opened, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    await opened("sqlite:///here.db").write([Put("k", "f", b"v", 60)])
    assert await opened("sqlite:///~/here.db").read(["k"]) == [{"f": b"v"}]


async def test_a_newer_schema_is_refused_and_left_alone(tmp_path, opened):
    path = tmp_path / "state.db"
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA user_version = 2")
    before = path.read_bytes()
    with pytest.raises(StoreError, match=r"schema version 2.*upgrade prefixd"):
        await opened(f"sqlite:///{path}").read(["k"])
    assert path.read_bytes() == before


async def test_a_file_that_is_no_database_is_named(tmp_path, opened):
    (tmp_path / "notes.txt").write_text("my notes\n" * 100)
    with pytest.raises(StoreError, match=r"notes\.txt: file is not a database"):
        await opened(f"sqlite:///{tmp_path}/notes.txt").read(["k"])


async def test_the_sweep_frees_expired_rows(path, opened):
    now = [0.0]
    store = opened(f"sqlite:///{path}", print, lambda: now[0])
    await store.write([Put(f"k{n}", "f", b"", 10) for n in range(600)])
    await store.write([Append("log", b"", 10, 5), Put("stays", "f", b"", 100)])
    now[0] = 11
    await store.backend.sweep()
    counts = "SELECT (SELECT count(*) FROM keys), (SELECT count(*) FROM fields), (SELECT count(*) FROM logs)"
    assert await store.backend.query(lambda connection: connection.execute(counts).fetchone()) == (1, 1, 0)


async def test_a_full_file_refuses_writes_but_serves_reads(path, opened):
    store = opened(f"sqlite:///{path}", sqlite_max_bytes=1 << 20)
    await store.write([Put("first", "f", bytes(600_000), 60)])
    for _ in range(5):
        with pytest.raises(Refused, match="full"):
            await store.write([Put("small", "f", b"", 60), Put("second", "f", bytes(600_000), 60)])
    assert store.healthy
    assert await store.read(["small", "second"]) == [{}, {}]
    await store.write([Delete("first")])
    await store.write([Put("second", "f", bytes(600_000), 60)])


async def test_a_locked_file_rests_writes_and_serves_reads(path, opened):
    await opened(f"sqlite:///{path}").write([Put("k", "f", b"v", 60)])
    store = opened(f"sqlite:///{path}")
    with closing(sqlite3.connect(path, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        await store.backend.read(["k"])
        with impatient(store):
            await asyncio.gather(*(store.write([Delete("x")]) for _ in range(3)), return_exceptions=True)
        with pytest.raises(Resting):
            await store.write([Delete("x")])
        assert await store.read(["k"]) == [{"f": b"v"}]
    async with asyncio.timeout(20):
        while not store.healthy:
            await asyncio.sleep(0.02)
    await store.write([Delete("k")])
