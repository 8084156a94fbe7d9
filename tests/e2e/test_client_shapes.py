"""What real clients send and once broke, cut down so that it runs without them."""

from tests.support import Conversation, Reply, assert_extends, filler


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
