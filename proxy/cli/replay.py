"""`prefixd replay`: what recorded traffic would have cost direct, and through prefixd."""

import argparse
import json
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from providers.profiles.catalog import KINDS
from proxy.cli.options import add_settings, settings_from
from proxy.cli.recording import (
    add_recording,
    assumed_traffic,
    positive,
    progress_bar,
    read_recording,
    source_name,
)
from proxy.cli.terminal import fail
from proxy.replay.assumptions import Assumptions

_DEFAULT = Assumptions()


def register(commands: Any) -> None:
    summary = "Compare what recorded traffic would cost direct and through prefixd. Offline, with no key."
    parser = commands.add_parser("replay", help=summary, description=summary)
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
    from proxy.replay.lines import numbered_lines

    if args.html and args.html.resolve() == Path(args.file).resolve():
        return fail(f"--html would overwrite the recording {args.file}")
    source = source_name(args)
    assumed = assumptions_from(args, kind=args.upstream_kind, **assumed_traffic(args))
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
    from proxy.replay.runner import replay
    from proxy.replay.summary import summarise
    from proxy.replay.table import print_summary

    settings = settings_from(args)
    if args.html and not args.html.parent.is_dir():  # said now, not after a long replay
        return fail(f"cannot write {args.html}: its folder does not exist")
    prompts = Prompts(settings)
    try:
        calls, bad_lines = read_recording(source, lines, prompts, assumed, skip_bad=skip_bad)
    except BadInput as error:
        return fail(str(error))
    with progress_bar() as progress:
        task = progress.add_task("Replaying", total=len(calls))
        replayed = await replay(calls, settings, assumed, prompts, lambda: progress.advance(task))
    skipped = [f"Skipped: {counted(bad_lines, 'bad line')}."] if bad_lines else []
    summary = summarise(source, replayed, [*notes, *notes_on(replayed, settings, assumed), *skipped])
    # The file comes first, since a closed pipe may cut the printing off.
    status = write(args.html, render(summary, replayed).encode()) if args.html else 0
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
