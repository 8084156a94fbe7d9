"""What prefixd inserted stays in the model's sight after the provider's own compaction."""

import re

import pytest

from tests.e2e.planning.applications import RULES, Application, paragraphs
from tests.support import Conversation, assert_extends, filler
from tests.support.plans import edits

pytestmark = pytest.mark.parametrize("dialect", ["responses", "messages"])

SESSION = {"x-prefixd-session": "order-1042"}
MODELS = {"responses": "gpt-5.6", "messages": "claude-sonnet-4-6"}


def summarise(talk):
    """The provider compacted while it wrote its last reply."""
    if talk.dialect == "messages":
        talk.history[-1]["content"].insert(0, {"type": "compaction", "content": "So far, so good."})
    else:
        talk.history.insert(-1, {"type": "compaction", "encrypted_content": "So far, so good."})


def seen(request):
    """What the model reads from the newest summary on."""
    start = max(at for at, block in enumerate(request.blocks) if block.kind == "compaction")
    return "\n".join(block.text for block in request.blocks[start:])


def state(talk, *stated):
    return talk.say("Go on", prefixd={"records": list(stated)})


def started(proxy, dialect, **options):
    return Conversation(dialect, proxy, model=MODELS[dialect], headers=SESSION, **options)


def test_live_records_are_restated_once_after_each_summary(start_proxy, provider, dialect):
    talk = started(start_proxy(max_tokens=4000), dialect, system="Be brief.")
    state(talk, {"key": "can", "body": {"add": "x"}}, {"key": "cart", "body": "empty"})
    state(talk, {"key": "coupon", "body": "TEN"}, {"key": "customer", "body": "Ada"})
    state(talk, {"key": "coupon", "tombstone": True})
    summarise(talk)
    state(talk, {"key": "can", "body": {"add": "y"}}, {"key": "cart", "body": "full"})

    def values(text):
        return sorted(re.findall(r'"[xy]"|empty|full|TEN|Ada', text))

    for step in (lambda _: None, summarise):
        step(talk)
        talk.say("More")
        text = seen(provider.last)
        assert values(text) == ['"x"', '"y"', "Ada", "full"] and text.index('"x"') < text.index('"y"')
        assert text.count("Only notes headed") == (dialect == "messages")
        talk.say("More")
        assert_extends(*provider.received[-2:])
    assert any("compaction" in edits(talk.say(filler(f"Long{n}", 700))) for n in range(12))
    assert values(seen(provider.last)) == ['"x"', '"y"', "Ada", "full"]


def test_moved_values_and_added_lines_are_restated(start_proxy, provider, dialect):
    talk = started(start_proxy(), dialect)
    for day, added in ((11, ""), (12, ""), (12, "\nAnswer in Dutch.")):
        talk.system = f"Today is 2026-03-{day}.\n{filler('rules', 2000)}{added}"
        response = talk.say("Hi")
    assert {"placeholders", "system_pinned"} <= set(edits(response))
    summarise(talk)
    paused = talk.fork()
    talk.say("Well?")
    assert "2026-03-12" in seen(provider.last) and "Answer in Dutch." in seen(provider.last)
    if dialect == "messages":  # the provider paused after its block, which nothing may follow
        paused.history[-1]["content"].pop()
        paused.send()
        assert talk.system in provider.last.text


def test_text_that_was_moved_beside_a_turn_follows_the_summary(start_proxy, provider, dialect):
    talk = Application(start_proxy, (dialect, MODELS[dialect], {}), rearrange=True).talk()
    for turn in range(5):
        passages = f"Context:\n{paragraphs(f'passage{turn}', 6)}"
        talk.system = f"{passages}\n\n{RULES}"
        response = talk.say(paragraphs(f"question{turn}", 4))
    assert "rearranged" in edits(response)
    summarise(talk)
    talk.say("Well?")
    assert seen(provider.last).count(passages) == 1
    talk.say("And?")
    assert_extends(*provider.received[-2:])


def test_an_appended_tool_is_listed_unless_the_summary_carries_it(start_proxy, provider, dialect):
    model = {"responses": "gpt-5.6", "messages": "claude-sonnet-5-5"}[dialect]
    talk = Conversation(dialect, start_proxy(), model=model, headers=SESSION, tools=["read"], system=RULES)
    talk.say("Hi")
    talk.tools.append("find")
    assert "tools_appended" in edits(talk.say("Next"))
    summarise(talk)
    talk.say("Well?")
    assert len(provider.last.body["tools"]) == {"responses": 2, "messages": 1}[dialect]
