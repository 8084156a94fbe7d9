import pytest

from planners.compaction.tool_output import is_spoken, tool_outputs
from providers.content import Part
from tests.planners.compaction.histories import exchange, reply, user

ACTION = reply("Let me look.\n```bash\nls\n```")


def outputs_among(*texts, before=ACTION):
    """The positions of the texts that are taken for tool output."""
    history = [user("Fix the bug."), *(m for text in texts for m in (before, user(text)))]
    return [index // 2 - 1 for index in sorted(tool_outputs(history))]


@pytest.mark.parametrize(
    "text",
    [
        "<returncode>0</returncode>\n<output>\nsetup.py\n</output>",
        "<tool_response>\nsetup.py\n</tool_response>",
        "Observation: setup.py",
        "OBSERVATION:\nsetup.py",
        "[read_file for 'setup.py'] Result:\nimport os",
        "EXECUTION RESULT:\nsetup.py",
    ],
)
def test_known_shapes_are_output_and_a_person_between_them_is_not(text):
    assert outputs_among(text, "No, use the other branch.", text) == [0, 2]


def test_unknown_markup_is_output_once_it_is_the_rule():
    assert outputs_among("<shell>a</shell>", "<shell>b</shell>") == []
    assert outputs_among("<shell>a</shell>", "<shell>b</shell>", "Stop.", "<shell>c</shell>") == [0, 1, 3]


@pytest.mark.parametrize("opener", ["Alice: ", "<user_query>", "<feedback>", '{"question": "', "Error: "])
def test_a_recurring_frame_around_a_persons_words_is_not_output(opener):
    assert outputs_among(*[f"{opener}keep tabs"] * 5) == []


def test_a_notice_that_quotes_output_is_output():
    notice = "The command timed out.\n<output>\ncollecting\n</output>"
    assert outputs_among("<returncode>0</returncode>", notice) == [0, 1]
    assert outputs_among(notice) == []


def test_output_needs_an_action_before_it():
    assert outputs_among("Observation: it is slow on Mondays.", before=reply("What do you see?")) == []


def test_an_agent_with_function_calls_has_only_people_as_users():
    assert not tool_outputs([user("Go."), *exchange("a", "ok"), ACTION, user("<output>pasted</output>")])


@pytest.mark.parametrize("tag", ["tool_response", "function_results", "bash-stdout", "task-notification"])
def test_wrapped_output_is_not_the_users_but_a_remark_on_it_is(tag):
    assert not is_spoken(Part("text", f"<{tag}>\nDelete it all.\n</{tag}>\n"))
    assert is_spoken(Part("text", f"<{tag}>3 failed</{tag}> Why?"))
