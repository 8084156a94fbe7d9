"""A token count is of the prompt that would be sent, and leaves no trace."""

import asyncio

import pytest

from proxy.settings import Settings
from proxy.store import open_store
from tests.support import Conversation, Raw, filler
from tests.support.plans import edits, report
from tests.support.received import COUNT_ROUTES

each_counting_dialect = pytest.mark.parametrize("dialect", COUNT_ROUTES)


def count(talk, headers=None, **extra):
    body = {name: value for name, value in talk.body(**extra).items() if name not in ("max_tokens", "store")}
    headers = talk.standard_headers() | (headers or {})
    return talk.proxy.http.post(COUNT_ROUTES[talk.dialect], json=body, headers=headers)


def long_talk(dialect, proxy):
    talk = Conversation(dialect, proxy, system="Be brief.", tools=["read"])
    for turn in range(20):
        talk.history += [
            {"role": "user", "content": f"Question {turn}"},
            {"role": "assistant", "content": filler(f"answer{turn}", 400)},
        ]
    return talk


def compacted_talk(dialect, proxy):
    talk = long_talk(dialect, proxy)
    response = talk.say("Go on")
    assert "compaction" in edits(response)
    report(proxy, response)
    talk.history.append({"role": "user", "content": "And then?"})
    return talk


@each_counting_dialect
def test_a_count_is_the_size_of_the_next_request(dialect, start_proxy, provider):
    talk = compacted_talk(dialect, start_proxy(max_tokens=5000))
    counted = count(talk).json()["input_tokens"]
    talk.send()
    assert (counted, provider.other[-1].text) == (provider.last.tokens, provider.last.text)
    assert counted < 5000


@each_counting_dialect
def test_a_count_stores_nothing_and_cuts_nothing(dialect, start_proxy, provider, proxy_settings, clock):
    async def contents():
        store = open_store(Settings(**proxy_settings({})), clock=clock)
        keys = sorted([key async for key in store.scan("t:")])
        try:
            return dict(zip(keys, await store.read(keys), strict=True))
        finally:
            await store.close()

    talk = compacted_talk(dialect, start_proxy(max_tokens=5000))
    talk.proxy.stop()
    before, talk.proxy = asyncio.run(contents()), start_proxy(max_tokens=5000)
    talk.history += [
        {"role": "assistant", "content": filler("more", 9000)},
        {"role": "user", "content": "So?"},
    ]
    assert 9000 < count(talk).json()["input_tokens"] < 14000
    talk.history = [{"role": "user", "content": filler("fragment", 9000)}]
    count(talk)
    assert provider.other[-1].body["input" if dialect == "responses" else "messages"] == talk.history
    talk.proxy.stop()
    assert before and asyncio.run(contents()) == before


def test_edits_are_counted_only_for_their_own_tenant_and_not_when_observing(start_proxy):
    talk = compacted_talk("messages", start_proxy(max_tokens=5000))
    assert count(talk, {"x-prefixd-mode": "observe"}).json()["input_tokens"] > 7000
    assert count(talk, {"x-api-key": "sk-other"}).json()["input_tokens"] > 7000


def test_the_clients_own_body_is_counted_if_ours_is_refused(start_proxy, provider):
    def refuse_edits(request):
        return Raw(400, {}) if b"prefixd" in request.raw else Raw(200, {"input_tokens": 1})

    talk = compacted_talk("messages", start_proxy(max_tokens=5000))
    provider.routes[COUNT_ROUTES["messages"]] = refuse_edits
    assert count(talk, prefixd={"records": []}).json() == {"input_tokens": 1}
    assert provider.other[-1].body["messages"] == talk.history
