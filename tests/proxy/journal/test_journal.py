"""The journal on real stores, read back through its routes."""

from itertools import count

import httpx2
import pytest
from fastapi import FastAPI

from planners.conversation.hints import read_hints, session_digest
from planners.diagnosis.findings import Opportunity
from planners.draft import Change
from providers.replies.usage import Usage
from proxy.access import Access
from proxy.journal import Journal
from proxy.journal.routes import router
from proxy.report import Report
from proxy.settings import Settings
from proxy.store import open_store
from proxy.store.write_behind import WriteBehind

PLANS = count()


class Replica:
    def __init__(self, url, **settings):
        self.settings = Settings(store=url, store_timeout=10, **settings)
        self.now = 1_800_000_030.0  # far from midnight, when the journal starts new keys
        self.store = open_store(self.settings)
        self.writer = WriteBehind(self.store)
        self.journal = Journal(self.settings, self.store, self.writer, lambda: self.now)
        app = FastAPI()
        app.state.access = Access(self.settings)
        app.include_router(router(self.journal.reader, None))
        self.http = httpx2.AsyncClient(transport=httpx2.ASGITransport(app), base_url="http://localhost")

    def record(self, **fields):
        self.now += 0.001
        standard = {"plan": f"plan-{next(PLANS)}", "time": self.now, "tenant": "acme", "conversation": "c1"}
        standard |= {"model": "m", "status": 200, "usage": Usage(plain=200, cache_read=800)}
        report = Report(**standard | {"cost": 0.25, "direct_cost": 1.0} | fields)
        self.journal.record(report)
        return report.plan

    async def get(self, path, expect=200, key="", **query):
        await self.journal.flush()
        response = await self.http.get(path, params=query, headers={"x-prefixd-key": key})
        assert response.status_code == expect, response.text
        return response.json()

    async def stored(self, prefix=""):
        await self.journal.flush()
        names = [key async for key in self.store.scan(prefix)]
        return dict(zip(names, await self.store.read(names), strict=True))


@pytest.fixture
async def start(store_url):
    started = []

    def start(**settings):
        started.append(Replica(store_url, **settings))
        return started[-1]

    yield start
    for replica in started:
        await replica.journal.close()
        await replica.writer.close()
        await replica.store.close()


async def test_savings_are_against_going_direct_and_net_of_our_own_calls(start):
    replica = start()
    replica.record()
    replica.record(own=True, purpose="compaction", cost=1.0, direct_cost=5.0, usage=Usage(plain=9000))

    savings = await replica.get("/savings")

    assert savings["totals"]["estimated_savings"] == -0.25
    assert savings["totals"]["own_cost"] == 1.0
    assert savings["totals"]["hit_rate"] == 0.8
    assert [(row["purpose"], row["cost"]) for row in savings["models"]] == [
        ("compaction", 1),
        ("general", 0.25),
    ]


async def test_an_unpriced_model_shows_tokens_and_no_money(start):
    replica = start()
    replica.record(cost=None, direct_cost=None, reset="tools_changed")

    totals = (await replica.get("/savings"))["totals"]

    assert (totals["hit_rate"], totals["cost"], totals["estimated_savings"]) == (0.8, None, None)
    assert (await replica.get("/misses"))["causes"][0]["estimated_cost"] is None


@pytest.mark.parametrize(("hours", "calls"), [(1, 1), (6, 2), (8, 2), (24, 3), (168, 4), (2160, 4)])
@pytest.mark.sampled
async def test_a_period_holds_its_own_calls_and_no_older_ones(start, hours, calls):
    replica = start()
    for hours_ago in (100, 20, 3, 0):
        replica.record(time=replica.now - hours_ago * 3600)

    savings = await replica.get("/savings", hours=hours)

    assert sum(point["calls"] for point in savings["series"]) == calls
    assert savings["totals"]["calls"] == calls


async def test_a_compaction_counts_whether_or_not_it_was_prepared_in_the_background(start):
    replica = start()
    for result in ("done", "adopted", "deferred", "blocked", "vetoed: too little"):
        replica.record(compaction=result)

    assert (await replica.get("/savings"))["totals"]["compactions"] == 2


async def test_replicas_add_up(start):
    first, second = start(), start()
    plans = []
    for turn, replica in enumerate([first, second, first, second, second]):
        plans.append(replica.record(time=first.now - 100 + turn))
        await replica.journal.flush()

    [listed] = (await first.get("/conversations"))["conversations"]
    turns = (await first.get("/conversations/c1"))["turns"]

    assert (listed["calls"], listed["estimated_savings"], listed["plan"]) == (5, 3.75, plans[-1])
    assert [turn["plan"] for turn in turns] == plans
    assert (await first.get("/savings"))["totals"]["estimated_savings"] == 3.75


async def test_causes_rank_by_money_and_leave_out_failed_calls(start):
    replica = start()
    for _ in range(3):
        replica.record(reset="ttl_expired", miss_cost=0.01)
    replica.record(reset="stable_changed", miss_cost=0.2)
    replica.record(received_reset="stable_changed")
    replica.record(reset="model_changed", status=429)

    causes = (await replica.get("/misses"))["causes"]

    assert [(c["reason"], c["misses"], c["prevented"], c["estimated_cost"]) for c in causes] == [
        ("stable_changed", 1, 1, 0.2),
        ("ttl_expired", 3, 0, 0.03),
    ]


async def test_opportunities_rank_by_money_over_replicas_and_a_period(start):
    first, second = start(), start()
    plans = []
    for turn, replica in enumerate([first, second, first, second]):
        found = [Opportunity("rearrange", "a", 1000, 0.125), Opportunity("unknown_model")]
        plans.append(replica.record(time=first.now - 10 + turn, opportunities=found))
    first.record(opportunities=[Opportunity("rearrange", "b", 9000, 1.0)], time=first.now - 5 * 3600)
    first.record(opportunities=[Opportunity("plan", "c", 0, -0.25)])
    await second.journal.flush()

    day, hour = [await first.get("/opportunities", hours=hours) for hours in (24, 1)]

    rows = [(row["template"], row["calls"], row["estimated_savings"]) for row in day["opportunities"]]
    assert rows == [("b", 1, 1.0), ("a", 4, 0.5), ("", 4, None)]
    assert (day["estimated_savings"], hour["estimated_savings"]) == (1.25, 0.25)
    assert [example["plan"] for example in hour["opportunities"][0]["examples"]] == plans[:0:-1]


async def test_the_requests_of_a_cause_are_listed_for_their_own_tenant(start):
    replica = start(proxy_keys=["acme:acme-key"], read_token="reader")
    missed = replica.record(reset="stable_changed", miss_cost=0.2, broke_line=7)
    prevented = replica.record(received_reset="stable_changed")
    replica.record(tenant="rival", reset="stable_changed", opportunities=[Opportunity("plan")])
    path = "/misses/stable_changed/requests"

    [row] = (await replica.get(path, key="acme-key"))["requests"]

    assert (row["plan"], row["estimated_savings"], row["line"]) == (missed, 0.2, 7)
    assert (await replica.get(path, key="acme-key", prevented=True))["requests"][0]["plan"] == prevented
    assert len((await replica.get(path, key="reader"))["requests"]) == 2
    assert (await replica.get("/opportunities", key="acme-key"))["opportunities"] == []
    assert (await replica.get("/opportunities/plan/requests", key="acme-key"))["requests"] == []


async def test_opportunities_are_bounded_however_many_templates_pass(start):
    replica = start()
    for number in range(300):
        replica.record(opportunities=[Opportunity("rearrange", f"t{number}", 1000, 0.5)])

    found = await replica.get("/opportunities", limit=100)

    assert (len(found["opportunities"]), found["estimated_savings"]) == (21, 150)
    assert found["opportunities"][0]["template"] == "(other)"
    assert len((await replica.get("/opportunities/rearrange/requests", limit=1000))["requests"]) == 20 + 50


async def test_a_period_drops_none_of_its_hours_and_says_when_it_starts(start):
    replica = start()
    replica.now += 3000  # ten minutes to the hour
    for hours in (1, 6, 24, 168):
        replica.record(time=replica.now - hours * 3600 + 5, reset="ttl_expired")

    for calls, hours in enumerate((1, 6, 24, 168), 1):
        savings = await replica.get("/savings", hours=hours)
        assert savings["totals"]["calls"] == calls
        assert 0 <= replica.now - hours * 3600 - savings["since"] < (60 if hours < 24 else 3600)
        assert (await replica.get("/misses/ttl_expired/requests", hours=hours))["total"] == calls


async def test_conversations_are_paged_sorted_and_filtered(start):
    replica = start()
    replica.record(conversation="old", time=replica.now - 5 * 3600, cost=9.0)
    for number in range(230):
        replica.record(conversation=f"c{number}", cost=number % 100 / 100)
    replica.record(conversation="c3", reset="tools_changed", miss_cost=0.1, model="other")
    replica.record(conversation="c4", status=429, cost=None, reset="ttl_expired")

    async def listed(**query):
        found = await replica.get("/conversations", **query)
        return found["total"], [row["conversation"] for row in found["conversations"]]

    assert await listed(offset=228) == (231, ["c1", "c0", "old"])
    assert await listed(sort="cost", limit=3) == (231, ["old", "c199", "c99"])
    assert await listed(sort="cost", limit=1, hours=1) == (230, ["c199"])
    assert await listed(sort="miss_cost", limit=1) == (231, ["c3"])
    assert await listed(cause="tools_changed") == await listed(model="other") == (1, ["c3"])
    assert await listed(failed=True) == (1, ["c4"])
    assert await listed(cause="ttl_expired") == (0, [])
    choices = await replica.get("/conversations", failed=True)
    assert (choices["models"], list(choices["causes"])) == (["m", "other"], ["tools_changed"])


async def test_a_conversation_keeps_its_totals_and_numbers_when_calls_are_dropped(start):
    first, second = start(journal_turns=4), start(journal_turns=4)
    for days_ago in (1, 0):
        for call, replica in enumerate([first, second] * 3):
            replica.record(time=first.now - days_ago * 86_400 - 60 + call, own=call == 4)
            await replica.journal.flush()

    [listed] = (await first.get("/conversations"))["conversations"]
    for brief in (False, True):
        found = await first.get("/conversations/c1", brief=brief)

        assert [turn["number"] for turn in found["turns"]] == [3, 4, None, 5, 8, 9, None, 10]
        assert (found["totals"]["calls"], found["dropped"]) == (12, 4)
        assert found["totals"].items() <= listed.items()


async def test_a_call_counts_before_its_totals_are_written(start):
    replica = start(journal_turns=3)
    for _ in range(5):
        replica.record()
    await replica.journal.flush()
    replica.record()
    await replica.writer.flush()

    found = (await replica.http.get("/conversations/c1")).json()

    assert ([turn["number"] for turn in found["turns"]], found["totals"]["calls"]) == ([4, 5, 6], 6)


async def test_failures_are_counted_by_kind_and_list_their_requests(start):
    replica = start()
    denied = [replica.record(status=status, ending="upstream_error") for status in (401, 403)]
    replica.record(status=429, ending="upstream_error", error="quota")
    replica.record(reset="ttl_expired")

    failures = (await replica.get("/failures"))["failures"]
    requests = (await replica.get("/failures/auth/requests"))["requests"]

    rows = [(row["kind"], row["calls"], row["statuses"]) for row in failures]
    assert rows == [("auth", 2, [401, 403]), ("quota", 1, [429])]
    assert [(row["plan"], row["status"]) for row in requests] == [(denied[1], 403), (denied[0], 401)]
    assert [row["reason"] for row in (await replica.get("/misses"))["causes"]] == ["ttl_expired"]
    assert (await replica.get("/savings"))["totals"]["failed"] == 3


async def test_tenants_are_compared_but_a_key_sees_only_its_own(start):
    replica = start(proxy_keys=["acme:acme-key"], read_token="reader")
    replica.record(reset="ttl_expired", opportunities=[Opportunity("ttl_expired", saving=0.125)])
    replica.record(tenant="rival", cost=0.5)

    rows = (await replica.get("/tenants", key="reader"))["tenants"]
    own = await replica.get("/tenants", key="acme-key")

    figures = [(row["tenant"], row["cost"], row["misses"], row["estimated_opportunities"]) for row in rows]
    assert figures == [("rival", 0.5, 0, 0), ("acme", 0.25, 1, 0.125)]
    assert ([row["tenant"] for row in own["tenants"]], own["total"]) == (["acme"], 1)


async def test_a_session_is_found_beyond_the_list_and_only_by_its_tenant(start):
    replica = start(journal_conversations=2, proxy_keys=["rival:rival-key"], read_token="reader")
    plan = replica.record(sessions=(session_digest("Ticket 7"),))
    replica.record(conversation="child", sessions=(session_digest("Ticket 7"),))
    for number in range(5):
        replica.record(conversation=f"later-{number}")

    found = await replica.get("/search", key="reader", q=" Ticket 7 ")

    assert [(row["conversation"], row["calls"]) for row in found["conversations"]] == [
        ("child", 1),
        ("c1", 1),
    ]
    for typed in ("Ticket 7", plan, "c1", "", "\0"):
        nothing = {"plan": None, "conversations": [], "more": False}
        assert await replica.get("/search", key="rival-key", q=typed) == nothing


async def test_a_session_of_the_first_release_is_found_by_its_identity(start):
    replica = start()
    replica.record(identity=read_hints({"x-prefixd-session": "Ticket 7"}, "plan").identity[:8].hex())

    assert (await replica.get("/search", q="Ticket 7"))["conversations"][0]["conversation"] == "c1"


async def test_usage_is_kept_by_upstream_model_purpose_and_identity(start):
    replica = start()
    replica.record(identity="ann")
    ann = replica.record(identity="ann", conversation="c2")
    bob = replica.record(identity="bob")
    title = replica.record(identity="bob", purpose="classification")

    rows = (await replica.get("/usage"))["usage"]

    assert [(row["plan"], row["cache_read"]) for row in rows] == [(title, 800), (bob, 800), (ann, 1600)]


async def test_the_audit_trail_lists_every_change_with_its_checkpoint(start):
    replica = start()
    replica.record(changes=[Change("records", "a record changed", 900, 950)])
    replica.record()
    plan = replica.record(changes=[Change("compaction", "tokens", 9000, 3000, "cp1")])

    changes = (await replica.get("/conversations/c1/audit"))["changes"]

    assert [(c["kind"], c["tokens_before"], c["tokens_after"]) for c in changes] == [
        ("records", 900, 950),
        ("compaction", 9000, 3000),
    ]
    assert (changes[1]["plan"], changes[1]["checkpoint"], changes[1]["reason"]) == (plan, "cp1", "tokens")


async def test_a_plan_is_found_without_a_conversation_and_beside_our_own_call(start):
    replica = start()
    lone = replica.record(conversation="")
    shared = replica.record(own=True)
    replica.record(plan=shared)

    assert (await replica.get(f"/plans/{lone}"))["plan"] == lone
    assert (await replica.get(f"/plans/{shared}"))["own"] is False
    await replica.get("/plans/unknown", 404)


async def test_a_proxy_key_reads_only_its_own_tenant(start):
    replica = start(proxy_keys=["acme:acme-key"], read_token="reader")
    replica.record()
    theirs = replica.record(tenant="rival", conversation="c2")

    assert (await replica.get("/savings", key="acme-key"))["totals"]["calls"] == 1
    assert (await replica.get("/savings", key="reader"))["totals"]["calls"] == 2
    assert len((await replica.get("/conversations", key="acme-key"))["conversations"]) == 1
    for path in (f"/plans/{theirs}", "/conversations/c2", "/conversations/c2/audit"):
        await replica.get(path, key="reader")
        await replica.get(path, 404, key="acme-key")
        await replica.get(path, 403, key="acme-key", tenant="rival")
        await replica.get(path, 401)


async def test_erasing_a_conversation_leaves_no_trace_of_it(start):
    replica = start()
    replica.record(conversation="doomed", diff="+a secret", time=replica.now - 86_400, sessions=("ab",))
    replica.record(
        conversation="doomed", diff="+a secret", reset="ttl_expired", opportunities=[Opportunity("plan")]
    )
    kept = replica.record()

    await replica.journal.erase_conversation("acme", "doomed")

    everything = repr(await replica.stored())
    assert "secret" not in everything
    assert "doomed" not in everything
    await replica.get(f"/plans/{kept}")


async def test_the_store_is_bounded_however_many_conversations_and_models_pass(start):
    replica = start(journal_turns=2, journal_conversations=10)
    for number in range(600):
        newest = replica.record(conversation=f"c{number}", model=f"model-{number}", time=replica.now // 1)

    stored = await replica.stored("t:acme:")
    savings = await replica.get("/savings")

    assert sum(len(fields) for key, fields in stored.items() if ":sums:" not in key) <= 2 * 64 * 2 + 10
    assert (len(savings["models"]), savings["totals"]["calls"]) == (101, 600)
    await replica.get(f"/plans/{newest}")


async def test_old_calls_are_forgotten(start):
    replica = start(journal_days=2)
    plan = replica.record()
    await replica.get(f"/plans/{plan}")

    replica.now += 2 * 86_400 + 1

    await replica.get(f"/plans/{plan}", 404)
    assert (await replica.get("/conversations"))["conversations"] == []


async def test_a_clients_text_is_bounded_and_survives_any_character(start):
    replica = start()
    plan = replica.record(model="\ud835\0\u2028 " + "m" * 100_000, diff="+\ud835" * 100_000)

    found = await replica.get(f"/plans/{plan}")

    assert found["model"].startswith("\\ud835\0\u2028 mmm")
    assert len(found["model"]) < 200
    assert len(found["diff"]) < 20_000
    assert (await replica.get("/savings"))["models"][0]["model"] == found["model"]
