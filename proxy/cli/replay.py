"""`prefixd replay`: what recorded traffic would have cost direct, and through prefixd."""

import argparse
import json
import math
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from providers.profiles.catalog import KINDS
from proxy.cli.options import add_settings, settings_from
from proxy.cli.terminal import fail, say
from proxy.replay.assumptions import Assumptions
from proxy.settings.upstreams import DialectName

if TYPE_CHECKING:
    from rich.progress import Progress

_DEFAULT = Assumptions()
_BAD_LINES_SHOWN = 10


def register(commands: Any) -> None:
    summary = "Compare what recorded traffic would cost direct and through prefixd. Offline, with no key."
    parser = commands.add_parser("replay", help=summary, description=summary)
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
        "--upstream-kind", choices=KINDS, metavar="KIND", help=f"The provider: {', '.join(KINDS)}."
    )
    traffic.add_argument(
        "--no-markers",
        action="store_true",
        help="Send conversations on Messages as a plain SDK does, with no cache markers.",
    )
    traffic.add_argument(
        "--gap",
        type=_positive,
        default=_DEFAULT.gap,
        metavar="SECONDS",
        help="Between calls that have no time. Default: %(default)g.",
    )
    add_shared_options(parser)
    parser.set_defaults(run=run)


def add_shared_options(parser: argparse.ArgumentParser) -> None:
    provider = parser.add_argument_group("the simulated provider")
    provider.add_argument("--no-expiry", action="store_true", help="Cache entries never expire.")
    provider.add_argument("--no-price-tiers", action="store_true", help="Long prompts cost no more a token.")
    provider.add_argument("--no-output", action="store_true", help="Bill only input.")
    provider.add_argument(
        "--bytes-per-token",
        type=_positive,
        default=_DEFAULT.bytes_per_token,
        metavar="N",
        help="How it counts text. Default: %(default)g.",
    )
    output = parser.add_argument_group("output")
    output.add_argument("--json", action="store_true", help="Print the figures as JSON, not as a table.")
    output.add_argument("--html", type=Path, metavar="FILE.html", help="Also write a report with plots.")
    add_settings(parser)


async def run(args: argparse.Namespace) -> int:
    from proxy.replay.lines import numbered_lines

    if args.html and args.html.resolve() == Path(args.file).resolve():
        return fail(f"--html would overwrite the recording {args.file}")
    traffic = {"model": args.model, "dialect": args.dialect, "kind": args.upstream_kind, "gap": args.gap}
    source = "standard input" if args.file == "-" else Path(args.file).name
    assumed = assumptions_from(args, markers=not args.no_markers, **traffic)
    return await compare(args, source, numbered_lines(args.file), assumed, skip_bad=args.skip_bad_lines)


def assumptions_from(args: argparse.Namespace, **traffic: Any) -> Assumptions:
    return Assumptions(
        bytes_per_token=args.bytes_per_token,
        expiry=not args.no_expiry,
        price_tiers=not args.no_price_tiers,
        output=not args.no_output,
        **traffic,
    )


async def compare(
    args: argparse.Namespace,
    source: str,
    lines: Iterable[tuple[int, bytes]],
    assumed: Assumptions,
    *,
    skip_bad: bool = False,
    notes: Sequence[str] = (),
) -> int:
    import msgspec

    from proxy.replay.lines import BadInput
    from proxy.replay.notes import counted, notes_on
    from proxy.replay.page import render
    from proxy.replay.prompts import Prompts
    from proxy.replay.reading import read_calls
    from proxy.replay.runner import replay
    from proxy.replay.summary import summarise
    from proxy.replay.table import print_summary, printable

    settings, bad_lines = settings_from(args), list[str]()
    if args.html and not args.html.parent.is_dir():  # said now, not after a long replay
        return fail(f"cannot write {args.html}: its folder does not exist")
    prompts = Prompts(settings)
    try:
        with _progress() as progress:
            task = progress.add_task("Reading", total=None)
            read = progress.track(lines, task_id=task)
            calls = read_calls(read, prompts, assumed, bad_lines.append if skip_bad else None)
            progress.reset(task, description="Replaying", total=len(calls))
            replayed = await replay(calls, settings, assumed, prompts, lambda: progress.advance(task))
    except BadInput as error:
        return fail(printable(f"{source}: {error}"))
    finally:
        for problem in bad_lines[:_BAD_LINES_SHOWN]:
            say(printable(f"{source}: skipped {problem}"))
    skipped = [f"Skipped: {counted(len(bad_lines), 'bad line')}."] if bad_lines else []
    summary = summarise(source, replayed, [*notes, *notes_on(replayed, settings, assumed), *skipped])
    status = (
        write(args.html, render(summary, replayed).encode()) if args.html else 0
    )  # printing may be cut off
    if args.json:
        print(json.dumps(msgspec.to_builtins(summary), indent=2))
    else:
        print_summary(summary)
    return status


def write(path: Path, content: bytes) -> int:
    try:
        path.write_bytes(content)
    except OSError as error:
        return fail(f"cannot write {path}: {error.strerror}")
    print(f"Wrote {path}", file=sys.stderr)
    return 0


def _progress() -> "Progress":
    from rich import progress
    from rich.console import Console

    columns = (progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn())
    console = Console(stderr=True)
    return progress.Progress(
        "{task.description}", *columns, console=console, transient=True, disable=not console.is_terminal
    )


def _positive(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected a number above 0, not {text!r}")
