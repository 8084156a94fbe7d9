"""A small fault run passes, and each of its checks fails on a prefixd that deserves it."""

import sys
from dataclasses import replace
from pathlib import Path

import pytest

from benchmarks.faults.checks import judge
from benchmarks.faults.findings import Findings
from benchmarks.faults.run import Options, run

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the fault run reads /proc")
SMALL = Options(turns=1500, conversations=30, minutes=5, upset_seconds=0.3)


def failed(findings):
    return {check.name: check.problems for check in judge(findings) if check.problems}


@pytest.mark.slow
async def test_prefixd_passes(tmp_path):
    problems = failed(await run(SMALL, tmp_path))
    problems.pop("memory is flat", None)  # in so short a run, the caches are still filling
    assert problems == {}


@pytest.mark.slow
async def test_planted_bugs_are_found(tmp_path, expect_errors):
    expect_errors("internal error", "the relay failed")
    command = (sys.executable, str(Path(__file__).with_name("broken_prefixd.py")))
    findings = await run(replace(SMALL, command=command, settle_seconds=7), tmp_path)
    problems = failed(findings)
    assert set(problems) >= {check.name for check in judge(findings)} - {"the run is complete"}
    assert {problem.split()[0] for problem in problems["nothing leaks"]} == {"sockets", "tasks"}
    assert any(" 500 " in problem for problem in problems["no error of our own"])
    assert any("the relay failed" in problem for problem in problems["no error of our own"])
    assert "is not in" in problems["every compacted message is archived"][0]


def test_a_run_in_which_nothing_happened_fails():
    problems = failed(Findings(wanted_turns=1))
    assert set(problems) == {"the run is complete", "every compacted message is archived", "memory is flat"}
