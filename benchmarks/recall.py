"""Time memory recall among 10,000 memories of one project, on SQLite and on Redis.

The memories are synthetic: words drawn by Zipf's law, so that some are in most memories and most in few.
Each question opens with the three rarest words of one memory and goes on at random, and ten memories are
already in the prompt. `found` shows that the work was done; it does not measure relevance on real text.
"""

import argparse
import asyncio
import itertools
import random
import shutil
import statistics
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from planners.memory.model import MemoryEntry
from planners.memory.recall import Question
from planners.memory.records import MEMORY, render
from providers.content import Message, Part
from proxy.memory.service import Memory
from proxy.settings import Settings
from proxy.store import open_store
from tests.support.redis_server import RedisServer

VOCABULARY = [f"w{rank}" for rank in range(30_000)]
ZIPF = list(itertools.accumulate(1 / (rank + 1) for rank in range(len(VOCABULARY))))
QUESTION_WORDS = (12, 200)


def words(chance: random.Random, count: int) -> list[str]:
    return chance.choices(VOCABULARY, cum_weights=ZIPF, k=count)


def memories(chance: random.Random, count: int) -> list[MemoryEntry]:
    return [
        MemoryEntry(
            id=f"{n:021x}", project="p", title=" ".join(words(chance, 4)), body=" ".join(words(chance, 30))
        )
        for n in range(count)
    ]


async def measure(name: str, url: str, count: int, questions: int) -> None:
    chance = random.Random(1)
    entries = memories(chance, count)
    settings = Settings.model_validate({"store": url, "memory_recall": True})
    store = open_store(settings)
    memory = Memory(settings, store, None)
    recall = memory.recall()
    assert recall is not None
    await memory.repository.add_missing("bench", entries)
    live = {MEMORY + entry.id: render(entry, settings.memory_recall_tokens) for entry in entries[:10]}
    for length in QUESTION_WORDS:
        times, found = [], 0
        for target in chance.choices(entries[10:], k=questions):
            rarest = sorted(set(target.body.split()), key=lambda word: int(word[1:]))[-3:]
            said = rarest + words(chance, length - 3)
            turn = [Message("user", (Part("text", " ".join(said)),))]
            question = Question(
                tenant="bench",
                project="p",
                conversation="c",
                turn=turn,
                from_user=True,
                history=turn,
                cut=None,
                live=live,
            )
            started = time.perf_counter()
            records = await recall(question)
            times.append((time.perf_counter() - started) * 1000)
            found += MEMORY + target.id in dict(records)
        cuts = statistics.quantiles(times, n=100)
        figures = f"p50 {cuts[49]:.1f} ms  p95 {cuts[94]:.1f} ms  p99 {cuts[98]:.1f} ms"
        print(f"{name:7} {count} memories  {length:3} words  {figures}  found {found / questions:.0%}")
    await store.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--memories", type=int, default=10_000)
    parser.add_argument("--questions", type=int, default=500)
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        stores = {"sqlite": f"sqlite:///{folder / 'state.db'}"}
        if shutil.which("redis-server"):
            stores["redis"] = stack.enter_context(RedisServer(folder / "redis")).url
        else:
            print("redis-server is not installed, so only SQLite is measured.")
        for name, url in stores.items():
            asyncio.run(measure(name, url, options.memories, options.questions))


if __name__ == "__main__":
    main()
