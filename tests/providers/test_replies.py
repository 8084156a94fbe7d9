import json

import anthropic
import httpx2
import openai
import pytest

from providers.replies.failures import classify
from providers.replies.reading import EventTooLarge
from providers.replies.reply import Reply
from providers.replies.usage import Usage
from tests.providers import reply_samples as samples
from tests.providers.reply_samples import CHAT, DONE, MESSAGES, RESPONSES, SAMPLES, TEXT, read_stream

each_dialect = pytest.mark.parametrize(
    "replies", [CHAT, RESPONSES, MESSAGES], ids=["chat", "responses", "messages"]
)
each_line_ending = pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r"])


def cuts(stream):
    yield [stream]
    yield stream.splitlines(keepends=True)
    yield [part + b"\n\n" for part in stream.split(b"\n\n")[:-1]] + stream.split(b"\n\n")[-1:]
    for size in (1, 7):
        yield [stream[at : at + size] for at in range(0, len(stream), size)]


def read(replies, body):
    return replies.read(json.dumps(body).encode())


@each_line_ending
@pytest.mark.parametrize("wants_text", [False, True])
@pytest.mark.parametrize("sample", SAMPLES.values(), ids=SAMPLES)
def test_a_stream_reads_the_same_however_it_is_cut(sample, wants_text, newline):
    stream = sample.stream.replace(b"\n", newline)
    for pieces in cuts(stream):
        forwarded, reply, started = read_stream(sample.replies, pieces, wants_text=wants_text)
        assert forwarded == stream
        assert (reply.usage, tuple(reply.ids)) == (sample.usage, sample.ids)
        assert reply.text == (sample.text if wants_text else "")
        assert (reply.failure and (reply.failure.kind, reply.failure.status)) == sample.failure
        assert (reply.complete, started) == (sample.complete, sample.started)
        assert len(sample.text) <= reply.output_bytes <= 2 * len(sample.text)


@pytest.mark.parametrize("sample", SAMPLES.values(), ids=SAMPLES)
def test_every_byte_is_forwarded_as_it_arrives(sample):
    reader = sample.replies.stream(
        hide_usage=sample.replies is not CHAT, wants_text=False, max_event_bytes=9999
    )
    pieces = [bytes([byte]) for byte in sample.stream]
    assert [reader.feed(piece) for piece in pieces] == pieces


@each_line_ending
def test_a_client_that_asked_for_no_usage_sees_no_extra_chunk(newline):
    for pieces in cuts(SAMPLES["chat"].stream.replace(b"\n", newline)):
        forwarded, reply, _ = read_stream(CHAT, pieces, hide_usage=True)
        assert forwarded == (samples.CHAT_TURN + DONE).replace(b"\n", newline)
        assert reply.usage == Usage(40, 60, output=7)


@pytest.mark.parametrize("name", ["chat-usage-beside-text", "chat-dies", "chat-error-first"])
def test_hiding_usage_withholds_nothing_else(name):
    stream = SAMPLES[name].stream
    assert read_stream(CHAT, [stream], hide_usage=True)[0] == stream


def test_each_choice_must_stop_where_no_event_closes_the_stream():
    stops = [samples.data({"choices": [{"index": index, "finish_reason": "stop"}]}) for index in (0, 0, 1)]
    assert [read_stream(CHAT, stops[:count], choices=2)[1].complete for count in (2, 3)] == [False, True]


def test_a_byte_order_mark_and_data_over_several_lines():
    stream = b'\xef\xbb\xbfdata:{"usage":\ndata: {"prompt_tokens": 3, "completion_tokens": 1}}\n\n'
    assert read_stream(CHAT, [stream])[1].usage == Usage(3, output=1)


@pytest.mark.parametrize(
    ("replies", "event"),
    [
        (CHAT, samples.chunk(content='a"b')),
        (CHAT, samples.chunk(role="assistant", reasoning_content="abcd")),
        (CHAT, samples.chunk(tool_calls=[{"index": 0, "function": {"arguments": "abcd"}}])),
        (RESPONSES, samples.event("response.output_text.delta", item_id="m", delta="abcd")),
        (
            MESSAGES,
            samples.event("content_block_delta", index=0, delta={"type": "text_delta", "text": "abcd"}),
        ),
    ],
)
def test_the_common_event_needs_no_parsing(replies, event):
    assert replies.reading.skim(event) == 4


@each_dialect
def test_the_limit_is_on_one_event(replies):
    event = b": " + b"x" * 96 + b"\n\n"
    for pieces in cuts(event * 3):
        assert read_stream(replies, pieces, limit=100)[0] == event * 3
    for pieces in [*cuts(event), [b"x" * 60] * 2]:
        with pytest.raises(EventTooLarge):
            read_stream(replies, pieces, limit=99)


COUNTS = {"prompt_tokens": 100, "completion_tokens": 7}


@pytest.mark.parametrize(
    ("fields", "usage"),
    [
        (
            {"usage": {**COUNTS, "prompt_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 99}}},
            Usage(0, 60, 40, output=7),
        ),
        (
            {"usage": {**COUNTS, "prompt_tokens_details": {"created_cache_tokens": 64}}},
            Usage(36, 0, 64, 0, 7),
        ),
        ({"usage": {**COUNTS, "prompt_cache_hit_tokens": 60}}, Usage(40, 60, output=7)),
        ({"usage": {**COUNTS, "prompt_tokens_details": None}}, Usage(100, output=7)),
        ({"x_groq": {"usage": COUNTS}}, Usage(100, output=7)),
        ({"usage": COUNTS, "timings": {"cache_n": 60, "prompt_n": 40}}, Usage(40, 60, output=7)),
        ({"timings": {"cache_n": 60, "prompt_n": 40, "predicted_n": 7}}, Usage(40, 60, output=7)),
        (
            {"usage": {**COUNTS, "total_tokens": 127, "completion_tokens_details": {"reasoning_tokens": 20}}},
            Usage(100, output=27, reasoning=20),
        ),
        ({"usage": {"completion_tokens": 7}}, Usage(output=7, source="mixed")),
        ({"usage": {"prompt_tokens": 100, "completion_tokens": -1}}, Usage(100, source="mixed")),
        ({"usage": {}}, None),
    ],
)
def test_chat_usage_in_each_spelling(fields, usage):
    assert read(CHAT, {"choices": [], **fields}).usage == usage
    assert read_stream(CHAT, [samples.data({"choices": [{"delta": {}}], **fields})])[1].usage == usage


def test_whole_bodies():
    message = {"content": "a\ud835", "tool_calls": [{"id": "call_1", "function": {"arguments": "{}"}}]}
    reply = read(CHAT, {"choices": [{"index": 0, "message": message}, {"index": 1, "message": message}]})
    assert (reply.text, reply.ids, reply.complete) == ("a\ud835", ["call_1"], True)

    reply = read(RESPONSES, samples.RESPONSE)
    assert (reply.text, reply.ids, reply.complete) == (TEXT, ["rs_1", "call_1"], True)
    assert reply.usage == SAMPLES["responses"].usage
    assert not read(RESPONSES, {"status": "queued", "output": []}).complete

    content = [
        {"type": "thinking", "thinking": "hm", "signature": "signed"},
        {"type": "redacted_thinking", "data": "opaque"},
        {"type": "text", "text": TEXT},
        {"type": "tool_use", "id": "toolu_1", "input": {}},
    ]
    reply = read(MESSAGES, {"content": content, "usage": samples.MESSAGES_USAGE})
    assert (reply.text, reply.ids, reply.complete) == (TEXT, ["signed", "opaque", "toolu_1"], True)
    assert (reply.usage, reply.context_tokens) == (Usage(10, 60, 30, 20, 1), None)


def test_iterations_are_all_billed_and_the_first_read_the_prompt():
    last = {"input_tokens": 20, "cache_read_input_tokens": 5, "output_tokens": 7}
    iterations = [
        {"type": "compaction", "input_tokens": 900, "output_tokens": 50},
        {"type": "message", **last},
    ]
    reply = read(MESSAGES, {"content": [], "usage": {**last, "iterations": iterations}})
    assert (reply.usage, reply.context_tokens) == (Usage(920, 5, output=57), 900)


@each_dialect
@pytest.mark.parametrize("body", [b"", b"<html>", b"[]", b"{}", b"\xff", b'{"usage":' * 5000], ids=len)
def test_a_senseless_body_is_an_empty_reply(replies, body):
    assert replies.read(body) == Reply()


@each_dialect
def test_an_error_inside_a_200(replies):
    reply = replies.read(replies.error(429, "slow \ud835"))
    assert (reply.failure.kind, reply.failure.message, reply.complete) == ("rate_limit", "slow \ud835", False)


@each_dialect
def test_our_overflow_reads_as_one(replies):
    failure = classify(400, replies.overflow(9000, 8192))
    assert (failure.kind, failure.limit, failure.counted) == ("overflow", 8192, 9000)


def sdk(client, status, body):
    transport = httpx2.MockTransport(lambda request: httpx2.Response(status, content=body))
    return client(
        api_key="dummy", base_url="http://127.0.0.1", http_client=httpx2.Client(transport=transport)
    )


def test_the_sdks_understand_our_overflows():
    with pytest.raises(openai.BadRequestError) as caught:
        sdk(openai.OpenAI, 400, CHAT.overflow(9, 8)).chat.completions.create(model="m", messages=[])
    assert caught.value.code == "context_length_exceeded"

    with pytest.raises(anthropic.BadRequestError, match="prompt is too long: 9 tokens > 8 maximum"):
        sdk(anthropic.Anthropic, 400, MESSAGES.overflow(9, 8)).messages.create(
            model="m", messages=[], max_tokens=1
        )

    client = sdk(openai.OpenAI, 200, RESPONSES.overflow_stream(9, 8))
    *_, last = client.responses.create(model="m", input="", stream=True)
    assert (last.type, last.response.error.code) == ("response.failed", "context_length_exceeded")
    assert CHAT.overflow_stream(9, 8) is MESSAGES.overflow_stream(9, 8) is None
