"""Logs are JSON lines on stderr. They hold no prompt text and no credential."""

import json
import logging
import traceback
from typing import Any

from proxy.report import Report

_requests, unpriced_log = logging.getLogger("prefixd.request"), logging.getLogger("prefixd.unpriced")
_MOST_UNPRICED = 100  # clients choose the names
_EXPECTED = "ASGI callable returned without completing"  # what uvicorn says when we break a stream on purpose


class JsonFormatter(logging.Formatter):
    """Writes a log record as one line of JSON."""

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": round(record.created, 3),
            "level": record.levelname.lower(),
            "event": record.getMessage(),
        }
        line |= getattr(record, "fields", {})
        if record.exc_info and (error := record.exc_info[1]):
            # An exception's message can quote a prompt, so only its type and place are kept.
            frames = traceback.extract_tb(error.__traceback__)
            line["error"] = type(error).__name__
            line["trace"] = [f"{frame.filename}:{frame.lineno} {frame.name}" for frame in frames]
        return json.dumps(line)


class UnpricedModels:
    """Warns once of each model that has been used without a price."""

    def __init__(self, notice: str) -> None:
        self.names: set[str] = set()
        self._notice = notice

    def record(self, report: Report) -> None:
        if (
            report.unpriced
            and len(self.names) < _MOST_UNPRICED
            and (name := report.model[:100]) not in self.names
        ):
            self.names.add(name)
            unpriced_log.warning(self._notice, extra={"fields": {"upstream": report.upstream, "model": name}})


def configure(level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    for name in ("prefixd", "proxy"):
        logging.getLogger(name).setLevel(level.upper())
    logging.getLogger("uvicorn.error").addFilter(lambda record: not str(record.msg).startswith(_EXPECTED))


def log_request(fields: dict[str, Any]) -> None:
    if _requests.isEnabledFor(logging.INFO):
        # Made by hand, because `info` walks the stack to find its caller.
        record = logging.LogRecord(_requests.name, logging.INFO, "", 0, "request", None, None)
        record.fields = fields
        _requests.handle(record)


def log_report(report: Report) -> None:
    usage = report.usage
    fields = {
        "plan": report.plan,
        "tenant": report.tenant,
        "conversation": report.conversation,
        "upstream": report.upstream,
        "model": report.model[:100],
        "dialect": report.dialect,
        "purpose": report.purpose,
        "status": report.status,
        "ending": report.ending,
        "ms": round(report.seconds * 1000),
        "input": usage.input,
        "cache_read": usage.cache_read,
        "cache_write": usage.cache_write,
        "output": usage.output,
        "cost": report.cost,
        "reset": report.reset,
    }
    for name in ("own", "billed_late", "edits", "trip", "compaction", "planner_errors"):
        if value := getattr(report, name):
            fields[name] = value
    log_request(fields)
