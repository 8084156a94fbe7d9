"""One run from start to end."""

import asyncio
import json
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from benchmarks.faults.checks import leaks
from benchmarks.faults.clients import Clients
from benchmarks.faults.findings import Findings
from benchmarks.faults.fleet import Fleet, resident_bytes
from benchmarks.faults.injection import UPSETS
from benchmarks.faults.provider import FaultyProvider
from tests.support.running import PREFIXD


@dataclass(frozen=True)
class Options:
    turns: int = 20_000
    conversations: int = 200
    seed: int = 1
    minutes: float = 20
    upset_seconds: float = 4
    settle_seconds: float = 30  # for the replicas to let go of everything
    command: Sequence[str] = (str(PREFIXD),)


async def run(options: Options, folder: Path) -> Findings:
    findings = Findings(options.turns)
    provider = FaultyProvider(findings, options.seed)
    try:
        with Fleet(folder, await provider.start(), options.command) as fleet:
            await asyncio.to_thread(fleet.start)
            await _drive(options, fleet, provider, findings)
            await asyncio.to_thread(_settle, fleet, findings, options.settle_seconds)
            await asyncio.to_thread(_search_archives, fleet, findings)
            findings.own_errors += fleet.logged_errors()
    finally:
        await provider.stop()
    return findings


async def _drive(options: Options, fleet: Fleet, provider: FaultyProvider, findings: Findings) -> None:
    clients, began = Clients(findings, provider.said, fleet.urls, options.seed), time.monotonic()
    with suppress(TimeoutError):
        async with asyncio.timeout(options.minutes * 60), asyncio.TaskGroup() as group:
            sampling = group.create_task(_sample_memory(fleet, findings))
            group.create_task(_upset(fleet, provider, findings, options.upset_seconds))
            await clients.run(options.conversations)
            sampling.cancel()
    findings.seconds = time.monotonic() - began


async def _upset(fleet: Fleet, provider: FaultyProvider, findings: Findings, seconds: float) -> None:
    for progress, upset in UPSETS.items():
        await _until(progress, findings)
        if findings.turns < findings.wanted_turns:
            await upset(fleet, provider, seconds)
            findings.upsets.append(upset.__name__)
    await _measure_cpu(fleet, findings)


async def _measure_cpu(fleet: Fleet, findings: Findings) -> None:
    before, requests = fleet.cpu_seconds(), findings.outcomes.total()
    await _until(1, findings)
    if requests := findings.outcomes.total() - requests:
        findings.cpu = {
            name: (after - before[name]) / requests for name, after in fleet.cpu_seconds().items()
        }


async def _until(progress: float, findings: Findings) -> None:
    while findings.turns < progress * findings.wanted_turns:
        await asyncio.sleep(0.02)


async def _sample_memory(fleet: Fleet, findings: Findings) -> None:
    while True:
        findings.memory.append((findings.turns / findings.wanted_turns, resident_bytes(fleet.replicas[0])))
        await asyncio.sleep(0.05)


def _settle(fleet: Fleet, findings: Findings, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while True:
        findings.holdings = list(zip(fleet.idle, map(fleet.holdings, fleet.replicas), strict=True))
        if not leaks(findings).problems or time.monotonic() > deadline:
            return
        time.sleep(0.2)


def _search_archives(fleet: Fleet, findings: Findings) -> None:
    """Each message must be whole in a checkpoint that the prompt which lacked it named."""
    for (tenant, checkpoints), messages in findings.dropped.items():
        archived = b"".join(fleet.archived(tenant, checkpoint) for checkpoint in checkpoints)
        findings.unarchived += [
            f"{message[:20]}… is not in {', '.join(checkpoints) or 'any checkpoint that its prompt names'}"
            for message in messages
            if json.dumps(message).encode() not in archived
        ]
