"""Time the first token of a chat whose system prompt opens with the time, direct and through prefixd.

It needs a running llama-server with a window of 4,096 tokens or more, and no other traffic.
"""

import argparse
import json
import random
import string
import tempfile
import time
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path
from statistics import median
from typing import NamedTuple

import httpx2

from tests.support import ProxyProcess, filler
from tests.support.vocabulary import clean_environment

LEARNING_TURNS = 2  # the first is cold, and on the second prefixd sees the time vary
QUESTION_TOKENS = 110


class Turn(NamedTuple):
    seconds: float
    prompt_tokens: int
    processed: int  # the prompt tokens that the server did not find in its cache


def ask(url: str, messages: list[dict[str, str]]) -> tuple[str, Turn]:
    body = {"model": "local", "messages": messages, "max_tokens": 8, "temperature": 0, "stream": True}
    body["stream_options"] = {"include_usage": True}
    reply, first, started = "", None, time.perf_counter()
    with httpx2.stream(
        "POST", f"{url}/v1/chat/completions", json=body, timeout=900, trust_env=False
    ) as stream:
        for line in stream.raise_for_status().iter_lines():
            if line.startswith("data: {"):
                chunk = json.loads(line.removeprefix("data: "))
                reply += "".join(choice["delta"].get("content") or "" for choice in chunk["choices"])
                first = first or (time.perf_counter() if reply else None)
    if first is None:
        raise SystemExit("The server generated no text.")
    tokens, cached = chunk["usage"]["prompt_tokens"], chunk["usage"]["prompt_tokens_details"]["cached_tokens"]
    return reply, Turn(first - started, tokens, tokens - cached)


def converse(url: str, turns: int, system_tokens: int) -> Iterator[Turn]:
    # A name of its own keeps each run out of the cache of those before it.
    rules = filler(f"You are {''.join(random.choices(string.ascii_lowercase, k=6))}.", system_tokens)
    history, start = [], datetime.now()
    for number in range(turns):
        system = f"Current time: {start + timedelta(minutes=number):%Y-%m-%d %H:%M:%S}\n{rules}"
        history.append({"role": "user", "content": filler(f"Question {number}:", QUESTION_TOKENS)})
        reply, turn = ask(url, [{"role": "system", "content": system}, *history])
        history.append({"role": "assistant", "content": reply})
        yield turn


def compare(url: str, proxy_url: str, turns: int, system_tokens: int) -> None:
    """The two conversations take turns, so that a change in the machine's load falls on both."""
    print(f"| Turn | Prompt tokens | Direct | Processed | Through prefixd | Processed |\n{'|---' * 6}|")
    rows = []
    runs = (converse(each, turns, system_tokens) for each in (url, proxy_url))
    for direct, planned in zip(*runs, strict=True):
        rows.append((direct.seconds, planned.seconds))
        cells = " | ".join(f"{turn.seconds:.2f} s | {turn.processed:,}" for turn in (direct, planned))
        print(f"| {len(rows)} | {direct.prompt_tokens:,} | {cells} |", flush=True)
    for name, average, chosen in (
        (f"Median from turn {LEARNING_TURNS + 1}", median, rows[LEARNING_TURNS:]),
        ("Sum of all turns", sum, rows),
    ):
        before, after = (average(column) for column in zip(*chosen, strict=True))
        print(f"\n{name}: {before:.2f} s direct, {after:.2f} s through prefixd, ratio {after / before:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.first_token", description=__doc__)
    parser.add_argument("url", help="the server's, such as http://127.0.0.1:8080")
    parser.add_argument("--turns", type=int, default=8)
    parser.add_argument("--system-tokens", type=int, default=1500, help="roughly")
    args = parser.parse_args()
    if args.turns <= LEARNING_TURNS or args.system_tokens < 1:
        parser.error(f"--turns must be above {LEARNING_TURNS}, and --system-tokens above 0")
    url = args.url.rstrip("/").removesuffix("/v1")
    try:
        httpx2.get(f"{url}/health", trust_env=False).raise_for_status()
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        parser.error(f"no llama-server is ready at {url}: {error}")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        settings = {"upstream": url, "upstream_kind": "llama.cpp", "store": f"sqlite:///{folder}/state.db"}
        proxy = ProxyProcess(settings, folder, environment=clean_environment(folder))
        try:
            compare(url, proxy.url, args.turns, args.system_tokens)
        except httpx2.HTTPError as error:
            raise SystemExit(f"A request failed: {error}") from None
        finally:
            proxy.stop()


if __name__ == "__main__":
    main()
