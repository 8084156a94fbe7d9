import pytest

from planners.compaction.tasks import Task, render_tasks, task_list
from providers.content import Part
from tests.planners.compaction.histories import call


@pytest.mark.parametrize(
    ("name", "field", "wording"),
    [
        ("TodoWrite", "todos", "content"),
        ("todowrite", "todos", "content"),
        ("update_plan", "plan", "step"),
        ("updatePlan", "plan", "step"),
        ("task_tracker", "task_list", "title"),
    ],
)
def test_the_lists_of_common_agents_are_read(name, field, wording):
    listing = call("a", name, note="Next", **{field: [{wording: "Ship", "status": "pending"}]})
    assert task_list(listing) == [Task("Ship", "pending", "medium")]


@pytest.mark.parametrize("arguments", ["", "{", "[]", '{"todos": [1]}', '{"todos": [{}]}', "[" * 50_000])
def test_damaged_arguments_are_no_list(arguments):
    assert task_list(Part("call", arguments, "a", "TodoWrite")) == []


def test_finished_tasks_go_first_and_then_the_lowest_priority():
    tasks = [
        Task("Done", "completed", "high"),
        Task("Minor", "pending", "low"),
        Task("Major", "pending", "high"),
        Task("Current", "in_progress", "low"),
    ]
    assert render_tasks(tasks, 45).splitlines() == [
        "- [pending] Major",
        "- [in_progress] Current",
        "(2 more left out)",
    ]
    assert render_tasks(tasks, 65).splitlines()[0] == "- [pending] Minor"
    assert "left out" not in render_tasks(tasks, 1000)


def test_one_long_task_does_not_crowd_out_the_list():
    tasks = [Task("Explain " * 500, "in_progress", "high"), Task("Ship", "pending", "low")]
    assert "- [pending] Ship" in render_tasks(tasks, 500)
