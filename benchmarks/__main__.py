"""Measure a request's cost: beside a bare relay, and by size, shape, stored conversations and open streams.

The provider is simulated and answers at once. It needs Linux, and is best run on an idle machine.
"""

import argparse
import asyncio

from benchmarks.speed import crowd, erasure, growth, overhead, population, redis_calls, shapes, stall, streams
from benchmarks.speed.rig import Rig

PARTS = {
    "overhead": overhead,
    "growth": growth,
    "stall": stall,
    "shapes": shapes,
    "crowd": crowd,
    "streams": streams,
    "population": population,
    "redis_calls": redis_calls,
    "erasure": erasure,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"default: all of {', '.join(PARTS)}")
    parser.add_argument("--store", help="a Redis URL; default: SQLite in a temporary folder")
    parser.add_argument("--scale", type=float, default=1, help="multiply sizes, counts and rounds by this")
    parser.add_argument("--shape", default="", help="a regular expression for the body shapes to measure")
    options = parser.parse_args()
    if unknown := set(options.parts) - PARTS.keys():
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    if options.scale <= 0:
        parser.error("--scale must be above 0")
    with Rig(options.store, options.scale, options.shape) as rig:
        for name in options.parts or PARTS:
            print(f"\n{PARTS[name].__doc__}\n")
            asyncio.run(_print_table(PARTS[name].rows(rig)))


async def _print_table(rows) -> None:
    headed = False
    async for row in rows:
        if not headed:
            print(f"| {' | '.join(row)} |\n{'|---' * len(row)}|")
            headed = True
        print(f"| {' | '.join(row.values())} |", flush=True)


if __name__ == "__main__":
    main()
