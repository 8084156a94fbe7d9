"""What real clients send and once broke, cut down so that it runs without them."""

import pytest

from tests.support import Conversation, Reply, assert_extends, filler
from tests.support.plans import report


def test_an_opening_that_ends_in_a_system_message_is_compacted(start_proxy, provider):
    provider.handler, provider.thinking = lambda _: Reply(calls=[("read", {})]), True
    proxy = start_proxy(max_tokens=6000)
    talk = Conversation(
        "messages", proxy, model="claude-opus-5-6", tools=["read"], thinking={"type": "adaptive"}
    )
    talk.history = [{"role": "user", "content": "Read."}, {"role": "system", "content": "Platform: linux"}]
    talk.send()

    responses = [talk.answer_tools(filler(f"result-{turn}", 900)) for turn in range(10)]

    assert "compaction" in [response.headers["x-prefixd-reset"] for response in responses]
    assert provider.refusals == []
    assert_extends(provider.received[0], provider.last)


def test_an_agents_request_for_its_own_summary_reads_the_cached_history(start_proxy, provider):
    provider.thinking = True
    talk = Conversation("responses", start_proxy(), model="gpt-6.3-astra", tools=["read"])
    talk.history = [{"role": "developer", "content": filler("rules", 2000)}]
    talk.headers = {"thread-id": "one", "x-codex-window-id": "one:0"}
    talk.options = {"prompt_cache_key": "one"}
    provider.call("read")
    talk.say("Read.")
    talk.answer_tools(filler("result", 5000))

    response = talk.say("Summarise.", headers={"x-codex-turn-metadata": '{"request_kind":"compaction"}'})

    assert provider.last.usage.read >= provider.received[-2].tokens
    assert report(talk.proxy, response)["estimated_savings"] == pytest.approx(0, abs=0.002)
