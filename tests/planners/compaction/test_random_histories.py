"""Seeded agents of every shape, cut again and again as they grow. PREFIXD_TEST_FUZZ_EXAMPLES scales them."""

import os
import random
import subprocess
import sys
from pathlib import Path

import pytest

from planners.compaction.cut import Veto
from planners.compaction.ladder import plan_cut
from planners.compaction.sizes import Size, size_after
from providers.content import Part
from tests.planners.compaction.histories import (
    call,
    code,
    goal,
    image,
    message,
    planning,
    reply,
    result,
    section,
    user,
)

SEEDS = max(int(os.environ.get("PREFIXD_TEST_FUZZ_EXAMPLES", "100")) // 10, 1)


def output(chance):
    lines = chance.choice([1, 30, 30, 200, chance.choice([200, 4000])])
    return chance.choice(
        [code(f"f{chance.randrange(8)}", lines), "漢字 \ud83d" * lines * 5, "\n" * lines, ""]
    )


def tool_round(chance):
    refs = chance.sample("abcd", chance.randint(1, 3))
    thought = [message("assistant", Part("reasoning", "Hm. " * 50, "signature"))] * chance.randint(0, 1)
    calls = message("assistant", *(call(ref, path=f"src/{ref}.py") for ref in refs))
    chance.shuffle(refs)
    results = [
        message("tool", result(ref, output(chance)), *[image(ref, 90_000)] * (chance.random() < 0.15))
        for ref in refs
    ]
    return [*thought, calls, *results]


def turn(chance, number):
    kind = chance.random()
    if kind < 0.7:
        return tool_round(chance)
    if kind < 0.8:
        return planning("a", *(f"Task {number}.{step} of the migration" for step in range(9)))
    return [reply("Shall I go on?"), user(f"Rule {number} holds.")]


def cuts(seed):
    """(history, goal, the cut before, the new cut or veto) each time that a guard trips."""
    chance = random.Random(seed)
    window, fixed = chance.choice([8000, 16_000, 64_000]), chance.choice([0, 2000])
    refused = chance.choice([None, 200_000])
    history, current = [user("Fix the bug.")], None
    for number in range(50):
        history = history + turn(chance, number)
        size = size_after(history, current, 0.25) + Size(fixed, fixed * 4)
        if size.within(Size(window * 0.85, 170_000)) and chance.random() > 0.05:
            continue
        reason = "bytes" if size.bytes > 170_000 else "percent" if size.tokens > window * 0.85 else "economy"
        target = goal(reason, int(window * 0.85), window=window, size=170_000, refused=refused, fixed=fixed)
        cut = plan_cut(history, current, target, f"checkpoint{number}")
        yield history, target, current, cut
        current = current if isinstance(cut, Veto) else cut


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.sampled
def test_every_cut_is_sound(seed):
    made = 0
    for history, target, before, cut in cuts(seed):
        room = Size(
            target.window_tokens - target.fixed_tokens, (target.hard_bytes or 1e12) - target.fixed_bytes
        )
        old = size_after(history, before, 0.25)
        if isinstance(cut, Veto):
            assert old.within(room), "a prompt that cannot fit was left as it is"
            continue
        made += 1
        new = size_after(history, cut, 0.25)
        assert new.within(room) and not old.within(new)
        assert cut.start == 1 and (before.end if before else 1) <= cut.end < len(history)
        assert bool(cut.digest) == (cut.end > cut.start)
        check_pairs(history[cut.end :])
        assert not history[cut.end - 1].role == history[cut.end].role == "assistant"
        said = [m.parts[0].text for m in history[1 : cut.end] if m.role == "user"]
        assert section(cut.digest, "user", cut.checkpoint) == said
        check_stubs(history, cut)
    assert made


def check_pairs(tail):
    waiting = set()
    for part in (part for kept in tail for part in kept.parts):
        if part.kind == "call":
            waiting.add(part.ref)
        elif part.kind == "result":
            waiting.remove(part.ref)


def check_stubs(history, cut):
    places = {(stub.index, stub.part) for stub in cut.stubs}
    whole = [
        part.text
        for index in range(cut.end, len(history))
        for position, part in enumerate(history[index].parts)
        if (index, position) not in places
    ]
    assert len(places) == len(cut.stubs)
    for stub in cut.stubs:
        part = history[stub.index].parts[stub.part]
        assert stub.index not in range(cut.start, cut.end) and cut.checkpoint in stub.text
        assert part.kind == "image" or (part.kind != "reasoning" and len(stub.text) < len(part.text))
        assert "the same as" not in stub.text or part.text in whole


def test_replicas_make_the_same_cuts():
    """Each process orders its sets of strings differently."""
    program = (
        "from tests.planners.compaction.test_random_histories import cuts;"
        "print(ascii([cut for *_, cut in cuts(1)]))"
    )
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", program], cwd=Path(__file__).parents[3], env={"PYTHONHASHSEED": seed}
        )
        for seed in "12"
    )
    assert first == second and b"other names seen" in first
