"""Routes, retries, fallbacks, the breaker and the throttle, as a client and two upstreams see them."""

import json

import pytest

from tests.proxy.scripted import (
    DONE,
    KEY,
    RESPONSES,
    STOP,
    answer,
    ask,
    event,
    failure,
    question,
    reset,
    stream,
    word,
)
from tests.support import Conversation, FakeProvider, assert_extends

IN_STREAM_429 = event({"error": {"type": "rate_limit_error", "code": 429, "message": "Slow down"}})
OTHER_KEY = {"authorization": "Bearer sk-other"}


def chained(bench, first_url, second, spare=None, **settings):
    fallback = {"upstream": "spare", "model": "spare-model"}
    main = {"name": "main", "url": first_url, "models": ["*"], "fallbacks": [fallback]}
    return bench.proxy(upstreams=[main, {"name": "spare", "url": second.url, **(spare or {})}], **settings)


def states(proxy):
    return {row["name"]: row["state"] for row in proxy.http.get("/prefixd/v1/upstreams").json()}


def test_an_error_before_content_is_retried_unseen(bench):
    created = event({"type": "response.created", "response": {"id": "first"}}, "response.created")
    error = event({"type": "error", "code": "server_is_overloaded", "message": "Overloaded"}, "error")
    good = event(
        {"type": "response.completed", "response": {"id": "second", "output": []}}, "response.completed"
    )
    proxy = bench.proxy(bench.upstream(stream(created, error), stream(good)))
    assert ask(proxy, {"model": "gpt-5.5", "input": "Hi", "stream": True}, path=RESPONSES).content == good


def test_an_in_stream_429_gets_bounded_attempts_and_then_the_providers_error(bench):
    upstream = bench.upstream(*[stream(IN_STREAM_429)] * 5)
    assert ask(bench.proxy(upstream), question(stream=True)).content == IN_STREAM_429
    assert len(upstream.seen) == 3


@pytest.mark.parametrize(
    ("cause", "step"), [("lost", reset), ("overloaded", failure(529)), ("server", failure(500))]
)
def test_wider_retries_are_opt_in(bench, cause, step):
    upstream = bench.upstream(step)
    assert ask(bench.proxy(upstream, retry_on=[cause])).status_code == 200
    assert upstream.seen[0].body == upstream.seen[1].body


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"retry-after": "0"}, 200),
        ({"retry-after": "Fri, 15 Jan 2027 08:00:00 GMT"}, 200),
        ({"retry-after": "99", "retry-after-ms": "1"}, 200),
        ({"retry-after": "99"}, 429),
        ({"retry-after": "0", "x-should-retry": "false"}, 429),
    ],
)
def test_the_providers_retry_headers_are_honoured(bench, headers, status):
    upstream = bench.upstream(failure(429, kind="slow_down", headers=headers))
    assert ask(bench.proxy(upstream, retry_on=["rate_limit"], retry_wait=600)).status_code == status


def test_the_retry_budget_is_shared(bench):
    upstream = bench.upstream(*[failure(429, kind="slow_down")] * 100)
    proxy = bench.proxy(upstream, retry_on=["rate_limit"], retry_budget=0.25)
    for _ in range(20):
        ask(proxy)
    assert len(upstream.seen) == 20 + 10 + 5  # the requests, the reserve, and a quarter of the requests
    assert proxy.metric("prefixd_retries_denied_total") > 0


@pytest.mark.parametrize(
    "step", [failure(529), failure(429, kind="insufficient_quota"), reset, stream(IN_STREAM_429)]
)
def test_a_fallback_gets_its_own_model_and_key_and_never_the_callers(bench, step):
    main, spare = bench.upstream(step), bench.upstream(stream(word("a"), STOP, DONE))
    proxy = chained(bench, main.url, spare, {"key": "sk-spare"})
    reply = ask(
        proxy,
        question(stream=True),
        KEY | {"openai-organization": "org"},
        "/v1/chat/completions?key=sk-caller",
    )
    assert (reply.content, reply.headers["x-prefixd-upstream"]) == (word("a") + STOP + DONE, "spare")
    (seen,) = spare.seen
    assert (json.loads(seen.body)["model"], seen.headers["authorization"]) == (
        "spare-model",
        "Bearer sk-spare",
    )
    assert "sk-caller" not in repr(seen)
    assert "openai-organization" not in seen.headers
    assert main.seen[0].headers["authorization"] == KEY["authorization"]


def test_a_fallback_without_a_key_gets_none(bench):
    spare = bench.upstream()
    assert ask(chained(bench, bench.dead_url(), spare)).status_code == 200
    assert "authorization" not in spare.seen[0].headers


def test_the_requests_own_fault_does_not_fall_back(bench):
    spare = bench.upstream()
    proxy = chained(bench, bench.upstream(failure(400), failure(401)).url, spare)
    assert ([ask(proxy).status_code for _ in range(2)], spare.seen) == ([400, 401], [])


def test_a_history_that_lives_at_the_provider_does_not_fall_back(bench):
    spare = bench.upstream()
    proxy = chained(bench, bench.upstream(failure(529)).url, spare)
    body = {"model": "gpt-5.5", "input": "More", "previous_response_id": "resp_1"}
    assert (ask(proxy, body, path=RESPONSES).status_code, spare.seen) == (529, [])


def test_a_conversation_stays_with_the_upstream_that_holds_its_cache(bench):
    proxy, body = chained(bench, bench.upstream(failure(529)).url, bench.upstream()), question()
    ask(proxy, body)
    body["messages"] += [{"role": "assistant", "content": "Hello"}, {"role": "user", "content": "More"}]
    assert ask(proxy, body).headers["x-prefixd-upstream"] == "spare"
    assert ask(proxy, question("Something new")).headers["x-prefixd-upstream"] == "main"


def test_the_circuit_opens_rests_longer_each_time_and_closes(bench):
    upstream = bench.upstream(failure(500), failure(529), answer(), failure(500))
    proxy = bench.proxy(upstream, breaker_failures=2)
    ask(proxy), ask(proxy)
    refused = ask(proxy)
    assert (refused.status_code, refused.headers["retry-after"], len(upstream.seen)) == (503, "5", 2)
    assert (states(proxy)["openai"], proxy.metric("prefixd_circuit_state", upstream="openai")) == ("open", 2)
    assert ask(proxy, question(model="gpt-4o-mini")).status_code == 200
    bench.clock.now += 5
    assert states(proxy)["openai"] == "half_open"
    assert ask(proxy).status_code == 500
    assert ask(proxy).headers["retry-after"] == "10"
    bench.clock.now += 10
    assert (ask(proxy).status_code, states(proxy)["openai"]) == (200, "closed")


def test_an_open_circuit_is_passed_over(bench):
    main = bench.upstream(failure(500))
    proxy = chained(bench, main.url, bench.upstream(), breaker_failures=1)
    assert [ask(proxy, question(text)).headers["x-prefixd-upstream"] for text in "ab"] == ["spare", "spare"]
    assert len(main.seen) == 1


def test_one_tenants_key_or_quota_opens_no_circuit(bench):
    steps = failure(401), failure(429, kind="insufficient_quota"), failure(429, kind="slow_down")
    proxy = bench.proxy(bench.upstream(*steps), breaker_failures=1)
    assert [ask(proxy).status_code for _ in steps] == [401, 429, 429]
    assert ask(proxy, headers=OTHER_KEY).status_code == 200


def test_replicas_share_a_tenants_rate_limit(bench):
    upstream = bench.upstream()
    one, two = (bench.proxy(upstream, tenant_rpm=2) for _ in range(2))
    assert [ask(proxy).status_code for proxy in (one, two)] == [200, 200]
    refused = ask(one)
    assert (refused.status_code, len(upstream.seen)) == (429, 2)
    assert ask(two, headers=OTHER_KEY).status_code == 200
    bench.clock.now += int(refused.headers["retry-after"])
    assert ask(two).status_code == 200


def test_an_upstreams_limit_moves_a_request_on_but_a_tenants_does_not(bench):
    proxy = chained(bench, bench.upstream().url, bench.upstream(), upstream_tpm=1000, tenant_rpm=2)
    replies = [ask(proxy, question(f"{name} " * 700)) for name in ("one", "two")]
    assert [reply.headers["x-prefixd-upstream"] for reply in replies] == ["main", "spare"]
    assert ask(proxy).json()["error"]["code"] == "tenant_rpm"


@pytest.mark.parametrize("dialect", ["responses", "messages"])
def test_a_fallback_is_never_sent_another_upstreams_reasoning(start_proxy, provider, clock, dialect, request):
    spare = FakeProvider(clock)
    request.addfinalizer(spare.stop)
    kind = "anthropic" if dialect == "messages" else "openai"
    main = {"name": "main", "url": provider.url, "kind": kind, "models": ["*"], "fallbacks": ["spare"]}
    proxy = start_proxy(
        upstreams=[main, {"name": "spare", "url": spare.url, "kind": kind, "key": "sk-spare"}]
    )
    provider.thinking = spare.thinking = True
    chat = Conversation(dialect, proxy, tools=["read"])
    provider.call("read")
    chat.say("Read it")
    chat.answer_tools("The text")

    def reasoning(received):
        return [block for block in received.blocks if block.kind in ("thinking", "reasoning")]

    provider.fail(529, "Overloaded")
    assert chat.say("And then?").headers["x-prefixd-upstream"] == "spare"
    assert (len(reasoning(provider.last)), reasoning(spare.last)) == (2, [])
    chat.say("Go on")
    assert_extends(*spare.received)
    assert (len(reasoning(spare.last)), spare.refusals) == (1, [])
