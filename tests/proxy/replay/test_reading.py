"""The three input formats, and what is said about a bad line."""

import gzip
import json

import pytest
import zstandard

from proxy.cli import main
from proxy.replay.lines import BadInput, read_lines
from tests.proxy.replay.samples import CLAUDE, GPT, bodies, calls_in, conversation, encoded, history
from tests.support import Conversation

HELLO = [{"role": "user", "content": "Hello"}]


def test_a_conversation_makes_a_call_for_each_reply_which_a_strict_provider_takes(dialect, provider):
    calls = calls_in(
        conversation(times=[0, 4, 9]), dialect=dialect, model=Conversation(dialect, provider).model
    )

    assert [call.time for call in calls] == [0, 4, 9]
    assert [call.said.ids for call in calls] == [("call_a_0",), ("call_a_1",), ()]
    assert calls[-1].said.text == "All read."
    assert [call.body().count(b"file") for call in calls] == [0, 1, 2]
    for call in calls:
        Conversation(dialect, provider).send(**json.loads(call.body()))


def test_the_client_of_a_conversation_marks_its_own_prefix_unless_told_otherwise():
    marked, bare = calls_in(conversation())[-1], calls_in(conversation(), markers=False)[-1]
    assert (marked.prompt.system.marked, marked.prompt.messages.marked) == ([0], [4])
    assert b"cache_control" not in bare.body()


def test_images_are_restated_and_not_counted_as_text(dialect):
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 400_000}}
    messages = [{"role": "user", "content": [picture]}, {"role": "assistant", "content": "A cat."}]
    (call,) = calls_in({"model": GPT, "messages": messages}, dialect=dialect)
    assert [part.kind for part in call.prompt.dialect.parts(call.prompt.messages[0].raw)] == ["image"]


def test_a_greeting_is_no_call_and_replies_in_a_row_are_one():
    said = [{"role": "assistant", "content": text} for text in ("Welcome.", "One.", "Two.", "Three.")]
    messages = [said[0], *HELLO, said[1], said[2], *HELLO, said[3]]
    calls = calls_in({"model": GPT, "messages": messages, "times": [0, 5, 6, 25]})
    assert [(call.time, call.said.text) for call in calls] == [(0, "One.Two."), (20, "Three.")]


def test_conversations_follow_one_another():
    calls = calls_in(conversation(1, times=[0, 100]), conversation(1, name="b", times=None), gap=7)
    assert [(call.label, call.time) for call in calls] == [("a", 0), ("a", 100), ("b", 107), ("b", 114)]


def test_a_conversation_may_list_its_requests():
    calls = calls_in({"id": "listed", "requests": bodies(), "times": [0, 1, 2]}, model=CLAUDE)
    assert [len(call.prompt.messages) for call in calls] == [1, 3, 5]
    assert {(call.prompt.dialect.name, call.model) for call in calls} == {("messages", CLAUDE)}


def test_the_answer_to_a_body_is_found_in_the_request_that_continues_it():
    first, second = bodies(1, "a"), bodies(1, "b")
    calls = calls_in(first[0], second[0], first[1], second[1])
    assert [call.said and call.said.ids for call in calls] == [("call_a_0",), ("call_b_0",), None, None]
    assert [json.loads(call.body()) for call in calls] == [first[0], second[0], first[1], second[1]]


def test_repeated_history_is_held_once():
    calls = calls_in(*bodies())
    assert calls[1].prompt.messages[2].raw is calls[2].prompt.messages[2].raw


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ({"model": GPT, "messages": HELLO}, "chat"),
        ({"model": GPT, "input": "Hello"}, "responses"),
        ({"model": CLAUDE, "messages": HELLO}, "messages"),
        ({"model": CLAUDE, "messages": history(1)[:-1]}, "chat"),
        ({"model": "local", "system": "Be brief.", "messages": HELLO}, "messages"),
        ({"custom_id": "1", "url": "/v1/responses", "body": {"model": GPT, "input": "Hello"}}, "responses"),
        ({"custom_id": "1", "params": {"model": CLAUDE, "messages": HELLO}}, "messages"),
        ({"dialect": "chat", "body": {"model": CLAUDE, "messages": HELLO}}, "chat"),
    ],
)
def test_the_dialect_of_a_body(body, expected):
    assert [call.prompt.dialect.name for call in calls_in(body)] == [expected]


def test_a_logged_request_with_an_id_is_one_call():
    assert len(calls_in(bodies()[-1] | {"id": "req_1"})) == 1


def test_a_request_is_not_read_as_a_dialect_that_it_cannot_be():
    with pytest.raises(BadInput, match="line 1: a `chat` request"):
        calls_in(bodies()[0], dialect="messages")


def test_numbers_as_a_data_frame_writes_them():
    lines = [{"time": time, "output_tokens": 30.0, "body": bodies()[0]} for time in ("100.5", 102)]
    assert [(call.time, call.output_tokens) for call in calls_in(*lines)] == [(0, 30), (1.5, 30)]


def test_calls_are_put_in_the_order_of_their_times():
    times = ["2026-01-01T01:00:30+01:00", 1767225600, "2026-01-01T00:00:10"]
    calls = calls_in(*({"time": time, "body": {"model": GPT, "messages": HELLO}} for time in times))
    assert [(call.place.number, call.time) for call in calls] == [(2, 0), (3, 10), (1, 30)]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (b'{"model": "m", "messages": [', "not JSON at column 29"),
        (conversation(system="Be brief."), "as for Chat Completions"),
        (conversation(times=[0, 1, float("inf")]), r"times\[2\]"),
        ({"kind": "opnai", "body": bodies()[0]}, "`kind` must be one of"),
        (b"[1, 2]", "one JSON object on each line"),
        ("{}".encode("utf-16"), "not UTF-8"),
        (b"[" * 100_000, "nested too deeply"),
        ({"body": {"prompt": "Hello"}}, "no `messages`, `input` or `contents`"),
        ({"messages": HELLO}, "--model"),
        ({"model": GPT, "messages": "Hello"}, "not a request of the `chat` dialect"),
        ({"body": "{}"}, "`body` must be a JSON object"),
        ({"time": "noon", "body": bodies()[0]}, "`time`"),
        ({"time": 1767225600000, "body": bodies()[0]}, "divide it by 1000"),
        (conversation(times=[0, 1]), "2 entries for 3 calls"),
        (conversation(times=[0, 9, 3]), "goes backwards"),
        (conversation(messages=HELLO, times=[]), "holds no call"),
        (conversation(messages=[{"role": "robot"}], times=[]), r"messages\[0\].role"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_line_is_named(line, words):
    with pytest.raises(BadInput, match=f"^line 2: .*{words}"):
        calls_in(bodies()[0], line)


@pytest.mark.parametrize("pack", [bytes, gzip.compress, zstandard.compress])
def test_lines_as_editors_save_them(tmp_path, pack):
    text = '{"model": "m", "messages": [{"role": "user", "content": "a\u2028b \\ud835"}]}'
    (tmp_path / "any-name").write_bytes(pack(f"\ufeff{text}\r\n\r\n{text}".encode()))
    lines = list(read_lines(str(tmp_path / "any-name")))
    assert [(str(place), *rest) for place, *rest in lines] == [
        (f"line {n}", text.encode(), False) for n in (1, 3)
    ]
    assert "a\u2028b \\ud835".encode() in calls_in(lines[0].text)[0].body()


@pytest.mark.parametrize(
    "spell",
    [
        json.dumps,
        lambda values: json.dumps(values, indent=2),
        lambda values: "\n".join(json.dumps(value, indent=2) for value in values),
    ],
    ids=["an array", "an indented array", "indented objects"],
)
def test_other_spellings_give_the_same_figures(spell, recording, figures):
    values = [*bodies(), conversation()]
    expected = figures("replay", recording(*values))["ways"]
    assert figures("replay", recording(spell(values).encode()))["ways"] == expected


def test_a_fault_in_an_array_is_named(recording, capsys):
    for array, words in [
        (json.dumps([bodies()[0], {"messages": HELLO}]), "item 2: it names no `model`"),
        (json.dumps(bodies())[:-9], "starts as a JSON array, but is not one"),
    ]:
        assert main(["replay", recording(array.encode())]) == 1
        assert words in capsys.readouterr().err


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_other_lines_and_a_half_written_last_one_are_counted(tmp_path, figures, pack):
    first, second, third = (line + b"\n" for line in encoded(bodies()))
    whole = b"".join(map(pack, [b'{"level": "info"}\n', first, b'{"level": "warn"}\n', second]))
    (tmp_path / "calls").write_bytes(whole + pack(third)[:40])
    summary = figures("replay", tmp_path / "calls")
    assert summary["calls"] == 2
    assert "Skipped: 1 half-written last line, 2 lines with no part of a call." in summary["notes"]


def test_a_gzip_file_that_is_damaged(tmp_path):
    (tmp_path / "bad.gz").write_bytes(gzip.compress(b"{}\n") + b"no gzip")
    with pytest.raises(BadInput, match="the compressed data is cut short or damaged"):
        list(read_lines(str(tmp_path / "bad.gz")))


def test_a_folder_of_recordings_is_replayed_as_one(tmp_path, figures):
    for number, body in enumerate(bodies()):
        (tmp_path / f"{9 - number}.jsonl").write_text(json.dumps({"time": number, "body": body}))
    (tmp_path / "other.jsonl").write_text('{"level": "info"}')
    summary = figures("replay", tmp_path)
    assert [(each["name"], each["calls"]) for each in summary["conversations"]] == [
        ("from line 1 of 9.jsonl", 3)
    ]
    assert "Skipped: 1 file of another kind." in summary["notes"]
