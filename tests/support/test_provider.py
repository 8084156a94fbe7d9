"""The fake provider judges prefixd, so its own verdicts are tested here, with no proxy in between."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import Conversation, Gate, assert_extends, filler

SYSTEM = filler("RULES", 1500)


def marked(text, **marker):
    return [{"type": "text", "text": text, "cache_control": {"type": "ephemeral"} | marker}]


@pytest.mark.parametrize("stream", [False, True])
def test_a_plain_tool_loop_is_accepted_and_extends(provider, dialect, stream):
    provider.thinking = True
    chat = Conversation(dialect, provider, system="Be brief.", tools=["read"], stream=stream)
    provider.call("read", {"path": "a.py"})
    chat.say("Open it.")
    chat.answer_tools("print(1)")
    chat.say("Thanks.")
    assert_extends(provider.received[0], provider.received[1])
    assert_extends(provider.received[1], provider.received[2])
    for text in ("Be brief.", "a.py", "print(1)", "reply number 2"):
        assert text in provider.last.text


def test_a_broken_prefix_fails_with_a_diff(provider, dialect):
    chat = Conversation(dialect, provider, system="It is noon.")
    chat.say("Hi")
    chat.system = "It is night."
    chat.say("Hi")
    with pytest.raises(AssertionError, match=r"(?s)block 0.*-.*noon.*\+.*night"):
        assert_extends(*provider.received)


def test_tool_pairs_must_be_whole(provider, dialect):
    chat = Conversation(dialect, provider, tools=["read"])
    provider.call("read")
    chat.say("Open it.")
    chat.fork().say("Never mind.", expect=400)
    chat.answer_tools("text")
    del chat.history[1]
    chat.say("And?", expect=400)
    assert all("tool" in refusal and "Malformed" not in refusal for refusal in provider.refusals)


@pytest.mark.parametrize(("dropped", "complaint"), [(1, "required 'reasoning' item"), (2, "following item")])
def test_a_reasoning_item_stays_with_its_follower(provider, dropped, complaint):
    provider.thinking = True
    chat = Conversation("responses", provider)
    chat.say("Hi")
    del chat.history[dropped]
    assert complaint in chat.say("And?", expect=400).text


def test_thinking_is_bound_to_its_prefix(provider):
    provider.thinking = True
    chat = Conversation("messages", provider, system="One.")
    chat.say("Hi")
    chat.system = "Two."
    assert "bound to a different conversation" in chat.say("And?", expect=400).text
    thinking = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}}
    assert "block_binding" in chat.send(thinking=thinking, expect=400).text
    chat.headers["anthropic-beta"] = "thinking-binding-controls-2026-08-01"
    chat.send(thinking=thinking)
    chat.say("More.", thinking=thinking)
    assert provider.last.dropped_thinking == ["messages.1.content.0"]


def test_thinking_may_go_from_the_oldest_end_but_not_the_middle(provider):
    provider.thinking = True
    chat = Conversation("messages", provider)
    for text in ("One", "Two", "Three"):
        chat.say(text)
    for message, status in ((1, 200), (3, 400)):
        fork = chat.fork()
        del fork.history[message]["content"][0]
        fork.say("Four", expect=status)


@pytest.mark.parametrize(
    ("dialect", "body", "complaint"),
    [
        ("messages", {"system": marked("a") * 5}, "A maximum of 4"),
        ("messages", {"system": marked("a") + marked("b", ttl="1h")}, "must not come after"),
        ("messages", {"system": marked("")}, "non-empty"),
        ("messages", {"messages": [{"role": "system", "content": "a"}]}, "must follow"),
        ("messages", {"prompt_cache_key": "k"}, "Extra inputs"),
        ("chat", {"prompt_cache_options": {}}, "not supported on this model"),
        ("chat", {"messages": [{"role": "user", "content": marked("a")}]}, "cache_control"),
        ("responses", {"prefixd": {}}, "prefixd"),
        ("responses", {"instructions": SYSTEM}, "context_length_exceeded"),
    ],
)
def test_refusals(provider, dialect, body, complaint):
    provider.window = 1000
    assert complaint in Conversation(dialect, provider).say("Hi", expect=400, **body).text


@pytest.mark.parametrize(
    ("dialect", "options", "lifetime"),
    [
        ("chat", {}, 1800),
        ("responses", {"model": "gpt-6.1-sol"}, 1800),
        ("messages", {"cache_control": {"type": "ephemeral"}}, 300),
        ("messages", {"cache_control": {"type": "ephemeral", "ttl": "1h"}}, 3600),
    ],
)
def test_the_cache_hits_until_it_expires(provider, clock, dialect, options, lifetime):
    chat = Conversation(dialect, provider, system=SYSTEM, **options)
    for pause in (0, lifetime - 60, lifetime - 60, lifetime + 1):
        clock.advance(pause)
        chat.say("Go on.")
    assert [request.usage.read > 1024 for request in provider.received] == [False, True, True, False]


@pytest.mark.parametrize(("dialect", "model"), [("messages", None), ("chat", "gpt-6.1-sol")])
def test_a_shared_opening_is_not_reused_without_a_marker(provider, dialect, model):
    for question in ("One?", "Two?"):
        Conversation(dialect, provider, model=model, system=SYSTEM).say(question)
    assert provider.last.usage.read == 0


def test_an_entry_is_readable_only_once_its_response_begins(provider):
    gate = Gate()
    provider.say("Slow.", gate=gate)
    with ThreadPoolExecutor() as pool:
        first = pool.submit(Conversation("chat", provider, system=SYSTEM).say, "One?")
        gate.wait_until_reached()
        Conversation("chat", provider, system=SYSTEM).say("Two?")
        gate.open()
    assert "Slow." in first.result().text
    assert [request.usage.read for request in provider.received] == [0, 0]
