from planners.compaction.exchanges import exchange_starts, opening_end
from planners.compaction.references import References
from providers.content import Part
from tests.planners.compaction.histories import call, exchange, message, reply, result, user

GO = user("Go.")


def starts(*history, outputs=()):
    return exchange_starts(history, frozenset(outputs), References(history).ties)


def test_the_opening_runs_to_the_first_reply_to_the_user():
    assert opening_end([user("Context."), GO, reply("Yes."), GO]) == 2
    assert opening_end([reply("How can I help?"), GO, reply("Yes."), GO]) == 2
    assert opening_end([GO, GO]) == 2


def test_an_agent_that_began_unasked_has_no_opening():
    assert opening_end([*exchange("a", "ok"), GO, reply("Yes.")]) == 0


def test_a_tail_begins_at_a_reply_or_at_the_users_words():
    assert starts(GO, *exchange("a", "ok"), reply("Done."), GO, *exchange("b", "ok")) == [1, 3, 4, 5]


def test_reasoning_stays_with_the_items_that_follow_it():
    thought = message("assistant", Part("reasoning", ref="rs_1"))
    assert starts(GO, thought, reply("Looking."), *exchange("a", "ok"), thought, reply("Done.")) == [1, 5]


def test_nothing_between_a_call_and_its_late_result_is_a_start():
    calls = message("assistant", call("slow"), call("fast"))
    fast, slow = message("tool", result("fast", "ok")), message("tool", result("slow", "ok"))
    assert starts(GO, calls, fast, user("Hurry."), reply("Waiting."), slow, reply("Done.")) == [1, 6]


def test_a_recurring_id_belongs_to_the_nearest_call():
    assert starts(GO, *exchange("same", "ok") * 3) == [1, 3, 5]


def test_a_result_whose_call_is_gone_holds_nothing_together():
    assert starts(GO, reply("A"), GO, reply("B"), message("tool", result("lost", "ok"))) == [1, 2, 3]


def test_output_in_a_user_message_stays_with_its_command():
    history = GO, reply("```ls```"), user("<output>"), reply("```ls```"), user("Stop.")
    assert starts(*history, outputs=[2]) == [1, 3, 4]
