"""The `prefixd` command.

Each command is a module with `register(commands)`, which adds its parser and gives it
`set_defaults(run=function)`. The function takes the parsed arguments, may be a coroutine function,
and may return an exit status. It imports what is slow itself, so that `--help` does not wait for that.
"""

import argparse
import asyncio
import inspect
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version

from proxy.cli.terminal import fail
from proxy.settings.load import SettingsError

COMMANDS = (
    *("serve", "run", "doctor", "demo", "replay", "verify"),
    *("explain", "checkpoints", "mcp", "memories", "garden"),
)


def build_parser(names: Sequence[str] = COMMANDS) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="prefixd", description="A proxy that plans and caches prompts in flight."
    )
    parser.add_argument("--version", action="version", version=f"prefixd {version('prefixd')}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in names:
        import_module(f"proxy.cli.{name}").register(commands)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    try:
        try:
            return _run(sys.argv[1:] if argv is None else argv)
        finally:
            if sys.stdout:
                sys.stdout.flush()
    except BrokenPipeError:  # a pager or `head` has seen enough
        for descriptor in (1, 2):  # or the interpreter would fail to flush them as it exits
            os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
        return 0


def _run(argv: Sequence[str]) -> int:
    if "OTEL_PROPAGATORS" in os.environ:
        from proxy.tracing.environment import load_propagators

        load_propagators()
    # One command does not wait for the imports of the others.
    args = build_parser(argv[:1] if argv and argv[0] in COMMANDS else COMMANDS).parse_args(argv)
    try:
        status = asyncio.run(args.run(args)) if inspect.iscoroutinefunction(args.run) else args.run(args)
    except SettingsError as error:
        return fail(str(error), 2)
    except KeyboardInterrupt:
        return 130
    return int(status or 0)
