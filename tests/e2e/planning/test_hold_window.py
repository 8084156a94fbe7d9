"""With `hold_window`, a sliding window moves in steps."""

import pytest

from tests.e2e.planning.applications import EVERY_SETUP, MARKERS, Application, paragraphs, share_read
from tests.support import Reply
from tests.support.plans import conversation, edits, report

SESSION = {"x-prefixd-session": "s"}


@pytest.fixture(autouse=True)
def own_replies(provider):
    provider.handler = lambda _: Reply(paragraphs(f"reply{len(provider.received)}", 1))


def slide(talk, text, exchanges=6, start=0):
    del talk.history[start : max(start, len(talk.history) - 2 * exchanges)]
    return talk.say(text)


def turn_text(turn):
    return paragraphs(f"turn{turn}x", 3)


@pytest.mark.parametrize("setup", EVERY_SETUP)
@pytest.mark.parametrize("headers", [{}, SESSION], ids=["anonymous", "named"])
@pytest.mark.sampled
def test_most_turns_extend_the_one_before(start_proxy, provider, setup, headers):
    talk = Application(start_proxy, setup, hold_window=True).talk("Be brief.", headers=headers)
    responses = [slide(talk, turn_text(turn)) for turn in range(24)]
    shares = [share_read(request) for request in provider.received[9:]]
    assert 1 <= sum(share < 0.7 for share in shares) <= 4
    assert max(request.tokens for request in provider.received) < 2.1 * provider.received[6].tokens
    assert len(set(map(conversation, responses))) == 1
    told = report(talk.proxy, next(r for r in reversed(responses) if "window_held" in edits(r)))
    assert (told["reset"], told["received_reset"]) == ("none", "message_prefix_changed")
    assert told["cost"] is None or told["cost"] < told["direct_cost"]


def test_a_window_that_slides_only_on_some_turns_is_held(start_proxy):
    talk = Application(start_proxy, MARKERS, hold_window=True).talk("Be brief.")
    responses = [slide(talk, turn_text(turn), 6 if turn % 2 else 99) for turn in range(12)]
    assert "window_held" in edits(responses[-1])


def test_a_window_whose_replies_are_not_those_given_is_not_held(start_proxy):
    talk = Application(start_proxy, MARKERS, hold_window=True).talk("Be brief.")
    for turn in range(10):
        assert "window_held" not in edits(slide(talk, turn_text(turn), 8))
        talk.history[-1] = {"role": "assistant", "content": paragraphs(f"edited{turn}", 3)}


def test_it_is_off_by_default(start_proxy, provider):
    talk = Application(start_proxy, MARKERS).talk(headers=SESSION)
    for turn in range(10):
        slide(talk, turn_text(turn))
    assert len(provider.last.body["messages"]) == 13


def test_it_keeps_within_the_guards(start_proxy, provider):
    talk = Application(start_proxy, MARKERS, hold_window=True, max_tokens=3600).talk(headers=SESSION)
    made = set().union(*(edits(slide(talk, turn_text(turn))) for turn in range(16)))
    assert "window_held" in made and "compaction" not in made
    assert max(request.tokens for request in provider.received) <= 3700


@pytest.mark.parametrize("sliding", [False, True])
def test_a_message_taken_out_of_the_middle_stays_out(start_proxy, provider, sliding):
    talk = Application(start_proxy, MARKERS, hold_window=True).talk(headers=SESSION)
    for turn in range(10):
        slide(talk, turn_text(turn), 6 if sliding else 99)
    gone = talk.history[6]["content"]
    del talk.history[6:8]
    for turn in range(10, 13):
        slide(talk, turn_text(turn), 6 if sliding else 99)
        assert gone not in provider.last.text


@pytest.mark.parametrize("interleaved", [False, True])
@pytest.mark.parametrize("replies", ["stock", "scripted"])
def test_customers_whose_windows_become_the_same(start_proxy, provider, interleaved, replies):
    def reply(request):
        return Reply("Noted." if replies == "stock" else paragraphs(request.blocks[-1].text[:8], 1))

    provider.handler = reply
    app = Application(start_proxy, MARKERS, hold_window=True)
    talks = {name: app.talk("Be brief.") for name in ("Ada", "Grace")}
    order = [(turn, name) for name in talks for turn in range(16)]
    for turn, name in sorted(order) if interleaved else order:
        slide(talks[name], turn_text(turn) + f" I am {name}." * (turn == 4))
        assert all(other == name or other not in provider.last.text for other in talks)


def test_erasure_removes_the_held_messages(start_proxy, redis_server):
    talk = Application(start_proxy, MARKERS, hold_window=True, store=redis_server.url, tenant="acme").talk()
    response = [slide(talk, turn_text(turn)) for turn in range(9)][-1]
    report(talk.proxy, response)
    assert redis_server.command("KEYS", "*:window:*")
    talk.proxy.http.delete(
        f"/prefixd/v1/tenants/acme/conversations/{conversation(response)}"
    ).raise_for_status()
    assert not redis_server.command("KEYS", "*:l:*")
