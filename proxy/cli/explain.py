"""`prefixd explain`: why a request missed the cache, and what to change."""

import argparse
import json
import time
from typing import Any

from proxy.cli.options import add_settings, settings_from
from proxy.cli.terminal import escape, fail
from proxy.journal import views
from proxy.journal.diffs import mark_diff
from proxy.journal.explanation import explain
from proxy.journal.reader import Reader
from proxy.journal.search import Found, search
from proxy.journal.totals import NANO
from proxy.journal.wording import dollars
from proxy.report import Report
from proxy.store import open_store
from proxy.store.base import StoreError

_HOURS = 24
_DIFF_STYLES = {"added": ("+", "green"), "removed": ("-", "red"), "same": (" ", ""), "gap": ("…", "dim")}


def register(commands: Any) -> None:
    summary = "Say why a request missed the cache, what that cost, and what to change."
    parser = commands.add_parser("explain", help=summary, description=summary)
    parser.add_argument(
        "plan",
        nargs="?",
        metavar="ID",
        help="A response's `x-prefixd-plan` or `x-prefixd-conversation`, or the application's session name. "
        "Default: the last miss.",
    )
    parser.add_argument("--json", action="store_true", help="Print the whole record, as the admin API does.")
    add_settings(parser)
    parser.set_defaults(run=run)


async def run(args: argparse.Namespace) -> int:
    settings = settings_from(args)
    plan = (args.plan or "").strip()
    store = open_store(settings)
    reader = Reader(settings, store, time.time)
    since, ranked = reader.start_of(_HOURS), []
    try:
        found = (
            await search(reader, settings.tenant, plan)
            if plan
            else Found(await reader.last_miss(settings.tenant), [])
        )
        if not (plan or args.json):
            ranked = await reader.ranked(
                await reader.gains(settings.tenant, since), since, views.LISTED_OPPORTUNITIES
            )
    except StoreError as error:
        return fail(f"cannot read the store: {error}")
    finally:
        await store.close()
    report = found.conversations[0].notable() if found.conversations else found.plan
    if report is None:
        missing = f"no plan, conversation or session {plan!r} is" if plan else "no request is"
        return fail(f"{missing} on record. Give `explain` the same --store or --config as the proxy.")
    if args.json:
        print(json.dumps(views.plan(report), indent=2))
        return 0
    if not plan and report.reset in ("none", "cold_start"):
        print("No miss is on record, first requests aside. This is the newest request.\n")
    if found.conversations:
        _list_conversations(found)
    _show(report)
    if ranked:
        print(f"\nWhat could still be saved, over the last {_HOURS} hours:")
        print(escape("\n".join(views.list_opportunities([*map(views.opportunity, ranked)]))))
    return 0


def _list_conversations(found: Found) -> None:
    for history in found.conversations:
        totals = history.totals
        cost = f", {dollars(totals.cost / NANO)}" * bool(totals.cost)
        counts = f"calls {totals.calls:,}, misses {totals.misses:,}, failed {totals.failed:,}{cost}"
        print(f"Conversation {history.reports[0].conversation}: {counts}")
    which = "the newest one's" if found.conversations[1:] else "its"
    older = "Older conversations are left out. " * found.more
    print(f"{older}This is {which} last miss or failure, or else its last call.\n")


def _show(report: Report) -> None:
    from rich.table import Table
    from rich.text import Text

    from proxy.cli.console import Console

    told = explain(report)
    when = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(report.time))
    rows = {
        "Plan": report.plan,
        "Conversation": report.conversation,
        "Request": f"{when}, {report.model} on {report.upstream} ({report.dialect})",
        "Broke at": told.where,
        "Tokens": told.tokens,
        "Cost": told.cost,
        "prefixd": "\n".join(told.actions),
        "Could save": "\n".join(told.opportunities),
        "To change": told.advice,
    }
    table = Table.grid(padding=(0, 2))
    table.add_column(style="dim", no_wrap=True)
    table.add_column(overflow="fold")
    for label, text in rows.items():
        if text:
            table.add_row(label, Text(escape(text)))
    console = Console()
    console.print(Text(escape(told.headline), style="bold"), "", table, sep="\n")
    if told.diff:
        console.print()
        for line in mark_diff(told.diff):
            sign, style = _DIFF_STYLES[line.kind]
            pieces = (
                (
                    f"<{each.text}>" if each.invisible and each.text[1:] else each.text,
                    "reverse" * each.changed,
                )
                for each in line.pieces
            )
            console.print(Text.assemble(sign, *pieces, style=style))
    elif told.where:
        console.print(
            Text("\nNo diff is on record. `prefixd serve --capture-prompts` keeps them.", style="dim")
        )
