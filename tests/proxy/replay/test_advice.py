"""What the advice says that each option saves is what a replay with that option shows."""

import pytest

from proxy.cli import main
from tests.proxy.replay.samples import claude_log, conversation

PAUSED = [10, 400, 400, 10, 400, 900, 10, 400, 10, 400, 400, 10]


def advice_on(name, summary):
    (advice,) = (each for each in summary["advice"] if each["name"] == name)
    return advice


def bill(summary):
    return summary["ways"]["plan"]["bill"]


@pytest.mark.parametrize("model", ["claude-sonnet-4-6", "claude-unheard-of"])
def test_the_long_lifetime(recording, figures, model):
    file = recording(*claude_log(PAUSED, model=model))
    on, off = figures("replay", file), figures("replay", file, "--no-long-ttl")
    saved = bill(off) - bill(on)

    assert saved > 0 == off["ways"]["plan"]["pause_savings"]
    assert on["ways"]["plan"]["pause_savings"] == pytest.approx(saved, rel=0.05)
    assert advice_on("the long lifetime", on)["saved"] == on["ways"]["plan"]["pause_savings"]
    assert advice_on("the long lifetime", off)["saved"] == pytest.approx(saved, abs=1e-5)


def test_keep_warm_calls_bridge_pauses_and_are_paid_for(recording, figures):
    file = recording(*claude_log([10, 400, 400], tokens=20_000))
    off = figures("replay", file, "--no-long-ttl")
    advice = advice_on("keep-warm calls", off)
    on = figures("replay", file, *advice["command"].split()[2:])

    # One call in each pause and two after the end read the prefix, and twice it is not written again.
    reads, rewrites = 35_000 + 55_000 + 2 * 75_000, 35_000 + 55_000
    assert bill(off) - bill(on) == pytest.approx((rewrites * (3.75 - 0.3) - reads * 0.3) / 1e6, rel=0.01)
    for said in (
        advice["saved"],
        advice_on("keep-warm calls", on)["saved"],
        on["ways"]["plan"]["pause_savings"],
    ):
        assert said == pytest.approx(bill(off) - bill(on), rel=0.01)


def test_an_option_that_loses_money_is_advised_against(recording, figures):
    advice = advice_on(
        "keep-warm calls", figures("replay", recording(*claude_log([10])), "--keep-warm-calls", 3)
    )
    assert advice["saved"] < 0 and advice["verdict"].startswith("costs $")
    assert advice["command"] == "prefixd serve"


def test_the_table_ends_in_advice_and_shows_no_secret(recording, capsys):
    secret = ["--checkpoint-webhook-url", "http://127.0.0.1:1", "--checkpoint-webhook-secret", "s" * 32]
    assert main(["replay", recording(conversation()), *secret]) == 0
    printed = capsys.readouterr().out
    assert printed.split("\n")[-2].strip() == "prefixd serve --keep-warm-calls 12"
    assert "saves nothing here: no client slides a window" in printed and "sss" not in printed
