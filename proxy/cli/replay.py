"""`prefixd replay`: what recorded traffic would have cost direct, and through prefixd."""

import argparse
import json
import sys
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from providers.logs import LOGS
from providers.profiles.catalog import KINDS
from proxy.cli.options import add_settings, settings_from
from proxy.cli.recording import add_recording, assumed_traffic, naming_problems, positive, progress_bar
from proxy.cli.terminal import fail
from proxy.replay.assumptions import Assumptions
from proxy.settings import Settings

if TYPE_CHECKING:
    from rich.progress import Progress

    from proxy.replay.calls import Call
    from proxy.replay.comparison import Comparison
    from proxy.replay.files import File
    from proxy.replay.summary import Summary

_DEFAULT = Assumptions()


def register(commands: Any) -> None:
    summary = "Compare what recorded traffic would cost direct and through prefixd. Offline, with no key."
    parser = commands.add_parser("replay", help=summary, description=summary)
    parser.add_argument(
        "paths",
        nargs="*",
        metavar="FILE",
        help="A coding agent's log, a capture of `serve --record`, request bodies or conversations, as JSON "
        "Lines or a JSON array, plain or compressed; or a folder of them. `-` is standard input.",
    )
    for log in LOGS:
        parser.add_argument(
            f"--{log.flag}",
            action="append_const",
            const=log,
            dest="logs",
            help=f"Read your logs of {log.agent}.",
        )
    parser.add_argument("--all", action="store_true", help="Replay all of the logs, and not only the latest.")
    add_recording(parser).add_argument(
        "--upstream-kind", choices=KINDS, metavar="KIND", help=f"The provider: {', '.join(KINDS)}."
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
        type=positive,
        default=_DEFAULT.bytes_per_token,
        metavar="N",
        help="How it counts text. Default: %(default)g.",
    )
    output = parser.add_argument_group("output")
    output.add_argument("--json", action="store_true", help="Print the figures as JSON, not as a table.")
    output.add_argument("--html", type=Path, metavar="FILE.html", help="Also write a report with plots.")
    add_settings(parser)


async def run(args: argparse.Namespace) -> int:
    from proxy.replay.files import find_files, usual_folders
    from proxy.replay.lines import BadInput

    logs = dict.fromkeys(args.logs or ())
    if not (args.paths or logs):
        return fail(f"name a file or a folder, or give {' or '.join(f'--{log.flag}' for log in LOGS)}", 2)
    names = [*(f"{log.agent}'s logs" for log in logs), *map(_name_of, args.paths)]
    source = " and ".join(names) if len(names) <= 2 else f"{names[0]} and {len(names) - 1} more"
    try:
        files = find_files([*args.paths, *(folder for log in logs for folder in usual_folders(log))])
        if args.html and any(args.html.resolve() == Path(file.path).resolve() for file in files):
            return fail(f"--html would overwrite the recording {args.html}")
        return check_report_folder(args) or await _replay(args, source, files)
    except BadInput as error:
        return fail(str(error))


async def _replay(args: argparse.Namespace, source: str, files: "list[File]") -> int:
    from proxy.replay.calls import Skipped
    from proxy.replay.lines import BadInput
    from proxy.replay.recording import Recording

    settings, skipped = settings_from(args), Skipped(tolerant=args.skip_bad_lines)
    assumed = assumptions_from(args, kind=args.upstream_kind, **assumed_traffic(args))
    with naming_problems(source, skipped), progress_bar() as progress:
        reading = progress.add_task("Reading, MB", total=sum(file.size for file in files) / 1e6 or None)
        recording = Recording(
            files, settings, assumed, skipped, lambda size: progress.advance(reading, size / 1e6)
        )
        comparison = start_comparison(settings, assumed, progress)
        for batch in islice(recording.batches(), None if args.all else 1):
            await comparison.add(batch)
            del batch  # before the next one is read
        if not comparison.figures.total.calls:
            raise BadInput("holds no calls: no reply of a model is logged with its usage")
    rest = (
        f"To be quick, this stops within the latest {recording.files_opened:,} of {len(files):,} files. "
        "--all replays the rest too."
    )
    return show(args, comparison, comparison.summarise(source, [rest] * recording.has_more, skipped))


def _name_of(path: str) -> str:
    return "standard input" if path == "-" else Path(path).absolute().name or path


def assumptions_from(args: argparse.Namespace, **traffic: Any) -> Assumptions:
    return Assumptions(
        bytes_per_token=args.bytes_per_token,
        expiry=not args.no_expiry,
        price_tiers=not args.no_price_tiers,
        output=not args.no_output,
        **traffic,
    )


def start_comparison(settings: Settings, assumed: Assumptions, progress: "Progress") -> "Comparison":
    from proxy.replay.comparison import Comparison

    task = progress.add_task("", visible=False)

    def track(calls: "list[Call]", way: str) -> "Iterable[Call]":
        progress.reset(task, total=len(calls), description=f"Replaying: {way}", visible=True)
        for call in calls:
            yield call
            progress.advance(task)

    return Comparison(settings, assumed, track)


def show(args: argparse.Namespace, comparison: "Comparison", summary: "Summary") -> int:
    import msgspec

    from proxy.replay.page import render
    from proxy.replay.table import print_summary

    # The file comes first, since a closed pipe may cut the printing off.
    status = write(args.html, render(summary, comparison.figures).encode()) if args.html else 0
    if args.json:
        print(json.dumps(msgspec.to_builtins(summary), indent=2))
    else:
        print_summary(summary)
    return status


def check_report_folder(args: argparse.Namespace) -> int:
    """Said before a long replay, and not after it."""
    if args.html and not args.html.parent.is_dir():
        return fail(f"cannot write {args.html}: its folder does not exist")
    return 0


def write(path: Path, content: bytes) -> int:
    try:
        path.write_bytes(content)
    except OSError as error:
        return fail(f"cannot write {path}: {error.strerror}")
    print(f"Wrote {path}", file=sys.stderr)
    return 0
