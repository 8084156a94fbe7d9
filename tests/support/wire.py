"""A model's turn in each dialect: as one JSON body, and as the events that add up to it."""

import json

from tests.support.anthropic_rules import signature_after
from tests.support.aws import EVENT_STREAM
from tests.support.converse import converse_frames, converse_reply
from tests.support.gateway_rules import signer
from tests.support.gemini import gemini_reply, gemini_stream
from tests.support.replies import new_id

CREATED = 1_790_000_000


def whole(request, reply):
    if request.dialect == "converse":
        request.as_messages.usage = request.usage
        return converse_reply(request, _message(request.as_messages, reply))
    if request.dialect == "gemini":
        return gemini_reply(request, reply)
    body = {"chat": _completion, "responses": _response, "messages": _message}[request.dialect](
        request, reply
    )
    if request.dialect == "messages" and "speed" in request.body:
        body["usage"]["speed"] = request.body["speed"]
    elif request.dialect != "messages" and (tier := request.body.get("service_tier")):
        body["service_tier"] = {"fast": "priority", "auto": "default"}.get(tier, tier)
    return body


def stream_headers(request):
    if request.dialect == "converse":
        return {"content-type": EVENT_STREAM}
    is_array = request.dialect == "gemini" and "alt=sse" not in request.path
    return {"content-type": "application/json; charset=UTF-8"} if is_array else {}


def stream(request, body, closing_event=True):
    if request.dialect == "converse":
        return converse_frames(body, _halves)
    if request.dialect == "gemini":
        return gemini_stream(request, body, _halves)
    if request.dialect == "chat":
        with_usage = (request.body.get("stream_options") or {}).get("include_usage")
        events = [f"data: {json.dumps(chunk)}" for chunk in _chunks(body, with_usage)] + ["data: [DONE]"]
    else:
        typed = _message_events(body) if request.dialect == "messages" else _numbered(_response_events(body))
        events = [f"event: {event['type']}\ndata: {json.dumps(event)}" for event in typed]
    if not closing_event and request.dialect != "responses":  # whose last event holds the reason
        events.pop()
    return (f"{event}\n\n".encode() for event in events)


def _halves(text):
    return [half for half in (text[: len(text) // 2], text[len(text) // 2 :]) if half]


def _completion(request, reply):
    usage = request.usage
    message = {"role": "assistant", "content": reply.text or None}
    if reply.calls:
        message["tool_calls"] = [
            {
                "id": new_id("call"),
                "type": "function",
                "function": {"name": name, "arguments": json.dumps(args)},
            }
            for name, args in reply.calls
        ]
    if reply.thinking is not None and request.model.cache == "markers":
        signed = {"type": "reasoning.text", "text": reply.thinking, "signature": signature_after(request)}
        message |= {"reasoning": reply.thinking, "reasoning_details": [signed]}
    if reply.calls and request.model.signs_calls:
        message["tool_calls"][0]["extra_content"] = {"google": {"thought_signature": signer(request)}}
    return {
        "id": new_id("chatcmpl"),
        "object": "chat.completion",
        "created": CREATED,
        "model": request.body["model"],
        "choices": [
            {"index": 0, "message": message, "finish_reason": "tool_calls" if reply.calls else "stop"}
        ],
        "usage": {
            "prompt_tokens": usage.input,
            "completion_tokens": usage.output,
            "total_tokens": usage.input + usage.output,
            "prompt_tokens_details": {"cached_tokens": usage.read, "cache_write_tokens": usage.written},
        },
    }


def _chunks(completion, with_usage):
    def chunk(delta, finish_reason=None):
        return head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}

    head = {
        name: completion[name] for name in ("id", "created", "model", "service_tier") if name in completion
    }
    head |= {"object": "chat.completion.chunk"} | ({"usage": None} if with_usage else {})
    (choice,) = completion["choices"]
    yield chunk({"role": "assistant"})
    for half in _halves(choice["message"]["content"] or ""):
        yield chunk({"content": half})
    for index, call in enumerate(choice["message"].get("tool_calls", [])):
        yield chunk(
            {"tool_calls": [call | {"index": index, "function": call["function"] | {"arguments": ""}}]}
        )
        for half in _halves(call["function"]["arguments"]):
            yield chunk({"tool_calls": [{"index": index, "function": {"arguments": half}}]})
    yield chunk({}, choice["finish_reason"])
    if with_usage:
        yield head | {"choices": [], "usage": completion["usage"]}


def _response(request, reply):
    usage, output = request.usage, []
    if reply.thinking is not None:
        output.append(
            {"id": new_id("rs"), "type": "reasoning", "summary": [], "encrypted_content": new_id("gA")}
        )
    if reply.text:
        part = {"type": "output_text", "text": reply.text, "annotations": []}
        message = {"type": "message", "role": "assistant", "status": "completed", "content": [part]}
        output.append({"id": new_id("msg")} | message)
    for name, args in reply.calls:
        call = {"call_id": new_id("call"), "name": name, "status": "completed"}
        if isinstance(args, str):
            output.append({"id": new_id("ctc"), "type": "custom_tool_call", "input": args} | call)
        else:
            output.append({"id": new_id("fc"), "type": "function_call", "arguments": json.dumps(args)} | call)
    by_ttl = {"ttl_30m_tokens": usage.written - usage.written_long, "ttl_12h_tokens": usage.written_long}
    return {
        "id": new_id("resp"),
        "object": "response",
        "created_at": CREATED,
        "status": "completed",
        "model": request.body["model"],
        "output": output,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": usage.input,
            "input_tokens_details": {
                "cached_tokens": usage.read,
                "cache_write_tokens": usage.written,
                "cache_write_tokens_details": by_ttl,
            },
            "output_tokens": usage.output,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": usage.input + usage.output,
        },
    }


def _numbered(events):
    for number, (kind, fields) in enumerate(events):
        yield {"type": f"response.{kind}", "sequence_number": number} | fields


def _response_events(response):
    opening = {"response": response | {"status": "in_progress", "output": [], "usage": None}}
    yield "created", opening
    yield "in_progress", opening
    for index, item in enumerate(response["output"]):
        at = {"item_id": item["id"], "output_index": index}
        blank = {"message": {"content": []}, "function_call": {"arguments": ""}}.get(item["type"], {})
        yield "output_item.added", {"output_index": index, "item": item | blank}
        if item["type"] == "function_call":
            for half in _halves(item["arguments"]):
                yield "function_call_arguments.delta", at | {"delta": half}
            yield "function_call_arguments.done", at | {"name": item["name"], "arguments": item["arguments"]}
        for part in item.get("content", []):
            at |= {"content_index": 0}
            yield "content_part.added", at | {"part": part | {"text": ""}}
            for half in _halves(part["text"]):
                yield "output_text.delta", at | {"delta": half, "logprobs": []}
            yield "output_text.done", at | {"text": part["text"], "logprobs": []}
            yield "content_part.done", at | {"part": part}
        yield "output_item.done", {"output_index": index, "item": item}
    yield "completed", {"response": response}


def _message(request, reply):
    usage, content = request.usage, []
    if reply.thinking is not None:
        content.append(
            {"type": "thinking", "thinking": reply.thinking, "signature": signature_after(request)}
        )
    if reply.text:
        content.append({"type": "text", "text": reply.text})
    for name, args in reply.calls:
        content.append({"type": "tool_use", "id": new_id("toolu"), "name": name, "input": args})
    stop_reason = "tool_use" if reply.calls else "end_turn"
    if request.body["max_tokens"] == 0:
        content, stop_reason, usage.output = [], "max_tokens", 0
    dropped = [
        {"type": "thinking_dropped", "path": path, "reason": "prefix_binding_mismatch"}
        for path in request.dropped_thinking
    ]
    return {
        "id": new_id("msg"),
        "type": "message",
        "role": "assistant",
        "model": request.body["model"],
        "content": content,
        "stop_reason": stop_reason,
        "stop_sequence": None,
        "usage": {
            "input_tokens": usage.plain,
            "cache_read_input_tokens": usage.read,
            "cache_creation_input_tokens": usage.written,
            "cache_creation": {
                "ephemeral_5m_input_tokens": usage.written - usage.written_long,
                "ephemeral_1h_input_tokens": usage.written_long,
            },
            "output_tokens": usage.output,
        },
    } | ({"input_transformations": dropped} if dropped else {})


def _message_events(message):
    opening = message | {"content": [], "stop_reason": None, "usage": message["usage"] | {"output_tokens": 1}}
    yield {"type": "message_start", "message": opening}
    yield {"type": "ping"}
    for index, block in enumerate(message["content"]):
        blank, deltas = _block_deltas(block)
        yield {"type": "content_block_start", "index": index, "content_block": block | blank}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    yield {
        "type": "message_delta",
        "delta": {"stop_reason": message["stop_reason"], "stop_sequence": None},
        "usage": {"output_tokens": message["usage"]["output_tokens"]},
    }
    yield {"type": "message_stop"}


def _block_deltas(block):
    kind = block["type"]
    if kind == "tool_use":
        halves = _halves(json.dumps(block["input"]))
        return {"input": {}}, [{"type": "input_json_delta", "partial_json": half} for half in halves]
    deltas = [{"type": f"{kind}_delta", kind: half} for half in _halves(block[kind])]
    if kind == "text":
        return {"text": ""}, deltas
    signature = {"type": "signature_delta", "signature": block["signature"]}
    return {"thinking": "", "signature": ""}, [*deltas, signature]
