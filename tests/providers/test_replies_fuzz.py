"""Damaged replies never crash a reader. PREFIXD_TEST_FUZZ_EXAMPLES sets the number of cases per test."""

import json
import os
from base64 import b64encode
from itertools import pairwise

from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from providers.parsing.images import ImageRule, image_tokens, measure_image
from providers.replies.failures import classify
from tests.providers.reply_samples import SAMPLES, data, read_stream

fuzz = settings(
    max_examples=int(os.environ.get("PREFIXD_TEST_FUZZ_EXAMPLES", "100")),
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
samples = st.sampled_from(list(SAMPLES.values()))
noise = st.binary(max_size=8) | st.sampled_from([b"\n", b"\r", b"\n\n", b"\r\n\r\n", b'"', b"\\", b"data:"])
ODD_VALUES = [
    None,
    True,
    -1,
    0.5,
    10**30,
    float("inf"),
    "",
    "\ud835",
    "error",
    [],
    [[]],
    [{}],
    {},
    {"type": {}},
]


def places(node):
    keys = node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
    for key in keys:
        yield node, key
        yield from places(node[key])


def assert_sane(reply):
    assert not (reply.complete and reply.failure)
    assert all(echoed and isinstance(echoed, str) for echoed in reply.ids)
    if usage := reply.usage:
        assert min(usage.plain, usage.cache_read, usage.reasoning, usage.cache_write_long) >= 0
        assert usage.cache_write_long <= usage.cache_write
        assert usage.reasoning <= usage.output


@fuzz
@given(samples, st.booleans(), st.booleans(), st.data())
def test_damaged_bytes_read_the_same_however_they_are_cut(sample, hide_usage, wants_text, draws):
    stream = sample.stream
    offsets = st.integers(0, len(stream))
    for at, removed, added in draws.draw(st.lists(st.tuples(offsets, st.integers(0, 9), noise), max_size=4)):
        stream = stream[:at] + added + stream[at + removed :]
    ends = sorted(draws.draw(st.lists(offsets, max_size=8)))
    pieces = [stream[start:end] for start, end in pairwise([0, *ends, None])]

    whole = read_stream(sample.replies, [stream], hide_usage=hide_usage, wants_text=wants_text)
    assert read_stream(sample.replies, pieces, hide_usage=hide_usage, wants_text=wants_text) == whole
    assert hide_usage or whole[0] == stream
    assert_sane(whole[1])


@fuzz
@given(samples, st.data())
def test_any_field_may_hold_any_value(sample, draws):
    lines = [
        line for line in sample.stream.splitlines() if line.startswith(b"data: {") and line.endswith(b"}")
    ]
    events = [json.loads(line[6:]) for line in lines]
    assume(any(events))
    targets = st.sampled_from([place for event in events for place in places(event)])
    for (node, key), value in draws.draw(
        st.lists(st.tuples(targets, st.sampled_from(ODD_VALUES)), max_size=5)
    ):
        node[key] = value

    # Asking for text turns skimming off, so the two ways of reading check each other.
    _, skimmed, _ = read_stream(sample.replies, map(data, events))
    _, parsed, _ = read_stream(sample.replies, map(data, events), wants_text=True)
    assert replace(skimmed, output_bytes=0) == replace(parsed, output_bytes=0, text="")
    assert_sane(parsed)
    for event in events:
        body = json.dumps(event.get("response") or event.get("message") or event).encode()
        assert_sane(sample.replies.read(body))
        assert classify(400, body).status == 400


@fuzz
@given(
    st.sampled_from([b"", b"\x89PNG", b"GIF8", b"\xff\xd8\xff", b"RIFF....WEBPVP8L"]), st.binary(max_size=40)
)
def test_any_image_header_has_a_bounded_cost(magic, rest):
    source = b64encode(magic + rest).decode()
    assert 0 < image_tokens(measure_image(source), ImageRule(patch=28, most=4784)) <= 4784
    assert 0 < image_tokens(measure_image(source), ImageRule(base=85, each=170)) <= 1445
