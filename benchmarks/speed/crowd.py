"""More large bodies at once than `max_buffered_bytes` admits, held by a provider that is slow to answer."""

from collections import Counter
from collections.abc import AsyncIterator
from itertools import cycle

from benchmarks.speed.rig import Rig
from benchmarks.speed.shapes import SETTINGS
from benchmarks.speed.strain import allowance, packed, strain
from proxy.settings.server import ServerSettings
from tests.support.received import ROUTES
from tests.support.shapes import PLANNED, TOO_COMPLEX

BUFFERED = 512 << 20  # as in the Compose file and the shared service
CROWDS = (
    ("rows in a call", 30e6),
    ("calls with an emoji and a lone surrogate", 25e6),
    ("calls with an emoji and a lone surrogate", 110e6),
    ("text", 110e6),
    ("text", 15e6),
    ("records", 15e6),
)


async def rows(rig: Rig) -> AsyncIterator[dict[str, str]]:
    limits = {"max_buffered_bytes": int(BUFFERED * rig.scale)}
    allowed = allowance(ServerSettings(**limits)) / 1e6
    for name, size in (crowd for crowd in CROWDS if rig.wants(crowd[0])):
        shape, count = (TOO_COMPLEX | PLANNED)[name], int(BUFFERED // size) + 1
        wave = [
            (dialect, packed(shape(dialect, int(size * rig.scale) - 1000 * number)))
            for number, dialect in zip(range(count), cycle(ROUTES))
        ]
        with rig.proxy(**SETTINGS, **limits) as proxy:
            found = await strain(proxy, [wave], {"x-wait": str(60 * rig.scale)})
        outcomes = ", ".join(f"{outcome}: {number}" for outcome, number in Counter(found.outcomes).items())
        row = {"Shape": name, "Size": f"{size * rig.scale / 1e6:.0f} MB", "Outcomes": outcomes}
        yield row | found.cells() | {"Allowed": f"{allowed:.0f} MB"}
        assert found.peak_mb <= allowed
