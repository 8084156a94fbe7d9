"""Drive conversations through two replicas on Redis while a replica, Redis and the provider fail.

The provider is simulated, and everything listens on loopback. Needs Linux and redis-server.
"""

import argparse
import asyncio
import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.faults.checks import judge
from benchmarks.faults.run import Options, run


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.faults", description=__doc__)
    parser.add_argument("--turns", type=int, default=Options.turns, help="turns to complete in all")
    parser.add_argument("--conversations", type=int, default=Options.conversations, help="at one time")
    parser.add_argument("--seed", type=int, default=Options.seed)
    parser.add_argument("--minutes", type=float, default=Options.minutes, help="when to give up")
    options = Options(**vars(parser.parse_args()))
    if min(options.turns, options.conversations, options.minutes) <= 0:
        parser.error("--turns, --conversations and --minutes must be above 0")
    if sys.platform != "linux" or not shutil.which("redis-server"):
        parser.error("this needs Linux, for /proc, and redis-server")

    folder = Path(tempfile.mkdtemp(prefix="prefixd-faults-"))
    findings = asyncio.run(run(options, folder))
    for title, counts in (("Provider", findings.faults), ("Clients", findings.outcomes)):
        print(f"{title}: " + ", ".join(f"{name} {count:,}" for name, count in counts.most_common()))
    print(
        "CPU a request: "
        + ", ".join(f"{name} {seconds * 1000:.2f} ms" for name, seconds in findings.cpu.items())
    )
    checks = judge(findings)
    for check in checks:
        print(f"{'FAIL' if check.problems else 'ok':4}  {check.name}: {check.evidence}")
        for problem in check.problems[:5]:
            print(f"        {problem}")
    if any(check.problems for check in checks):
        print(f"The logs and the store are kept in {folder}")
        return 1
    shutil.rmtree(folder)
    return 0


if __name__ == "__main__":
    sys.exit(main())
