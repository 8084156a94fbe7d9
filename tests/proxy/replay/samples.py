"""Small recordings."""

import json
from datetime import UTC, datetime, timedelta

from proxy.replay.assumptions import Assumptions
from proxy.replay.calls import Skipped
from proxy.replay.lines import Line, Place
from proxy.replay.prompts import Prompts
from proxy.replay.reading import read_calls
from proxy.settings import Settings
from tests.support.conversation import filler, tool

CLAUDE, GPT, GPT_WITH_BREAKPOINTS = "claude-sonnet-4-6", "gpt-5.4", "gpt-5.6-sol"


def history(rounds, result_tokens=500, name="a"):
    """An agent that reads a file in each round, and then answers: `rounds + 1` calls."""
    messages = [
        {"role": "system", "content": filler("rules", 2000)},
        {"role": "user", "content": f"Read all of {name}."},
    ]
    for number in range(rounds):
        function = {"name": "read", "arguments": json.dumps({"path": f"{name}/{number}.py"})}
        call = {"id": f"call_{name}_{number}", "type": "function", "function": function}
        messages += [
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call["id"], "content": filler(f"file{number}", result_tokens)},
        ]
    return [*messages, {"role": "assistant", "content": "All read."}]


def conversation(rounds=2, result_tokens=500, name="a", **fields):
    messages = history(rounds, result_tokens, name)
    return {"id": name, "model": CLAUDE, "tools": [tool("chat", "read")], "messages": messages} | fields


def bodies(rounds=2, name="a"):
    messages = history(rounds, name=name)
    return [{"model": GPT, "messages": messages[:end]} for end in range(2, len(messages), 2)]


def encoded(lines):
    return [line if isinstance(line, bytes) else json.dumps(line).encode() for line in lines]


def calls_in(*lines, **assumed):
    numbered = (Line(Place(number), text) for number, text in enumerate(encoded(lines), 1))
    return read_calls(numbered, Prompts(Settings()), Assumptions(**assumed), Skipped())


def claude_log(pauses, session="a", tokens=2000, lifetime=300, model=CLAUDE):
    """Claude Code's log of a call after each pause. The text is half of the `tokens` that each call adds."""
    entries, now, cached = [], datetime(2026, 1, 5, tzinfo=UTC), 0
    for number, pause in enumerate(pauses, 1):
        now, size = now + timedelta(seconds=pause), 15_000 + number * tokens
        read, cached = cached * (pause < lifetime), size
        usage = {"input_tokens": 0, "cache_read_input_tokens": read, "output_tokens": 10}
        usage["cache_creation_input_tokens"] = size - read
        usage["cache_creation"] = {f"ephemeral_{'1h' if lifetime > 300 else '5m'}_input_tokens": size - read}
        reply = {"id": f"msg_{session}{number}", "model": model, "content": "Read.", "usage": usage}
        for kind, message in (
            ("user", {"content": filler(f"{session}{number}", tokens // 2)}),
            ("assistant", reply),
        ):
            links = {
                "uuid": f"{session}{len(entries)}",
                "parentUuid": entries[-1]["uuid"] if entries else None,
            }
            about = {"sessionId": session, "cwd": "/home/user/shop", "timestamp": now.isoformat()}
            entries.append({"type": kind, "message": message} | links | about)
    return entries
