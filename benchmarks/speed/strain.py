"""What large requests do to one worker, and the memory that a deployment must therefore allow it."""

import asyncio
import gzip
from collections.abc import Sequence
from typing import NamedTuple

import aiohttp

from benchmarks.speed.rig import HEADERS, cpu_ms, megabytes
from proxy.settings.server import ServerSettings
from tests.support import ProxyProcess
from tests.support.received import ROUTES

_QUIET_MS = 20  # of CPU in half a second, once accounting and background jobs are over


def allowance(settings: ServerSettings) -> int:
    """Bytes for one worker. The benchmarks fail if it takes more, and the tests if a manifest gives less."""
    return (512 << 20) + 8 * settings.max_body_bytes + 4 * settings.max_buffered_bytes


class Strain(NamedTuple):
    outcomes: list[str]
    peak_mb: float
    stall_ms: float

    def cells(self) -> dict[str, str]:
        return {"Peak memory": f"{self.peak_mb:.0f} MB", "Longest stall": f"{self.stall_ms:.0f} ms"}


def packed(body: str) -> bytes:
    return gzip.compress(body.encode(), 1)


async def strain(
    proxy: ProxyProcess, waves: Sequence[Sequence[tuple[str, bytes]]], headers: dict[str, str] | None = None
) -> Strain:
    """Each wave is of dialects and gzipped bodies, which are sent at once."""
    headers = HEADERS | {"content-encoding": "gzip"} | (headers or {})
    async with aiohttp.ClientSession(proxy.url, timeout=aiohttp.ClientTimeout(3600)) as session:

        async def post(dialect: str, body: bytes) -> str:
            async with session.post(ROUTES[dialect], data=body, headers=headers) as reply:
                async for _ in reply.content.iter_any():
                    pass
            if reply.status != 200:
                return str(reply.status)
            if reply.headers["x-prefixd-epoch"] == "none":
                return "relayed"
            return "compacted" if "compaction" in reply.headers["x-prefixd-edits"] else "planned"

        async def send() -> list[str]:
            outcomes = [
                each for wave in waves for each in await asyncio.gather(*(post(*one) for one in wave))
            ]
            await _quiet(proxy)
            return outcomes

        sending = asyncio.create_task(send())
        stall = await _longest_stall(proxy, session, sending)
    return Strain(sending.result(), megabytes(proxy, "VmHWM"), stall)


async def _longest_stall(proxy: ProxyProcess, session: aiohttp.ClientSession, work: asyncio.Task) -> float:
    """The most CPU time that the worker spent while a health check waited. Other load does not add to it."""
    longest = 0.0
    while not work.done():
        before = cpu_ms(proxy)
        async with session.get("/healthz") as reply:
            await reply.read()
        longest = max(longest, cpu_ms(proxy) - before)
        await asyncio.sleep(0.05)
    return longest


async def _quiet(proxy: ProxyProcess) -> None:
    before = float("-inf")
    while (now := cpu_ms(proxy)) - before > _QUIET_MS:
        before = now
        await asyncio.sleep(0.5)
