"""CPU for one request, and the rise of peak memory, by the size of its history."""

from collections.abc import AsyncIterator

from benchmarks.speed.histories import Agent
from benchmarks.speed.rig import NO_GUARDS, Rig, client, cpu_ms, megabytes, post, reset_peak
from tests.support.received import ROUTES

CASES = ((0.4e6, 8, 100), (4e6, 2, 20), (40e6, 1, 5))  # bytes, first sights, later turns


async def rows(rig: Rig) -> AsyncIterator[dict[str, str]]:
    for dialect in ROUTES:
        for size, sights, turns in CASES:
            yield await _measure(rig, dialect, size * rig.scale, sights, turns)


async def _measure(rig: Rig, dialect: str, size: float, sights: int, turns: int) -> dict[str, str]:
    with rig.proxy(**NO_GUARDS) as proxy:
        async with client() as session:

            async def cpu_each(agents: list[Agent]) -> float:
                before = cpu_ms(proxy)
                for agent in agents:
                    await post(session, proxy.url, dialect, agent.next_body())
                return (cpu_ms(proxy) - before) / len(agents)

            await cpu_each([Agent(dialect, 10_000)] * 20)
            reset_peak(proxy)
            idle, agents = megabytes(proxy), [Agent(dialect, size) for _ in range(sights)]
            first = await cpu_each(agents)
            later = await cpu_each(agents[-1:] * turns)
            return {
                "Dialect": dialect,
                "History": f"{size / 1e6:g} MB",
                "First sight": f"{first:.0f} ms",
                "Each later turn": f"{later:.1f} ms",
                "Peak memory": f"+{megabytes(proxy, 'VmHWM') - idle:.0f} MB",
            }
