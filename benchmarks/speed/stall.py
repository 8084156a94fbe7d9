"""The longest gap in a stream that ticks every 5 ms, while another request brings a 20 MB history."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable
from itertools import pairwise

import aiohttp

from benchmarks.speed.histories import Agent, small_body
from benchmarks.speed.rig import NO_GUARDS, Rig, client, post
from benchmarks.speed.upstream import TICKS_HEADER
from tests.support.received import ROUTES

SIZE = 20e6


async def rows(rig: Rig) -> AsyncIterator[dict[str, str]]:
    for dialect in ROUTES:
        agent = Agent(dialect, SIZE * rig.scale)
        bodies = [agent.next_body() for _ in range(2)]
        row = {"Dialect": dialect, "No proxy": await _gap(rig.upstream, dialect, bodies[0])}
        with rig.proxy(**NO_GUARDS) as proxy:
            row["First sight"] = await _gap(proxy.url, dialect, bodies[0])
            row["Next turn"] = await _gap(proxy.url, dialect, bodies[1])
        with rig.proxy(max_bytes=len(bodies[0]) // 2) as proxy:
            row["First sight, compacted"] = await _gap(proxy.url, dialect, bodies[0])
            assert proxy.metric("prefixd_compactions_total", result="done") == 1
        yield row


async def _gap(url: str, dialect: str, body: bytes) -> str:
    async with client() as session:
        ticking = session.post(
            url + ROUTES[dialect],
            data=small_body(dialect, "Count", stream=True),
            headers={TICKS_HEADER: "1000000 0.005"},
        )
        async with ticking as stream:
            arrivals = await _arrivals_during(stream, post(session, url, dialect, body))
    return f"{max(later - earlier for earlier, later in pairwise(arrivals)) * 1000:.0f} ms"


async def _arrivals_during(stream: aiohttp.ClientResponse, work: Awaitable[object]) -> list[float]:
    async def watch() -> None:
        async for _ in stream.content.iter_any():
            arrivals.append(time.perf_counter())

    arrivals: list[float] = []
    await asyncio.sleep(0.5)
    watching = asyncio.create_task(watch())
    await work
    await asyncio.sleep(0.3)  # accounting follows the reply
    watching.cancel()
    return [*arrivals, time.perf_counter()]
