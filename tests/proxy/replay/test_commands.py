"""`prefixd replay` and `prefixd demo`, with the real planners behind them."""

import gzip
import json
import subprocess

import pytest

from proxy.cli import main
from tests.proxy.replay.samples import GPT, bodies, conversation, encoded
from tests.support.running import PREFIXD


def test_a_client_that_caches_well_pays_the_same_and_one_without_markers_pays_less(recording, figures):
    file = recording(conversation(8))
    careful, plain = (figures("replay", file, *flags)["ways"] for flags in ([], ["--no-markers"]))

    assert careful["plan"]["ratio"] == 1
    assert careful["plan"]["resets"] == careful["direct"]["resets"] == {"cold_start": 1}
    assert plain["direct"]["hit_rate"] == 0
    assert plain["direct"]["bill"] == pytest.approx(
        (plain["direct"]["plain"] * 3 + plain["direct"]["output"] * 15) / 1e6
    )
    assert plain["plan"]["bill"] == careful["plan"]["bill"] < plain["direct"]["bill"] / 2


def test_recorded_pauses_expire_the_cache_unless_that_is_switched_off(recording, figures):
    file = recording(conversation(2, times=[0, 5000, 5010]))
    timed, endless = (figures("replay", file, *flags)["ways"] for flags in ([], ["--no-expiry"]))

    assert timed["direct"]["resets"] == timed["plan"]["resets"] == {"cold_start": 1, "ttl_expired": 1}
    assert endless["direct"]["resets"] == {"cold_start": 1}
    assert endless["direct"]["bill"] < timed["direct"]["bill"]


def test_price_tiers_can_be_switched_off(recording, figures):
    file = recording({"model": GPT, "messages": [{"role": "user", "content": "word " * 240_000}]})
    tiered, flat = (figures("replay", file, *flags)["ways"]["direct"] for flags in ([], ["--no-price-tiers"]))
    assert tiered["bill"] == pytest.approx(2 * flat["bill"])


def test_output_can_be_left_off_the_bill(recording, figures):
    file = recording(conversation())
    whole, part = (figures("replay", file, *flags)["ways"]["direct"] for flags in ([], ["--no-output"]))
    assert whole["bill"] > part["bill"] == pytest.approx(whole["bill"] - whole["output"] * 15e-6)


def test_economy_compacts_a_long_conversation_and_plan_does_at_a_guard(recording, figures):
    file = recording(conversation(50, 2500))
    free, guarded = (figures("replay", file, *flags)["ways"] for flags in ([], ["--max-tokens", 30_000]))

    assert free["plan"]["compactions"] == 0
    for way in (free["economy"], guarded["plan"]):
        assert way["compactions"] == way["resets"]["compaction"] > 0
        assert way["ratio"] < 0.95


def test_calls_past_the_window_are_refused_direct_and_that_is_no_saving(recording, figures):
    summary = figures("replay", recording(conversation(20, 1000)), "--window", 12_000)
    direct, plan = summary["ways"]["direct"], summary["ways"]["plan"]

    assert (direct["refused"], plan["refused"]) == (11, 0)
    assert summary["headline"][0].startswith("Of 21 calls, the provider refuses 11 going direct;")
    assert plan["ratio"] > 1.5 > 1.1 > plan["answered_ratio"]
    assert summary["advice"][0]["verdict"].startswith("answers 11 more calls")
    assert summary["advice"][1]["command"] == "prefixd serve --mode economy --window 12000"


def test_bare_bodies_are_grouped_as_planning_recognises_them(recording, figures):
    lines = [body for pair in zip(bodies(name="a"), bodies(name="b"), strict=True) for body in pair]
    summary = figures("replay", recording(*lines), "--model", "house-model")

    assert sorted((each["name"], each["calls"]) for each in summary["conversations"]) == [
        ("from line 1", 3),
        ("from line 2", 3),
    ]
    for gap in ("No price is known for house-model", "6 calls had no time", "2 calls had no answer"):
        assert any(note.startswith(gap) for note in summary["notes"])


def test_a_replay_touches_no_store_and_calls_nobody(recording, figures, provider, tmp_path):
    outside = ["--store", f"sqlite:///{tmp_path}/state.db", "--anthropic-url", provider.url]
    outside += ["--checkpoint-webhook-url", provider.url, "--checkpoint-webhook-secret", "s" * 32]
    outside += ["--checkpoint-required", "--summariser", "own", "--max-tokens", 8000]
    summary = figures("replay", recording(conversation(12, 1000)), *outside)

    assert summary["ways"]["plan"]["compactions"] > 0
    assert provider.received == []
    assert [path.name for path in tmp_path.iterdir()] == ["traffic.jsonl"]


def test_a_bad_line_stops_the_replay_unless_it_is_to_be_skipped(recording, capsys):
    file = recording(conversation(), b'{"cut": ')
    assert main(["replay", file]) == 1
    assert capsys.readouterr().err.startswith("prefixd: traffic.jsonl: line 2: not JSON")

    assert main(["replay", file, "--skip-bad-lines"]) == 0
    printed = capsys.readouterr()
    assert "skipped line 2" in printed.err
    assert "3 calls" in printed.out and "Skipped: 1 bad line." in printed.out


def test_files_that_cannot_be_used(recording, tmp_path, capsys):
    for arguments, words in [
        ([tmp_path / "missing"], "missing: cannot be read"),
        ([recording()], "holds no calls"),
        ([recording(), "--html", recording()], "would overwrite the recording"),
        ([recording(), "--html", tmp_path / "no" / "report.html"], "its folder does not exist"),
    ]:
        assert main(["replay", *map(str, arguments)]) == 1
        assert words in capsys.readouterr().err


def test_names_from_the_file_do_not_steer_the_terminal(recording, capsys):
    assert main(["replay", recording(conversation(id="[bold]\x1b[2J"), conversation(name="b"))]) == 0
    assert "[bold]\\x1b[2J" in capsys.readouterr().out


def test_gzip_on_standard_input():
    piped = gzip.compress(encoded([conversation()])[0])
    done = subprocess.run([PREFIXD, "replay", "-", "--json"], input=piped, capture_output=True, check=True)
    assert (json.loads(done.stdout)["calls"], done.stderr) == (3, b"")


@pytest.mark.slow
def test_the_demo_shows_each_kind_of_saving_and_can_be_replayed(figures, tmp_path):
    demo = figures("demo", "--save", tmp_path / "demo.jsonl")
    ways = {each["name"]: each["ways"] for each in demo["conversations"]}

    assert ways["clock in the system prompt"]["plan"]["ratio"] < 0.6
    assert ways["no cache markers"]["plan"]["ratio"] < 0.6
    assert (
        ways["caches well, runs long"]["economy"]["ratio"]
        < ways["caches well, runs long"]["plan"]["ratio"]
        == 1
    )
    assert ways["questions about documents"]["plan"]["ratio"] < 0.7
    assert ways["a reminder that floats"]["plan"]["ratio"] < 0.7
    remedied = figures("replay", tmp_path / "demo.jsonl", "--rearrange", "--hold-window")
    said = [row for row in demo["opportunities"] if row["kind"] in ("rearrange", "hold_window")]
    brought = demo["ways"]["plan"]["bill"] - remedied["ways"]["plan"]["bill"]
    assert (len(said), remedied["ways"]["direct"]["bill"]) == (5, demo["ways"]["direct"]["bill"])
    assert sum(row["estimated_savings"] for row in said) == pytest.approx(brought, rel=0.2)
    advised = [each["saved"] for each in demo["advice"] if each["name"] in ("--rearrange", "--hold-window")]
    assert min(advised) > 0 and sum(advised) == pytest.approx(brought, rel=0.01)
    assert said[0]["examples"][0]["plan"].startswith("line ")
