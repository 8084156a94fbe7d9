"""The command and the admin API."""

import json
import time

import httpx2
import pytest
from fastapi import FastAPI

from proxy.access import Viewer, viewer
from proxy.checkpoints import Archive
from proxy.checkpoints.routes import router
from proxy.cli import build_parser
from tests.proxy.checkpoints.samples import checkpoint

FIRST = checkpoint(["clear \x1b[2J\x9b\u202e\ud835 the screen", "No."])
SECOND = checkpoint(["clear \x1b[2J\x9b\u202e\ud835 the screen", "No.", "Please"], FIRST)
OTHER = checkpoint(["their screen"], tenant="other", conversation="theirs", dialect="responses", head=b"{}")


@pytest.fixture
async def archive(store):
    archive = Archive(store, 30)
    for saved in (FIRST, SECOND, OTHER):
        await archive.save(saved)
    return archive


@pytest.fixture
def clock():
    """The command runs on the real time."""
    return time.time


@pytest.fixture
def command(archive, url, capsys):
    async def command(*words, status=0):
        store = ["--store", url, "--store-timeout", "10"]
        args = build_parser(["checkpoints"]).parse_args(["checkpoints", *words, *store])
        assert await args.run(args) == status
        out, err = capsys.readouterr()
        return err if status else out

    return command


@pytest.fixture
def api(archive, store):
    def api(who):
        app = FastAPI()
        app.include_router(router(archive, store))
        app.dependency_overrides[viewer] = lambda: who
        return httpx2.AsyncClient(transport=httpx2.ASGITransport(app), base_url="http://127.0.0.1")

    return api


async def test_the_command_needs_no_tenant(command, tmp_path):
    assert [row["id"] for row in json.loads(await command("list", "--json"))] == [
        SECOND.id,
        FIRST.id,
        OTHER.id,
    ]
    assert OTHER.id not in await command("list", "--tenant", "acme")
    assert await command("export", OTHER.id) == f'{{"model":"some-model","input":[{OTHER.raw[0].decode()}]}}'
    await command("export", "talk", "-o", str(tmp_path / "talk.json"))
    assert b",".join(SECOND.raw) in (tmp_path / "talk.json").read_bytes()
    assert (tmp_path / "talk.json").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("words", [("show", SECOND.id), ("search", "THE SCREEN")])
async def test_control_sequences_are_shown_not_sent(command, words):
    assert r"clear \x1b[2J\x9b\u202e\ud835 the screen" in await command(*words)


async def test_the_command_explains_its_refusals(command):
    assert "'nope'" in await command("show", "nope", status=1)
    assert "no live conversation" in await command("compact", "nope", status=1)
    assert "empty" in await command("search", " ", status=1)
    assert "--later" in await command("delete", FIRST.id, status=1)
    assert await command("delete", "talk") == "Deleted 2 checkpoint(s).\n"


async def test_a_tenant_reads_only_its_own_and_changes_nothing(api):
    async with api(Viewer("acme")) as client:
        assert len((await client.get("/checkpoints")).json()["checkpoints"]) == 2
        (hit,) = (await client.get("/checkpoints/search?q=screen")).json()["hits"]
        assert (hit["checkpoint"], hit["index"], "\ud835" in hit["excerpt"]) == (FIRST.id, 0, True)
        assert b",".join(SECOND.raw) in (await client.get("/checkpoints/talk/export")).content
        for path in (OTHER.id, f"{OTHER.id}/export", "theirs"):
            assert (await client.get(f"/checkpoints/{path}")).status_code == 404
        assert (await client.get("/checkpoints?tenant=other")).status_code == 403
        assert (await client.delete("/checkpoints/talk")).status_code == 403
        assert (await client.post("/conversations/talk/compact")).status_code == 403


async def test_an_admin_deletes(api, archive, store):
    await archive.save(checkpoint(["same name"], conversation="theirs"))
    async with api(Viewer(None, is_admin=True)) as client:
        assert (await client.delete("/checkpoints/theirs")).status_code == 409
        assert (await client.delete(f"/checkpoints/{FIRST.id}")).status_code == 409
        assert (await client.delete(f"/checkpoints/{FIRST.id}?later=true")).json() == {"deleted": 2}
        assert (await client.get(f"/checkpoints/{SECOND.id}")).status_code == 404
        await store.close()
        assert (await client.get("/checkpoints")).status_code == 503
