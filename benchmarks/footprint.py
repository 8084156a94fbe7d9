"""Measure the bytes that one conversation takes in Redis, by `MEMORY USAGE` over every key.

The provider is simulated. Tool outputs are slices of Python's library, so they compress as code does.
"""

import argparse
import random
import sysconfig
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import redis

from tests.support import Conversation, FakeProvider, ProxyProcess, Reply, filler
from tests.support.redis_server import RedisServer
from tests.support.vocabulary import clean_environment


class Shape(NamedTuple):
    name: str
    turns: int
    tools: int
    output_chars: int  # of each tool result; 0 in a chat
    settings: dict[str, int]


SHAPES = (
    Shape("chat", 10, 0, 0, {}),
    Shape("agent", 50, 12, 4000, {}),
    Shape("agent, compacted", 50, 12, 4000, {"max_tokens": 30_000}),
)
PARTS = ("recognition and edits", "journal", "archive")


def converse(proxy: ProxyProcess, provider: FakeProvider, shape: Shape, number: int, code: str) -> None:
    dialect, chance = ("chat", "responses", "messages")[number % 3], random.Random(number)
    tools = [f"tool_{index}" for index in range(shape.tools)]
    chat = Conversation(dialect, proxy, system=filler("Be brief.", 2000), tools=tools)
    provider.handler = lambda _: Reply(filler(str(chance.random()), 100), [(name, {}) for name in tools[:1]])
    chat.say(f"Task {number}")
    for turn in range(1, shape.turns):
        if tools:
            at = chance.randrange(len(code) - shape.output_chars)
            chat.answer_tools(code[at : at + shape.output_chars])
        else:
            chat.say(filler(f"Question {turn}", 40))
    provider.received.clear()


def measure(shape: Shape, conversations: int, folder: Path, code: str) -> Counter[str]:
    provider, sizes = FakeProvider(), Counter[str]()
    with RedisServer(folder) as server, redis.Redis("127.0.0.1", server.port) as client:
        settings = {"openai_url": provider.url, "anthropic_url": provider.url, "store": server.url}
        proxy = ProxyProcess(settings | shape.settings, folder, environment=clean_environment(folder))
        try:
            for number in range(conversations):
                converse(proxy, provider, shape, number, code)
        finally:
            proxy.stop()  # which flushes its pending writes
            provider.stop()
        for key in client.scan_iter(count=1000):
            sizes[part_of(key)] += client.memory_usage(key, samples=0)
    return sizes


def part_of(key: bytes) -> str:
    if b"journal:" in key:
        return "journal"
    return "archive" if b":archive:" in key or b":checkpoint" in key else PARTS[0]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.footprint", description=__doc__)
    parser.add_argument("--conversations", type=int, default=30, help="of each shape")
    conversations = parser.parse_args().conversations
    if conversations < 1:
        parser.error("--conversations must be above 0")
    library = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    code = "".join(path.read_text("utf-8") for path in library)
    print(f"| Conversation | Turns | {' | '.join(part.capitalize() for part in PARTS)} |\n{'|---' * 5}|")
    for shape in SHAPES:
        with tempfile.TemporaryDirectory() as folder:
            sizes = measure(shape, conversations, Path(folder), code)
        cells = " | ".join(f"{sizes[part] / conversations / 1000:.1f} kB" for part in PARTS)
        print(f"| {shape.name} | {shape.turns} | {cells} |")


if __name__ == "__main__":
    main()
