"""CPU for one request, by how many conversations are stored. All of them open with the same words."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from itertools import count, cycle, islice

import aiohttp

from benchmarks.speed.histories import small_body
from benchmarks.speed.rig import Rig, client, cpu_ms, megabytes, post
from benchmarks.speed.upstream import TEXT
from tests.support.received import ROUTES

STORED, SAMPLE, AT_ONCE = (1000, 100_000), 300, 16

Requests = Iterator[list[tuple[str, bytes]]]


async def rows(rig: Rig) -> AsyncIterator[dict[str, str]]:
    stored, sample, numbers = 0, max(3, int(SAMPLE * rig.scale)), count()
    with rig.proxy() as proxy:
        async with client() as session:
            for wanted in (int(number * rig.scale) for number in STORED):
                everyone = (_turns(dialect, next(numbers))[1:2] for dialect in cycle(ROUTES))
                await _send(session, proxy.url, islice(everyone, wanted - stored))
                stored, row = wanted, {"Stored": f"{wanted:,}"}
                for dialect in ROUTES:
                    before = cpu_ms(proxy)
                    await _send(session, proxy.url, (_turns(dialect, next(numbers)) for _ in range(sample)))
                    row[dialect] = f"{(cpu_ms(proxy) - before) / sample / 4:.2f} ms"
                yield row | {"Resident": f"{megabytes(proxy):.0f} MB"}


def _turns(dialect: str, number: int) -> list[tuple[str, bytes]]:
    texts = ["Hi", TEXT, f"I am customer {number}.", TEXT, "Where is my order?", TEXT, "Thanks"]
    return [(dialect, small_body(dialect, *texts[:length])) for length in (1, 3, 5, 7)]


async def _send(session: aiohttp.ClientSession, url: str, conversations: Requests) -> None:
    async def one_after_another() -> None:
        for turns in conversations:
            for dialect, body in turns:
                await post(session, url, dialect, body)

    await asyncio.gather(*(one_after_another() for _ in range(AT_ONCE)))
