"""By default, text that requests share is split off and marked, with its words and order unchanged."""

import pytest

from tests.e2e.planning.applications import (
    MARKERS,
    NEEDING_MARKS,
    RULES,
    Application,
    instructions_of,
    paragraphs,
    share_read,
    text_of,
)
from tests.support import assert_extends
from tests.support.plans import conversation, edits, report, reset


@pytest.fixture(params=NEEDING_MARKS)
def app(request, start_proxy):
    return Application(start_proxy, NEEDING_MARKS[request.param])


@pytest.mark.parametrize("closing", ["\n</document>\n", "\n\n"], ids=["tagged", "bare"])
def test_questions_about_documents(app, provider, closing):
    for document in range(3):
        for question in range(3):
            asked = f"{paragraphs(f'document{document}', 24)}{closing}What about part {question}?"
            app.talk("Answer from the document.").say(asked)
            assert text_of(provider.last, "user") == asked
            if question >= (1 if document else 2):
                assert share_read(provider.last) > 0.95


def test_documents_that_never_come_again_stop_being_written(start_proxy, provider):
    app = Application(start_proxy, MARKERS)
    for document in (0, *range(12)):
        app.talk("Answer.").say(
            f"{paragraphs(f'document{document}', 24)}\n\nQuestion {len(provider.received)}?"
        )
    assert not provider.last.usage.written


def test_a_batch_stops_being_written_though_the_tenants_chats_go_on(start_proxy, provider):
    app = Application(start_proxy, MARKERS)
    for name in ("Ada", "Grace", "Edsger", "Barbara", "Alan", "Radia", "Ken"):
        talk = app.talk(f"For {name}.\n{paragraphs('chat', 14)}")
        talk.say("Hi")
        talk.say("More")
        app.talk(f"Item of {name}.\n{RULES}").say("Go")
    assert (share_read(provider.received[-2]) > 0.9, provider.last.usage.written) == (True, 0)


def test_requests_that_pick_the_same_worked_examples_are_no_conversation(start_proxy):
    app, ids = Application(start_proxy, MARKERS), set()
    for picked in ("abc", "dce"):
        talk = app.talk("Label it.", stream=True)
        talk.history = [
            {"role": role, "content": paragraphs(role + label, 1)}
            for label in picked
            for role in ("user", "assistant")
        ]
        ids.add(conversation(talk.say(f"Item {picked}")))
    assert len(ids) == 2


def test_an_attachment_is_shared_between_questions(start_proxy, provider):
    app = Application(start_proxy, MARKERS)
    source = {"type": "text", "media_type": "text/plain", "data": RULES}
    for question in range(3):
        app.talk().say(
            [{"type": "document", "source": source}, {"type": "text", "text": f"Part {question}?"}]
        )
    assert share_read(provider.last) > 0.9
    document, question = provider.last.body["messages"][0]["content"]
    assert (document["source"], question["text"]) == (source, "Part 2?")


def test_instructions_that_end_in_other_passages(app, provider):
    for number in range(3):
        system = f"{RULES}\nContext: {paragraphs(f'passage{number}', 3)}"
        response = app.talk(system).say("Hi")
        assert instructions_of(provider.last) == system
    assert share_read(provider.last) > 0.8
    assert "split" in edits(response)


def test_the_index_is_shared_by_replicas_and_holds_no_text(start_proxy, provider, redis_server):
    for number in range(3):
        app = Application(start_proxy, MARKERS, store=redis_server.url)
        report(app.proxy, app.talk(f"{RULES}\n{paragraphs(f'passage{number}', 3)}").say("Hi"))
    assert share_read(provider.last) > 0.8
    redis_server.command("CONFIG", "SET", "rdbcompression", "no")
    dumps = {key: redis_server.command("DUMP", key) for key in redis_server.command("KEYS", "*:shared:*")}
    redis_server.command("CONFIG", "SET", "rdbcompression", "yes")
    assert dumps
    assert not any(b"amber" in dump or redis_server.command("TTL", key) < 0 for key, dump in dumps.items())


def test_tenants_share_nothing(start_proxy):
    app = Application(start_proxy, MARKERS)
    for number in range(3):
        talk = app.talk(f"{RULES}\n{paragraphs(f'passage{number}', 3)}", key=f"sk-{number}")
        assert "split" not in edits(talk.say("Hi"))


def test_a_split_is_repeated_under_bound_thinking_and_after_a_restart(start_proxy, provider):
    provider.thinking = True
    app = Application(start_proxy, ("messages", "claude-sonnet-5-5", {}))
    for question in range(2):
        talk = app.talk(f"{RULES}\nFor {question}", thinking={"type": "adaptive"})
        talk.say("Hi")
    for question in range(2):
        talk.history = []
        opening = talk.say(f"{paragraphs('document', 24)}\n\nPart {question}?")
    report(app.proxy, opening)
    assert (len(provider.last.body["system"]), len(provider.last.body["messages"][0]["content"])) == (2, 2)
    for _ in range(2):
        report(talk.proxy, talk.say("More"))
        assert_extends(*provider.received[-2:])
        talk.proxy = start_proxy()
    assert not provider.refusals


def test_a_value_in_a_passage_that_changes_anyway_is_left_alone(start_proxy, provider):
    talk = Application(start_proxy, MARKERS).talk()
    for turn in range(4):
        talk.system = f"{RULES}\n\n{paragraphs(f'passage{turn}', 2)}\nAt 0x7f3a9c1{turn}e0 it failed."
        talk.say(f"Question {turn}")
        assert instructions_of(provider.last) == talk.system


def test_a_clock_above_shared_rules_moves_though_the_passages_change(start_proxy, provider):
    app = Application(start_proxy, MARKERS)
    for number in range(4):
        app.talk(f"Now: 10:0{number}\n{RULES}\n\n{paragraphs(f'passage{number}', 2)}").say(f"Hi {number}")
    assert share_read(provider.last) > 0.8
    assert "10:03" in provider.last.text


def test_requests_that_share_their_rules_share_a_routing_key(start_proxy, provider):
    app = Application(start_proxy, ("chat", "gpt-5.4", {}))
    for number in range(3):
        app.talk(system := f"{RULES}\n{paragraphs(f'passage{number}', 3)}").say("Hi")
        assert provider.last.body["messages"][0]["content"] == system
    assert len({request.body["prompt_cache_key"] for request in provider.received[1:]}) == 1


def test_a_note_that_floats_at_a_fixed_depth(app, provider):
    talk, ids = app.talk(RULES), set()
    for turn in range(12):
        talk.history.append({"role": "user", "content": paragraphs(f"turn{turn}", 2)})
        noted = talk.fork()
        noted.history.insert(max(0, len(talk.history) - 5), {"role": "user", "content": "Keep it short."})
        ids.add(conversation(noted.send()))
        talk.history.append(noted.history[-1])
    assert len(ids) == 1
    assert provider.last.usage.input - provider.last.usage.read < 1200


@pytest.mark.parametrize("setup", ["anthropic", "openrouter"])
def test_a_note_floats_in_a_client_that_edits_the_replies(start_proxy, provider, setup):
    talk, ids = Application(start_proxy, NEEDING_MARKS[setup]).talk(RULES), set()
    history = [
        {"role": role, "content": paragraphs(f"{role}{turn}", 2)}
        for turn in range(12)
        for role in ("user", "assistant")
    ]
    for end in range(13, 24, 2):
        talk.history = [
            *history[: end - 5],
            {"role": "user", "content": "Keep it short."},
            *history[end - 5 : end],
        ]
        ids.add(conversation(talk.send()))
    assert len(ids) == 1
    assert share_read(provider.last) > 0.7


def test_passages_that_only_the_newest_message_holds_are_not_written(app, provider):
    talk = app.talk(RULES)
    for turn in range(5):
        response = talk.say(f"{paragraphs(f'passage{turn}', 8)}\n\nQuestion {turn}")
        talk.history[-2]["content"] = f"Question {turn}"
    assert provider.last.usage.written < 100
    assert provider.last.usage.read > provider.last.usage.input - 1000
    assert reset(response) == "message_prefix_changed"


@pytest.mark.parametrize("kept", [3, 5])
@pytest.mark.parametrize("stream", [False, True])
def test_a_sliding_window_is_one_conversation_with_one_budget(start_proxy, dialect, kept, stream):
    app = Application(start_proxy, (dialect, None, {}), conversation_tokens=5000)
    talk, responses = app.talk(stream=stream), []
    for turn in range(20):
        talk.history = talk.history[-kept + 1 :]
        responses.append(talk.say(paragraphs(f"turn{turn}", 2), expect=None))
        if responses[-1].status_code != 200:
            break
    assert responses[-1].status_code == 429
    assert len(set(map(conversation, responses[:-1]))) == 1


def test_a_window_that_is_recognised_inherits_no_text(start_proxy, provider):
    talk = Application(start_proxy, MARKERS).talk(RULES)
    for turn in range(5):
        talk.history = talk.history[-4:]
        talk.say(paragraphs(f"turn{turn}", 2), prefixd={"records": [{"key": "k", "body": f"secret {turn}"}]})
        assert provider.last.text.count("secret") == 1


@pytest.mark.parametrize("setup", ["anthropic", "gpt-5.6-chat"])
def test_passages_in_a_record_replace_each_other(start_proxy, provider, setup):
    talk = Application(start_proxy, NEEDING_MARKS[setup]).talk(RULES, headers={"x-prefixd-session": "s"})
    for turn in range(6):
        record = {"key": "context", "body": paragraphs(f"passage{turn}", 8), "authority": "retrieved"}
        response = talk.say(f"Question {turn}", prefixd={"records": [record]})
    assert [f"Passage{turn}" in provider.last.text for turn in range(6)] == [False] * 5 + [True]
    assert provider.last.usage.input - provider.last.usage.read < 1000
    told = report(talk.proxy, response)
    assert told["reset"] == "none"
    assert told["cost"] < told["direct_cost"] * 1.3


def test_going_direct_is_priced_with_the_records_in_the_prompt(start_proxy):
    through, direct = (
        Application(start_proxy, MARKERS, tenant=mode, mode=mode).talk(
            "Be brief.", headers={"x-prefixd-session": "s"}
        )
        for mode in ("plan", "observe")
    )
    for turn in range(3):
        passages = direct.system = paragraphs(f"passage{turn}", 30)
        record = {"key": "context", "body": passages, "authority": "retrieved"}
        said = report(through.proxy, through.say("And?", prefixd={"records": [record]}))["direct_cost"]
        assert said == pytest.approx(report(direct.proxy, direct.say("And?"))["cost"], rel=0.1)
