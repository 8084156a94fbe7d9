"""Tests that `test_plugin.py` runs in a pytest of their own. Most are meant to fail."""

import logging
import subprocess
import sys
import threading

import pytest

from proxy.metrics import Metrics
from proxy.planning.pipeline import Pipeline
from proxy.report import Report
from tests.support import Conversation, ProxyProcess, filler

log = logging.getLogger("any.library")
BROKEN_PREFIXD = """
from proxy.cli import main
from proxy.planning.pipeline import Pipeline
Pipeline._plan = None
if __name__ == "__main__":
    main()
"""


def test_planner_crash(start_proxy, monkeypatch):
    monkeypatch.setattr(Pipeline, "_plan", None)
    Conversation("messages", start_proxy(), system=filler("rules", 3000)).say("Hi")


def test_planner_crash_in_a_worker(proxy_settings, tmp_path):
    (script := tmp_path / "broken.py").write_text(BROKEN_PREFIXD)
    settings = proxy_settings({"workers": 2})
    proxy = ProxyProcess(settings, tmp_path, command=[sys.executable, script])
    try:
        Conversation("messages", proxy, system=filler("rules", 3000)).say("Hi")
    finally:
        proxy.stop()


def test_planner_error_only_counted():
    Metrics().count_stage_failure("summary")


def test_planner_error_only_reported():
    Report(plan="p", time=0, tenant="t").planner_errors = ["lookup"]


def test_internal_error():
    Metrics().internal_errors.inc()


def test_error_log():
    log.error("it %s", "broke")


def test_error_log_in_teardown(request):
    request.addfinalizer(lambda: log.error("too late"))


def test_crash_of_a_thread():
    thread = threading.Thread(target=lambda: 1 / 0)
    thread.start()
    thread.join()


def test_crash_of_a_child_with_an_empty_environment():
    subprocess.run([sys.executable, "-c", "1 / 0"], env={})


def test_expected_error_that_does_not_come(expect_errors):
    expect_errors("this", "that")
    log.error("this")


def test_other_error_than_the_expected(expect_errors):
    expect_errors("this")
    log.error("this")
    log.error("that")


def test_expected_error(start_proxy, monkeypatch, expect_errors):
    expect_errors("planner error", "TypeError")
    test_planner_crash(start_proxy, monkeypatch)


def test_expected_error_in_teardown(request, expect_errors):
    expect_errors("too late")
    test_error_log_in_teardown(request)


def test_error_that_the_test_before_expected():
    log.error("too late")


def test_own_failure(expect_errors):
    expect_errors("this")
    log.error("that")
    pytest.fail("its own reason")


def test_warning():
    log.warning("no error")
