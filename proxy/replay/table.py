"""A replay's figures in the terminal."""

from collections import Counter
from collections.abc import Iterable

from rich import box
from rich.console import Group as Lines
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from proxy.cli.console import Console
from proxy.journal.views import list_opportunities
from proxy.journal.wording import dollars
from proxy.replay.notes import counted
from proxy.replay.runner import MODES, WAYS
from proxy.replay.summary import Advice, Group, Summary, Totals

_CONVERSATIONS_SHOWN = 10


def print_summary(summary: Summary) -> None:
    console, groups = Console(highlight=False), summary.conversations
    heading = f"{summary.source}: {counted(summary.calls, 'call')} in {counted(len(groups), 'conversation')}"
    console.print(
        Text(printable(heading), style="bold"), *map(Text, summary.headline), _comparison(summary), sep="\n"
    )
    if len(groups) > 1:
        console.print(_conversations(groups))
    if lines := [*list_opportunities(summary.opportunities, "the call on")]:
        console.print(Text("What could still be saved in plan mode", style="bold"))
        console.print(*(Text(printable(line)) for line in lines), "", sep="\n")
    for note in summary.notes:
        console.print(Text(printable(note), style="dim"))
    for advice in summary.advice:
        console.print("", _advice(advice), sep="\n")


def printable(text: str) -> str:
    """Names come from the file, and must not steer the terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def _comparison(summary: Summary) -> Table:
    ways, recorded = [summary.ways[way] for way in WAYS], summary.recorded
    table = _table("", *["recorded"] * bool(recorded), *WAYS)

    def add(label: str, cells: Iterable[str | Text], logged: str = "", style: str = "") -> None:
        table.add_row(label, *[logged] * bool(recorded), *cells, style=style)

    add("Bill", (dollars(way.bill) for way in ways), dollars(recorded.bill) if recorded else "", "bold")
    if any(way.refused for way in ways):
        add("Refused calls", (Text(f"{way.refused:,}", style="red" * bool(way.refused)) for way in ways))
    add("Against direct" + ", where answered" * any(way.refused for way in ways), map(_ratio, ways))
    add("Saved", ["", *(dollars(way.saved) for way in ways[1:])])
    if any(way.pause_savings for way in ways):
        add("  by cover for pauses", ["", *(dollars(way.pause_savings) for way in ways[1:])], style="dim")
    add(
        "Cache hit rate",
        (_percent(way.hit_rate) for way in ways),
        _percent(recorded.hit_rate if recorded else None),
    )
    tokens = (f"{way.cache_read + way.cache_write + way.plain:,}" for way in ways)
    add("Input tokens", tokens, f"{recorded.input if recorded else 0:,}")
    add("Compactions", (f"{way.compactions:,}" for way in ways))
    add("Resets", (f"{sum(way.resets.values()):,}" for way in ways))
    for reason, _ in sum((Counter(way.resets) for way in ways), Counter[str]()).most_common():
        add(f"  {reason}", (f"{way.resets.get(reason, 0):,}" for way in ways), style="dim")
    return table


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def _conversations(groups: list[Group]) -> Table:
    costliest = groups[:_CONVERSATIONS_SHOWN]
    table = _table("Conversation" if costliest == groups else "Costliest conversations", "calls", *WAYS)
    for group in costliest:
        ratios = (_ratio(group.ways[mode]) for mode in MODES)
        table.add_row(
            Text(printable(group.name)), f"{group.calls:,}", dollars(group.ways["direct"].bill), *ratios
        )
    return table


def _advice(advice: Advice) -> Lines:
    colour = (
        "green" if advice.verdict.startswith(("saves $", "answers")) else "red" if advice.saved < 0 else ""
    )
    details = Lines(
        Text(advice.does),
        Text(f"Gives up: {advice.gives_up}", style="dim"),
        Text(advice.command, style="cyan"),
    )
    return Lines(
        Text.assemble((f"{advice.name}: ", "bold"), (advice.verdict, colour)), Padding.indent(details, 2)
    )


def _table(first: str, *numbers: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD)
    table.add_column(first, overflow="fold")
    for heading in numbers:
        table.add_column(heading, justify="right", no_wrap=True)
    return table


def _ratio(totals: Totals) -> Text:
    if totals.answered_ratio is None:
        return Text("-")
    shown = round(totals.answered_ratio, 3)
    return Text(f"{shown:.3f}", style="green" if shown < 1 else "red" if shown > 1 else "")
