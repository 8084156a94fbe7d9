import pytest

from tests.e2e.compaction.agent import API, DIGEST, TASK, Agent, plain_words
from tests.support import Conversation, Reply, filler

DAY = 86400


def large_read(agent):
    return lambda: agent.read(filler(f"output-{len(agent.history)}", 2500))


def test_an_unknown_conversation_is_compacted_on_arrival_if_it_is_over_a_guard(
    dialect, begin, provider, start_proxy
):
    agent = begin(dialect, provider)
    agent.work(12)
    agent.proxy = start_proxy()
    agent.read()
    assert DIGEST in agent.last.text and agent.report["trip"] == "tokens"
    agent.holds_its_prefix()


def test_only_economy_mode_compacts_a_cold_arrival_below_the_guards(dialect, begin, provider, start_proxy):
    agent = begin(dialect, provider)
    agent.work(8, output=plain_words(2500))
    for mode, threshold, trip in [
        ("plan", 15_000, ""),
        ("economy", 30_000, ""),
        ("economy", 15_000, "resume"),
    ]:
        arrival = agent.fork()
        arrival.key = f"sk-{mode}-{threshold}"
        arrival.proxy = start_proxy(max_tokens=None, mode=mode, resume_tokens=threshold)
        arrival.read()
        assert (arrival.report["trip"], arrival.last.tokens < 10_000) == (trip, bool(trip))
    arrival.holds_its_prefix()


def test_a_long_pause_makes_a_conversation_cold(dialect, begin, clock):
    agent = begin(dialect, max_tokens=None, mode="economy", resume_tokens=10_000)
    for _ in range(5):
        large_read(agent)()
    assert DIGEST not in agent.last.text
    clock.advance(DAY)
    agent.read()
    assert DIGEST in agent.last.text and agent.report["trip"] == "resume"


@pytest.mark.sampled
def test_economy_mode_cuts_to_lower_the_bill(dialect, begin):
    def bill(mode):
        agent = begin(
            dialect, client={"key": f"sk-{mode}", "system": f"Mode: {mode}"}, max_tokens=None, mode=mode
        )
        for _ in range(36):
            large_read(agent)()
        trips = agent.proxy.metric("prefixd_guard_trips_total", guard="economy")
        return agent.proxy.metric("prefixd_cost_dollars_total"), trips

    (plain, no_trips), (thrifty, trips) = bill("plan"), bill("economy")
    assert no_trips == 0 < trips and thrifty < plain * 0.9


@pytest.mark.slow
@pytest.mark.parametrize(("pasted", "replied"), [(3500, 10), (1200, 1200)])
def test_a_cut_that_keeps_long_pastes_waits_until_it_pays(dialect, start_proxy, provider, pasted, replied):
    provider.handler = lambda request: Reply(filler(f"reply-{len(request.text)}", replied))

    def running_bills(mode):
        proxy = start_proxy(max_tokens=None, mode=mode)
        talk = Conversation(dialect, proxy, key=f"sk-{mode}", system=f"Mode: {mode}")
        for turn in range(30):
            talk.say(filler(f"paste-{turn}", pasted))
            proxy.settle()
            yield proxy.metric("prefixd_cost_dollars_total")

    bills = zip(running_bills("plan"), running_bills("economy"), strict=True)
    assert max(thrifty / plain for plain, thrifty in bills) < 1.1


def test_the_manual_trigger_compacts_the_next_request_once(dialect, begin, start_proxy):
    agent = begin(dialect, max_tokens=None)
    agent.work(8)
    bystander = begin(dialect, agent.proxy, {"system": "You are another agent."})
    bystander.work(8)
    agent.compact_next()

    bystander.holds_its_prefix(1)
    agent.move_to(start_proxy(max_tokens=None))
    agent.read()
    assert DIGEST in agent.last.text and agent.report["trip"] == "manual"
    agent.work(6)
    assert len(agent.checkpoints) == 1 and agent.report["trip"] == ""
    assert agent.proxy.http.post(f"{API}/conversations/unheard-of/compact").status_code == 404


def test_a_manual_compaction_holds_when_the_request_falls_back(dialect, begin, provider, other_server):
    upstreams = [
        {"name": "main", "url": provider.url, "models": ["*"], "fallbacks": ["spare"]},
        {"name": "spare", "url": other_server.url},
    ]
    agent = begin(dialect, max_tokens=None, upstreams=upstreams)
    agent.work(8)
    agent.compact_next()
    provider.fail(503)
    agent.read()
    assert DIGEST in other_server.last.text


def test_the_manual_trigger_leaves_a_short_conversation_alone(dialect, start_proxy, provider):
    agent = Agent(dialect, start_proxy(), provider)
    agent.say(TASK)
    agent.compact_next()
    agent.say("Go on.")
    assert agent.report["compaction"] == "vetoed:too_short" and "prefixd" not in agent.last.text
