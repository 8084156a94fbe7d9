"""The HTML report: one file, made of the dashboard's parts, which fetches nothing and holds no prompt."""

import json
import re
from base64 import b64encode
from collections.abc import Sequence
from hashlib import sha256
from importlib.resources import files
from string import Template

import msgspec

from providers.replies.usage import Usage
from proxy.journal.wording import CAUSES
from proxy.replay.runner import WAYS, Replayed
from proxy.replay.summary import Summary, by_conversation, reset_of

_DASHBOARD_MODULES = ("dom.js", "format.js", "charts.js")
_IMPORT = re.compile(r"^import .*;$", re.MULTILINE)


def render(summary: Summary, replayed: Sequence[Replayed]) -> str:
    data = {
        "summary": msgspec.to_builtins(summary),
        "causes": {reason: cause._asdict() for reason, cause in CAUSES.items()},
        "bills": {way: [round(each.results[way].dollars, 6) for each in replayed] for way in WAYS},
        "turns": [
            [name, {way: [_turn(each, way) for each in turns] for way in WAYS}]
            for name, turns in by_conversation(replayed).items()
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


def _turn(each: Replayed, way: str) -> tuple[int, int, int, str]:
    usage = each.results[way].usage
    event = reset_of(each, way) if usage else "refused"
    usage = usage or Usage()
    return usage.cache_read, usage.cache_write, usage.plain, event


def _read(package: str, name: str) -> str:
    return files("proxy").joinpath(package, "static", name).read_text("utf-8")


def _allowance(script: str) -> str:
    return f"'sha256-{b64encode(sha256(script.encode()).digest()).decode()}'"
