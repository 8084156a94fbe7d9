"""`serve --record`, from a client's request to a replay of it."""

import json
import stat
import subprocess

import pytest

from planners.conversation.hints import read_hints
from proxy.relay.recorder import hint_headers, without_secret_fields
from tests.support import Conversation
from tests.support.conversation import filler
from tests.support.running import PREFIXD

KEY, PROXY_KEY = "sk-provider-0123456789", "proxy-key-0123456789"


def lines_of(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


@pytest.mark.parametrize("name", ["calls.jsonl", "calls.jsonl.gz"])
def test_a_capture_replays_with_its_times(start_proxy, provider, clock, dialect, tmp_path, figures, name):
    proxy = start_proxy(record=str(tmp_path / name))
    talk = Conversation(dialect, proxy, system=filler("rules", 4000))
    for pause in (0, 20, 50_000):
        clock.advance(pause)
        talk.say(f"A question after {pause} s", stream=pause == 20)
    proxy.stop()

    summary = figures("replay", tmp_path / name)
    assert (summary["calls"], summary["seconds"] // 100, len(summary["conversations"])) == (3, 500, 1)
    assert summary["ways"]["plan"]["resets"] == {"cold_start": 1, "ttl_expired": 1}
    assert summary["ways"]["plan"]["cache_read"] > 0 < summary["ways"]["plan"]["output"]


def test_answered_requests_are_recorded_as_the_client_sent_them(start_proxy, tmp_path):
    proxy = start_proxy(record=str(tmp_path / "calls.jsonl"))
    talk = Conversation("messages", proxy, system=filler("rules", 2000))
    body = talk.body(messages=[{"role": "user", "content": "two\nlines \ud835"}])
    for sent in (body | {"messages": []}, body):
        headers = {"x-api-key": KEY, "anthropic-version": "2023-06-01"}
        proxy.http.post("/v1/messages", content=json.dumps(sent, indent=2), headers=headers)
    proxy.stop()
    assert [line["body"] for line in lines_of(tmp_path / "calls.jsonl")] == [body]


@pytest.mark.parametrize("existing", [False, True])
def test_the_file_is_private_and_holds_no_credential(start_proxy, dialect, tmp_path, existing):
    path = tmp_path / "calls.jsonl"
    if existing:
        path.touch(0o644)
    proxy = start_proxy(record=str(path), proxy_keys=[f"team:{PROXY_KEY}"])
    headers = {"x-prefixd-key": PROXY_KEY, "cookie": "id=crumb", "x-prefixd-session": "monday"}
    Conversation(dialect, proxy, key=KEY, headers=headers).say(f"env says API_KEY={KEY} and {PROXY_KEY}")
    proxy.stop()

    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert not any(secret in path.read_text() for secret in (KEY, PROXY_KEY, "crumb"))
    assert [(line["tenant"], line["headers"]) for line in lines_of(path)] == [
        ("team", {"x-prefixd-session": "monday"})
    ]


def test_keys_for_remote_tools_are_left_out_but_schemas_are_not_touched():
    server = {
        "type": "mcp",
        "server_url": "https://h/SECRET",
        "authorization": "SECRET",
        "headers": {"a": "SECRET"},
    }
    function = {"type": "function", "parameters": {"properties": {"url": {}, "headers": {"type": "object"}}}}
    body = {
        "api_key": "SECRET",
        "tools": [server, function],
        "mcp_servers": [{"name": "m", "authorization_token": "SECRET"}],
        "input": [{"type": "additional_tools", "tools": [server]}],
    }
    clean = without_secret_fields(json.dumps(body).encode())
    assert b"SECRET" not in clean
    assert json.loads(clean)["tools"][1] == function


@pytest.mark.parametrize(
    "headers",
    [
        {"x-claude-code-session-id": "s", "x-claude-code-agent-id": "a"},
        {"x-codex-window-id": "w", "thread-id": "t", "x-codex-parent-thread-id": "p"},
        {"x-codex-turn-metadata": '{"request_kind": "compaction", "remote": "https://SECRET@h/repo"}'},
        {"x-opencode-session-id": "s", "x-parent-session-id": "p"},
        {"x-session-id": "s", "x-prefixd-cache": "off", "x-prefixd-epoch": "2", "x-prefixd-project": "p"},
        {"x-prefixd-session": "s", "x-prefixd-run": "r", "x-prefixd-scope": "child"},
        {"x-prefixd-purpose": "extraction"},
    ],
)
def test_the_headers_that_are_kept_give_planning_the_same_hints(headers):
    assert read_hints(hint_headers(headers), "plan") == read_hints(headers, "plan")
    assert "SECRET" not in str(hint_headers(headers))


def test_recording_stops_at_its_limit_and_requests_go_on(start_proxy, tmp_path, caplog):
    proxy = start_proxy(record=str(tmp_path / "calls.jsonl"), record_max_bytes=2000)
    for question in ("short", filler("long", 1000), "short again"):
        Conversation("chat", proxy).say(question)
    proxy.stop()
    assert len(lines_of(tmp_path / "calls.jsonl")) == 1
    assert caplog.text.count("has reached `record_max_bytes`") == 1


def test_serve_refuses_a_file_that_it_cannot_write(tmp_path, provider):
    arguments = ["--record", tmp_path / "no" / "calls.jsonl", "--upstream", provider.url, "--workers", "2"]
    arguments += ["--store", "sqlite:///:memory:", "--port", "0"]
    done = subprocess.run([PREFIXD, "serve", *arguments], capture_output=True, text=True, timeout=60)
    assert done.returncode == 2
    assert done.stderr.startswith("prefixd: record: cannot write")
