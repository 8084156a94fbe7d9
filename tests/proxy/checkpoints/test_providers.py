"""The contract with providers, which are found through real entry points."""

import asyncio
import hmac
import json
import sys
import threading
import tomllib
from pathlib import Path
from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from pydantic import ValidationError

from providers.content import Message, Part
from proxy.checkpoints import Checkpointer, NotSaved, blocked_message
from proxy.checkpoints.webhook import create_webhook
from proxy.http_client import HttpClient
from proxy.settings.checkpoints import CheckpointSettings
from tests.proxy.checkpoints.samples import checkpoint
from tests.support.running import free_port

EXAMPLE = Path(__file__).parents[3] / "examples" / "checkpoint_plugin"
SAMPLE = checkpoint(["Use tabs \ud835.", "I will."])
volatile = pytest.mark.parametrize("url", ["sqlite:///:memory:"])


@pytest.fixture
def install(tmp_path, monkeypatch):
    def install(group, points):
        info = tmp_path / "site" / "plugins-1.dist-info"
        info.mkdir(parents=True)
        (info / "METADATA").write_text("Name: plugins\nVersion: 1\n")
        lines = [f"[{group}]", *(f"{name} = {target}" for name, target in points.items())]
        (info / "entry_points.txt").write_text("\n".join(lines))
        monkeypatch.syspath_prepend(info.parent)

    return install


@pytest.fixture
def using(store, install, monkeypatch):
    """A checkpointer with one plug-in, whose `save` is the given function."""

    def using(save, version=2, required=False, **settings):
        module = SimpleNamespace(make=lambda: SimpleNamespace(save=save, checkpoint_version=version))
        monkeypatch.setitem(sys.modules, "plugin_under_test", module)
        install("prefixd.checkpoints", {"mine": "plugin_under_test:make"})
        settings |= {"checkpoint_providers": ["mine"], "checkpoint_required": required}
        return Checkpointer(store, CheckpointSettings(**settings))

    return using


def failing(messages):
    raise TypeError("password=hunter2")


async def test_version_2_sees_only_prose(using):
    def text(words):
        return Part("text", words)

    history = [
        Message("system", (text("SYSTEM"),)),
        Message("user", (text("question"), Part("image"))),
        Message("assistant", (Part("reasoning", "THOUGHT"), text("answer"), Part("call", "PAYLOAD"))),
        Message("tool", (Part("result", "OUTPUT"),)),
        Message("user", (text(" \n"),)),
        Message("user", (text("\n[prefixd digest] SUMMARY"),)),
        Message("tool", (Part("result", "OUTPUT"), text("[prefixd stub]"), text("stop that"))),
    ]
    saved = await using(lambda messages: json.dumps(messages)).save(checkpoint(["x"], messages=history))
    assert json.loads(saved) == [
        {"index": 1, "role": "user", "content": "question"},
        {"index": 2, "role": "assistant", "content": "answer"},
        {"index": 6, "role": "user", "content": "stop that"},
    ]


async def test_version_1_sees_the_raw_messages_and_no_flag(using):
    calls = []
    await using(lambda messages, **rest: calls.append((messages, list(rest))), version=1).save(SAMPLE)
    assert calls == [([json.loads(raw) for raw in SAMPLE.raw], ["checkpoint"])]


async def asynchronous(messages, *, require_checkpoint):
    await asyncio.sleep(0)
    return str(require_checkpoint)


@pytest.mark.parametrize(
    ("save", "required", "notes"),
    [
        (lambda messages: "no flag", True, "no flag"),
        (lambda messages, require_checkpoint=None: str(require_checkpoint), True, "True"),
        (lambda messages, **rest: str(rest["require_checkpoint"]), False, "False"),
        (
            lambda messages, checkpoint: f"{checkpoint.tenant} {hasattr(checkpoint, 'raw')}",
            True,
            "acme False",
        ),
        (asynchronous, True, "True"),
        (lambda messages: "x" * 9000, False, "x" * 4000),
    ],
    ids=["bare", "named", "keywords", "metadata", "async", "long"],
)
async def test_a_provider_gets_what_its_signature_takes(using, save, required, notes):
    assert await using(save, required=required).save(SAMPLE) == notes


@pytest.mark.parametrize(("version", "required"), [(2, False), (1, False), (1, True)])
async def test_a_best_effort_failure_does_not_block(using, version, required):
    checkpointer = using(failing, version, required)
    assert await checkpointer.save(SAMPLE) == ""
    assert await checkpointer.archive.get("acme", SAMPLE.id)


@pytest.mark.parametrize("save", [failing, lambda messages: False])
async def test_a_mandatory_failure_blocks_and_leaks_nothing(using, save, caplog):
    with pytest.raises(NotSaved, match="`mine` failed") as caught:
        await using(save, required=True).save(SAMPLE)
    message = blocked_message(caught.value)
    assert message.startswith("BLOCKED_MISSING_PREREQUISITE:")
    assert "checkpoint_required" in message
    assert "hunter2" not in message + caplog.text


@pytest.mark.parametrize("kind", ["sync", "async"])
async def test_a_hung_provider_runs_out_of_time(using, kind):
    release = threading.Event()
    save = (lambda messages: release.wait()) if kind == "sync" else (lambda messages: asyncio.Event().wait())
    with pytest.raises(NotSaved, match="TimeoutError"):
        await using(save, required=True, checkpoint_timeout=0.2).save(SAMPLE)
    release.set()


@volatile
@pytest.mark.parametrize("version", [1, 2])
async def test_a_volatile_store_needs_a_version_2_provider(using, version):
    checkpointer = using(lambda messages: "kept", version, required=True)
    if version == 2:
        assert await checkpointer.warnings() == []
        assert await checkpointer.save(SAMPLE) == "kept"
    else:
        assert "not durable" in (await checkpointer.warnings())[0]
        with pytest.raises(NotSaved, match="not durable"):
            await checkpointer.save(SAMPLE)


@volatile
async def test_built_in_providers_do_not_satisfy(store):
    extra = [SimpleNamespace(checkpoint_version=2, save=lambda messages: None)]
    with pytest.raises(NotSaved):
        await Checkpointer(store, CheckpointSettings(checkpoint_required=True), extra).save(SAMPLE)


async def test_a_durable_archive_is_enough_and_a_dead_one_never(store):
    strict = Checkpointer(store, CheckpointSettings(checkpoint_required=True))
    assert await strict.warnings() == []
    await strict.save(SAMPLE)
    await store.close()
    assert "cannot say" in (await strict.warnings())[0]
    with pytest.raises(NotSaved, match="could not archive"):
        await Checkpointer(store, CheckpointSettings()).save(SAMPLE)


async def test_a_provider_that_does_not_load_blocks(using, expect_errors):
    expect_errors("mine did not load")
    checkpointer = using(lambda messages: None, version=3, required=True)
    assert "`mine` did not load" in (await checkpointer.warnings())[0]
    with pytest.raises(NotSaved, match="only 1 and 2"):
        await checkpointer.save(SAMPLE)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"checkpoint_providers": ["typo"]}, "no plug-in is named 'typo'"),
        ({"checkpoint_webhook_url": "http://127.0.0.1/x"}, "needs checkpoint_webhook_secret"),
        ({"checkpoint_webhook_url": "127.0.0.1/x"}, "http://"),
    ],
)
def test_a_mistaken_setting_is_named(settings, message):
    with pytest.raises(ValidationError, match=message):
        CheckpointSettings(**settings)


@volatile
async def test_the_example_plugin(store, install, tmp_path, monkeypatch):
    (points,) = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]["entry-points"].items()
    install(*points)
    monkeypatch.syspath_prepend(EXAMPLE)
    monkeypatch.setenv("TRANSCRIPTS_DIR", str(tmp_path / "out"))
    settings = CheckpointSettings(checkpoint_providers=["transcripts"], checkpoint_required=True)
    for _ in range(2):
        saved = await Checkpointer(store, settings).save(SAMPLE)
    (file,) = (tmp_path / "out").iterdir()
    assert file.name in saved
    assert file.read_text() == "## user\n\nUse tabs \\ud835.\n\n## assistant\n\nI will.\n\n"


@pytest.fixture
async def hook(store):
    hook = SimpleNamespace(received=[], replies=[])

    async def receive(request):
        hook.received.append((request.headers, await request.read()))
        return hook.replies.pop(0)

    app = web.Application()
    app.router.add_post("/hook", receive)
    # Once the server is closed, an ordinary port could be given to a parallel test.
    async with TestServer(app, port=free_port()) as hook.server, HttpClient() as http:
        settings = CheckpointSettings(
            checkpoint_webhook_url=f"{hook.server.make_url('/hook')}?token=hunter2",
            checkpoint_webhook_secret="shared",
            checkpoint_required=True,
        )
        hook.save = Checkpointer(store, settings, webhook=create_webhook(settings, http, lambda: 1234.5)).save
        yield hook


async def test_the_webhook_is_signed_and_retried_under_one_key(hook):
    hook.replies += [web.Response(status=503), web.json_response({"notes": "ticket 7"})]
    assert await hook.save(SAMPLE) == "ticket 7"
    assert [headers["idempotency-key"] for headers, _ in hook.received] == [SAMPLE.id] * 2
    headers, body = hook.received[1]
    assert headers["x-prefixd-timestamp"] == "1234"
    assert (
        headers["x-prefixd-signature"] == "sha256=" + hmac.digest(b"shared", b"1234." + body, "sha256").hex()
    )
    event = json.loads(body)
    assert (event["version"], event["require_checkpoint"], event["checkpoint"]["tenant"]) == (1, True, "acme")
    assert [message["content"] for message in event["messages"]] == ["Use tabs \ud835.", "I will."]


@pytest.mark.parametrize("body", ["", "OK", "[]", "x" * 200_000], ids=len)
async def test_any_successful_answer_counts(hook, body):
    hook.replies.append(web.Response(text=body))
    assert await hook.save(SAMPLE) == ""


@pytest.mark.parametrize(("status", "attempts"), [(401, 1), (307, 1), (500, 3)])
async def test_a_refusal_or_a_redirect_is_a_failure(hook, status, attempts):
    hook.replies += [web.Response(status=status, headers={"location": "/hook"}) for _ in range(3)]
    with pytest.raises(NotSaved, match=f"answered {status}"):
        await hook.save(SAMPLE)
    assert len(hook.received) == attempts


async def test_an_unreachable_webhook_is_not_quoted(hook, caplog):
    await hook.server.close()
    with pytest.raises(NotSaved, match="could not be reached") as caught:
        await hook.save(SAMPLE)
    assert "hunter2" not in str(caught.value) + caplog.text
