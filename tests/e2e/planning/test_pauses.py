"""The longer cache lifetime, and keep-warm calls, on an injected clock."""

import pytest

from tests.support import Conversation, eventually, filler
from tests.support.plans import edits, report, reset

SYSTEM = filler("rules", 20_000)
PRICED = "claude-sonnet-4-6"


def test_a_conversation_that_pauses_gets_the_longer_lifetime_and_pays_less(start_proxy, provider, clock):
    talk = Conversation(
        "messages", start_proxy(), model=PRICED, system=SYSTEM, cache_control={"type": "ephemeral"}
    )
    responses = []
    for turn in range(6):
        responses.append(talk.say(f"Question {turn}"))
        clock.advance(900)
    assert [reset(response) for response in responses] == ["cold_start", "ttl_expired", *["none"] * 4]
    assert {marker["ttl"] for marker in provider.last.markers.values()} == {"1h"}
    assert provider.last.usage.read > 20_000
    reports = [report(talk.proxy, response) for response in responses]
    assert reports[1]["cost"] > reports[1]["direct_cost"]
    assert sum(told["cost"] for told in reports) < 0.6 * sum(told["direct_cost"] for told in reports)


@pytest.mark.parametrize(("pause", "settings"), [(60, {}), (7200, {}), (900, {"long_ttl": False})])
def test_it_is_not_chosen_where_it_would_not_pay(start_proxy, clock, pause, settings):
    talk = Conversation("messages", start_proxy(**settings), system=SYSTEM)
    for turn in range(4):
        assert "long_ttl" not in edits(talk.say(f"Question {turn}"))
        clock.advance(pause)


def converse(proxy, clock, number, pauses):
    """An agent under instructions of its own, which pauses after the turns given."""
    talk = Conversation("messages", proxy, model=PRICED, system=filler(f"project{number}", 3000))
    responses = []
    for turn in range(4):
        responses.append(talk.say(f"Step {turn}"))
        clock.advance(900 if turn in pauses else 10)
    clock.advance(50_000)
    return responses


@pytest.mark.parametrize(("pauses", "insured"), [((1, 2), True), ((), False)])
def test_a_new_conversation_is_judged_by_the_tenants_earlier_ones(start_proxy, clock, pauses, insured):
    proxy = start_proxy()
    for number in range(2):
        converse(proxy, clock, number, pauses)
    responses = converse(proxy, clock, 2, pauses)
    assert ["long_ttl" in edits(response) for response in responses] == [insured] * 4
    assert [reset(response) for response in responses[1:]] == ["none"] * 3
    effects = [report(proxy, response).get("pause_savings", 0) for response in responses]
    assert (effects[0] < 0, sum(effects) > 0) == (insured, insured)
    assert (proxy.metric("prefixd_pause_dollars_total", effect="saved") > 0) == insured


def paused(start_proxy, **settings):
    talk = Conversation(
        "messages", start_proxy(**settings), model=PRICED, system=SYSTEM, key="sk-very-secret"
    )
    report(talk.proxy, talk.say("Hi"))
    return talk


def calls_until_it_stops(talk, provider, clock):
    """A second conversation, begun anew for each period, shows when the period's calls have been made."""

    def own_calls(text):
        return [r for r in provider.received if r.body["max_tokens"] == 0 and text in r.text]

    for period in range(20):
        made = len(own_calls("Hi"))
        witness = Conversation("messages", talk.proxy, model=PRICED, system=filler("w", 1500))
        witness.say("A conversation that goes on")
        report(talk.proxy, witness.say(f"witness-{period}."))
        clock.advance(275)
        eventually(lambda: own_calls(f"witness-{period}."))  # noqa: B023
        eventually(lambda: talk.proxy.metric("prefixd_requests_total") == len(provider.received))
        if len(own_calls("Hi")) == made:
            return made
    return None


def test_keep_warm_bridges_a_pause_and_is_counted_as_a_cost(start_proxy, provider, clock, tmp_path):
    talk = paused(start_proxy, keep_warm_calls=5)
    for count in (1, 2):
        clock.advance(280)
        eventually(lambda: talk.proxy.metric("prefixd_requests_total", origin="prefixd") == count)  # noqa: B023
    assert provider.last.usage.read == provider.received[0].tokens
    clock.advance(200)
    assert reset(talk.say("Back again")) == "none"
    assert provider.last.usage.read > 20_000
    assert talk.proxy.metric("prefixd_cost_dollars_total", origin="prefixd") > 0
    assert talk.proxy.metric("prefixd_direct_cost_dollars_total", origin="prefixd") == 0
    assert not any(b"sk-very-secret" in file.read_bytes() for file in tmp_path.glob("prefixd.db*"))


@pytest.mark.parametrize(
    ("settings", "calls"),
    [
        pytest.param({"keep_warm_calls": 1}, 1, id="count"),
        pytest.param({"keep_warm_calls": 50, "keep_warm_dollars": 0.008}, 1, id="money"),
        pytest.param({"keep_warm_calls": 50}, 2, id="nothing known"),
    ],
)
def test_keep_warm_stops(start_proxy, provider, clock, settings, calls):
    assert calls_until_it_stops(paused(start_proxy, **settings), provider, clock) == calls


def test_keep_warm_stops_when_another_replica_takes_the_next_turn(start_proxy, provider, clock):
    talk = paused(start_proxy, keep_warm_calls=5)
    elsewhere = talk.fork()
    elsewhere.proxy = start_proxy()
    report(elsewhere.proxy, elsewhere.say("More"))
    provider.received.pop()
    assert calls_until_it_stops(talk, provider, clock) == 0
