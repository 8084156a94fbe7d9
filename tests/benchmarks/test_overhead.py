"""The comparison with a bare relay still runs, for whole and streamed replies."""

import sys

import pytest

from benchmarks.speed import overhead
from benchmarks.speed.rig import Rig

pytestmark = pytest.mark.slow


@pytest.mark.skipif(sys.platform != "linux", reason="it reads another process's CPU clock")
async def test_both_servers_are_measured(monkeypatch):
    cases = {"whole": overhead.Case(4000, 1, 2), "streamed": overhead.Case(2000, 2, 2, True, chunks=3)}
    monkeypatch.setattr(overhead, "CASES", cases)
    monkeypatch.setattr(overhead, "SETTLE_SECONDS", 0)
    with Rig(None, scale=1 / overhead.ROUNDS) as rig:
        rows = [row async for row in overhead.rows(rig)]
    assert [row["History"] for row in rows] == list(cases)
    assert all(float(row[arm].removesuffix(" ms")) > 0 for row in rows for arm in ("Bare relay", "prefixd"))
