import pytest

from tests.support import Conversation, assert_extends, filler
from tests.support.plans import edits, report

SYSTEM = filler("rules", 3000)
MARKER, LONG = {"type": "ephemeral"}, {"type": "ephemeral", "ttl": "1h"}
NEEDING_MARKS = [
    pytest.param("messages", "claude-sonnet-4-6", {}, id="anthropic"),
    pytest.param("chat", "anthropic/claude-sonnet-4.6", {"upstream_kind": "openrouter"}, id="openrouter"),
    pytest.param("chat", "gpt-5.6", {}, id="openai-chat"),
]


def text(words, marker=None):
    return {"type": "text", "text": words} | ({"cache_control": marker} if marker else {})


@pytest.mark.parametrize(("dialect", "model", "settings"), NEEDING_MARKS)
def test_a_plain_client_reads_each_turn_and_shares_its_instructions(
    start_proxy, provider, dialect, model, settings
):
    proxy = start_proxy(**settings)
    talk = Conversation(dialect, proxy, model=model, system=SYSTEM, tools=["read"])
    for turn in range(3):
        talk.say(filler(f"turn{turn}", 300))
    assert provider.last.usage.read == provider.received[-2].tokens
    Conversation(dialect, proxy, model=model, system=SYSTEM, tools=["read"]).say("Another customer")
    assert provider.last.usage.read > 3000


def test_a_prompt_below_the_minimum_is_left_alone(start_proxy, provider):
    assert not edits(Conversation("messages", start_proxy(), system="Be brief.").say("Hi"))


@pytest.mark.parametrize("count", [3, 4])
def test_ours_never_make_a_fifth(start_proxy, provider, count):
    talk = Conversation("messages", start_proxy(), system=SYSTEM)
    talk.say([text(filler(f"part{n}", 200), MARKER) for n in range(count)])
    for turn in range(3):
        talk.say(f"Question {turn}")
    assert len(provider.last.markers) == 4
    assert not provider.refusals


def test_ours_never_put_a_short_lifetime_before_a_long_one(start_proxy, provider):
    talk = Conversation("messages", start_proxy(), system=SYSTEM)
    talk.say([text("Hi", LONG)])
    for turn in range(3):
        talk.say(f"Question {turn}")
    assert [marker.get("ttl") for marker in provider.last.markers.values()] == ["1h", "1h", None]


def test_a_turn_longer_than_the_look_back_keeps_a_marker_at_the_previous_end(start_proxy, provider):
    talk = Conversation("messages", start_proxy(), system=SYSTEM)
    talk.say(filler("opening", 2000))
    talk.say([text(f"block {n}") for n in range(30)])
    assert provider.last.usage.read == provider.received[0].tokens


def test_a_client_that_rewrites_its_tail_reads_all_before_it(start_proxy, provider):
    talk = Conversation("messages", start_proxy(), system=SYSTEM, tools=["read"])
    provider.call("read")
    talk.say("Start")
    talk.answer_tools("contents")
    for turn in range(5):
        question = filler(f"turn{turn}", 1000)
        talk.say(f"{question} [reminder]")
        talk.history[-2]["content"] = question
    assert provider.last.usage.input - provider.last.usage.read < 2500


@pytest.mark.parametrize(("dialect", "model"), [("messages", "claude-sonnet-4-6"), ("responses", "gpt-5.6")])
def test_tails_that_are_never_read_stop_being_written_until_they_are(start_proxy, provider, dialect, model):
    proxy = start_proxy()

    def ask(number):
        talk = Conversation(dialect, proxy, model=model, system=SYSTEM)
        talk.say(filler(f"document{number}", 1000))
        return talk

    for number in range(8):
        ask(number)
    assert provider.received[0].usage.plain == 0
    assert (provider.last.usage.written, provider.last.usage.read > 3000) == (0, True)
    for number in range(8, 14):
        ask(number).say("And a follow-up")
    ask(14)
    assert provider.last.usage.written > 900


def test_instructions_move_to_where_they_are_cached(start_proxy, provider):
    talk = Conversation("responses", start_proxy(), model="gpt-6.2", system=SYSTEM)
    talk.say("Hi")
    response = talk.say("More")
    assert "instructions" not in provider.last.body
    assert provider.last.body["input"][0]["role"] == "developer"
    assert provider.last.usage.read == provider.received[0].tokens
    assert_extends(*provider.received)
    assert "instructions_moved" in edits(response)


def test_instructions_stay_for_callers_that_chain_responses(start_proxy, provider):
    proxy = start_proxy()
    chained = Conversation("responses", proxy, model="gpt-6.2", system=SYSTEM, store=True)
    report(proxy, chained.say("Next", previous_response_id="resp_1"))
    Conversation("responses", proxy, model="gpt-6.2", system=SYSTEM, store=True).say("A new chain")
    assert provider.last.body["instructions"] == SYSTEM


def test_the_attribution_block_stays_first_separate_and_untouched(start_proxy, provider):
    talk = Conversation("messages", start_proxy())
    for turn in range(3):
        attribution = text(f"x-anthropic-billing-header: cc_version=2.1; cch={turn}a9f3;")
        talk.system = [attribution, text(f"It is 10:0{turn}.\n{SYSTEM}")]
        talk.say("Go on")
        assert provider.last.body["system"][0] == attribution


def test_a_marker_on_the_attribution_block_counts(start_proxy, provider):
    system = [text("x-anthropic-billing-header: cch=1a9f3;", MARKER), text(SYSTEM)]
    talk = Conversation("messages", start_proxy(), system=system)
    talk.say([text(filler(f"part{n}", 200), MARKER) for n in range(3)])
    assert not provider.refusals


def test_a_legacy_function_result_stays_a_string(start_proxy, provider):
    model = "anthropic/claude-sonnet-4.6"
    talk = Conversation("chat", start_proxy(upstream_kind="openrouter"), model=model, system=SYSTEM)
    talk.history = [
        {"role": "user", "content": "Start"},
        {"role": "assistant", "content": None, "function_call": {"name": "read", "arguments": "{}"}},
        {"role": "function", "name": "read", "content": "contents"},
    ]
    talk.send()
    assert provider.last.body["messages"][-1]["content"] == "contents"


def test_a_question_that_is_asked_several_times_is_no_one_shot(start_proxy, provider):
    proxy = start_proxy()
    for number in range(7):
        for _ in range(2):
            Conversation("chat", proxy, model="gpt-5.6", system=SYSTEM).say(filler(f"question{number}", 500))
    assert provider.last.usage.read == provider.last.tokens


@pytest.mark.parametrize(("dialect", "model"), [("messages", "claude-sonnet-4-6"), ("responses", "gpt-6.2")])
def test_worked_examples_are_shared_between_one_shot_calls(start_proxy, provider, dialect, model):
    proxy = start_proxy()
    for number in range(7):
        talk = Conversation(dialect, proxy, model=model, system="Classify.")
        talk.history = [{"role": "user", "content": SYSTEM}, {"role": "assistant", "content": "rules"}]
        talk.say(f"Document {number}")
    assert (provider.last.usage.read > 3000, provider.last.usage.written) == (True, 0)


def test_a_closing_instruction_that_is_not_kept_does_not_hide_the_question(start_proxy, provider):
    talk = Conversation("messages", start_proxy(), system=SYSTEM)
    for turn in range(2):
        question = {"role": "user", "content": filler(f"turn{turn}", 1000)}
        talk.history += [question, {"role": "system", "content": "Answer in French."}]
        talk.send()
        del talk.history[-2]
    assert provider.last.usage.read > provider.received[0].tokens - 10


def test_instructions_move_when_a_conversation_changes_to_a_model_that_needs_it(start_proxy, provider):
    talk = Conversation("responses", start_proxy(), model="gpt-5.6", system=SYSTEM)
    talk.say("Hi")
    talk.model = "gpt-6.2"
    for _ in range(2):
        talk.say("More")
    assert provider.last.usage.read > 3000
