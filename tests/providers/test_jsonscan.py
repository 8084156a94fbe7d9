"""Scanning in slices finds what a parser finds, wherever the slices end."""

import json
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from providers.dialects import BY_NAME
from providers.util import jsonscan, rawjson

texts = st.text(st.sampled_from('"\\,:[]{}u d\n😀\ud800'), max_size=8)
values = st.recursive(
    st.none() | st.integers() | texts,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(texts, inner, max_size=4),
    max_leaves=20,
)
objects, indents, slices = (
    st.dictionaries(texts, values, max_size=4),
    st.sampled_from([None, 1]),
    st.integers(1, 40),
)


def marks_in(value):
    inner = list(value.values()) if isinstance(value, dict) else value
    return max(len(inner), 1) + sum(map(marks_in, inner)) if isinstance(inner, list) else 0


@given(objects, indents, slices)
def test_members_and_counts_agree_with_a_parser(value, indent, size):
    raw, count = json.dumps(value, indent=indent).encode(), marks_in(value)
    with patch.object(jsonscan, "_SLICE", size):
        found = {
            json.loads(bytes(name)): json.loads(bytes(inner)) for name, inner in rawjson.scan_members(raw)
        }
        assert found == value
        assert jsonscan.count_values(raw, count) == count
        assert jsonscan.count_values(raw, count - 1) == count


@given(st.lists(values, max_size=4), indents)
def test_lone_surrogates_keep_their_spelling(items, indent):
    spelt = [json.dumps(item, indent=indent).encode() for item in items] + [b'"\\uD800 \\udc00"']
    assert rawjson.elements(b" [ " + b" ,\n".join(spelt) + b"] ") == spelt
    members = b",".join(b' "k%d\\ud800" : %s ' % pair for pair in enumerate(spelt))
    assert rawjson.members(b"{%s}" % members) == {f"k{at}\ud800": raw for at, raw in enumerate(spelt)}


@pytest.mark.parametrize(
    "raw", [b'{"a":1', b'{"a":1]', b'{"a":1}}', b'{"a":1,}', b"{,}", b'{"a" 1}', b"{a:1}", b'{"a":"1}', b"{]"]
)
def test_a_broken_object_is_refused(raw):
    with pytest.raises(rawjson.InvalidJson):
        list(rawjson.scan_members(raw))


def test_many_replacements_speak_of_the_places_as_they_were():
    edits = {("a", 0): None, ("a", 2, "b"): b"1.50", ("a", 1): None, ("c",): b"[]"}
    assert rawjson.replaced_all(b'{"a":[0,1,{"b":2},3e0]}', edits) == b'{"a":[{"b":1.50},3e0],"c":[]}'


def test_text_is_not_taken_for_values():
    assert jsonscan.is_parsable(json.dumps({"rows": '["1",2],' * 300_000}).encode())
    assert not jsonscan.is_parsable(json.dumps({"rows": [["1", 2]] * 100_000}).encode())


def test_an_emoji_halves_the_text_that_is_parsed():
    text = b"a" * jsonscan.MOST_WIDE_BYTES
    endings = ("é".encode(), "😀".encode(), b"\\ud83d\\ude00")
    assert [jsonscan.is_parsable(b'"%s%s"' % (text, ending)) for ending in endings] == [True, False, False]


def test_a_reply_too_complex_to_parse_still_gives_its_usage(dialect):
    usage = {"prompt_tokens": 70, "completion_tokens": 3, "input_tokens": 70, "output_tokens": 3}
    key = {"chat": "choices", "responses": "output", "messages": "content"}[dialect]
    reply = BY_NAME[dialect].replies.read(
        json.dumps({key: [{"logprobs": [0] * 300_000}], "usage": usage}).encode()
    )
    assert (reply.usage.input, reply.usage.output, reply.complete) == (70, 3, True)


def test_replacing_in_strings_spares_escapes_numbers_and_other_strings():
    raw = rb'{"a": "x 1234 \u1234", "b": 1234,  "c": "\u00e9"}'
    replaced = rawjson.replaced_in_strings(raw, "1234", "-")
    assert replaced == '{"a": "x - \u1234", "b": 1234,  "c": "\\u00e9"}'.encode()
