"""Reading a body: the shortcut for known bytes gives the same prompt as a first sight."""

import json
import random

import pytest

from providers.dialects import BY_NAME
from providers.parsing.images import ImageRule
from providers.parsing.reader import Reader
from providers.parsing.segmenter import OverLimit, Segmenter
from providers.parsing.tokens import TokenCounter
from tests.support import Conversation, filler

SPELLINGS = {"compact": {"separators": (",", ":")}, "spaced": {}, "indented": {"indent": 2}}


def new_reader(encode=None, max_messages=1000):
    return Reader(Segmenter(TokenCounter(encode), 1 << 24, 50), 1 << 24, max_messages)


def history(count):
    roles = ("user", "assistant")
    return [
        {"role": roles[index % 2], "content": filler(f'm{index} "[é\ud835', 80)} for index in range(count)
    ]


def body_of(dialect, messages, spelling="spaced", **fields):
    talk = Conversation(dialect, None, system="Be brief.", tools=["read"])
    talk.history = messages
    return json.dumps(fields | talk.body(), **SPELLINGS[spelling]).encode()


def lanes(prompt):
    return prompt.tools[:], prompt.system[:], prompt.messages[:]


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_history_that_grows_shrinks_and_changes_reads_as_on_first_sight(dialect, spelling):
    reader, chance, messages = new_reader(), random.Random(1), history(9)
    for step in range(40):
        action = chance.choice(["grow", "grow", "grow", "rewind", "edit"])
        if action == "edit":
            messages[chance.randrange(len(messages))]["content"] += f" edit {step}"
        messages = (
            messages[: max(1, len(messages) - 4)] if action == "rewind" else messages + history(2)[::-1]
        )
        body = body_of(dialect, messages, spelling)
        prompt = reader.read(BY_NAME[dialect], body, "tenant")
        assert lanes(prompt) == lanes(new_reader().read(BY_NAME[dialect], body, "tenant"))
        assert json.loads(prompt.dialect.write(prompt)) == json.loads(body)


def test_only_what_is_new_is_split_and_counted(dialect):
    counted = []
    reader = new_reader(lambda text: counted.append(text) or text.split())
    reader.read(BY_NAME[dialect], body_of(dialect, history(201)), "tenant")
    counted.clear()
    body = body_of(dialect, history(203))
    assert reader.find_known_prefix(BY_NAME[dialect], body, "tenant").new_bytes < len(body) / 20
    assert reader.find_known_prefix(BY_NAME[dialect], body, "another").new_bytes == len(body)
    reader.read(BY_NAME[dialect], body, "tenant")
    assert [text.split()[0] for text in counted] == ["m201", "m202"]


def test_of_a_history_too_large_for_the_cache_the_start_is_known(dialect):
    size = len(body_of(dialect, history(201)))
    reader = Reader(Segmenter(TokenCounter(), 1 << 24, 50), size, 1000)
    for count in (201, 203, 205):
        body = body_of(dialect, history(count))
        prompt = reader.read(BY_NAME[dialect], body, "tenant")
        assert lanes(prompt) == lanes(new_reader().read(BY_NAME[dialect], body, "tenant"))
        assert size / 4 < reader.find_known_prefix(BY_NAME[dialect], body, "tenant").new_bytes < size * 0.6


def test_another_array_with_the_historys_name_is_not_taken_for_it(dialect):
    reader, key = new_reader(), BY_NAME[dialect].history_key
    reader.read(BY_NAME[dialect], body_of(dialect, history(21)), "tenant")
    decoy = json.loads(body_of(dialect, history(21)))[key]
    body = body_of(dialect, history(1), metadata={key: decoy})
    prompt = reader.read(BY_NAME[dialect], body, "tenant")
    assert len(prompt.messages) == 1
    assert json.loads(prompt.dialect.write(prompt)) == json.loads(body)


def test_the_message_limit_counts_known_messages_too(dialect):
    reader = new_reader(max_messages=30)
    reader.read(BY_NAME[dialect], body_of(dialect, history(27)), "tenant")
    with pytest.raises(OverLimit):
        reader.read(BY_NAME[dialect], body_of(dialect, history(31)), "tenant")


def call(arguments):
    function = {"name": "read", "arguments": arguments}
    return {"role": "assistant", "tool_calls": [{"id": "c", "type": "function", "function": function}]}


MARKED = {"type": "text", "text": "Hi", "cache_control": {"type": "ephemeral"}}


@pytest.mark.parametrize(
    ("dialect", "one", "other", "same"),
    [
        ("messages", {"role": "user", "content": "Hi"}, {"role": "user", "content": [MARKED]}, True),
        (
            "chat",
            {"role": "assistant", "content": "A"},
            {"role": "assistant", "content": "A", "refusal": None},
            True,
        ),
        ("chat", call('{"a":1,"b":2}'), call('{ "b": 2, "a": 1 }'), True),
        (
            "responses",
            {"role": "user", "content": "Hi"},
            {"type": "message", "role": "user", "content": "Hi"},
            True,
        ),
        ("chat", call('{"a":1}'), call('{"a":2}'), False),
        ("chat", {"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hi"}, False),
        (
            "chat",
            {"role": "user", "content": "Hi", "name": "ada"},
            {"role": "user", "content": "Hi", "name": "eve"},
            False,
        ),
    ],
)
def test_a_digest_is_blind_only_to_what_has_no_meaning(dialect, one, other, same):
    segmenter = Segmenter(TokenCounter(), 1 << 20, 50)
    digests = {
        segmenter.message(BY_NAME[dialect], json.dumps(value).encode()).digest for value in (one, other)
    }
    assert (len(digests) == 1) is same


def test_an_image_is_counted_by_its_formula_not_its_bytes():
    image = {
        "type": "image_url",
        "image_url": {"url": "data:image/png;base64," + "A" * 400_000, "detail": "low"},
    }
    prompt = new_reader().read(
        BY_NAME["chat"], body_of("chat", [{"role": "user", "content": [image]}]), "tenant"
    )
    assert prompt.counted_by(ImageRule(base=85, low=0)).messages.tokens < 200
