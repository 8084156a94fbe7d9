import random
import re

import pytest

from planners.compaction.clipping import clip, clip_largest, level
from planners.compaction.sizes import Size
from providers.content import Part
from tests.planners.compaction.histories import CHECKPOINT, code, image, message, user


def clipped(history, excess, indexes=None):
    stubs = clip_largest(history, indexes or range(len(history)), excess, CHECKPOINT)
    return {(stub.index, stub.part): stub.text for stub in stubs}


def test_a_clipped_text_keeps_its_ends_and_accounts_for_the_rest():
    text = code("a", 500)
    short = clip(text, 1000, CHECKPOINT)
    notice, head, gone, tail = re.fullmatch(
        r"(.*?)\n(.*)\n\[prefixd: (\d+) characters left out\]\n(.*)", short, re.DOTALL
    ).groups()
    assert CHECKPOINT in notice and 900 < len(short) <= 1000
    assert text.startswith(head) and text.endswith(tail) and len(head + tail) + int(gone) == len(text)


def test_clipping_never_lengthens_a_text():
    for length in range(0, 900, 7):
        for chars in (-5, 0, 150, 400, length - 1):
            assert len(clip("x" * length, chars, CHECKPOINT)) <= min(length, max(chars, 400))


@pytest.mark.parametrize("seed", range(20))
def test_the_level_takes_off_exactly_the_excess(seed):
    chance = random.Random(seed)
    lengths = [chance.choice([10, chance.randint(1, 5000)]) for _ in range(chance.randint(1, 30))]
    excess = chance.uniform(1, sum(lengths))
    cap = level(lengths, excess)
    assert sum(max(length - cap, 0) for length in lengths) == pytest.approx(excess)


def test_the_level_at_its_ends():
    assert (level([5, 3], 0), level([5, 3], 9), level([], 1)) == (float("inf"), 0, 0)


def test_the_largest_text_gives_first_and_then_they_give_alike():
    history = [user("a" * 40_000), user("b" * 20_000), user("c" * 2000)]
    assert clipped(history, Size(tokens=3000)).keys() == {(0, 0)}
    first, second = clipped(history, Size(tokens=9000)).values()
    assert len(first) == pytest.approx(len(second), abs=20) == pytest.approx(12_000, rel=0.02)


def test_only_the_given_messages_are_clipped():
    assert clipped([user("a" * 9000), user("b" * 90_000)], Size(tokens=500), [0]).keys() == {(0, 0)}


def test_reasoning_and_unknown_parts_are_never_clipped():
    signed = message("assistant", Part("reasoning", "x" * 90_000, "sig"), Part("other", "y" * 90_000))
    assert not clipped([signed], Size(tokens=10_000))


def test_images_go_oldest_first_and_only_as_many_as_needed():
    shots = message("user", Part("text", code("caption")), *[image(size=1_000_000)] * 4)
    assert clipped([shots], Size(bytes=1_500_000)).keys() == {(0, 1), (0, 2)}


def test_a_small_image_outlasts_a_huge_text():
    assert clipped([message("user", image(), Part("text", "x" * 400_000))], Size(50_000)).keys() == {(0, 1)}
