"""What the commands that read recorded traffic share: their options, their complaints, and a progress bar."""

import argparse
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, get_args

from proxy.cli.terminal import say
from proxy.replay.assumptions import Assumptions
from proxy.settings.upstreams import DialectName

if TYPE_CHECKING:
    from rich.progress import Progress

    from proxy.replay.calls import Skipped


def add_recording(parser: argparse.ArgumentParser) -> "argparse._ArgumentGroup":
    """Returns the group of options that describe the traffic."""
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


@contextmanager
def naming_problems(source: str, skipped: "Skipped") -> Iterator[None]:
    """Puts the source's name before a `BadInput`, and at the end tells of the lines that were skipped."""
    from proxy.replay.lines import BadInput
    from proxy.replay.table import printable

    try:
        yield
    except BadInput as error:
        raise BadInput(printable(f"{source}: {error}")) from None
    finally:
        for problem in skipped.problems:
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


def count(text: str) -> int:
    digits = text.replace(",", "").replace("_", "")
    if not (digits.isascii() and digits.isdigit() and int(digits)):
        raise argparse.ArgumentTypeError(f"expected a whole number above 0, not {text!r}")
    return int(digits)
