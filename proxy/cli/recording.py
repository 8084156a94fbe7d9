"""What the commands that read recorded traffic share: their options, the reading, and a progress bar."""

import argparse
import math
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from proxy.cli.terminal import say
from proxy.replay.assumptions import Assumptions
from proxy.settings.upstreams import DialectName

if TYPE_CHECKING:
    from rich.progress import Progress

    from proxy.replay.calls import Call
    from proxy.replay.prompts import Prompts

_BAD_LINES_SHOWN = 10


def add_recording(parser: argparse.ArgumentParser) -> "argparse._ArgumentGroup":
    """Returns the group of options that describe the traffic."""
    parser.add_argument(
        "file",
        metavar="FILE",
        help="JSON Lines, plain or gzipped: a capture of `serve --record`, request bodies, or conversations. "
        "`-` is standard input.",
    )
    parser.add_argument("--skip-bad-lines", action="store_true", help="Report bad lines, and go on.")
    traffic = parser.add_argument_group("the traffic")
    traffic.add_argument("--model", help="Send every call to this model.")
    traffic.add_argument(
        "--dialect",
        choices=get_args(DialectName),
        help="The API on which conversations are sent, and of request bodies that would fit two.",
    )
    traffic.add_argument(
        "--no-markers",
        action="store_true",
        help="Send conversations on Messages as a plain SDK does, with no cache markers.",
    )
    traffic.add_argument(
        "--gap",
        type=positive,
        default=Assumptions().gap,
        metavar="SECONDS",
        help="Between calls that have no time. Default: %(default)g.",
    )
    return traffic


def assumed_traffic(args: argparse.Namespace) -> dict[str, Any]:
    """Fields of `Assumptions`."""
    return {"model": args.model, "dialect": args.dialect, "gap": args.gap, "markers": not args.no_markers}


def source_name(args: argparse.Namespace) -> str:
    return "standard input" if args.file == "-" else Path(args.file).name


def read_recording(
    source: str,
    lines: Iterable[tuple[int, bytes]],
    prompts: "Prompts",
    assumed: Assumptions,
    *,
    skip_bad: bool,
) -> "tuple[list[Call], int]":
    """The calls, and how many lines were skipped. Raises `BadInput`, which names the source."""
    from proxy.replay.lines import BadInput
    from proxy.replay.reading import read_calls
    from proxy.replay.table import printable

    bad_lines: list[str] = []
    try:
        with progress_bar() as progress:
            read = progress.track(lines, task_id=progress.add_task("Reading", total=None))
            return read_calls(read, prompts, assumed, bad_lines.append if skip_bad else None), len(bad_lines)
    except BadInput as error:
        raise BadInput(printable(f"{source}: {error}")) from None
    finally:
        for problem in bad_lines[:_BAD_LINES_SHOWN]:
            say(printable(f"{source}: skipped {problem}"))


def progress_bar() -> "Progress":
    from rich import progress
    from rich.console import Console

    columns = (progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn())
    console = Console(stderr=True)
    return progress.Progress(
        "{task.description}", *columns, console=console, transient=True, disable=not console.is_terminal
    )


def positive(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected a number above 0, not {text!r}")
