import json

from planners.compaction.cut import Cut
from planners.memory import by_names
from planners.memory.records import cost
from providers.content import Message, Part

SOURCE = "def retry_budget(calls):\n    return max(3, len(calls) // 10)  # a tenth of the traffic"


def said(text, role="user"):
    return Message(role, (Part("text", text),))


def exchange(ref, arguments, output):
    call = Part("call", json.dumps(arguments), ref, "tool")
    return [Message("assistant", (call,)), Message("tool", (Part("result", output, ref),))]


def recalled(middle, turn, *, kept=(), live=None, digest="", tokens=500):
    history = [said("Fix the bug."), *middle, *kept, *turn]
    cut = Cut(1, 1 + len(middle), digest, (), "checkpoint")
    return by_names.choose(by_names.build_index(history, cut), history, cut, turn, live or {}, tokens)


READ = exchange("c1", {"path": "src/net/limits.py"}, SOURCE)


def test_a_symbol_brings_back_its_definition_and_not_a_later_use():
    use = exchange("c2", {"command": "grep"}, "main.py:7: limit = retry_budget(recent)")
    [(key, text)] = recalled([*READ, *use], [said("What does retry_budget return?")])
    assert key == "passage:2.0.0"
    assert SOURCE in text


def test_a_path_brings_back_what_reading_it_returned():
    [(_, text)] = recalled(READ, [said("Look at limits.py.")])
    assert SOURCE in text


def test_an_id_is_found_deep_in_a_long_output():
    log = "\n".join(f"order ORD-{n} was shipped to depot {n % 7}" for n in range(1000, 3000))
    [(_, text)] = recalled(exchange("c1", {}, log), [said("Where is ORD-2345?")])
    assert "ORD-2345 was shipped to depot 0" in text
    assert cost(text) < 300


def test_code_that_the_agent_wrote_comes_back_unescaped():
    written = exchange("c1", {"path": "limits.py", "content": SOURCE}, "Saved.")
    [(_, text)] = recalled(written, [said("Explain retry_budget")])
    assert SOURCE in text


def test_a_name_in_the_digest_is_no_substitute():
    assert recalled(READ, [said("retry_budget?")], digest="Names: retry_budget")


def test_nothing_comes_back_that_the_prompt_has():
    question = [said("What does retry_budget return?")]
    assert recalled(READ, question, kept=[said("retry_budget returns a tenth.", "assistant")]) == []
    assert recalled(READ, question, live=dict(recalled(READ, question))) == []
    assert recalled(READ, question, digest=SOURCE) == []
    assert recalled(READ, exchange("c9", {"path": "src/net/limits.py"}, SOURCE)) == []


def test_plain_words_and_reasoning_bring_back_nothing():
    thought = Message("assistant", (Part("reasoning", "The secret_plan is to guess."),))
    assert recalled([*READ, thought], [said("Return the traffic, and tell your secret_plan.")]) == []


def test_passages_are_few_and_within_the_budget():
    middle = [said(f"setting_{n} was chosen because of reason number {n}") for n in range(9)]
    turn = [said(" ".join(f"setting_{n}" for n in range(9)))]
    assert len(recalled(middle, turn)) == by_names.PER_TURN
    assert len(recalled(middle, turn, tokens=100)) == 1


def test_the_index_is_bounded_and_keeps_the_newest(monkeypatch):
    monkeypatch.setattr(by_names, "INDEX_NAMES", 10)
    history = [said(f"name_{n}") for n in range(100)]
    assert set(by_names.build_index(history, Cut(0, 100, "", (), ""))) == {
        f"name_{n}" for n in range(90, 100)
    }
