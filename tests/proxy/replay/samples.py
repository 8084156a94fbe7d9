"""Small recordings."""

import json

from proxy.replay.assumptions import Assumptions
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
    return read_calls(enumerate(encoded(lines), 1), Prompts(Settings()), Assumptions(**assumed))
