"""A write costs a quarter more than plain input, so none is made for a client that never reads it."""

import pytest

from tests.support import Conversation, filler
from tests.support.plans import report

MODEL = "claude-sonnet-4-6"
RULES = filler("rules", 1500)


def share_of_direct(requests):
    """Direct, these clients place no marker, and pay for every token once."""
    usages = [request.usage for request in requests]
    paid = sum(u.plain + 0.1 * u.read + 1.25 * u.written + 0.75 * u.written_long for u in usages)
    return paid / sum(usage.input for usage in usages)


def ask_with_retrieval(talk, label):
    talk.system = f"{RULES}\n{filler(f'passage {label}', 800)}"
    return talk.say(filler(f"question {label}", 500))


def test_instructions_that_hold_other_passages_on_every_turn(start_proxy, provider):
    talk = Conversation("messages", start_proxy(), model=MODEL)
    for turn in range(5):
        ask_with_retrieval(talk, turn)
    assert share_of_direct(provider.received[2:]) <= 1
    resumed = talk.say("The same passages")
    talk.say("And again")
    assert provider.last.usage.read == provider.received[-2].tokens
    assert report(talk.proxy, resumed)["reset"] == "none"  # the miss was not the provider's


def test_later_conversations_of_that_kind_write_nothing(start_proxy, provider):
    proxy = start_proxy()
    for number in range(7):
        talk = Conversation("messages", proxy, model=MODEL)
        for turn in range(2):
            ask_with_retrieval(talk, f"{number}.{turn}")
    assert share_of_direct(provider.received[-2:]) <= 1


def test_the_blocks_before_the_one_that_changes_are_cached(start_proxy, provider):
    talk = Conversation("messages", start_proxy(), model=MODEL)
    for turn in range(4):
        talk.system = [{"type": "text", "text": text} for text in (RULES, filler(f"passage {turn}", 800))]
        talk.say(f"Question {turn}")
    assert (provider.last.usage.read > 1400, provider.last.usage.written) == (True, 0)


@pytest.mark.parametrize("kept", [0, 1], ids=["all slides", "the task stays"])
@pytest.mark.parametrize("headers", [{}, {"x-prefixd-session": "s"}], ids=["anonymous", "named"])
def test_a_sliding_window(start_proxy, provider, kept, headers):
    talk = Conversation("messages", start_proxy(), model=MODEL, system="Be brief.", headers=headers)
    for turn in range(11):
        if len(talk.history) > 6:
            del talk.history[kept : kept + 2]
        talk.say(filler(f"turn{turn}", 600))
    assert share_of_direct(provider.received[-2:]) <= 1


@pytest.mark.parametrize(("dialect", "model"), [("messages", MODEL), ("chat", "gpt-5.6")])
def test_a_client_that_prunes_old_tool_output_reads_all_before_it(
    start_proxy, provider, clock, dialect, model
):
    talk = Conversation(dialect, start_proxy(), model=model, system=RULES, tools=["read"])
    provider.call("read")
    talk.say("Start")
    for turn in range(10):
        if turn >= 2:
            old = talk.history[-4]
            (old["content"][0] if dialect == "messages" else old)["content"] = filler("pruned", 500)
        clock.advance(60)
        provider.call("read")
        response = talk.answer_tools(filler(f"output{turn}", 1000))
    usage = provider.last.usage
    assert (usage.input - usage.read < 3500, usage.written_long) == (True, 0)
    assert int(response.headers["x-prefixd-common-tokens"]) >= usage.read


def test_a_conversation_whose_pauses_outlast_any_lifetime(start_proxy, provider, clock):
    talk = Conversation("messages", start_proxy(), model=MODEL, system=RULES)
    for turn in range(4):
        clock.advance(7200)
        talk.say(filler(f"turn{turn}", 600))
    assert share_of_direct(provider.received[2:]) <= 1


def test_one_call_an_hour_and_then_a_burst(start_proxy, provider, clock):
    proxy = start_proxy()

    def ask(number):
        Conversation("messages", proxy, model=MODEL, system=RULES).say(f"Document {number}")

    for number in range(7):
        clock.advance(3600)
        ask(number)
    assert share_of_direct(provider.received[-2:]) <= 1
    for number in range(7, 9):
        ask(number)
    assert provider.last.usage.read > 1400


def test_a_prefill_does_not_hide_the_end_of_the_question(start_proxy, provider):
    talk = Conversation("messages", start_proxy(), model="claude-sonnet-4-5", system=RULES)
    for turn in range(2):
        talk.history += [
            {"role": "user", "content": filler(f"turn{turn}", 2000)},
            {"role": "assistant", "content": "{"},
        ]
        talk.send()
        talk.history[-2:] = [{"role": "assistant", "content": '{"done": true}'}]
    assert provider.last.usage.read > provider.received[0].tokens - 10
