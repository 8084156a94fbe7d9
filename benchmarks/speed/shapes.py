"""By the shape of one body of up to 120 MB, sent in each dialect in turn, with capture and recording on."""

import os
from collections.abc import AsyncIterator

from benchmarks.speed.rig import Rig
from benchmarks.speed.strain import allowance, packed, strain
from benchmarks.speed.upstream import TICKS_HEADER
from proxy.settings.server import ServerSettings
from tests.support.received import ROUTES
from tests.support.shapes import HI, PLANNED, REFUSED, TOO_COMPLEX, request

SIZE = 120e6  # past 90% of `max_body_bytes`, a client is asked to compact
SETTINGS = {"capture_prompts": True, "record": os.devnull, "store_timeout": 60}


async def rows(rig: Rig) -> AsyncIterator[dict[str, str]]:
    size, limits = int(SIZE * rig.scale), ServerSettings()
    replies = {
        "rows in a reply": {"x-rows": str(size)},
        "rows in an event": {"x-rows": str(min(size, limits.max_event_bytes - 1000)), TICKS_HEADER: "0 0"},
    }
    shapes = TOO_COMPLEX | REFUSED | PLANNED | dict.fromkeys(replies, lambda dialect, _: request(dialect, HI))
    for name in filter(rig.wants, shapes):
        waves = [[(dialect, packed(shapes[name](dialect, size)))] for dialect in ROUTES]
        with rig.proxy(**SETTINGS) as proxy:
            found = await strain(proxy, waves, replies.get(name))
        yield {"Shape": name, "Outcome": ", ".join(dict.fromkeys(found.outcomes))} | found.cells()
        assert found.peak_mb * 1e6 <= allowance(ServerSettings(max_buffered_bytes=limits.max_body_bytes))
