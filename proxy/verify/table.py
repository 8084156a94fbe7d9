"""The findings of `prefixd verify` in the terminal."""

from rich import box
from rich.table import Table
from rich.text import Text

from proxy.cli.console import Console
from proxy.cli.terminal import escape
from proxy.journal.wording import dollars
from proxy.replay.notes import counted
from proxy.verify.answers import Cost
from proxy.verify.findings import Agreement, Difference, Findings, Share

_SHOWN_CHARS = 400
_LEGEND = (
    "Each figure is how often an answer agrees with the original's first, with its 95% interval. "
    "`differs` means that the edited prompt agrees less often than chance explains. It does not say "
    "which answer is better, and with few samples only a large difference shows."
)


def print_findings(findings: Findings, shown: int) -> None:
    console = Console(highlight=False, markup=False, emoji=False)
    if findings.kinds:
        console.print(_agreements(findings), Text(_LEGEND, style="dim"), sep="\n")
    for difference in findings.differences[:shown]:
        heading = f"\nLine {difference.line} ({', '.join(difference.kinds)}), after: {difference.asked}"
        console.print(Text(escape(heading), style="bold"), _side_by_side(difference), sep="\n")
    if (more := len(findings.differences) - shown) > 0:
        console.print(f"And {counted(more, 'more difference')}: see them with --show or --json.")
    for reason, count in findings.skipped.items():
        console.print(escape(f"Skipped {counted(count, 'call')}: {reason}"))
    console.print(f"Spent: {amount(findings.spent)}.")


def amount(cost: Cost) -> str:
    return counted(cost.tokens, "token") + (f", {dollars(cost.dollars)}" if cost.dollars else "")


def _agreements(findings: Findings) -> Table:
    table = Table("Edit", "Samples", "Edited", "Original again", "", box=box.SIMPLE_HEAD)
    for kind in findings.kinds:
        table.add_row(kind.name, f"{kind.samples:,} of {kind.calls:,}", *_cells(kind.action, kind.samples))
        if kind.tools:
            table.add_row("  tool alone", "", *_cells(kind.tools, kind.samples), style="dim")
    return table


def _cells(agreement: Agreement, count: int) -> list[Text]:
    def cell(share: Share) -> Text:
        return Text(f"{share.agree / count:.0%} ({100 * share.low:.0f}-{share.high:.0%})")

    verdict = Text("differs", style="red") if agreement.differs else Text("not shown to differ")
    return [cell(agreement.edited), cell(agreement.original), verdict]


def _side_by_side(difference: Difference) -> Table:
    table = Table(box=box.SIMPLE_HEAD, expand=True)
    for heading in ("Original", "Edited", "Original again"):
        table.add_column(heading, overflow="fold", ratio=1)
    texts = (difference.original, difference.edited, difference.again)
    table.add_row(*(Text(escape(text[:_SHOWN_CHARS]) + "…" * (len(text) > _SHOWN_CHARS)) for text in texts))
    return table
