"""What opens a circuit and for whom, and who may spend the retry budget."""

import heapq
import itertools
import random

import pytest

from proxy.upstream.breaker import Circuits
from proxy.upstream.limits import RetryBudget
from tests.proxy.scripted import DONE, STOP, Clock, answer, ask, event, failure, question, reset, stream, word

SEEDS = range(10)
OVERLOADED = stream(event({"error": {"type": "overloaded_error", "message": "Overloaded"}}))


class Traffic:
    """Calls through one upstream's circuits, in simulated time."""

    def __init__(self):
        self.clock = Clock()
        self.circuits = Circuits(5, 5, self.clock)
        self.sent, self.refused, self._in_flight = [], [], []

    def call(self, tenant, outcome, seconds=0.0):
        if self.circuits.wait("m", tenant):
            return self.refused.append(tenant)
        self.sent.append(tenant)
        number = self.circuits.begin("m", tenant)
        heapq.heappush(self._in_flight, (self.clock.now + seconds, number, tenant, outcome))
        return self.pass_time(0)

    def pass_time(self, seconds):
        until = self.clock.now + seconds
        while self._in_flight and self._in_flight[0][0] <= until:
            self.clock.now, number, tenant, outcome = heapq.heappop(self._in_flight)
            self.circuits.end("m", number)
            if outcome != "unreachable":
                self.circuits.record_connection()
            if outcome == "ok":
                self.circuits.record_success("m", tenant)
            elif outcome != "bad_request":
                self.circuits.record_failure("m", tenant, number, connected=outcome != "unreachable")
        self.clock.now = until

    def serve(self, tenants):
        for tenant in tenants:
            self.call(tenant, "ok")
        self.sent.clear()


def names(count):
    return [f"tenant-{number}" for number in range(count)]


@pytest.mark.parametrize("keys", ["one", "invented", "invented and accepted"])
def test_a_tenant_whose_calls_work_is_never_refused(keys):
    for seed in SEEDS:
        chance, traffic, fresh = random.Random(seed), Traffic(), itertools.count()
        for _ in range(1000):
            if chance.random() < 0.02:
                traffic.call(chance.choice(["regular", f"new-{next(fresh)}"]), "ok", chance.uniform(0, 5))
            culprit = "culprit" if keys == "one" else f"culprit-{next(fresh)}"
            if keys == "invented and accepted" and chance.random() < 0.02:
                traffic.serve(f"{culprit}-{number}" for number in range(20))
                for number in range(20):
                    traffic.call(f"{culprit}-{number}", "error")
            traffic.call(culprit, "error", chance.uniform(0, 0.2))
            traffic.pass_time(chance.expovariate(10))
        assert all(tenant.startswith("culprit") for tenant in traffic.refused)


def test_invented_keys_open_nothing_and_do_not_count_against_another_tenant():
    traffic = Traffic()
    for tenant in [*names(3000), *["regular"] * 4]:
        traffic.call(tenant, "error")
    assert (traffic.circuits.state(), traffic.refused) == ("closed", [])


def test_a_resting_tenant_cannot_take_anothers_probe():
    traffic = Traffic()
    for tenant in ["culprit", "regular"] * 5:
        traffic.call(tenant, "error")
    traffic.pass_time(5)
    traffic.call("culprit", "error")
    traffic.call("regular", "ok")
    assert (traffic.circuits.state(), traffic.refused) == ("closed", [])


@pytest.mark.parametrize("error", ["error", "unreachable"])
@pytest.mark.parametrize("burst", [1, 10, 200])
@pytest.mark.parametrize("tenants", [1, 40])
@pytest.mark.parametrize("share", [0.15, 0.3])
@pytest.mark.sampled
def test_a_provider_that_sheds_calls_opens_nothing(share, tenants, burst, error):
    for seed in SEEDS:
        chance, traffic, callers = random.Random(seed), Traffic(), names(tenants)
        traffic.serve(callers)
        for _ in range(1000 // burst):
            for _ in range(burst):
                shed = chance.random() < share
                seconds = chance.uniform(0.02, 0.1) if shed else chance.uniform(1, 8)
                traffic.call(chance.choice(callers), error if shed else "ok", seconds)
            traffic.pass_time(chance.expovariate(1 / 4))
        assert traffic.refused == []


@pytest.mark.parametrize(("share", "most"), [(0, 5), (0.3, 15)])
@pytest.mark.parametrize("error", ["error", "unreachable"])
def test_an_outage_opens_the_circuit_for_a_single_tenant(share, most, error):
    for seed in SEEDS:
        chance, traffic = random.Random(seed), Traffic()
        for _ in range(200):
            traffic.call("only", error if chance.random() < share else "ok")
        traffic.serve(["only"])
        for _ in range(50):
            traffic.call("only", "bad_request")
        traffic.sent.clear()
        for _ in range(50):
            traffic.call("only", error)
        assert 5 <= len(traffic.sent) <= most
        assert traffic.circuits.state() == "open"


def test_in_an_outage_each_of_many_tenants_fails_about_once():
    for seed in SEEDS:
        chance, traffic, callers = random.Random(seed), Traffic(), names(40)
        traffic.serve(callers)
        for _ in range(1000):
            traffic.call(chance.choice(callers), "error")
        assert len(traffic.sent) <= len(callers) + 8
        traffic.pass_time(5)
        traffic.call(callers[0], "ok")
        assert not any(traffic.circuits.wait("m", tenant) for tenant in callers)


def test_an_upstream_that_hangs_opens_the_circuit_at_the_fifth_timeout():
    traffic = Traffic()
    for _ in range(700):
        traffic.call("only", "error", 600)
        traffic.pass_time(1)
        if traffic.refused:
            break
    assert len(traffic.sent) == 604


def test_a_second_outage_opens_the_circuit_as_soon_as_the_first():
    traffic = Traffic()
    for _ in range(2):
        traffic.serve(["only"])
        for _ in range(20):
            traffic.call("only", "error")
        assert len(traffic.sent) == 5
        traffic.pass_time(5)


def test_an_upstream_that_cannot_be_reached_rests_for_everyone():
    traffic = Traffic()
    for tenant in names(20):
        traffic.call(tenant, "unreachable")
    assert len(traffic.sent) == 5


@pytest.mark.parametrize("step", [failure(500), failure(529), reset, OVERLOADED])
def test_one_tenants_errors_rest_that_tenant_alone(bench, step):
    upstream = bench.upstream(*[step] * 5)
    proxy = bench.proxy(upstream, retries=0)
    codes = [ask(proxy).headers.get("retry-after") for _ in range(6)]
    assert (codes, len(upstream.seen)) == ([None] * 5 + ["5"], 5)
    assert ask(proxy, headers={"authorization": "Bearer sk-other"}).status_code == 200
    assert proxy.metric("prefixd_circuit_state", upstream="openai") == 0


def test_only_the_failing_tenant_is_passed_on_to_the_fallback(bench):
    main, spare = bench.upstream(failure(500), answer()), bench.upstream()
    first = {"name": "main", "url": main.url, "models": ["*"], "fallbacks": ["spare"]}
    proxy = bench.proxy(upstreams=[first, {"name": "spare", "url": spare.url}], breaker_failures=1)
    replies = [ask(proxy, question(text), {"authorization": key}) for text, key in ("1a", "2a", "3b")]
    assert [reply.headers["x-prefixd-upstream"] for reply in replies] == ["spare", "spare", "main"]


def test_one_tenants_retries_leave_some_for_the_others(bench):
    limited, good = stream(event({"error": {"type": "rate_limit_error"}})), word("a") + STOP + DONE
    upstream = bench.upstream(*[limited] * 100)
    proxy = bench.proxy(upstream)
    for _ in range(10):
        ask(proxy, question(stream=True))
    assert proxy.metric("prefixd_retries_denied_total") > 0
    upstream.steps.clear()
    upstream.steps.extend([limited, stream(good)])
    assert ask(proxy, question(stream=True), {"authorization": "Bearer sk-other"}).content == good


def test_invented_keys_neither_multiply_the_retries_nor_spend_what_others_earned():
    for seed in SEEDS:
        chance, budget, retries = random.Random(seed), RetryBudget(0.25, Clock()), 0
        for _ in range(40):
            budget.earn("regular")
        for tenant in names(1000):
            for _ in range(chance.randint(1, 2)):
                budget.earn(tenant)
                retries += budget.spend(tenant) + budget.spend(tenant)
        assert 250 <= retries <= 0.25 * 2040 + 20
        assert sum(budget.spend("regular") for _ in range(50)) == 10


def test_time_refills_the_reserve():
    clock = Clock()
    budget = RetryBudget(0.2, clock)
    for _ in range(2):
        assert sum(budget.spend("only") for _ in range(50)) == 10
        clock.now += 3600
