"""What is done to the fleet, and how far into the run."""

import asyncio

from benchmarks.faults.fleet import Fleet
from benchmarks.faults.provider import FaultyProvider


async def kill_a_replica(fleet: Fleet, provider: FaultyProvider, seconds: float) -> None:
    fleet.replicas[1].kill()
    await asyncio.sleep(seconds)
    await asyncio.to_thread(fleet.start_replica, 1)


async def restart_redis(fleet: Fleet, provider: FaultyProvider, seconds: float) -> None:
    fleet.note_redis_sockets()
    fleet.redis.kill()
    await asyncio.sleep(seconds)
    await asyncio.to_thread(fleet.redis.start)


async def hang_redis(fleet: Fleet, provider: FaultyProvider, seconds: float) -> None:
    fleet.redis.pause()
    try:
        await asyncio.sleep(seconds)
    finally:
        fleet.redis.resume()


async def overload_the_provider(fleet: Fleet, provider: FaultyProvider, seconds: float) -> None:
    provider.overloaded = True
    await asyncio.sleep(seconds)
    provider.overloaded = False


UPSETS = {0.1: restart_redis, 0.2: hang_redis, 0.3: overload_the_provider, 0.4: kill_a_replica}
