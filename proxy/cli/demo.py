"""`prefixd demo`: a replay that needs no recording."""

import argparse
from pathlib import Path
from typing import Any

from proxy.cli.replay import add_shared_options, assumptions_from, compare, write
from proxy.replay.demo import NOTE, demo_lines


def register(commands: Any) -> None:
    summary = "Replay a few generated conversations, to see what prefixd does. Offline, with no key."
    parser = commands.add_parser("demo", help=summary, description=summary)
    parser.add_argument("--save", type=Path, metavar="FILE", help="Also write the traffic, for `replay`.")
    add_shared_options(parser)
    parser.set_defaults(run=run)


async def run(args: argparse.Namespace) -> int:
    lines = list(demo_lines())
    if args.save and (status := write(args.save, b"".join(line + b"\n" for line in lines))):
        return status
    return await compare(args, "the demo", enumerate(lines, 1), assumptions_from(args), notes=[NOTE])
