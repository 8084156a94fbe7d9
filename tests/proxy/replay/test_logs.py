"""Coding agents' logs: those that the real agents wrote, and the shapes that other versions write."""

import gzip
import json
import os
import shutil
from datetime import UTC, datetime
from pathlib import Path

import pytest
import zstandard

from proxy.cli import main
from proxy.replay import recording as batching
from proxy.replay.assumptions import Assumptions
from proxy.replay.calls import Skipped
from proxy.replay.files import find_files
from proxy.settings import Settings
from tests.proxy.replay.samples import CLAUDE, GPT, claude_log, encoded
from tests.support import Conversation

LOGS = Path(__file__).with_name("logs")
# The input tokens of each call, as the fake provider counted them.
BILLED = {
    "claude": [12107, 12559, 13456, 8094, 8959, 13668, 13688, 14140, 14160, 12658, 13110],
    "codex": [11542, 12019, 12059, 12883, 12146, 12165, 12642, 12163, 12640, 13117, 13594, 14181, 11678],
}


def read(path, skipped=None):
    files = find_files([str(path)])
    (batch,) = batching.Recording(files, Settings(), Assumptions(), skipped or Skipped()).batches()
    return batch.calls


def texts(call):
    """The history in short: each message's texts, and the ids of its tool calls and results."""
    parts = (call.prompt.dialect.parts(message.raw) for message in call.prompt.messages)
    return [" ".join(part.ref or part.text for part in each) for each in parts]


def stamp(seconds):
    return datetime.fromtimestamp(1.8e9 + seconds, UTC).isoformat()


@pytest.fixture
def home(tmp_path, monkeypatch):
    for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "XDG_CONFIG_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    return tmp_path


@pytest.mark.parametrize("agent", BILLED)
def test_a_real_log_gives_each_call_once_in_a_form_that_a_strict_provider_takes(agent, provider):
    calls = read(LOGS / agent)

    assert [call.logged.input_tokens for call in calls] == BILLED[agent]
    assert sum("agent" in call.label for call in calls) == {"claude": 2, "codex": 1}[agent]
    for call in calls:  # on a model that does not hold the signatures against the filler
        body = json.loads(call.body()) | {"model": {"claude": "claude-opus-5", "codex": call.model}[agent]}
        Conversation(call.prompt.dialect.name, provider).send(**body)
    assert [each.tokens for each in provider.received] == pytest.approx(BILLED[agent], rel=0.02)


@pytest.mark.parametrize("agent", BILLED)
def test_the_simulated_bill_is_the_recorded_one(agent, figures):
    summary = figures("replay", LOGS / agent)
    direct, recorded = summary["ways"]["direct"], summary["recorded"]

    assert direct["cache_read"] + direct["cache_write"] + direct["plain"] == recorded["input"]
    assert direct["bill"] == pytest.approx(recorded["bill"], rel=0.02)
    assert summary["ways"]["plan"]["ratio"] == 1


def test_a_model_without_a_price_is_priced_as_its_last_version(figures):
    (first,) = (path for path in (LOGS / "claude").glob("*/*/*") if path.is_dir())
    summary = figures("replay", first, f"{first}.jsonl.gz")
    entries = map(json.loads, gzip.open(f"{first}.jsonl.gz"))  # noqa: SIM115
    *_, own_account = (entry["totalCostUSD"] for entry in entries if entry["type"] == "cost-state")

    assert summary["recorded"]["bill"] == pytest.approx(own_account, abs=1e-6)
    assert any("claude-opus-5-6 is not in the price list" in note for note in summary["notes"])


def test_the_usual_places_and_the_variables_that_move_them(home, monkeypatch, figures, capsys):
    assert main(["replay", "--codex"]) == 1
    assert f"found no logs of Codex in {home}/.codex/sessions" in capsys.readouterr().err

    shutil.copytree(LOGS / "claude", home / ".claude")
    shutil.copytree(LOGS / "codex" / "sessions", home / ".codex" / "archived_sessions")
    assert figures("replay", "--claude-code", "--codex")["calls"] == 24

    for name in (".claude", ".codex"):
        (home / name).rename(home / f"moved{name}")
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(home / "moved.claude"))
    monkeypatch.setenv("CODEX_HOME", "~/moved.codex")
    assert [figures("replay", flag)["calls"] for flag in ("--claude-code", "--codex")] == [11, 13]


def test_only_the_latest_sessions_are_replayed_unless_all_are_asked_for(tmp_path, monkeypatch, figures):
    monkeypatch.setattr(batching, "BATCH_WORK", 14)
    for day, name in enumerate(("old", "middle", "new")):
        (path := tmp_path / f"{name}.jsonl").write_bytes(b"\n".join(encoded(claude_log([10] * 3, name))))
        os.utime(path, (day, day))
    latest, everything = figures("replay", tmp_path), figures("replay", tmp_path, "--all")

    assert {each["name"] for each in latest["conversations"]} == {"shop new", "shop middle"}
    assert "--all" in latest["headline"][-1] and "--all" not in everything["headline"][-1]
    assert (everything["calls"], everything["recorded"]["bill"]) == (
        9,
        pytest.approx(1.5 * latest["recorded"]["bill"]),
    )


def test_damage_in_a_folder_is_counted_and_stops_nothing(tmp_path, figures):
    lines = encoded(claude_log([10] * 4))
    lines[2] = lines[2][:30]
    (tmp_path / "a.jsonl").write_bytes(b"\n".join([b'{"type": "summary", "leafUuid": "x"}', *lines, b'{"ty']))
    (tmp_path / "b.jsonl.zst").write_bytes(zstandard.compress(b"\n".join(encoded(claude_log([10], "b")))))
    (tmp_path / "c.jsonl").write_text('{"display": "hello", "sessionId": "a"}\n')
    (tmp_path / "d.jsonl").symlink_to(tmp_path / "gone")
    summary = figures("replay", tmp_path)

    assert summary["calls"] == 5
    assert summary["notes"][-1] == (
        "Skipped: 2 bad lines, 1 half-written last line, 1 line with no part of a call, "
        "2 files of another kind."
    )


def test_the_logs_counts_and_lifetime_hold_whatever_the_text_suggests(recording, figures):
    log = claude_log([10, 10, 2000, 10, 5000, 10], tokens=80_000, lifetime=3600)
    summary = figures("replay", recording(*log), "--model", CLAUDE)

    assert summary["ways"]["direct"]["bill"] == pytest.approx(summary["recorded"]["bill"], rel=0.001)
    assert summary["ways"]["direct"]["resets"] == {"cold_start": 1, "ttl_expired": 1}


def test_a_call_that_was_answered_is_not_refused_for_the_listed_window(recording, figures):
    file = recording(*claude_log([10] * 3, tokens=100_000, model="claude-sonnet-4-5"))
    assert [way["refused"] for way in figures("replay", file)["ways"].values()] == [0, 0, 0]
    assert figures("replay", file, "--window", 200_000)["ways"]["direct"]["refused"] == 2


def test_a_log_that_cannot_be_replayed_as_asked(recording, capsys):
    for log, flags, words in [
        (claude_log([10])[:1], [], "holds no calls"),
        (claude_log([10]), ["--dialect", "chat"], "--dialect restates only conversations"),
    ]:
        assert main(["replay", recording(*log), *flags]) == 1
        assert words in capsys.readouterr().err


def test_verify_says_why_it_cannot_use_a_log(recording, capsys):
    assert main(["verify", recording(*claude_log([10])), "--anthropic-url", "http://127.0.0.1:1"]) == 1
    assert "lacks the system prompt and tools" in capsys.readouterr().err


def entry(name, parent, content, reply=None, output=5, **fields):
    usage = {"input_tokens": 3000, "output_tokens": output}
    message = {"content": content} | ({"id": reply, "model": CLAUDE, "usage": usage} if reply else {})
    kind = "assistant" if reply else "user"
    return {"type": kind, "uuid": name, "parentUuid": parent, "sessionId": "s", "message": message} | fields


def use(name):
    return [{"type": "tool_use", "id": name, "name": "Read", "input": {}}]


def result(name):
    return [{"type": "tool_result", "tool_use_id": name, "content": "ok"}]


def test_claude_code_logs_a_reply_in_pieces_again_and_between_its_results(recording):
    first, second = read(
        recording(
            entry("1", None, "Go"),
            entry("2", "1", "Lo", "m1", output=1),
            entry("3", "2", "Looking", "m1"),
            entry("4", "3", use("a"), "m1"),
            entry("5", "4", result("a")),
            entry("6", "5", use("b"), "m1", output=90),
            entry("7", "6", use("b"), "m1", output=2),
            entry("1", None, "Go"),
            entry("8", "7", "API Error", "m0")
            | {"message": {"model": "<synthetic>", "content": "API Error"}},
            entry("9", "8", "Done", "m2"),
        )
    )
    assert (first.output_tokens, first.said.calls_tool) == (90, True)
    assert texts(second) == ["Go", "Looking a b", "a b"]


def test_claude_code_rewinds_and_keeps_sub_agents_in_the_same_file(recording):
    calls = read(
        recording(
            entry("1", None, "One"),
            entry("2", "1", "A", "m1"),
            entry("3", "2", "Two"),
            entry("x1", None, "Task", isSidechain=True),
            entry("4", "3", "B", "m2"),
            entry("x2", "x1", "Result", "m3", isSidechain=True),
            entry("5", "2", "Two, again"),
            entry("6", "5", "C", "m4"),
        )
    )
    assert sorted((call.label, texts(call)) for call in calls) == [
        ("s", ["One"]),
        ("s", ["One", "A", "Two"]),
        ("s", ["One", "A", "Two, again"]),
        ("s, agent x1", ["Task"]),
    ]


@pytest.mark.parametrize(
    ("kept", "after"),
    [
        ({}, ["Summary Three"]),
        (
            {"preservedSegment": {"headUuid": "4", "tailUuid": "5", "anchorUuid": "7"}},
            ["Summary", "a", "a Three"],
        ),
        ({"preservedMessages": {"uuids": ["4", "5"], "anchorUuid": "7"}}, ["Summary", "a", "a Three"]),
    ],
)
def test_claude_code_compacts(recording, kept, after):
    boundary = {"type": "system", "subtype": "compact_boundary", "uuid": "6", "compactMetadata": kept}
    before = [entry("1", None, "One"), entry("2", "1", "A", "m1"), entry("3", "2", "Two")]
    before += [entry("4", "3", use("a"), "m2"), entry("5", "4", result("a"))]
    later = [entry("7", "6", "Summary"), entry("8", "7", "Three"), entry("9", "8", "C", "m3")]
    assert [texts(call) for call in read(recording(*before, boundary, *later))][2:] == [after]


def rollout(*events, start=0, step=1, **thread):
    """A word in capitals is the model's, another is the user's, and a number is a running count of tokens."""

    def spelled(event):
        if isinstance(event, str):
            return "response_item", {
                "type": "message",
                "role": ("user", "assistant")[event.isupper()],
                "content": event,
            }
        if isinstance(event, int):
            last, total = {"input_tokens": 3000, "output_tokens": 5}, {"input_tokens": event}
            return "event_msg", {
                "type": "token_count",
                "info": {"total_token_usage": total, "last_token_usage": last},
            }
        return event

    opening = [("session_meta", {"id": "t"} | thread), TURN] if thread or not start else []
    return [
        {"timestamp": stamp(start + number * step), "type": kind, "payload": payload}
        for number, (kind, payload) in enumerate([*opening, *map(spelled, events)])
    ]


TURN = ("turn_context", {"model": GPT})


@pytest.mark.parametrize(
    "events",
    [("one", "A", 1, 1, "two", TURN, 1, "B", 2), ("one", 1, "A", "two", TURN, 2, "B")],
    ids=["counts repeated", "counts first"],
)
def test_codex_counts_in_any_order(recording, events):
    calls = read(recording(*rollout(*events)))
    assert [(texts(call), call.model) for call in calls] == [(["one"], GPT), (["one", "A", "two"], GPT)]


@pytest.mark.parametrize(
    ("event", "after"),
    [
        (("event_msg", {"type": "thread_rolled_back", "num_turns": 1}), ["one", "A", "three"]),
        (("compacted", {"message": "summary"}), ["one", "two", "summary", "three"]),
    ],
)
def test_codex_rewrites_its_history(recording, event, after):
    calls = read(recording(*rollout("one", "A", 1, "two", "B", 2, event, "three", "C", 3)))
    assert texts(calls[2]) == after


@pytest.mark.parametrize("copied_at", [{"start": 100, "step": 0.001}, {}], ids=["new times", "old times"])
def test_the_calls_that_a_codex_fork_copies_are_not_its_own(recording, copied_at):
    meta = rollout(start=100, id="fork", forked_from_id="t")[0]
    copies, skipped = rollout("one", "A", 1, "two", "B", 2, id="t", **copied_at), Skipped()
    (call,) = read(recording(meta, *copies, *rollout("three", "C", 3, start=101)), skipped)
    assert (texts(call), skipped.copies) == (["one", "A", "two", "B", "three"], 2)
