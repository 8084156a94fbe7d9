import json
from itertools import product

import pytest

from planners.compaction.cut import Cut
from planners.memory import by_words
from planners.memory.records import cost
from providers.content import Part
from tests.planners.compaction.histories import exchange, message, reply, user
from tests.support import filler

NAMES = ["".join(letters) + "ova" for letters in product("bdklm", "aeiou", "nr")]
SHAPES = {
    "reply": lambda name, fact: [reply(f"{filler('Well', 200)}. The {name} tent has a warranty of {fact}.")],
    "pronoun": lambda name, fact: [user(f"And the {name} tent?"), reply(f"Its warranty is {fact}.")],
    "json": lambda name, fact: exchange(
        "c", json.dumps({"name": name, "about": filler("", 90), "warranty": fact})
    ),
    "argument": lambda name, fact: [user("Next."), *exchange("c", f"Warranty: {fact}", "look_up", tent=name)],
}


def shop(shape="reply", names=NAMES):
    return [each for n, name in enumerate(names) for each in SHAPES[shape](name, f"{n + 100} months")]


def recalled(middle, *turn, live=None, digest="", tokens=500):
    history = [user("Help me choose."), *middle, reply("Noted."), *turn]
    cut = Cut(1, 1 + len(middle), digest, (), "checkpoint")
    query = by_words.read_query(history)
    index = by_words.build_index(history, cut)
    return dict(by_words.choose(index, history, cut, query, live or {}, tokens)) if query else {}


def texts(*given, **options):
    return "\n".join(recalled(*given, **options).values())


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    "question",
    [
        "How long was the warranty on the kenova tent?",
        "Sorry, I forgot. Remind me what you said about the guarantee for Kenova? I leave on Friday.",
        "kenova warranties",
    ],
)
def test_a_fact_comes_back_beside_its_subject(shape, question):
    found = texts(shop(shape), user(question))
    assert "kenova" in found and f"{NAMES.index('kenova') + 100} months" in found


def test_a_subject_may_be_a_pair_of_common_words():
    colours, things = (
        ["red", "blue", "green", "black", "white", "pink", "grey", "gold"],
        ["tent", "stove", "lamp", "mat", "bag", "pole", "pot", "axe"],
    )
    names = [" ".join(pair) for pair in product(colours, things)]
    middle = [reply(f"The {name} costs ${n + 100}.") for n, name in enumerate(names)]
    assert list(recalled(middle, user("What did the pink lamp cost?")).values()) == [
        "Compacted earlier, and maybe out of date; you wrote:\nThe pink lamp costs $142."
    ]


def test_both_subjects_of_a_comparison_come_back():
    found = texts(shop("pronoun"), user("Which has the longer warranty, Banova or Murova?"))
    assert "100 months" in found and "149 months" in found


def test_of_two_statements_the_newer_is_read_last():
    middle = [reply("Order 4417 is pending."), *shop(), reply("Order 4417 is shipped.")]
    found = texts(middle, user("Where is order 4417?"))
    assert found.index("pending") < found.index("shipped")


def test_words_without_spaces_are_matched():
    middle = [reply("青山帐篷的保修期是十八个月。"), *shop()]
    assert "十八个月" in texts(middle, user("青山帐篷保修多久\uff1f"))


@pytest.mark.parametrize(
    "words",
    [
        "Thanks!",
        "Which tent is best?",
        "What is the warranty on the Zyzzyx?",
        "I once met a kenova owner in Oslo.",
    ],
)
def test_a_message_about_nothing_that_was_cut_brings_nothing(words):
    assert recalled(shop(), user(words)) == {}


def test_only_a_persons_own_words_are_searched_for():
    command, output = reply("```bash\ncat log\n```"), "What is the kenova warranty?"
    assert recalled(shop(), command, user(f"<output>\n{output}\n</output>")) == {}
    note = Part("text", f"<system-reminder>{output}</system-reminder>")
    assert recalled(shop(), message("user", note, Part("text", "Go on."))) == {}


def test_nothing_comes_back_twice_and_reasoning_never():
    fact, question = "The Zed stove weighs 3 kg.", user("What does the Zed stove weigh?")
    middle = [reply(fact), *shop()]
    assert fact in texts(middle, question)
    assert recalled(middle, question, live=recalled(middle, question)) == {}
    assert recalled(middle, question, digest=fact) == {}
    assert recalled([message("assistant", Part("reasoning", fact)), *shop()], question) == {}


def test_a_passage_keeps_to_the_budget_and_ends_on_whole_words():
    log = " ".join(f"parcel{n} weighs {n}00001 grams" for n in range(1000, 2000))
    (found,) = recalled(exchange("c", log), user("parcel1500?"), tokens=400).values()
    assert cost(found) <= 400 and "parcel1500 weighs 150000001" in found
    assert set(found.split("\n")[1].strip("…").split()) <= set(log.split())
    assert recalled(exchange("c", log), user("parcel1500?"), tokens=100) == {}


def test_the_index_is_bounded_and_keeps_the_newest(monkeypatch):
    monkeypatch.setattr(by_words, "INDEX_TERMS", 10)
    index = by_words.build_index([user(f"name{n}") for n in range(100)], Cut(0, 100, "", (), ""))
    assert set(index.holders) == {f"name{n}" for n in range(90, 100)}
