"""A request that is refused leaves nothing lasting, and takes nothing that another request relies on."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection

import pytest

from tests.proxy.store.contents import long_talk, stored_keys
from tests.support import Conversation, Gate, Reply, assert_extends

API = "/prefixd/v1"
RECORDS = {"records": [{"key": "step", "body": "one"}]}
SHORT_LIVED = re.compile(r"t:[^:]+:(rate|lease):")


@pytest.fixture
def start(start_proxy, store_url):
    return lambda **more: start_proxy(store=store_url, max_tokens=6000, group_wait=0, **more)


@pytest.fixture
def lasting(store_url):
    def lasting(*proxies):
        """The tenants' keys, but for the journal, once all that was queued is written."""
        for proxy in proxies:
            proxy.settle()
            proxy.http.delete(f"{API}/tenants/nobody/conversations/none").raise_for_status()
        keys = (key for key in stored_keys(store_url) if key.startswith("t:"))
        return {key for key in keys if not SHORT_LIVED.match(key) and ":journal:" not in key}

    return lasting


def assert_archived(proxy, request, text):
    (checkpoint,) = set(re.findall(r"[Cc]heckpoint ([0-9a-f]{24})", request.text))
    assert text not in request.text
    assert text in proxy.http.get(f"{API}/checkpoints/{checkpoint}/export").raise_for_status().text
    record = proxy.http.get(f"{API}/checkpoints/{checkpoint}").json()
    listed = proxy.http.get(f"{API}/checkpoints", params={"conversation": record["conversation"]}).json()
    assert checkpoint in [each["id"] for each in listed["checkpoints"]]


@pytest.mark.sampled
def test_made_up_keys_leave_nothing_however_they_fail(start, provider, lasting, dialect):
    proxy = start(capture_prompts=True)
    for status in (400, 401, 403, 404, 429, 500):
        provider.handler = None
        for _ in range(3):  # a 400 is tried again without our edits
            provider.fail(status)
        long_talk(dialect, proxy, key=f"made-up-{status}", prefixd=RECORDS).send(expect=status)
        provider._script.clear()
    assert sum("this digest replaces" in request.text for request in provider.received) >= 6
    assert lasting(proxy) == set()


@pytest.mark.parametrize("status", [401, 403])
def test_a_bad_key_adds_nothing_to_a_named_tenant_and_takes_nothing(start, provider, lasting, status):
    proxy = start(tenant="acme")
    good = long_talk("chat", proxy, prefixd=RECORDS)
    twin = good.fork()
    good.send()
    sent, before = provider.last, lasting(proxy)
    for talk in (twin, long_talk("chat", proxy, "other", tools=["write"], system="Be long.")):
        provider.fail(status)
        talk.send(expect=status)
    assert lasting(proxy) == before
    good.proxy = start(tenant="acme")
    good.say("And then?")
    assert_extends(sent, provider.last)
    assert_archived(proxy, provider.last, good.history[9]["content"])


@pytest.mark.parametrize("guard", ["throttle", "breaker", "queue"])
def test_our_own_refusals_leave_nothing(start, provider, lasting, guard):
    limits = {
        "throttle": {"tenant_rpm": 1},
        "breaker": {"breaker_failures": 1, "breaker_seconds": 60, "openai_url": "http://127.0.0.1:1"},
        "queue": {"upstream_max_active": 1},
    }
    proxy, gate = start(tenant="acme", queue_seconds=0.01, **limits[guard]), Gate()
    provider.say("Hello.", gate=gate)
    with ThreadPoolExecutor() as pool:
        first = pool.submit(
            Conversation("chat", proxy).say, "Hi", expect=None, headers={"x-prefixd-mode": "observe"}
        )
        first.result() if guard == "breaker" else gate.wait_until_reached()
        response = long_talk("chat", proxy, prefixd=RECORDS).send(expect=429 if guard == "throttle" else 503)
        gate.open()
    assert "compaction" in response.headers["x-prefixd-edits"]
    assert not [key for key in lasting(proxy) if re.search(":(checkpoints?|archive|entry|tools|state)", key)]


@pytest.mark.parametrize("statuses", [(401, 200), (200, 401), (401, 401)])
@pytest.mark.parametrize("first_to_end", [0, 1])
@pytest.mark.sampled
def test_twins_on_two_replicas_share_a_checkpoint_until_both_are_refused(
    start, provider, lasting, statuses, first_to_end
):
    proxies, gates = [start(tenant="acme"), start(tenant="acme")], [Gate(), Gate()]
    talks, calls = [long_talk("chat", proxy, prefixd=RECORDS) for proxy in proxies], []
    with ThreadPoolExecutor() as pool:
        for talk, status, gate in zip(talks, statuses, gates, strict=True):
            provider.say("Done.", gate=gate) if status == 200 else provider.fail(status, gate=gate)
            calls.append(pool.submit(talk.send, expect=status))
            gate.wait_until_reached()
        for index in (first_to_end, 1 - first_to_end):
            gates[index].open()
            calls[index].result()
            proxies[index].settle()
    assert provider.received[0].raw == provider.received[1].raw
    if 200 not in statuses:
        assert lasting(*proxies) == set()
        return
    talk = talks[statuses.index(200)]
    talk.proxy = proxies[statuses.index(401)]
    talk.say("And then?")
    assert_extends(provider.received[0], provider.last)
    assert_archived(talk.proxy, provider.last, talk.history[9]["content"])


def test_a_longer_history_does_not_lean_on_a_request_that_may_yet_be_refused(start, provider):
    proxy, gate = start(tenant="acme"), Gate()
    talk = long_talk("chat", proxy)
    provider.fail(401, gate=gate)
    with ThreadPoolExecutor() as pool:
        refused = pool.submit(talk.fork().send, expect=401)
        gate.wait_until_reached()
        talk.history.append({"role": "assistant", "content": "Noted."})
        talk.say("And then?")
        gate.open()
        refused.result()
    proxy.settle()
    talk.say("And after that?")
    assert_archived(proxy, provider.last, talk.history[9]["content"])


def test_the_retry_of_a_refused_request_is_archived_again(start, provider):
    proxy = start()
    talk = long_talk("chat", proxy)
    provider.fail(401)
    talk.send(expect=401)
    proxy.settle()
    talk.send()
    assert provider.received[0].raw == provider.last.raw
    assert_archived(proxy, provider.last, talk.history[9]["content"])


def test_a_known_tenant_s_failed_call_keeps_its_edits_for_the_retry(start, provider):
    proxy = start()
    Conversation("chat", proxy).say("Hi")
    talk = long_talk("chat", proxy)
    provider.fail(500)
    talk.send(expect=500)
    proxy.settle()
    assert_archived(proxy, provider.last, talk.history[9]["content"])


def test_a_manual_compaction_outlasts_a_refusal(start_proxy, provider, lasting, store_url):
    proxy = start_proxy(store=store_url)
    talk = long_talk("chat", proxy)
    conversation = talk.send().headers["x-prefixd-conversation"]
    lasting(proxy)
    proxy.http.post(f"{API}/conversations/{conversation}/compact").raise_for_status()
    provider.fail(401)
    talk.say("And then?", expect=401)
    proxy.settle()
    assert "compaction" in talk.send().headers["x-prefixd-edits"]


def test_made_up_keys_share_one_small_journal(start, provider, lasting, store_url):
    proxy = start(tenant_max_bytes=100_000)
    known = Conversation("chat", proxy, key="real")
    known.say("Hi")
    plans = []
    for talk in (known, *(long_talk("chat", proxy, key=f"made-up-{number}") for number in range(3))):
        provider.fail(401)
        plans.append(talk.send(expect=401).headers["x-prefixd-plan"])
    lasting(proxy)
    real, *others = [proxy.http.get(f"{API}/plans/{plan}").json()["tenant"] for plan in plans]
    assert others == ["k-unverified"] * 3
    assert {key.split(":")[1] for key in stored_keys(store_url) if key.startswith("t:")} == {real, others[0]}


def test_memories_are_extracted_only_from_what_the_provider_accepted(start, provider, store_url):
    background = {"background_model": "gpt-5.4-mini", "background_key": "sk-ours", "memory_extract": True}
    proxy, gate = start(tenant="acme", **background), Gate()
    provider.handler = lambda _: Reply("[]", gate=gate)  # holds the extraction, so that its evidence stays
    talk = long_talk("chat", proxy, headers={"x-prefixd-project": "shop"})
    for status in (401, 200):
        provider.say("Done.") if status == 200 else provider.fail(status)
        talk.send(expect=status)
        proxy.settle()
        assert any(":evidence:" in key for key in stored_keys(store_url)) == (status == 200)
    gate.open()


def test_a_full_redis_still_gives_back_what_a_refused_request_took(start_proxy, provider, redis_server):
    proxy, gate = start_proxy(store=redis_server.url, max_tokens=6000), Gate()
    provider.fail(401, gate=gate)
    with ThreadPoolExecutor() as pool:
        refused = pool.submit(long_talk("chat", proxy).send, expect=401)
        gate.wait_until_reached()
        assert redis_server.command("KEYS", "*:archive:*")
        redis_server.command("CONFIG", "SET", "maxmemory", "1")
        gate.open()
        refused.result()
    proxy.settle()
    assert not [
        key for key in stored_keys(redis_server.url) if key.startswith("t:") and not SHORT_LIVED.match(key)
    ]


def test_a_made_up_key_that_hangs_up_leaves_nothing(start, provider, lasting):
    proxy, gate = start(), Gate()
    provider.fail(401, gate=gate)
    talk = long_talk("chat", proxy)
    with closing(HTTPConnection("127.0.0.1", proxy.port)) as connection:
        connection.request("POST", "/v1/chat/completions", json.dumps(talk.body()), talk.standard_headers())
        gate.wait_until_reached()
    assert lasting(proxy) == set()
    gate.open()
