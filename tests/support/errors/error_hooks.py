"""Writes this process's errors to the file that the test run reads.

Child processes import this outside the `tests` package, so it uses nothing else from there.
"""

import json
import logging
import os
import sys
import threading
import traceback

FILE_VARIABLE = "TEST_ERRORS_FILE"


def note(text, detail=""):
    """Tests match on `text`. `detail` is only shown."""
    with open(os.environ[FILE_VARIABLE], "ab", buffering=0) as file:
        file.write(json.dumps([text, detail]).encode() + b"\n")


def watch_prefixd():
    _watch_logs()
    _watch_counters()
    _watch_reports()


def watch_uncaught_exceptions():
    in_main, in_thread = sys.excepthook, threading.excepthook

    def note_uncaught(error):
        if isinstance(error, Exception):
            note(f"uncaught {type(error).__name__}", "".join(traceback.format_exception(error)))

    def main_failed(kind, error, frames):
        note_uncaught(error)
        in_main(kind, error, frames)

    def thread_failed(failure):
        note_uncaught(failure.exc_value)
        in_thread(failure)

    sys.excepthook, threading.excepthook = main_failed, thread_failed


def _watch_logs():
    # Not a handler: prefixd replaces the root's handlers, and one more would silence the last resort.
    call_handlers = logging.Logger.callHandlers

    def watched(logger, record):
        if record.levelno >= logging.ERROR:
            error = (record.exc_info or sys.exc_info())[1]
            detail = "".join(traceback.format_exception(error)) if error else ""
            note(f"error log: {record.getMessage()}", detail)
        call_handlers(logger, record)

    logging.Logger.callHandlers = watched


def _watch_counters():
    from prometheus_client import Counter

    increment = Counter.inc

    def watched(counter, *arguments, **options):
        if counter._name == "prefixd_planner_errors":
            note(f"planner error: {' '.join(counter._labelvalues)}")
        elif counter._name == "prefixd_internal_errors":
            note("internal error")
        increment(counter, *arguments, **options)

    Counter.inc = watched


def _watch_reports():
    """The reports of a replay, and of planning that a test drives itself, reach no counter."""
    from proxy.report import Report

    field = Report.planner_errors

    def watched(report, stages):
        for stage in stages:
            note(f"planner error: {stage}")
        field.__set__(report, stages)

    Report.planner_errors = property(field.__get__, watched)
