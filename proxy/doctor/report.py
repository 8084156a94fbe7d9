"""The findings in the terminal."""

import textwrap
from collections import Counter
from collections.abc import Sequence

from rich.text import Text

from proxy.cli.console import Console
from proxy.cli.terminal import escape
from proxy.doctor.budget import Budget
from proxy.doctor.findings import Finding, Section
from proxy.doctor.mending import spell
from proxy.replay.notes import counted
from proxy.verify.table import amount

_STYLES = {"ok": "green", "differs": "bold yellow", "failed": "bold red", "warning": "yellow"}
_PIPED_WIDTH, _LEAST_WIDTH = 120, 30


def print_report(sections: Sequence[Section], budget: Budget, *, to_stderr: bool) -> None:
    console = Console(highlight=False, markup=False, emoji=False, stderr=to_stderr)
    if not console.is_terminal:
        console.width = _PIPED_WIDTH
    for section in sections:
        console.print(Text(escape(section.title), style="bold"))
        for finding in section.findings:
            heading = Text.assemble("  ", (f"{finding.status:13}", _STYLES.get(finding.status, "dim")))
            heading.append(f"{escape(finding.check):20} ")
            text, width = escape(_describe(finding)), max(console.width - len(heading), _LEAST_WIDTH)
            lines = textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False)
            console.print(heading + f"\n{' ' * len(heading)}".join(lines), soft_wrap=True)
        console.print()
    statuses = Counter(finding.status for section in sections for finding in section.findings)
    summary = ", ".join(f"{status}: {number}" for status, number in statuses.items())
    console.print(
        f"{summary.capitalize()}. Spent on {counted(budget.calls, 'call')}: {amount(budget.spent)}."
    )


def _describe(finding: Finding) -> str:
    known = {name: value for name, value in finding.before.items() if name not in ("like", "rates")}
    values = (f"no {name}" if value is None else f"{name} = {spell(value)}" for name, value in known.items())
    return finding.text + (f". The profile has {', '.join(values)}" if known else "")
