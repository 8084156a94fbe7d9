"""Histories that are written out whole and sent once, for content that the fake provider never makes."""

import json

from tests.e2e.compaction.agent import plain_words


def said(role, content):
    return {"role": role, "content": content}


def text(dialect, words):
    return {"type": "input_text" if dialect == "responses" else "text", "text": words}


def tool_round(dialect, call_id, output, name="read", **arguments):
    spelt = {"name": name, "arguments": json.dumps(arguments)}
    if dialect == "chat":
        call = {"role": "assistant", "tool_calls": [{"id": call_id, "type": "function", "function": spelt}]}
        return [call, {"role": "tool", "tool_call_id": call_id, "content": output}]
    if dialect == "responses":
        result = {"type": "function_call_output", "call_id": call_id, "output": output}
        return [{"type": "function_call", "call_id": call_id, **spelt}, result]
    return [
        said("assistant", [{"type": "tool_use", "id": call_id, "name": name, "input": arguments}]),
        said("user", [{"type": "tool_result", "tool_use_id": call_id, "content": output}]),
    ]


def reads(dialect, label, count, tokens=1000):
    names = [f"{label}{number}" for number in range(count)]
    return [item for name in names for item in tool_round(dialect, name, f"{name} {plain_words(tokens)}")]
