"""The HTML report: one file, made of the dashboard's parts, which fetches nothing and holds no prompt."""

import json
import re
from base64 import b64encode
from hashlib import sha256
from importlib.resources import files
from string import Template

import msgspec

from proxy.journal.wording import CAUSES
from proxy.replay.summary import CONVERSATIONS_PLOTTED, Figures, Summary

_DASHBOARD_MODULES = ("dom.js", "format.js", "charts.js")
_IMPORT = re.compile(r"^import .*;$", re.MULTILINE)


def render(summary: Summary, figures: Figures) -> str:
    data = {
        "summary": msgspec.to_builtins(summary),
        "causes": {reason: cause._asdict() for reason, cause in CAUSES.items()},
        "bills": {way: [round(bill, 6) for bill in bills] for way, bills in figures.bills.items()},
        "turns": [
            [each.name, figures.turns[each.name]] for each in summary.conversations[:CONVERSATIONS_PLOTTED]
        ],
    }
    library = _read("dashboard", "vendor/chart.umd.min.js")
    modules = [_read("dashboard", name) for name in _DASHBOARD_MODULES] + [_read("replay", "report.js")]
    script = _IMPORT.sub("", "\n".join(modules))
    return Template(_read("replay", "report.html")).substitute(
        allowed=" ".join(map(_allowance, (library, script))),
        style=_read("dashboard", "style.css"),
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
        library=library,
        script=script,
    )


def _read(package: str, name: str) -> str:
    return files("proxy").joinpath(package, "static", name).read_text("utf-8")


def _allowance(script: str) -> str:
    return f"'sha256-{b64encode(sha256(script.encode()).digest()).decode()}'"
