from planners.compaction.stubs import stale_parts
from providers.content import Part
from tests.planners.compaction.histories import (
    CHECKPOINT,
    call,
    code,
    exchange,
    image,
    message,
    planning,
    result,
    user,
)

TASKS = [f"Move handler {n} to the new router" for n in range(8)]


def stubbed(history, start=0, end=None):
    stubs = stale_parts(history, start, len(history) if end is None else end, CHECKPOINT)
    assert all(stub.text.startswith("[prefixd: ") and CHECKPOINT in stub.text for stub in stubs)
    return {(stub.index, stub.part): stub.text for stub in stubs}


def test_images_go_but_not_their_captions_nor_those_outside_the_range():
    shot = message("user", Part("text", code("caption")), image())
    in_result = message("tool", result("a", "Taken."), image("a"))
    assert stubbed([shot, shot, in_result, shot], 1, 3).keys() == {(1, 1), (2, 1)}


def test_a_repeated_result_points_to_the_first_which_stays():
    history = exchange("first", code("a")) + exchange("other", code("b")) + exchange("again", code("a")) * 2
    stubs = stubbed(history)
    assert stubs.keys() == {(5, 0), (7, 0)}
    assert all("call first " in text for text in stubs.values())


def test_a_result_is_whole_once_its_original_has_left_the_prompt():
    assert not stubbed(exchange("first", code("a")) + exchange("again", code("a")), start=2)


def test_a_result_that_differs_by_one_character_is_whole():
    assert not stubbed(exchange("a", code("a") + "1") + exchange("b", code("a") + "2"))


def test_short_results_and_the_words_of_the_user_are_never_repeats():
    assert not stubbed(exchange("a", "ok") * 3 + [user(code("a"))] * 2)


def test_a_stub_is_shorter_than_its_result_whatever_the_call_id():
    (text,) = stubbed(exchange("x" * 2000, "y" * 300) * 2).values()
    assert len(text) < 300


def test_a_replaced_task_list_goes_with_its_echo():
    history = planning("old", *TASKS) + planning("new", *TASKS[1:])
    assert stubbed(history).keys() == {(0, 0), (1, 0)}


def test_a_task_list_in_the_tail_replaces_older_ones():
    assert stubbed(planning("old", *TASKS) + planning("new", "Ship"), end=2).keys() == {(0, 0), (1, 0)}


def test_an_amendment_does_not_replace_a_task_list():
    assert not stubbed(planning("old", *TASKS) + planning("more", "Ship", merge=True))


def test_a_later_call_with_the_id_of_a_task_list_keeps_its_result():
    history = planning("same", *TASKS) + exchange("same", code("a")) + planning("new", "Ship")
    assert stubbed(history).keys() == {(0, 0), (1, 0)}


def test_other_tools_with_statuses_are_not_task_lists():
    rows = [{"title": task, "status": "open"} for task in TASKS]
    for name in ("create_tickets", "add_plants", "book_plane"):
        assert not stubbed([message("assistant", call(ref, name, rows=rows)) for ref in "ab"])
