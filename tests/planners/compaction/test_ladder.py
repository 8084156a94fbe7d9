import pytest

from planners.compaction.cut import Cut, Veto
from planners.compaction.ladder import plan_cut
from planners.compaction.sizes import size_after, size_of
from tests.planners.compaction.histories import (
    CHECKPOINT,
    call,
    code,
    exchange,
    goal,
    image,
    message,
    reply,
    section,
    user,
    work,
)

GO = user("Fix the bug.")


def planned(history, target, current=None, checkpoint=CHECKPOINT):
    return plan_cut(history, current, target, checkpoint)


def tokens(history, cut):
    return size_after(history, cut, 0.25).tokens


def screenshots(count, first=0):
    refs = [f"s{number}" for number in range(first, first + count)]
    return [m for ref in refs for m in (message("assistant", call(ref)), message("tool", image(ref)))]


def test_old_images_go_without_a_digest():
    history = [GO, *screenshots(42)]
    cut = planned(history, goal("bytes", size=16 << 20))
    assert (cut.digest, cut.end) == ("", cut.start)
    assert 35 < len(cut.stubs) < 42 and cut.stubs[0].index == 2


def test_repeats_go_without_a_digest_if_that_is_enough():
    repeats = exchange("a", code("a", 200)) * 12
    assert not planned([GO, *repeats], goal(tokens=20_000)).digest
    assert planned([GO, *repeats, *work(40)], goal(tokens=20_000)).digest


def test_a_digest_cuts_deep_and_keeps_the_opening_and_the_newest_exchanges():
    history = [GO, *work(100)]
    cut = planned(history, goal(tokens=30_000))
    assert cut.start == 1 and not cut.stubs and 4 <= len(history) - cut.end < 30
    assert tokens(history, cut) < 15_000


def test_an_answer_keeps_the_long_reply_before_it():
    history = [GO, *work(60), reply(code("plan", 300)), user("Yes, do that.")]
    assert planned(history, goal("economy", 900_000)).end == len(history) - 2


def test_stubs_after_a_digest_bring_nothing_back():
    history = [GO, *work(100)]
    first = planned(history, goal(tokens=30_000))
    second = planned(history + screenshots(42), goal("bytes", size=16 << 20), first)
    assert second.end == first.end and second.digest and min(s.index for s in second.stubs) > first.end


def test_a_file_read_again_after_a_cut_is_whole():
    read = exchange("a", code("a", 100))
    history = [GO, *read, *work(100)]
    first = planned(history, goal(tokens=30_000))
    second = planned(history + read + screenshots(42), goal("bytes", size=16 << 20), first)
    assert second.stubs and len(history) + 1 not in {stub.index for stub in second.stubs}


def test_the_tenth_digest_has_the_words_from_before_the_first():
    history, cut = [GO, reply("Ready."), user("Never touch the schema.")], None
    for number in range(10):
        history += work(50, 50 * number)
        cut = planned(history, goal(tokens=20_000), cut, f"checkpoint{number}")
    assert section(cut.digest, "user", "checkpoint9") == ["Never touch the schema."]
    assert cut.digest.count("this digest replaces") == 1


def test_three_messages_are_left_alone_while_they_fit():
    history = [GO, *exchange("a", code("a", 3000))]
    assert planned(history, goal(tokens=1000, window=100_000)) == Veto("too_short")


def test_a_second_pass_over_the_same_history_is_vetoed():
    history, target = [GO, *work(100)], goal(tokens=30_000)
    assert planned(history, target, planned(history, target)) == Veto("small_gain")


def test_a_guard_alone_never_clips_the_newest_message():
    history = [GO, *work(3), *exchange("a", code("a", 5000))]
    assert planned(history, goal(tokens=10_000, window=200_000)) == Veto("small_gain")


def test_an_economy_cut_that_would_write_most_of_it_again_is_vetoed():
    history = [GO, *(m for n in range(20) for m in (*work(1, n, 45), reply("Next?"), user(code(f"p{n}"))))]
    assert planned(history, goal("economy", 900_000)) == Veto("not_cheaper")
    assert isinstance(planned(history, goal("manual", 900_000)), Cut)


@pytest.mark.parametrize("place", ["opening", "result", "call", "alone"])
def test_one_text_larger_than_the_window_keeps_its_ends(place):
    huge = f"HEAD{code('a', 9000)}TAIL"
    history = {
        "opening": [user(huge), *work(3)],
        "result": [GO, *work(3), *exchange("a", huge)],
        "call": [GO, *work(3), *exchange("a", "ok", "write", content=huge)],
        "alone": [user(huge)],
    }[place]
    cut = planned(history, goal("percent", 17_000, window=20_000))
    (stub,) = cut.stubs
    assert "HEAD" in stub.text and "TAIL" in stub.text and CHECKPOINT in stub.text
    assert 10_000 < tokens(history, cut) < 17_000


def test_the_last_message_is_spared_if_others_can_give_the_room():
    history = [user(code("spec", 1500)), *work(3), *exchange("a", code("a", 800))]
    cut = planned(history, goal("percent", 17_000, window=20_000))
    assert [stub.index for stub in cut.stubs] == [0]


def test_the_notes_give_way_before_the_newest_message_is_clipped():
    history = [GO, *work(60), *exchange("a", "x" * 72_000)]
    cut = planned(history, goal("percent", 17_000, window=20_000))
    assert not cut.stubs and tokens(history, cut) < 20_000


def test_nothing_is_clipped_when_the_instructions_alone_overflow():
    history = [user(code("a", 500))]
    assert planned(history, goal("overflow", window=8000, fixed=9000)) == Veto("too_short")


@pytest.mark.parametrize("window", [None, 1_000_000])
def test_an_overflow_is_believed_whatever_the_estimates_say(window):
    history = [GO, *work(40)]
    cut = planned(history, goal("overflow", window=window))
    assert tokens(history, cut) < size_of(history).tokens * 0.6
