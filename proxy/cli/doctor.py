"""`prefixd doctor`: does each upstream and model behave as its profile says?"""

import argparse
import os
import sys
import time
from collections.abc import Sequence
from typing import Any, get_args

from pydantic import SecretStr

from proxy.cli.options import add_settings, settings_from
from proxy.cli.recording import count, positive
from proxy.cli.terminal import escape, say
from proxy.settings.load import SettingsError
from proxy.settings.upstreams import DialectName

_NEVER = 1 << 30
_LEAST_PROBE, _MOST_PROBE = 500, 2_000_000


def register(commands: Any) -> None:
    summary = "Check the store, and by real calls each upstream and model, and print what mends its profile."
    parser = commands.add_parser("doctor", help=summary, description=summary)
    parser.add_argument(
        "models",
        nargs="*",
        metavar="[UPSTREAM=]MODEL",
        help="Default: those that the settings name, or that an upstream with few models lists.",
    )
    parser.add_argument(
        "--budget",
        type=positive,
        default=0.05,
        metavar="DOLLARS",
        help="The most to spend in all. Default: %(default)g.",
    )
    parser.add_argument(
        "--budget-tokens",
        type=count,
        metavar="N",
        help="The same in tokens. A model with no known price needs it, unless its server is your own.",
    )
    parser.add_argument(
        "--dialect",
        action="append",
        choices=get_args(DialectName),
        help="May be repeated. Default: the first in which the model answers.",
    )
    parser.add_argument(
        "--key-env",
        action="append",
        metavar="UPSTREAM=VARIABLE",
        help="The variable that holds your key, for an upstream to which callers bring their own.",
    )
    parser.add_argument(
        "--window-probe",
        type=count,
        default=10_000,
        metavar="TOKENS",
        help="The prompt that tests a window which no list states. Default: %(default)s.",
    )
    parser.add_argument("--toml", action="store_true", help="Print only the TOML on standard output.")
    add_settings(parser)
    parser.set_defaults(run=run)


async def run(args: argparse.Namespace) -> int:
    from rich.text import Text

    from proxy.cli.console import Console
    from proxy.doctor.budget import Budget
    from proxy.doctor.examination import Examination
    from proxy.doctor.mending import write_toml
    from proxy.doctor.report import print_report
    from proxy.doctor.targets import find_targets
    from proxy.upstream.routing import Routes
    from proxy.upstream.standalone import open_dispatcher
    from proxy.verify.trials import SpendingLimit

    if not _LEAST_PROBE <= args.window_probe <= _MOST_PROBE:
        raise SettingsError(f"--window-probe must be from {_LEAST_PROBE:,} to {_MOST_PROBE:,}")
    # Some calls are meant to fail, and must not have the upstream rested.
    settings = settings_from(args).model_copy(update={"breaker_failures": _NEVER})
    targets = find_targets(settings, Routes(settings, time.time), args.models, _read_keys(args.key_env or ()))
    budget = Budget(SpendingLimit(args.budget, args.budget_tokens))
    tokens = f" and {args.budget_tokens:,} tokens" if args.budget_tokens else ""
    say(f"checking by real calls, for at most ${args.budget:g}{tokens}")
    async with open_dispatcher(settings) as dispatcher:
        status = Console(stderr=True, markup=False).status("")
        examination = Examination(
            settings, dispatcher, budget, args.window_probe, lambda text: status.update(Text(escape(text)))
        )
        try:
            with status:
                await examination.run(targets, list(dict.fromkeys(args.dialect or ())))
        finally:
            print_report(examination.sections, budget, to_stderr=args.toml)
    if toml := write_toml([prober for prober, _ in examination.examined]):
        print("\n# From `prefixd doctor`. Put this at the end of your configuration file.", toml, sep="\n")
        if "PREFIXD_PROFILES" in os.environ or vars(args).get("setting:profiles"):
            sys.stdout.flush()
            say("`profiles` is set by a flag or a variable, which overrules the file: add these tables there")
    findings = (finding for section in examination.sections for finding in section.findings)
    return int(any(finding.status in ("differs", "failed") for finding in findings))


def _read_keys(pairs: Sequence[str]) -> dict[str, SecretStr]:
    keys = {}
    for pair in pairs:
        name, _, variable = pair.partition("=")
        if not (key := os.environ.get(variable, "").strip()):  # not repeated, since it may be the key itself
            raise SettingsError("--key-env takes UPSTREAM=VARIABLE, with the name of a variable that is set")
        keys[name] = SecretStr(key)
    return keys
