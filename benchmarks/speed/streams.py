"""One worker with 1,000 streams open at once, each with five chunks a second for ten seconds."""

import asyncio
import time
from collections.abc import AsyncIterator

import aiohttp

from benchmarks.speed.histories import small_body
from benchmarks.speed.rig import Rig, client, cpu_ms, megabytes
from benchmarks.speed.upstream import TICKS_HEADER
from tests.support.received import ROUTES

STREAMS, TICKS, SECONDS = 1000, 50, 0.2


async def rows(rig: Rig) -> AsyncIterator[dict[str, str]]:
    count, ticks = max(1, int(STREAMS * rig.scale)), max(2, int(TICKS * min(rig.scale, 1)))
    for dialect in ROUTES:
        with rig.proxy() as proxy:
            before = cpu_ms(proxy)
            async with client() as session:
                spans = await asyncio.gather(
                    *(_stream(session, proxy.url, dialect, n, ticks) for n in range(count))
                )
            last_opened = max(opened for opened, _ in spans)
            yield {
                "Dialect": dialect,
                "Open at once": f"{sum(closed > last_opened for _, closed in spans):,}",
                "Whole": f"{proxy.metric('prefixd_requests_total', ending='done'):,.0f}",
                "CPU a stream": f"{(cpu_ms(proxy) - before) / count:.1f} ms",
                "Resident": f"{megabytes(proxy):.0f} MB",
            }


async def _stream(
    session: aiohttp.ClientSession, url: str, dialect: str, number: int, ticks: int
) -> tuple[float, float]:
    body, headers = small_body(dialect, f"Story {number}", stream=True), {TICKS_HEADER: f"{ticks} {SECONDS}"}
    async with session.post(url + ROUTES[dialect], data=body, headers=headers) as response:
        opened = time.perf_counter()
        assert (await response.read()).count(b"word ") == ticks
    return opened, time.perf_counter()
