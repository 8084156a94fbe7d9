"""AWS's frames and the clouds' paths, whole and damaged."""

import json
from contextlib import suppress
from itertools import pairwise

import pytest
from botocore.eventstream import EventStreamBuffer
from hypothesis import given
from hypothesis import strategies as st

from providers.dialects import BY_NAME
from providers.endpoints.bedrock import RUNTIME
from providers.endpoints.endpoint import Operation
from providers.endpoints.paths import read_route
from providers.replies.eventstream import BrokenFrame, EventStreamFramer
from providers.replies.sse import EventTooLarge, fields
from tests.providers.test_replies_fuzz import assert_sane, fuzz
from tests.support import aws

USAGE = {"input_tokens": 3, "cache_read_input_tokens": 900, "cache_creation_input_tokens": 40}
EVENTS = [
    {"type": "message_start", "message": {"id": "msg_1", "model": "claude", "usage": USAGE}},
    {"type": "content_block_start", "index": 0, "content_block": {"type": "tool_use", "id": "toolu_bdrk_1"}},
    {"type": "content_block_delta", "index": 0, "delta": {"type": "input_json_delta", "partial_json": "{}"}},
    {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 7}},
    {"type": "message_stop", "amazon-bedrock-invocationMetrics": {"inputTokenCount": 3}},
]
STREAM = b"".join(map(aws.chunk_frame, EVENTS))
# One of each type that is no string.
TYPED = [
    b"\0",
    b"\1",
    b"\2x",
    b"\3xx",
    b"\4xxxx",
    b"\5" + bytes(8),
    b"\6\0\2xx",
    b"\10" + bytes(8),
    b"\11" + bytes(16),
]
ONE_OF_CLAUDES = Operation("/v1/messages", "claude")


def read(*chunks, limit=1 << 20):
    options = {"hide_usage": False, "wants_text": False, "max_event_bytes": limit}
    reader = BY_NAME["messages"].replies.stream(**options, framing=EventStreamFramer)
    assert b"".join(map(reader.feed, chunks)) + reader.close() == b"".join(chunks)
    return reader.reply


@fuzz
@given(st.lists(st.integers(0, len(STREAM))))
def test_a_stream_reads_the_same_however_it_is_cut(cuts):
    reply = read(*(STREAM[start:end] for start, end in pairwise([0, *sorted(cuts), len(STREAM)])))
    assert reply.complete and reply.ids == ["toolu_bdrk_1"]
    assert (reply.usage.input, reply.usage.cache_read, reply.usage.output) == (943, 900, 7)


def test_a_stream_that_ends_inside_a_frame_is_not_whole():
    assert not read(STREAM[:-1]).complete


@fuzz
@given(st.integers(0, len(STREAM) - 1), st.integers(1, 255))
def test_any_changed_byte_is_noticed(at, flipped):
    with pytest.raises(BrokenFrame):
        read(STREAM[:at] + bytes([STREAM[at] ^ flipped]) + STREAM[at + 1 :])


def test_an_oversized_frame_is_refused_by_its_first_bytes():
    with pytest.raises(EventTooLarge):
        read(STREAM[:12], limit=100)


@fuzz
@given(st.lists(st.sampled_from(TYPED)), st.from_regex(r"[a-z]{1,9}Delta", fullmatch=True), st.text())
def test_frames_read_as_botocore_reads_them(values, name, text):
    headers = {f"h{number}": value for number, value in enumerate(values)} | {":event-type": name}
    frame, theirs = aws.frame(headers, json.dumps({"text": text}, indent=1).encode()), EventStreamBuffer()
    theirs.add_data(frame)
    [message], [event] = theirs, EventStreamFramer(1 << 20).feed(frame)
    assert fields(event)[0].decode() == message.headers[":event-type"]
    assert json.loads(fields(event)[1]) == json.loads(message.payload)


names = st.sampled_from([":event-type", ":message-type", ":exception-type", ":error-message", ""])
values = st.sampled_from(["chunk", "event", "exception", "error", "a\n\nb"]) | st.binary(max_size=6)
payloads = st.binary(max_size=20) | st.sampled_from(
    [
        b"[]",
        b'{"bytes":1}',
        b'{"bytes":"\xc3\xa9"}',
        b'{"bytes":"e30"}',
        b'{"message":"\\ud835"}',
        b"[" * 5000,
    ]
)


@fuzz
@given(st.lists(st.builds(aws.frame, st.dictionaries(names, values), payloads), max_size=3))
def test_well_framed_nonsense_crashes_nothing(frames):
    with suppress(BrokenFrame):
        assert_sane(read(*frames))


@pytest.mark.parametrize(
    ("frame", "kind"),
    [
        (aws.exception_frame("throttlingException", "Too many tokens, please wait."), "rate_limit"),
        (aws.exception_frame("validationException", "Input is too long for requested model."), "overflow"),
        (aws.exception_frame("validationException", "Malformed input request"), "invalid"),
        (aws.exception_frame("serviceUnavailableException", "Try later"), "overloaded"),
        (aws.exception_frame("modelStreamErrorException", "The stream broke"), "server"),
        (
            aws.frame({":message-type": "error", ":error-code": "InternalFailure", ":error-message": "No"}),
            "server",
        ),
    ],
)
def test_an_exception_frame_is_a_failure(frame, kind):
    assert read(aws.chunk_frame(EVENTS[0]), frame).failure.kind == kind


def test_invoke_takes_our_betas_in_its_body_and_leaves_the_callers_header():
    body = b'{"anthropic_version": "v", "anthropic_beta": ["theirs"], "n": 1.0, "messages": []}'
    headers = {"anthropic-beta": "unknown"}
    assert RUNTIME.encode(ONE_OF_CLAUDES, body, headers, {})[0] is body
    sent, sent_headers = RUNTIME.encode(ONE_OF_CLAUDES, body, headers, {"anthropic-beta": "unknown,ours"})
    assert (json.loads(sent)["anthropic_beta"], sent_headers) == (["theirs", "ours"], headers)
    assert b"1.0" in sent


PIECES = [
    "v1",
    "v1beta",
    "v1beta1",
    "openai",
    "anthropic",
    "deployments",
    "model",
    "models",
    "invoke",
    "messages",
]
PIECES += [
    "projects/p/locations/l",
    "publishers/anthropic",
    "endpoints/openapi",
    "chat/completions",
    "responses",
]
PIECES += ["", "%", "%ff", "a%2Fb", "claude:rawPredict", "count-tokens:rawPredict", "g:generateContent"]


@fuzz
@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=6), min_size=20, max_size=20), st.booleans())
def test_any_path_gives_a_route_that_reads_back_as_itself(paths, dated):
    for pieces in paths:
        route = read_route("/" + "/".join(pieces), dated=dated)
        assert route.path.startswith("/") and not route.path.startswith("//")
        if route.endpoint.exclusive:
            assert read_route(route.path, dated=dated) == route
        if route.dialect and route.endpoint.clouds:
            spelt = route.endpoint.path(Operation(route.api_path, route.model, bool(route.stream)))
            again = read_route(spelt, dated=True if "/v1/" not in spelt else dated)
            assert again.api_path == route.api_path
