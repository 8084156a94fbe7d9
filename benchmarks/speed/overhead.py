"""CPU for one Chat request through prefixd, beside a bare FastAPI relay that is sent the same requests."""

import asyncio
import math
import random
import secrets
from collections.abc import AsyncIterator
from typing import NamedTuple

import aiohttp

from benchmarks.speed.histories import code, small_body
from benchmarks.speed.rig import NO_GUARDS, Rig, client, cpu_ms, post
from benchmarks.speed.upstream import TEXT, TICKS_HEADER

ROUNDS = 5
MESSAGE_CHARS = 2000
SETTLE_SECONDS = 0.3  # accounting and writes to the store follow the reply


class Case(NamedTuple):
    size: int  # characters in the history that each conversation starts with
    conversations: int
    turns: int  # of each conversation, in each round
    at_once: bool = False
    chunks: int = 0  # of a streamed reply


CASES = {
    "2 kB": Case(2000, 10, 8),
    "400 kB": Case(400_000, 1, 40),
    "2 MB": Case(2_000_000, 1, 15),
    "2 kB, 64 conversations at once": Case(2000, 64, 8, at_once=True),
    "2 kB, 32 streams of 100 chunks at once": Case(2000, 32, 4, at_once=True, chunks=100),
}


async def rows(rig: Rig) -> AsyncIterator[dict[str, str]]:
    rounds = math.ceil(ROUNDS * rig.scale)
    with rig.bare_relay() as relay, rig.proxy(**NO_GUARDS) as proxy:
        for name, case in CASES.items():
            bare, ours = [], []
            for _ in range(rounds):  # in turn, so that a busy moment slows both
                conversations = [_write_conversation(case) for _ in range(case.conversations)]
                bare.append(await _measure(relay, case, conversations))
                ours.append(await _measure(proxy, case, conversations))
            ratios = [our_ms / bare_ms for our_ms, bare_ms in zip(ours, bare, strict=True)]
            yield {
                "History": name,
                "Bare relay": f"{sum(bare) / rounds:.2f} ms",
                "prefixd": f"{sum(ours) / rounds:.2f} ms",
                "Ratio": f"{sum(ours) / sum(bare):.1f}",
                "In single rounds": f"{min(ratios):.1f} to {max(ratios):.1f}",
            }


def _write_conversation(case: Case) -> list[bytes]:
    """The request that brings a new history, then its turns. Each adds a tenth, or one message at most."""

    def write_exchange(chars: int) -> list[str]:
        start = random.randrange(len(code()) - chars)
        return [f"{secrets.token_hex(4)}\n{code()[start : start + chars]}", reply]

    reply = "word " * case.chunks or TEXT
    texts = [text for _ in range(case.size // MESSAGE_CHARS) for text in write_exchange(MESSAGE_CHARS)]
    bodies = []
    for _ in range(1 + case.turns):
        bodies.append(small_body("chat", *texts[:-1], stream=bool(case.chunks)))
        texts += write_exchange(min(case.size // 10, MESSAGE_CHARS))
    return bodies


async def _measure(server, case: Case, conversations: list[list[bytes]]) -> float:
    """Milliseconds of the server's CPU for each request after a conversation's first."""

    async def send_turns(session: aiohttp.ClientSession, turns: slice) -> float:
        async def talk() -> None:
            for bodies in waiting:
                for body in bodies[turns]:
                    await post(session, server.url, "chat", body)

        waiting = iter(conversations)
        await asyncio.gather(*(talk() for _ in range(case.conversations if case.at_once else 1)))
        await asyncio.sleep(SETTLE_SECONDS)
        return cpu_ms(server)

    async with client() as session:
        if case.chunks:
            session.headers[TICKS_HEADER] = f"{case.chunks} 0.002"
        before = await send_turns(session, slice(1))
        return (await send_turns(session, slice(1, None)) - before) / case.conversations / case.turns
