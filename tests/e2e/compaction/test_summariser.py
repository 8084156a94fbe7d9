import pytest

from tests.e2e.compaction.agent import BUDGET, DIGEST, TASK, is_side_call, on_loop, reads_a_file
from tests.support import Gate, Raw, Reply, assert_extends, filler
from tests.support.dialects import slow_on_cloud_dialects

RULE = "Never touch the ledger."
OWN = {"origin": "prefixd"}


def summarises(provider, answer=None):
    """The model numbers its summaries. Returns the list of the requests for them."""
    asked = []

    def handler(request):
        if not is_side_call(request):
            return reads_a_file(request)
        asked.append(request)
        return answer or Reply(f"Summary number {len(asked)}.")

    provider.handler = handler
    return asked


def small_read(agent):
    return lambda: agent.read(filler(f"output-{len(agent.history)}", 400))


def background(server):
    return {
        "summariser": "background",
        "background_model": "gpt-5.4-mini",
        "background_key": "sk-own",
        "background_url": server.url,
        "background_kind": "openai",
    }


@slow_on_cloud_dialects
def test_the_own_model_summarises_on_its_warm_prefix(dialect, begin, provider):
    provider.thinking = True
    agent = begin(dialect, summariser="own", client={"stream": True})
    asked = summarises(provider)
    agent.tell(RULE)
    cut = agent.until_cut(small_read(agent))

    (question,) = asked
    assert_extends(provider.received[provider.received.index(question) - 1], question)
    assert question.usage.read > question.tokens * 0.75 and "stream" not in question.body
    assert question.headers.items() >= agent.standard_headers().items()
    assert "Summary number 1." in cut.text and RULE in cut.text
    assert agent.report["compaction"] == "adopted"

    (row,) = (row for row in agent.get("/savings")["models"] if row["purpose"] == "compaction")
    assert row["calls"] == 1 and row["estimated_savings"] == -row["cost"] < 0
    assert agent.proxy.metric("prefixd_tokens_total", **OWN) == question.tokens + question.usage.output

    cut = agent.until_cut(small_read(agent))
    assert "Summary number 1." in asked[1].text
    assert cut.text.count("Summary number") == 1 and "Summary number 2." in cut.text
    agent.holds_its_prefix()
    assert provider.refusals == []


def test_a_summary_is_held_to_its_length(begin, provider):
    agent = begin("chat", summariser="own", summary_chars=100)
    summarises(provider, Reply("z" * 5000))
    assert "\n" + "z" * 100 + "\n" in agent.until_cut(small_read(agent)).text


@pytest.mark.parametrize("fault", ["empty", "blank", "call", "refused", "garbled", "silent"])
@pytest.mark.independent("dialect")
def test_the_digest_stands_when_the_summary_fails(dialect, fault, begin, provider, expect_errors):
    expect_errors("planner error: summary")
    gate = Gate()
    answers = {
        "empty": Reply(""),
        "blank": Reply(" \n"),
        "call": Reply("Let me look first.", [("read", {})]),
        "refused": Raw(400, {"error": {"message": "No."}}),
        "garbled": Raw(200, b"<html>"),
        "silent": Reply("Too late.", gate=gate),
    }
    agent = begin(dialect, summariser="own", summary_timeout=1.5 if fault == "silent" else 20)
    asked = summarises(provider, answers[fault])
    agent.tell(RULE)
    cut = agent.until_cut(small_read(agent))
    gate.open()
    assert DIGEST in cut.text and RULE in cut.text and " summary]" not in cut.text
    assert len(asked) == 1 == agent.proxy.metric("prefixd_requests_total", **OWN)
    assert agent.proxy.metric("prefixd_planner_errors_total", stage="summary") == 1
    agent.holds_its_prefix()


def test_a_smaller_model_summarises_in_chunks(dialect, begin, provider, other_server):
    other_server.window = 2000
    other_server.handler = lambda _: Reply(f"Summary after call {len(other_server.received)}.")
    agent = begin(dialect, **background(other_server))
    cut = agent.until_cut(small_read(agent))

    answered = [request for request in other_server.received if not request.refusal]
    last = len(other_server.received)
    assert len(answered) >= 3 and len(other_server.refusals) <= 3
    assert TASK in answered[0].text and f"Summary after call {last - 1}." in answered[-1].text
    assert f"Summary after call {last}." in cut.text
    assert {request.headers["authorization"] for request in answered} == {"Bearer sk-own"}
    assert provider.received == agent.sent
    billed = sum(request.tokens + request.usage.output for request in answered)
    assert agent.proxy.metric("prefixd_tokens_total", **OWN) == billed
    assert agent.proxy.metric("prefixd_cost_dollars_total", **OWN) > 0


def test_a_window_too_small_for_any_chunk_leaves_the_digest(begin, other_server, expect_errors):
    expect_errors("planner error: summary")
    other_server.window = 50
    agent = begin("chat", **background(other_server))
    assert DIGEST in agent.until_cut(small_read(agent)).text
    assert len(other_server.received) < 8


def test_a_request_never_waits_for_a_summary(dialect, begin, provider):
    gate = Gate()
    agent = begin(dialect, summariser="own")
    asked = summarises(provider, Reply("An outdated summary.", gate=gate))
    agent.patient = False
    while agent.last.tokens < BUDGET * 0.9:
        small_read(agent)()
    gate.wait_until_reached()
    assert DIGEST in agent.until_cut().text and agent.report["compaction"] == "done"

    gate.open()
    agent.proxy.settle()
    assert len(asked) == 1
    agent.patient = True
    summarises(provider)
    agent.holds_its_prefix()
    agent.until_cut(small_read(agent))
    assert "Summary number 1." in agent.last.text and "outdated" not in agent.last.text


@pytest.mark.independent("store_url")
def test_one_replica_prepares_and_another_swaps_in(dialect, store_url, begin, provider, start_proxy):
    gate = Gate()
    agent = begin(dialect, store=store_url, summariser="own")
    first, second = agent.proxy, start_proxy(store=store_url, summariser="own")
    asked = summarises(provider, Reply("The one summary.", gate=gate))
    agent.patient = False
    while agent.last.tokens < BUDGET * 0.87:
        small_read(agent)()
    gate.wait_until_reached()

    agent.patient = True
    agent.move_to(second)
    agent.holds_its_prefix()  # the lease is held
    gate.open()
    first.settle()
    agent.holds_its_prefix()  # the result is there
    assert "The one summary." in agent.until_cut().text
    assert len(asked) == 1


@pytest.mark.slow
def test_the_lease_of_a_killed_replica_runs_out(begin, provider, spawn_proxy, start_proxy, clock):
    gate = Gate()
    agent = begin("chat", spawn_proxy(max_tokens=BUDGET, summariser="own"))
    summarises(provider, Reply("Never heard.", gate=gate))
    while agent.last.tokens < BUDGET * 0.87:
        small_read(agent)()
    gate.wait_until_reached()
    agent.proxy.kill()

    asked = summarises(provider)
    agent.proxy = start_proxy(summariser="own")
    agent.holds_its_prefix(1)
    assert asked == []
    clock.advance(130)
    agent.holds_its_prefix(1)
    assert "Summary number 1." in agent.until_cut().text
    gate.open()


def test_a_summary_of_a_history_that_was_rewound_is_discarded(dialect, begin, provider):
    agent = begin(dialect, summariser="own")
    asked = summarises(provider)
    agent.work(5)
    earlier = agent.fork()
    while not asked:
        small_read(agent)()
    earlier.read(filler("another way", 3500))
    assert earlier.id == agent.id
    assert DIGEST in earlier.last.text and "Summary number" not in earlier.last.text


def test_nothing_is_prepared_for_a_child(begin, provider):
    agent = begin("chat", summariser="own", client={"headers": {"x-prefixd-scope": "child"}})
    asked = summarises(provider)
    assert DIGEST in agent.until_cut(small_read(agent)).text and asked == []


def test_a_cut_that_only_saves_money_waits_a_turn_for_its_summary(dialect, begin, provider):
    agent = begin(dialect, summariser="own", mode="economy", max_tokens=None)
    asked = summarises(provider)
    cut = agent.until_cut(lambda: agent.read(filler(f"output-{len(agent.history)}", 2500)))
    assert "Summary number 1." in cut.text and len(asked) == 1
    assert agent.proxy.metric("prefixd_compactions_total", result="deferred") == 1


@pytest.mark.parametrize("whole_tenant", [False, True])
def test_a_summary_does_not_outlive_an_erasure_on_another_replica(
    whole_tenant, store_url, begin, provider, start_proxy
):
    gate = Gate()
    agent = begin("chat", store=store_url, summariser="own", tenant="acme")
    summarises(provider, Reply("Erased words.", gate=gate))
    agent.patient = False
    while agent.last.tokens < BUDGET * 0.87:
        small_read(agent)()
    gate.wait_until_reached()
    agent.flush()
    path = "/prefixd/v1/tenants/acme" + ("" if whole_tenant else f"/conversations/{agent.id}")
    start_proxy(store=store_url).http.delete(path).raise_for_status()
    gate.open()
    agent.proxy.settle()

    async def stored(store):
        return await store.read([key async for key in store.scan("t:acme:l:")])

    assert "Erased words." not in str(on_loop(agent.proxy, stored(agent.proxy.app.services.store)))
    assert agent.checkpoints == []


def test_a_prepared_cut_is_not_used_once_its_checkpoint_is_deleted(begin, provider):
    agent = begin("chat", summariser="own")
    asked = summarises(provider)
    while not asked:
        small_read(agent)()
    agent.proxy.http.delete(f"/prefixd/v1/checkpoints/{agent.id}").raise_for_status()
    agent.read(filler("large", 1500))

    assert agent.report["compaction"] == "done"
    assert agent.checkpoints
