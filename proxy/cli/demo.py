"""`prefixd demo`: a replay that needs no recording."""

import argparse
from pathlib import Path
from typing import Any

from proxy.cli.options import settings_from
from proxy.cli.recording import progress_bar
from proxy.cli.replay import (
    add_shared_options,
    assumptions_from,
    check_report_folder,
    show,
    start_comparison,
    write,
)
from proxy.replay.demo import NOTE, demo_lines


def register(commands: Any) -> None:
    summary = "Replay a few generated conversations, to see what prefixd does. Offline, with no key."
    parser = commands.add_parser("demo", help=summary, description=summary)
    parser.add_argument("--save", type=Path, metavar="FILE", help="Also write the traffic, for `replay`.")
    add_shared_options(parser)
    parser.set_defaults(run=run)


async def run(args: argparse.Namespace) -> int:
    from proxy.replay.calls import Batch, Skipped
    from proxy.replay.lines import Line, Place
    from proxy.replay.prompts import Prompts
    from proxy.replay.reading import read_calls

    if status := check_report_folder(args):
        return status
    texts = list(demo_lines())
    if args.save and (status := write(args.save, b"".join(text + b"\n" for text in texts))):
        return status
    settings, assumed = settings_from(args), assumptions_from(args)
    lines, prompts = (Line(Place(n), text) for n, text in enumerate(texts, 1)), Prompts(settings)
    with progress_bar() as progress:
        comparison = start_comparison(settings, assumed, progress)
        await comparison.add(Batch(read_calls(lines, prompts, assumed, Skipped()), prompts))
    return show(args, comparison, comparison.summarise("the demo", [NOTE], Skipped()))
