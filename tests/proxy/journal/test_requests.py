"""What the admin API tells of real requests, against what the provider received."""

import json

import pytest

from proxy.report import Report
from tests.support import Conversation, filler


def get(proxy, path, **query):
    proxy.settle()
    proxy.flush()
    return proxy.http.get(f"/prefixd/v1/{path}", params=query).raise_for_status().json()


def plan_of(proxy, response):
    return get(proxy, f"plans/{response.headers['x-prefixd-plan']}")


@pytest.fixture
def proxy(start_proxy):
    return start_proxy(max_tokens=9000)


@pytest.mark.parametrize("header", ["x-prefixd-session", "x-prefixd-run", "x-claude-code-session-id"])
def test_a_session_is_found_by_its_name_which_is_not_stored(proxy, tmp_path, header):
    headers = {header: "Zoë's ticket".encode(), "x-prefixd-project": "shop"}
    response = Conversation("chat", proxy, headers=headers).say("Hi")
    Conversation("chat", proxy, headers={header: "another"}).say("Hello")

    [found] = get(proxy, "search", q="Zoë's ticket")["conversations"]

    assert found["conversation"] == response.headers["x-prefixd-conversation"]
    assert not any(b"'s ticket" in file.read_bytes() for file in tmp_path.glob("prefixd.db*"))


def test_a_changed_setting_is_named(proxy, dialect):
    name, value = {
        "chat": ("reasoning_effort", "high"),
        "responses": ("reasoning", {"effort": "high"}),
        "messages": ("output_config", {"effort": "high"}),
    }[dialect]
    talk = Conversation(dialect, proxy, system=filler("rules", 2000), tools=["read"])
    talk.options["tool_choice"] = {"type": "auto"} if dialect == "messages" else "auto"
    talk.say("One")

    added, removed = [plan_of(proxy, each) for each in (talk.say("Two", **{name: value}), talk.say("Three"))]

    assert added["changed_settings"] == removed["changed_settings"] == [name]
    assert f"`{name}`" in added["explanation"]["headline"]


def test_a_compaction_shows_its_digest_and_its_place_and_the_fuller_checkpoint(proxy, provider, dialect):
    talk = Conversation(dialect, proxy, system=filler("rules", 2000))
    compacted = []
    while len(compacted) < 2:
        plan = plan_of(proxy, talk.say(filler(f"question-{len(talk.history)}\ud835", 1200)))
        compacted += [(plan, provider.last)] if plan["ledger_head"] else []

    checkpoints = []
    for plan, received in compacted:
        found = get(proxy, f"plans/{plan['plan']}/digest")
        checkpoints.append(found["checkpoint"])
        texts = json.dumps(received.body, ensure_ascii=False)
        assert found["digest"] and json.dumps(found["digest"], ensure_ascii=False)[1:-1] in texts
        [span] = [span for span in plan["spans"] if span["kind"] == "digest"]
        assert plan["lanes"]["stable"] < span["start"] < span["end"] < sum(plan["lanes"].values())
    assert get(proxy, f"checkpoints/{checkpoints[0]}")["fuller"]["id"] == checkpoints[1]
    assert get(proxy, f"checkpoints/{checkpoints[1]}")["fuller"] is None


def test_a_marker_inside_a_text_stands_where_the_next_request_stops_reading(proxy):
    def ask(number):
        text = f"{filler('criteria', 3000)}\n\n{filler(f'ticket-{number}', 2000)}"
        return plan_of(proxy, Conversation("messages", proxy, system="Classify.").say(text))

    plan = [*map(ask, range(4))][-1]

    first = min(span["start"] for span in plan["spans"] if span["kind"] == "marker")
    usage = plan["usage"]
    read = usage["cache_read"] / (usage["cache_read"] + usage["cache_write"] + usage["plain"])
    assert 0.3 < read < 0.8
    assert first / sum(plan["lanes"].values()) == pytest.approx(read, abs=0.1)


def test_a_call_of_our_own_that_shares_a_plan_is_told_apart_by_its_time(proxy):
    asked = plan_of(proxy, Conversation("chat", proxy).say("Hi"))
    shared = {name: asked[name] for name in ("plan", "tenant", "conversation")}

    async def record():
        proxy.app.services.journal.record(Report(**shared, time=asked["time"] - 0.1, own=True, status=200))

    proxy.run(record())

    assert not get(proxy, f"plans/{asked['plan']}")["own"]
    assert get(proxy, f"plans/{asked['plan']}", time=asked["time"] - 0.1)["own"]


def test_a_refused_key_is_listed_though_it_has_no_conversation(proxy, provider):
    provider.fail(401)
    response = Conversation("chat", proxy, key="sk-wrong").say("Hi", expect=401)

    [request] = get(proxy, "failures/auth/requests")["requests"]

    assert request["plan"] == response.headers["x-prefixd-plan"]
    assert "API key" in plan_of(proxy, response)["explanation"]["advice"]


def test_opportunities_add_up_alike_in_the_metric_and_the_api(start_proxy):
    proxy = start_proxy(mode="observe")
    talk = Conversation("messages", proxy, system=filler("rules", 3000))
    for turn in range(4):
        talk.say(f"Question {turn}")

    expected = get(proxy, "opportunities", kind="plan")["estimated_savings"]

    saved, cost = (
        proxy.metric("prefixd_opportunity_dollars_total", kind="plan", effect=e) for e in ("saved", "cost")
    )
    assert cost > 0
    assert saved - cost == pytest.approx(expected)
