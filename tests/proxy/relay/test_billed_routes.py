"""Calls that are billed without being an ordinary turn: background responses, and a client's compaction."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.proxy.scripted import KEY, RESPONSES, answer, event, stall, stream
from tests.support import Conversation, Raw, eventually, filler
from tests.support.plans import conversation, report

HEADERS = {"authorization": "Bearer sk-test"}
RATES = [{"rates": [{"input": 1, "cache_read": 1, "cache_write": 1, "cache_write_long": 1, "output": 1}]}]
USAGE = {"input_tokens": 900, "output_tokens": 100}
CREATED = event({"type": "response.created", "response": {"id": "resp_1"}})
DELTA = event({"type": "response.output_text.delta", "delta": "Hi"})
DONE = {"id": "resp_1", "status": "completed", "output": [], "usage": USAGE}
COMPLETED = event({"type": "response.completed", "response": DONE})
BACKGROUND = {"model": "gpt-5.5", "input": "Hi", "background": True, "stream": True}


def tokens(*proxies):
    return sum(proxy.metric("prefixd_tokens_total") for proxy in proxies)


def test_a_background_response_is_billed_once_when_it_is_done(start_proxy, provider):
    proxies = [start_proxy(profiles=RATES), start_proxy(profiles=RATES)]
    response = Conversation("responses", proxies[0], background=True).say(filler("task", 500))
    path = f"{RESPONSES}/{response.json()['id']}"
    assert report(proxies[0], response)["usage"]["source"] == "pending"
    assert proxies[1].http.get(path, headers=HEADERS).json()["status"] == "queued"
    assert tokens(*proxies) == 0

    provider.stored.finish_background()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda proxy: proxy.http.get(path, headers=HEADERS), proxies * 2))
    used = provider.last.usage.input + provider.last.usage.output
    assert tokens(*proxies) == used
    assert sum(proxy.metric("prefixd_requests_total") for proxy in proxies) == 1
    assert eventually(lambda: report(proxies[0], response)["cost"]) == pytest.approx(used / 1e6)
    for proxy in proxies:
        proxy.stop()
    totals = start_proxy().http.get("/prefixd/v1/savings").json()["totals"]
    assert (totals["calls"], totals["unpriced"], totals["cost"]) == (1, 0, pytest.approx(used / 1e6))


def test_a_background_response_counts_against_its_chains_budget(start_proxy, provider):
    proxy = start_proxy(conversation_tokens=300)
    talk = Conversation("responses", proxy)
    name = talk.say(filler("task", 500), background=True).json()["id"]
    proxy.settle()
    provider.stored.finish_background()
    proxy.http.get(f"{RESPONSES}/{name}", headers=HEADERS)
    talk.say("Next", previous_response_id=name, expect=429)


@pytest.mark.parametrize(
    ("route", "later"),
    [
        ("GET resp_1?stream=true&starting_after=1", stream(DELTA, COMPLETED)),
        ("POST resp_1/cancel", answer(body=DONE | {"status": "cancelled"})),
    ],
)
def test_a_background_stream_that_was_left_is_billed_when_it_is_seen_to_end(bench, route, later):
    upstream = bench.upstream(stream(CREATED, DELTA, stall), later)
    proxy, (method, rest) = bench.proxy(upstream), route.split()
    with proxy.http.stream("POST", RESPONSES, json=BACKGROUND, headers=KEY) as response:
        pass
    report(proxy, response)
    assert tokens(proxy) == 0
    proxy.http.request(method, f"{RESPONSES}/{rest}", headers=KEY)
    assert tokens(proxy) == 1000


def test_a_response_that_was_billed_as_it_came_is_not_billed_again(bench):
    proxy = bench.proxy(bench.upstream(stream(CREATED, DELTA, COMPLETED), answer(body=DONE)))
    report(proxy, proxy.http.post(RESPONSES, json=BACKGROUND, headers=KEY))
    proxy.http.get(f"{RESPONSES}/resp_1", headers=KEY)
    assert tokens(proxy) == 1000


def test_a_clients_compaction_goes_as_it_came_and_is_billed_to_its_conversation(start_proxy, provider):
    provider.routes[f"{RESPONSES}/compact"] = lambda _: Raw(200, DONE | {"object": "response.compaction"})
    proxy = start_proxy(profiles=RATES, max_tokens=1000)
    talk = Conversation("responses", proxy)
    for turn in range(4):
        last = talk.say(filler(f"turn{turn}", 400))
    body = {"model": talk.model, "input": talk.history}
    response = proxy.http.post(f"{RESPONSES}/compact", json=body, headers=HEADERS)
    told = report(proxy, response)
    assert (told["cost"], told["purpose"], told["edits"]) == (pytest.approx(0.001), "compaction", [])
    assert (provider.other[-1].body, conversation(response)) == (body, conversation(last))
