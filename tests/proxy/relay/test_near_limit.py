"""Near the size limit each client is asked once to compact, and its request for a summary goes through."""

import pytest

from tests.proxy.scripted import KEY, ask
from tests.support.received import ROUTES

LIMIT, ASKED, PASSED = 100_000, 400, 200


def history(name, count=9):
    """It opens like every other, and is within a tenth of the limit."""
    texts = ["Hi", "Hello"] * (count > 1) + [f"{name}{n} " * (93_000 // count // 3) for n in range(count)]
    return [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(texts)]


def with_question(messages):
    return [*messages, {"role": "assistant", "content": "Yes"}, {"role": "user", "content": "Summarise."}]


def with_longer_end(messages):
    return [*messages[:-1], messages[-1] | {"content": messages[-1]["content"] + "Summarise."}]


def status(proxy, messages, dialect="chat", headers=None):
    body = {"model": "m", "input" if dialect == "responses" else "messages": messages}
    return ask(proxy, body, KEY | (headers or {}), ROUTES[dialect]).status_code


@pytest.fixture
def proxy(bench):
    return bench.proxy(bench.upstream(), max_body_bytes=LIMIT)


@pytest.mark.parametrize("count", [1, 9])
def test_interleaved_conversations_are_each_asked_once_on_any_replica(bench, proxy, dialect, count):
    other, talks = (
        bench.proxy(bench.upstream(), max_body_bytes=LIMIT),
        [history(name, count) for name in "abc"],
    )
    assert [status(proxy, talk, dialect) for talk in talks] == [ASKED] * 3
    for replica, summary in ((other, with_question), (proxy, with_longer_end), (other, list)):
        assert [status(replica, summary(talk), dialect) for talk in talks] == [PASSED] * 3


def test_a_summary_under_other_instructions_goes_through(proxy):
    def instructed(text):
        return [{"role": "system", "content": text}, *history("a")]

    assert [status(proxy, instructed(text)) for text in ("It is 9:00.", "Summarise this.")] == [ASKED, PASSED]


def test_a_session_may_flatten_its_history_and_is_asked_again_when_the_next_has_grown(bench, proxy):
    session, other = {"x-opencode-session-id": "s"}, {"x-opencode-session-id": "t"}
    assert status(proxy, history("a"), headers=session) == ASKED
    assert status(proxy, history("b"), headers=other) == ASKED
    assert status(proxy, history("a", 1), headers=session) == PASSED
    bench.clock.now += 3600
    assert status(proxy, with_question(history("a")), headers=session) == PASSED
    assert status(proxy, history("c"), headers=session) == ASKED


def test_tenants_are_asked_apart(proxy):
    assert [status(proxy, history("a"), headers={"authorization": key}) for key in "xy"] == [ASKED] * 2


@pytest.mark.parametrize("headers", [{"x-prefixd-purpose": "compaction"}, {"x-prefixd-mode": "Observe"}])
def test_a_declared_summary_or_an_observed_request_is_never_refused(proxy, headers):
    assert status(proxy, history("a"), headers=headers) == PASSED


def test_nobody_is_asked_who_could_not_be_remembered(bench):
    store = bench.dead_url().replace("http", "redis")
    assert status(bench.proxy(bench.upstream(), max_body_bytes=LIMIT, store=store), history("a")) == PASSED
