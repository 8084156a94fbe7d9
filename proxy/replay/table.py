"""A replay's figures in the terminal."""

from collections import Counter

from rich import box
from rich.table import Table
from rich.text import Text

from proxy.cli.console import Console
from proxy.journal.views import list_opportunities
from proxy.journal.wording import dollars
from proxy.replay.notes import counted
from proxy.replay.runner import MODES, WAYS
from proxy.replay.summary import Group, Summary, Totals

_CONVERSATIONS_SHOWN = 8


def print_summary(summary: Summary) -> None:
    console, groups = Console(highlight=False), summary.conversations
    heading = f"{summary.source}: {counted(summary.calls, 'call')} in {counted(len(groups), 'conversation')}"
    console.print(Text(printable(heading), style="bold"), _comparison(summary), sep="\n")
    if len(groups) > 1:
        console.print(_conversations(groups))
    if lines := [*list_opportunities(summary.opportunities, "the call on")]:
        console.print(Text("What could still be saved in plan mode", style="bold"))
        console.print(*(Text(printable(line)) for line in lines), "", sep="\n")
    for note in summary.notes:
        console.print(Text(printable(note), style="dim"))


def printable(text: str) -> str:
    """Names come from the file, and must not steer the terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def _comparison(summary: Summary) -> Table:
    ways = [summary.ways[way] for way in WAYS]
    table = _table("", *WAYS)
    table.add_row("Bill", *(dollars(way.bill) for way in ways), style="bold")
    table.add_row("Against direct", *map(_ratio, ways))
    table.add_row("Saved", "", *(dollars(ways[0].bill - way.bill) for way in ways[1:]))
    table.add_row("Cache hit rate", *("-" if w.hit_rate is None else f"{w.hit_rate:.1%}" for w in ways))
    table.add_row("Input tokens", *(f"{way.cache_read + way.cache_write + way.plain:,}" for way in ways))
    table.add_row("Compactions", *(f"{way.compactions:,}" for way in ways))
    if any(way.refused for way in ways):
        table.add_row("Refused calls", *(f"{way.refused:,}" for way in ways), style="red")
    table.add_row("Resets", *(f"{sum(way.resets.values()):,}" for way in ways))
    for reason, _ in sum((Counter(way.resets) for way in ways), Counter[str]()).most_common():
        table.add_row(f"  {reason}", *(f"{way.resets.get(reason, 0):,}" for way in ways), style="dim")
    return table


def _conversations(groups: list[Group]) -> Table:
    costliest = groups[:_CONVERSATIONS_SHOWN]
    table = _table("Conversation" if costliest == groups else "Costliest conversations", "calls", *WAYS)
    for group in costliest:
        ratios = (_ratio(group.ways[mode]) for mode in MODES)
        table.add_row(
            Text(printable(group.name)), f"{group.calls:,}", dollars(group.ways["direct"].bill), *ratios
        )
    return table


def _table(first: str, *numbers: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD)
    table.add_column(first, overflow="fold")
    for heading in numbers:
        table.add_column(heading, justify="right", no_wrap=True)
    return table


def _ratio(totals: Totals) -> Text:
    if totals.ratio is None:
        return Text("-")
    shown = round(totals.ratio, 3)
    return Text(f"{shown:.3f}", style="green" if shown < 1 else "red" if shown > 1 else "")
