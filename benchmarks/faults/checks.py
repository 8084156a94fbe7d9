"""The verdicts on a run. A check that had nothing to look at fails."""

from statistics import median
from typing import NamedTuple

from benchmarks.faults.findings import Findings
from benchmarks.faults.injection import UPSETS
from benchmarks.faults.provider import FAULTS, STREAM_FAULTS

MOST_REDIS_SOCKETS = 64  # two pools of 32
MOST_GROWTH = 8 << 20


class Check(NamedTuple):
    name: str
    evidence: str
    problems: list[str]


def judge(findings: Findings) -> list[Check]:
    replies, cut = findings.outcomes["complete"], findings.outcomes["broken"]
    prompts = findings.faults.total()
    return [
        _coverage(findings),
        Check(
            "nothing reaches the wrong caller",
            f"{replies:,} replies, {prompts:,} prompts",
            findings.misdelivered,
        ),
        Check("no broken reply looks complete", f"{cut:,} looked broken", findings.passed_off),
        Check("every prompt is valid", f"{len(findings.spoiled)} refused", findings.spoiled),
        Check("no error of our own", f"{len(findings.own_errors)} in replies and logs", findings.own_errors),
        _archives(findings),
        leaks(findings),
        _memory(findings),
    ]


def leaks(findings: Findings) -> Check:
    problems, evidence = [], []
    for idle, last in findings.holdings:
        evidence.append(f"sockets {idle.sockets} → {last.sockets}, tasks {idle.tasks} → {last.tasks}")
        excess = {
            "sockets": last.sockets - idle.sockets,
            "Redis sockets": last.redis_sockets - MOST_REDIS_SOCKETS,
            "tasks": last.tasks - idle.tasks,
            "requests": last.requests,
            "upstream calls": last.upstream_calls,
            "buffered bytes": last.buffered_bytes,
        }
        problems += [f"{name} left over: {count}" for name, count in excess.items() if count > 0]
    return Check("nothing leaks", "; ".join(evidence), problems)


def _coverage(findings: Findings) -> Check:
    upsets = [upset.__name__ for upset in UPSETS.values()]
    missing = [
        name
        for name in (*upsets, *FAULTS, *STREAM_FAULTS)
        if name not in (*findings.upsets, *findings.faults)
    ]
    problems = [f"never happened: {name}" for name in missing]
    if findings.turns < findings.wanted_turns:
        problems.append(f"time ran out before turn {findings.wanted_turns:,}")
    evidence = f"{findings.turns:,} turns, {findings.outcomes.total():,} requests, {findings.seconds:.0f} s"
    return Check("the run is complete", evidence, problems)


def _archives(findings: Findings) -> Check:
    messages = set().union(*findings.dropped.values())
    checkpoints = set().union(*(named for _, named in findings.dropped))
    evidence = f"{len(messages):,} messages, {len(checkpoints):,} checkpoints"
    problems = findings.unarchived if messages else ["nothing was compacted"]
    return Check("every compacted message is archived", evidence, problems)


def _memory(findings: Findings) -> Check:
    """Of the replica that is never killed, from just after half-way to the last tenth."""
    middle = [size for progress, size in findings.memory if 0.5 <= progress < 0.6]
    end = [size for progress, size in findings.memory if progress >= 0.9]
    if not (middle and end):
        return Check("memory is flat", "", ["the run was too short to tell"])
    before, after = median(middle), median(end)
    problems = [f"it grew by more than {MOST_GROWTH >> 20} MiB"] if after - before > MOST_GROWTH else []
    return Check("memory is flat", f"{before / (1 << 20):.1f} → {after / (1 << 20):.1f} MiB", problems)
