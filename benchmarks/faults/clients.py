"""Clients that hold conversations, try again as SDKs do, and check every reply."""

import asyncio
import json
import random
from collections import Counter
from collections.abc import Callable
from itertools import count

import aiohttp
import httpx2

from benchmarks.faults.findings import Findings
from benchmarks.faults.script import HEADER, TURNS, Turn, strangers
from tests.support import Conversation, events_of
from tests.support.conversation import turn_of
from tests.support.received import ROUTES

_SHARE_STREAMED, _SHARE_LEAVING = 0.7, 0.01
_LAST_EVENTS = {"chat": b"data: [DONE]", "responses": b"response.completed", "messages": b"message_stop"}


class Clients:
    def __init__(
        self, findings: Findings, said: dict[int, list[str]], replicas: Callable[[], list[str]], seed: int
    ) -> None:
        self._findings, self._said, self._replicas = findings, said, replicas
        self._random, self._numbers = random.Random(seed), count()
        self._open = Counter[str]()

    async def run(self, at_once: int) -> None:
        connector, timeout = aiohttp.TCPConnector(limit=0), aiohttp.ClientTimeout(total=None)
        session = aiohttp.ClientSession(connector=connector, timeout=timeout)
        async with session as self._http, asyncio.TaskGroup() as group:
            for index in range(at_once):
                # First conversations differ in length, or all would grow and compact in step.
                group.create_task(self._converse(TURNS * (index + 1) // at_once))

    @property
    def _finished(self) -> bool:
        return self._findings.turns >= self._findings.wanted_turns

    async def _converse(self, turns: int) -> None:
        while not self._finished:
            first = Turn(next(self._numbers), 0)
            dialect = [*ROUTES][first.conversation % len(ROUTES)]
            chat = Conversation(
                dialect, None, system=first.instructions, tools=["read"], key=first.credential
            )
            for number in range(turns):
                if self._finished or not await self._take(chat, Turn(first.conversation, number)):
                    break
            turns = TURNS

    async def _take(self, chat: Conversation, turn: Turn) -> bool:
        """Whether the conversation can go on."""
        said = self._said.setdefault(turn.conversation, [])
        said.append(turn.question)
        if turn.answers_a_call:
            chat.add_tool_outputs(turn.question)
        else:
            chat.history.append({"role": "user", "content": turn.question})
        for failures in count():
            # As a load balancer would, or requests pile up at the slower replica.
            replicas = self._random.sample(self._replicas(), 2)
            replica = replicas[0] if failures else min(replicas, key=self._open.__getitem__)
            self._open[replica] += 1
            outcome = await self._attempt(replica + ROUTES[chat.dialect], chat, turn)
            self._open[replica] -= 1
            self._findings.outcomes[outcome] += 1
            if outcome == "complete":
                break
            if outcome == "400" or self._finished:
                return False
            await asyncio.sleep(self._random.uniform(0, min(2, 0.1 * 2**failures)))
        said.append(turn.reply.text)
        self._findings.turns += 1
        return True

    async def _attempt(self, url: str, chat: Conversation, turn: Turn) -> str:
        body = json.dumps(chat.body(stream=self._random.random() < _SHARE_STREAMED))
        headers = chat.standard_headers() | {HEADER: str(turn), "x-prefixd-key": f"pk-{turn.tenant}"}
        try:
            async with self._http.post(url, data=body, headers=headers) as response:
                if self._random.random() < _SHARE_LEAVING:
                    response.close()
                    return "left"
                content = await response.read()
        except aiohttp.ClientConnectorError:
            return "unreachable"
        except (aiohttp.ClientError, OSError):
            return "broken"
        kind = {"content-type": response.content_type}
        return self._judge(chat, turn, httpx2.Response(response.status, headers=kind, content=content))

    def _judge(self, chat: Conversation, turn: Turn, response: httpx2.Response) -> str:
        """The response reached its end, so an SDK takes it as complete unless it holds an error."""
        findings = self._findings
        if others := strangers(response.text, turn):
            findings.misdelivered.append(f"the reply to turn {turn} holds {min(others)}")
            return "wrong"
        if response.status_code == 500:  # the provider never sends one
            findings.own_errors.append(f"turn {turn}: 500 {response.text[:200]}")
        if response.status_code != 200:
            return str(response.status_code)
        streamed = "event-stream" in response.headers["content-type"]
        try:
            if streamed and any("error" in (*event, event.get("type")) for event in events_of(response)):
                return "error event"
            messages = turn_of(chat.dialect, response)
        except (ValueError, LookupError):
            messages = []
        ended = not streamed or _LAST_EVENTS[chat.dialect] in response.content
        if not (ended and json.dumps(turn.reply.text) in json.dumps(messages)):
            findings.passed_off.append(f"turn {turn} ended with {response.content[-80:]!r}")
            return "wrong"
        chat.history += messages
        return "complete"
