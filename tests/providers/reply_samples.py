"""Streams as providers send them, each with what reading it must give."""

import json
from typing import NamedTuple

from providers.dialects.chat.replies import REPLIES as CHAT
from providers.dialects.converse.replies import REPLIES as CONVERSE
from providers.dialects.gemini.replies import REPLIES as GEMINI
from providers.dialects.messages.replies import REPLIES as MESSAGES
from providers.dialects.responses.replies import REPLIES as RESPONSES
from providers.replies.reading import ReplyFormat
from providers.replies.usage import Usage

TEXT = 'é\u2028🙂 "usage":{ "error"\n\ndata: [DONE]'
DONE = b"data: [DONE]\n\n"


def data(payload):
    text = json.dumps(payload, ensure_ascii=False, separators=(",", ":"))
    return b"data: %s\n\n" % text.encode("utf-8", "backslashreplace")


def event(kind, **fields):
    return b"event: %s\n%s" % (kind.encode(), data({"type": kind, **fields}))


def chunk(finish=None, usage=None, **delta):
    choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": finish}
    return data({"id": "c1", "object": "chat.completion.chunk", "choices": [choice], "usage": usage})


def block(start, *deltas):
    return b"".join(
        [
            event("content_block_start", index=0, content_block=start),
            *(event("content_block_delta", index=0, delta=delta) for delta in deltas),
            event("content_block_stop", index=0),
        ]
    )


def read_stream(replies, pieces, *, hide_usage=False, wants_text=False, limit=1 << 20, choices=1):
    reader = replies.stream(
        hide_usage=hide_usage, wants_text=wants_text, max_event_bytes=limit, choices=choices
    )
    forwarded = b"".join([*map(reader.feed, pieces), reader.close()])
    return forwarded, reader.reply, reader.content_started


class Sample(NamedTuple):
    replies: ReplyFormat
    stream: bytes
    usage: Usage | None = None
    text: str = ""
    ids: tuple = ()
    failure: tuple | None = None
    complete: bool = False
    started: bool = True


CHAT_OPENING = data({"choices": [], "prompt_filter_results": []}) + chunk(role="assistant", content="")
CHAT_USAGE = data(
    {
        "choices": [],
        "usage": {
            "prompt_tokens": 100,
            "completion_tokens": 7,
            "prompt_tokens_details": {"cached_tokens": 60},
        },
    }
)
CHAT_TURN = b"".join(
    [
        CHAT_OPENING,
        chunk(content=TEXT),
        b": keep-alive\n\n",
        chunk(content="\ud835"),
        chunk(tool_calls=[{"index": 0, "id": "call_1", "function": {"name": "f", "arguments": ""}}]),
        chunk(tool_calls=[{"index": 0, "function": {"arguments": '{"id":'}}]),
        chunk(tool_calls=[{"index": 0, "id": "call_1", "function": {"arguments": "1}"}}]),
        chunk(tool_calls=[{"index": 1, "function": {"arguments": "{}"}, "id": "call_2"}]),
        chunk(finish="tool_calls"),
    ]
)

RESPONSES_OPENING = b"".join(
    event(kind, response={"id": "resp_1", "output": [], "error": None, "usage": None})
    for kind in ("response.created", "response.in_progress")
) + event("keepalive")
RESPONSE = {
    "status": "completed",
    "error": None,
    "output": [
        {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "opaque"},
        {"type": "message", "id": "msg_1", "content": [{"type": "output_text", "text": TEXT}]},
        {"type": "function_call", "id": "fc_1", "call_id": "call_1", "arguments": "{}"},
    ],
    "usage": {
        "input_tokens": 100,
        "input_tokens_details": {
            "cached_tokens": 60,
            "cache_write_tokens": 30,
            "cache_write_tokens_details": {"ttl_30m_tokens": 10, "ttl_12h_tokens": 20},
        },
        "output_tokens": 7,
        "output_tokens_details": {"reasoning_tokens": 3},
    },
}
RESPONSES_ITEMS = b"".join(
    [
        RESPONSES_OPENING,
        event("response.output_text.delta", item_id="msg_1", delta=TEXT),
        event("response.function_call_arguments.delta", item_id="fc_1", delta="{}"),
        event("response.novel", delta={}),
        *(event("response.output_item.done", item=item) for item in RESPONSE["output"]),
    ]
)
OVERFLOW = {"code": "context_length_exceeded", "message": "Your input exceeds the context window"}

MESSAGES_USAGE = {
    "input_tokens": 10,
    "cache_read_input_tokens": 60,
    "cache_creation_input_tokens": 30,
    "cache_creation": {"ephemeral_5m_input_tokens": 10, "ephemeral_1h_input_tokens": 20},
    "output_tokens": 1,
}
MESSAGES_OPENING = event("message_start", message={"content": [], "usage": MESSAGES_USAGE}) + event("ping")
MESSAGES_BLOCKS = b"".join(
    [
        block(
            {"type": "thinking", "thinking": "", "signature": ""},
            {"type": "thinking_delta", "thinking": "hm"},
            {"type": "signature_delta", "signature": "sig"},
            {"type": "signature_delta", "signature": "ned"},
        ),
        block({"type": "text", "text": ""}, {"type": "text_delta", "text": TEXT}),
        block({"type": "tool_use", "id": "toolu_1"}, {"type": "input_json_delta", "partial_json": "{}"}),
    ]
)
FINAL_COUNTS = {"input_tokens": 10, "cache_read_input_tokens": None, "output_tokens": 7}
INPUT_ONLY = Usage(10, 60, 30, 20, source="mixed")


def converse_event(kind, **fields):
    """As a frame reaches the reader."""
    return b"event: %s\n%s" % (kind.encode(), data(fields))


def converse_block(*deltas, start=None):
    opening = converse_event("contentBlockStart", contentBlockIndex=0, start=start) if start else b""
    events = (converse_event("contentBlockDelta", contentBlockIndex=0, delta=each, p="ab") for each in deltas)
    return opening + b"".join(events) + converse_event("contentBlockStop", contentBlockIndex=0)


CONVERSE_OPENING = converse_event("messageStart", role="assistant")
CONVERSE_BLOCKS = b"".join(
    [
        CONVERSE_OPENING,
        converse_block(
            *(
                {"reasoningContent": each}
                for each in ({"text": "hm"}, {"signature": "sig"}, {"signature": "ned"})
            )
        ),
        converse_block({"text": TEXT}),
        converse_block(
            {"toolUse": {"input": "{}"}}, start={"toolUse": {"toolUseId": "tooluse_1", "name": "f"}}
        ),
    ]
)
CONVERSE_USAGE = {
    "inputTokens": 10,
    "outputTokens": 7,
    "cacheReadInputTokens": 60,
    "cacheWriteInputTokens": 30,
    "cacheDetails": [{"ttl": "1h", "inputTokens": 20}, {"ttl": "5m", "inputTokens": 10}],
}


def candidate(*parts, finish=None, **counts):
    own = {"content": {"role": "model", "parts": list(parts)}} | ({"finishReason": finish} if finish else {})
    return {"candidates": [own], "usageMetadata": {f"{name}TokenCount": n for name, n in counts.items()}}


GEMINI_EVENTS = [
    candidate({"text": "hm", "thought": True}, prompt=99),
    candidate({"text": TEXT}, prompt=99, candidates=2),
    candidate(
        {"functionCall": {"name": "f", "args": {"error": "}"}}, "thoughtSignature": "si-ned=="},
        finish="STOP",
        prompt=100,
        cachedContent=60,
        candidates=4,
        thoughts=3,
        toolUsePrompt=5,
    ),
]
GEMINI_OVERFLOW = "The input token count (9) exceeds the maximum number of tokens allowed (5)."

SAMPLES = {
    "converse": Sample(
        CONVERSE,
        CONVERSE_BLOCKS
        + converse_event("messageStop", stopReason="tool_use")
        + converse_event("metadata", usage=CONVERSE_USAGE),
        Usage(10, 60, 30, 20, 7),
        TEXT,
        ("signed", "tooluse_1"),
        complete=True,
    ),
    "converse-dies": Sample(CONVERSE, CONVERSE_BLOCKS, text=TEXT, ids=("signed", "tooluse_1")),
    "converse-dies-at-once": Sample(CONVERSE, CONVERSE_OPENING, started=False),
    "gemini": Sample(
        GEMINI,
        b"".join(map(data, GEMINI_EVENTS)),
        Usage(45, 60, 0, 0, 7, 3),
        TEXT,
        ("si+ned",),
        complete=True,
    ),
    "gemini-dies": Sample(GEMINI, data(candidate({"text": "a"})), text="a"),
    "gemini-blocked": Sample(GEMINI, data({"promptFeedback": {"blockReason": "SAFETY"}}), complete=True),
    "gemini-overflow": Sample(
        GEMINI,
        data({"error": {"code": 400, "message": GEMINI_OVERFLOW, "status": "INVALID_ARGUMENT"}}),
        failure=("overflow", 400),
        started=False,
    ),
    "chat": Sample(
        CHAT,
        CHAT_TURN + CHAT_USAGE + DONE,
        Usage(40, 60, output=7),
        TEXT + "\ud835",
        ("call_1", "call_2"),
        complete=True,
    ),
    "chat-usage-beside-text": Sample(
        CHAT,
        chunk(content="a", usage={"prompt_tokens": 5, "completion_tokens": 1}) + b"data: [DONE]",
        Usage(5, output=1),
        "a",
        complete=True,
    ),
    "chat-without-done": Sample(CHAT, chunk(content="a") + chunk(finish="stop"), text="a", complete=True),
    "chat-stops-beside-text": Sample(
        CHAT, chunk(content="a", finish="eos_token")[:-2], text="a", complete=True
    ),
    "chat-empty-reason": Sample(CHAT, chunk(content="a", finish=""), text="a"),
    "chat-dies-after-its-reason": Sample(CHAT, chunk(content="a", finish="stop") + CHAT_USAGE[:40], text="a"),
    "chat-not-streamed-after-all": Sample(
        CHAT, b'{"choices": [{"message": {"content": "a"}}]}\n', text="a", complete=True
    ),
    "chat-error-unframed": Sample(
        CHAT, b'{"code": 401, "msg": "expired", "success": false}', failure=("auth", 401), started=False
    ),
    "chat-error-field": Sample(
        CHAT,
        b"error: %s\n\n" % json.dumps(OVERFLOW).encode() + DONE,
        failure=("overflow", 400),
        started=False,
    ),
    "chat-error-flat": Sample(
        CHAT,
        data({"choices": [], "error_type": "400", "error_message": "Input is too long"}),
        failure=("overflow", 400),
        started=False,
    ),
    "chat-error-in-a-status": Sample(
        CHAT,
        data({"base_resp": {"status_code": 2013, "status_msg": "invalid params, unknown model"}}),
        failure=("invalid", 400),
        started=False,
    ),
    "chat-error-from-groq": Sample(
        CHAT,
        chunk(content="a") + data({"x_groq": {"error": "over_capacity"}}),
        text="a",
        failure=("server", 500),
    ),
    "chat-dies": Sample(CHAT, CHAT_OPENING + chunk(content="a") + CHAT_USAGE[:40], text="a"),
    "chat-dies-at-once": Sample(CHAT, CHAT_OPENING + b'data: {"cho', started=False),
    "chat-error-first": Sample(
        CHAT,
        CHAT_OPENING + data({"error": {"message": "slow", "code": 429}}) + DONE,
        failure=("rate_limit", 429),
        started=False,
    ),
    "chat-error-later": Sample(
        CHAT,
        chunk(content="a") + chunk(content="b", finish="error") + DONE,
        text="ab",
        failure=("server", 500),
    ),
    "responses": Sample(
        RESPONSES,
        RESPONSES_ITEMS + event("response.completed", response=RESPONSE),
        Usage(10, 60, 30, 20, 7, 3),
        TEXT,
        ("rs_1", "call_1"),
        complete=True,
    ),
    "responses-out-of-tokens": Sample(
        RESPONSES, event("response.incomplete", response={"output": []}), complete=True
    ),
    "responses-done": Sample(RESPONSES, event("response.done", response={"output": []}), complete=True),
    "responses-ended-as-chat": Sample(RESPONSES, RESPONSES_OPENING + DONE, complete=True),
    "responses-dies": Sample(RESPONSES, RESPONSES_ITEMS, text=TEXT, ids=("rs_1", "call_1")),
    "responses-overflow-nested": Sample(
        RESPONSES,
        RESPONSES_OPENING + event("error", error=OVERFLOW) + event("response.failed", response={}),
        failure=("overflow", 400),
        started=False,
    ),
    "responses-overflow-flat": Sample(
        RESPONSES, data({"type": "error", **OVERFLOW}), failure=("overflow", 400), started=False
    ),
    "responses-failed": Sample(
        RESPONSES,
        RESPONSES_OPENING + event("response.failed", response={"error": {"code": "server_is_overloaded"}}),
        failure=("overloaded", 503),
        started=False,
    ),
    "messages-usage-twice": Sample(
        MESSAGES,
        MESSAGES_OPENING
        + MESSAGES_BLOCKS
        + event("message_delta", usage=FINAL_COUNTS)
        + event("message_stop"),
        Usage(10, 60, 30, 20, 7),
        TEXT,
        ("signed", "toolu_1"),
        complete=True,
    ),
    "messages-usage-at-the-end": Sample(
        MESSAGES,
        event("message_start", message={})
        + event("message_delta", usage=FINAL_COUNTS)
        + event("message_stop"),
        Usage(10, output=7),
        complete=True,
    ),
    "messages-without-stop": Sample(
        MESSAGES, event("message_delta", delta={"stop_reason": "end_turn"}), complete=True
    ),
    "messages-named-only": Sample(MESSAGES, b"event: message_stop\ndata: {}\n\n", complete=True),
    "messages-dies-without-a-reason": Sample(MESSAGES, event("message_delta", delta={"stop_reason": None})),
    "messages-dies": Sample(
        MESSAGES, MESSAGES_OPENING + MESSAGES_BLOCKS, INPUT_ONLY, TEXT, ("signed", "toolu_1")
    ),
    "messages-overloaded": Sample(
        MESSAGES,
        MESSAGES_OPENING + event("error", error={"type": "overloaded_error", "message": "Overloaded"}),
        INPUT_ONLY,
        failure=("overloaded", 529),
        started=False,
    ),
}
