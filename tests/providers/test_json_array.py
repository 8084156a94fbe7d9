"""Without `alt=sse`, Gemini streams one JSON array."""

import json
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from providers.replies.json_array import ArrayFramer
from providers.replies.sse import EventTooLarge, fields
from tests.providers.reply_samples import GEMINI, GEMINI_EVENTS, SAMPLES
from tests.support.odd_requests import fuzz

ARRAY = json.dumps(GEMINI_EVENTS, indent=2).encode()
texts = st.text('{}[]",\\\né', max_size=6)
objects = st.recursive(
    st.dictionaries(texts, texts, max_size=2),
    lambda inner: st.dictionaries(texts, inner | st.lists(inner, max_size=2), max_size=2),
    max_leaves=4,
)


def cut(stream, draws):
    ends = sorted(draws.draw(st.lists(st.integers(0, len(stream)), max_size=8)))
    return [stream[start:end] for start, end in pairwise([0, *ends, None])]


def read(pieces):
    reader = GEMINI.stream(hide_usage=False, wants_text=True, max_event_bytes=9999, framing=ArrayFramer)
    return b"".join([*map(reader.feed, pieces), reader.close()]), reader.reply


@fuzz
@given(st.lists(objects, max_size=3), st.data())
def test_each_element_is_one_event_however_the_array_is_cut(elements, draws):
    framer, stream = ArrayFramer(9999), json.dumps(elements, indent=1, ensure_ascii=False).encode()
    events = [event for piece in cut(stream, draws) for event in framer.feed(piece)]
    assert [json.loads(fields(event)[1]) for event in events] == elements
    assert framer.close() == b""


@fuzz
@given(
    st.integers(0, len(ARRAY)), st.sampled_from([b"", b'"', b"\\", b"{", b"}", b"\xff", b"\n\n"]), st.data()
)
def test_a_damaged_array_is_forwarded_and_reads_the_same_however_it_is_cut(at, noise, draws):
    stream = ARRAY[:at] + noise + ARRAY[at + 1 :]
    assert read(cut(stream, draws)) == read([stream])
    assert read([stream])[0] == stream


def test_it_reads_as_the_same_events_do():
    _, reply = read([bytes([byte]) for byte in ARRAY])
    sample = SAMPLES["gemini"]
    assert (reply.usage, reply.text, reply.complete) == (sample.usage, sample.text, True)


def test_an_array_that_ends_inside_an_element_is_not_whole():
    assert not read([ARRAY[:-1] + b',{"usage'])[1].complete


def test_an_endless_element_is_refused():
    with pytest.raises(EventTooLarge):
        read([b'[{"text":"', b"a" * 9999])
