"""A provider that inspects every prompt, and fails in every way that a real one does."""

import asyncio
import json
import random
import re
import socket
import struct
from contextlib import suppress

from aiohttp import web

from benchmarks.faults.findings import Findings
from benchmarks.faults.script import HEADER, MARK, Turn, strangers
from tests.support import wire
from tests.support.anthropic_rules import check_messages
from tests.support.openai_rules import check_chat, check_responses
from tests.support.received import ROUTES, Received, Usage
from tests.support.refusal import Refusal, error_body

FAULTS = ("429", "529", "stall", "reset", "stall midway", "reset midway")
STREAM_FAULTS = ("early end", "error first", "error midway")
_SHARE_OF_EACH = 0.01
_CHECKPOINT = re.compile(r"heckpoint ([0-9a-f]{24})")
_RULES = {"chat": check_chat, "responses": lambda r: check_responses(r, {}), "messages": check_messages}


class FaultyProvider:
    def __init__(self, findings: Findings, seed: int) -> None:
        self.overloaded = False
        self.said: dict[int, list[str]] = {}  # by conversation, every message so far; the clients fill it
        self._findings, self._random = findings, random.Random(seed)
        app = web.Application(client_max_size=1 << 26)
        app.add_routes([web.post(path, self._serve) for path in ROUTES.values()])
        self._runner = web.AppRunner(app, handler_cancellation=True, keepalive_timeout=5, shutdown_timeout=1)

    async def start(self) -> str:
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=1024).start()
        return f"http://127.0.0.1:{self._runner.addresses[0][1]}"

    async def stop(self) -> None:
        await self._runner.cleanup()

    async def _serve(self, http: web.Request) -> web.StreamResponse:
        headers = {name.lower(): value for name, value in http.headers.items()}
        request, turn = Received("POST", http.path, headers, await http.read()), Turn.parse(headers[HEADER])
        try:
            _RULES[request.dialect](request)
        except Refusal as refusal:
            self._findings.spoiled.append(f"turn {turn}: {refusal}")
            return web.json_response(refusal.reply(request.dialect).body, status=400)
        self._inspect(request, turn)
        fault = self._fault(bool(request.body.get("stream")))
        self._findings.faults[fault] += 1
        if fault in ("429", "529"):
            body = error_body(request.dialect, int(fault), "Overloaded" if fault == "529" else "Rate limit")
            return web.json_response(body, status=int(fault), headers={"retry-after": "1"})
        await _break_off(http, fault, "")
        request.usage = Usage(request.tokens, output=len(turn.reply.text) // 4 + 1)
        return await _answer(http, request, wire.whole(request, turn.reply), fault)

    def _fault(self, streamed: bool) -> str:
        faults = FAULTS + STREAM_FAULTS * streamed
        index = int(self._random.random() / _SHARE_OF_EACH)
        return "529" if self.overloaded else faults[index] if index < len(faults) else "answered"

    def _inspect(self, request: Received, turn: Turn) -> None:
        findings, text = self._findings, request.text
        credential = request.headers.get("x-api-key") or request.headers.get("authorization", "")
        if others := strangers(text, turn):
            findings.misdelivered.append(f"the prompt of turn {turn} holds {min(others)}")
        if credential.removeprefix("Bearer ") != turn.credential:
            findings.misdelivered.append(f"turn {turn} came with the credential {credential}")
        if MARK.findall(turn.instructions)[0] not in MARK.findall(text):
            findings.spoiled.append(f"turn {turn}: its customer is not named")
        # A call that its client gave up may arrive after later turns.
        said = self.said.get(turn.conversation, [])[: 2 * turn.number + 1]
        whole = {block.text for block in request.blocks}
        if lacking := {message for message in said if message not in whole}:
            findings.dropped[turn.tenant, frozenset(_CHECKPOINT.findall(text))] |= lacking


async def _answer(http: web.Request, request: Received, body: dict, fault: str) -> web.StreamResponse:
    response = web.StreamResponse()
    if request.body.get("stream"):
        response.content_type, pieces = "text/event-stream", list(wire.stream(request, body))
        cut = next(
            index for index, piece in enumerate(pieces) if re.search(rb'"(content|delta|text)": "[^"]', piece)
        )
        head, tail = pieces[: cut + 1], pieces[cut + 1 :]
    else:
        payload = json.dumps(body).encode()
        response.content_type, response.content_length = "application/json", len(payload)
        head, tail = [payload[: len(payload) // 2]], [payload[len(payload) // 2 :]]
    if fault == "error first":
        head = head[:1]
    if fault in STREAM_FAULTS:
        tail = [] if fault == "early end" else [_error_event(request.dialect)]
    with suppress(ConnectionError):
        await response.prepare(http)
        await response.write(b"".join(head))
        await asyncio.sleep(0.02)
        await _break_off(http, fault, " midway")
        await response.write_eof(b"".join(tail))
    return response


async def _break_off(http: web.Request, fault: str, when: str) -> None:
    """Never returns from a stall or a reset: the handler is cancelled once its connection is gone."""
    if fault == f"reset{when}" and (transport := http.transport):
        linger = struct.pack("ii", 1, 0)
        transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
        transport.abort()
    if fault in (f"reset{when}", f"stall{when}"):
        await asyncio.Event().wait()


def _error_event(dialect: str) -> bytes:
    error = error_body(dialect, 529, "Overloaded")
    if dialect == "responses":
        error = {"type": "error", "code": "server_is_overloaded", "message": "Overloaded"}
    return (b"" if dialect == "chat" else b"event: error\n") + b"data: %b\n\n" % json.dumps(error).encode()
