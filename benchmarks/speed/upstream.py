"""A provider that answers at once and parses nothing.

The header `x-ticks` asks for a stream, `x-wait` for a pause, and `x-rows` for that many bytes of small rows.
"""

import asyncio
import json
import sys

from aiohttp import web

from tests.support.received import ROUTES

DIALECTS = {path: name for name, path in ROUTES.items()}
TICKS_HEADER = "x-ticks"  # how many chunks, and the seconds between them
TEXT = "Understood."
WHOLE = {
    "chat": {"choices": [{"message": {"role": "assistant", "content": TEXT}, "finish_reason": "stop"}]},
    "responses": {
        "status": "completed",
        "output": [{"type": "message", "content": [{"type": "output_text", "text": TEXT}]}],
    },
    "messages": {"type": "message", "content": [{"type": "text", "text": TEXT}], "stop_reason": "end_turn"},
}
TICK = {
    "chat": {"choices": [{"index": 0, "delta": {"content": "word "}, "finish_reason": None}]},
    "responses": {"type": "response.output_text.delta", "delta": "word "},
    "messages": {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "word "}},
}
END = {
    "chat": {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]},
    "responses": {"type": "response.completed", "response": WHOLE["responses"]},
    "messages": {"type": "message_stop"},
}


def event(data: dict) -> bytes:
    name = f"event: {data['type']}\n" if "type" in data else ""
    return f"{name}data: {json.dumps(data, separators=(',', ':'))}\n\n".encode()


async def answer(request: web.Request) -> web.StreamResponse:
    dialect, size = DIALECTS[request.path], 0
    async for chunk in request.content.iter_any():
        size += len(chunk)
    if "x-wait" in request.headers:
        await asyncio.sleep(float(request.headers["x-wait"]))
    if "x-rows" in request.headers:
        return _with_rows(dialect, int(request.headers["x-rows"]), TICKS_HEADER in request.headers)
    if TICKS_HEADER not in request.headers:
        names = (
            ("prompt_tokens", "completion_tokens") if dialect == "chat" else ("input_tokens", "output_tokens")
        )
        return web.json_response(WHOLE[dialect] | {"usage": dict(zip(names, (size // 4, 3), strict=True))})
    count, seconds = request.headers[TICKS_HEADER].split()
    response = web.StreamResponse(headers={"content-type": "text/event-stream"})
    await response.prepare(request)
    for _ in range(int(count)):
        await response.write(event(TICK[dialect]))
        await asyncio.sleep(float(seconds))
    await response.write(event(END[dialect]) + b"data: [DONE]\n\n" * (dialect == "chat"))
    return response


def _with_rows(dialect: str, size: int, streamed: bool) -> web.Response:
    if streamed:
        body = event(END[dialect] | {"rows": "ROWS"}) + b"data: [DONE]\n\n" * (dialect == "chat")
    else:
        body = json.dumps(WHOLE[dialect] | {"rows": "ROWS"}).encode()
    body = body.replace(b'"ROWS"', b"[%s[]]" % (b"[1,2]," * (size // 6)))
    return web.Response(body=body, content_type="text/event-stream" if streamed else "application/json")


async def ready(_: web.Request) -> web.Response:
    return web.Response()


if __name__ == "__main__":
    app = web.Application()
    app.add_routes([web.get("/", ready), *(web.post(path, answer) for path in DIALECTS)])
    web.run_app(
        app, host="127.0.0.1", port=int(sys.argv[1]), backlog=2048, print=None, handler_cancellation=True
    )
