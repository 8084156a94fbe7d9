"""What may move: whole blocks, and never out of the structure that holds them."""

import random

import pytest

from planners.sharing.index import compare, make_sketch
from planners.sharing.template import infer_arrangement, moved_text, related
from tests.e2e.planning.applications import RULES, paragraphs
from tests.planners.contexts import NOW, context_for

MORE = paragraphs("more", 6)


def moved(template, values=("Ada", "Grace", "Edsger")):
    *earlier, text = (context_for("Hi", system=template.replace("@", value)).instructions for value in values)
    sketches = [make_sketch(compare(other, 0, []), NOW) for other in earlier]
    arrangement = infer_arrangement(text, related(compare(text, 0, sketches).others))
    return arrangement and moved_text(text, arrangement.moved).replace(values[-1], "@")


@pytest.mark.parametrize(
    "whole",
    [
        "For @.\nBe kind.",
        "```\nsetup()\n\nuser = '@'\n\nrun()\n```",
        "<user>\nAbout them.\n\nName: @\n\nNothing else.\n</user>",
        "Facts\n\n- likes tea\n\n- is called @\n\n- owns a cat",
        '{\n"a": "}",\n\n"name": "@",\n\n"b": 2\n}',
        "## The user\n\nIs called @.",
        "## The user\n\nThis is what we know.\n\nIs called @.",
        "Here is the user:\n\nCalled @.",
        "Greet the person below.\n\nCalled @.",
        "Called @.\n\nGreet the person above.",
        "For @.\r\nBe kind.\r",
    ],
)
def test_a_block_moves_with_all_that_holds_or_introduces_it(whole):
    assert moved(f"{MORE}\n\n{whole}\n\n{RULES}").strip() == whole.strip()


@pytest.mark.parametrize(
    "template",
    [
        f"For @.\n\n{RULES}\n\n```\nnever closed",
        f"Intro.\n\n# Rules\n\n{MORE}\n\nFor @.\n\n{RULES}",
    ],
)
def test_nothing_moves_into_a_fence_or_away_from_its_heading(template):
    assert moved(template) is None


def test_a_tag_pair_around_everything_is_one_block():
    template = f"<rules>\nFor @.\n\n{RULES}\n</rules>"
    assert moved(template) == template


def test_in_a_text_without_paragraphs_a_line_moves():
    assert moved("Customer: @\n" + RULES.replace("\n\n", "\n")) == "Customer: @"


def test_a_passage_that_recurs_by_chance_is_not_constant():
    values = [paragraphs(label, 1) for label in ("popular", "other", "third", "popular")]
    values[-1] += "\n\nAnd more."
    assert moved(f"@\n\n{RULES}", values) == "@"


def test_every_line_is_kept_once_whatever_the_text():
    pieces = ["", "", "```", "<a>", "</a>", "{", "}", "- item", "# Title", "Intro:", "@", "see above", MORE]
    for seed in range(200):
        chance = random.Random(seed)
        template = "\n".join(["Start", *chance.choices(pieces, k=20)])
        text = context_for("Hi", system=template).instructions
        spans = [(block.start, block.end) for block in text.blocks]
        assert [n for start, end in spans for n in range(start, end)] == list(range(len(text.lines)))
        assert set((moved(template) or "").split("\n")) <= {"", *template.split("\n")}
