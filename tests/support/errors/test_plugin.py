import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

FAILURES = {
    "planner_crash": "Unexpected error log: stage pipeline failed",
    "planner_crash_in_a_worker": "Unexpected error log: stage pipeline failed",
    "planner_error_only_counted": "Unexpected planner error: summary",
    "planner_error_only_reported": "Unexpected planner error: lookup",
    "internal_error": "Unexpected internal error",
    "error_log": "Unexpected error log: it broke",
    "error_log_in_teardown": "Unexpected error log: too late",
    "crash_of_a_thread": "ZeroDivisionError",
    "crash_of_a_child_with_an_empty_environment": "Unexpected uncaught ZeroDivisionError",
    "expected_error_that_does_not_come": "No error came with 'that' in it",
    "other_error_than_the_expected": "Unexpected error log: that",
    "error_that_the_test_before_expected": "Unexpected error log: too late",
    "own_failure": "its own reason",
}
PASSES = {"expected_error", "expected_error_in_teardown", "warning"}


@pytest.mark.slow
def test_a_test_fails_unless_its_errors_are_those_that_it_asked_for(tmp_path):
    cases, results = Path(__file__).with_name("cases.py"), tmp_path / "results.xml"
    options = [f"--junitxml={results}", f"--basetemp={tmp_path / 'cases'}", "-p", "no:cacheprovider"]
    subprocess.run([sys.executable, "-m", "pytest", cases, *options], timeout=300)

    reasons = {
        case.get("name").removeprefix("test_"): "".join(case.itertext())
        for case in ElementTree.parse(results).iter("testcase")
    }
    assert {name for name, reason in reasons.items() if not reason} == PASSES
    assert reasons.keys() == PASSES | FAILURES.keys()
    for name, words in FAILURES.items():
        assert words in reasons[name]
