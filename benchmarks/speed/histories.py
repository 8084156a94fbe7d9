"""Agents' histories of any size. Tool outputs are slices of Python's library, so they tokenise as code."""

import json
import random
import secrets
import sysconfig
from functools import cache
from pathlib import Path

from tests.support import Conversation, filler

OUTPUT_CHARS = 2000
SYSTEM = filler("Review the code.", 1500)


@cache
def code() -> str:
    return "".join(
        path.read_text("utf-8") for path in sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    )


class Agent:
    def __init__(self, dialect: str, size: float) -> None:
        self._talk = Conversation(dialect, None, system=SYSTEM, tools=["read", "write", "find"])
        self._talk.history.append({"role": "user", "content": f"Task {secrets.token_hex(8)}"})
        self._chance = random.Random(size)
        while size > 0:
            size -= self._step()

    def next_body(self) -> bytes:
        self._step()
        return json.dumps(self._talk.body()).encode()

    def _step(self) -> int:
        call, at = f"call_{secrets.token_hex(12)}", self._chance.randrange(len(code()) - OUTPUT_CHARS)
        exchange = _exchange(
            self._talk.dialect, call, {"path": f"src/part_{at}.py"}, code()[at : at + OUTPUT_CHARS]
        )
        self._talk.history += exchange
        return len(json.dumps(exchange))


def small_body(dialect: str, *texts: str, **options: object) -> bytes:
    talk = Conversation(dialect, None, system="Be brief.")
    talk.history = [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(texts)]
    return json.dumps(talk.body(**options)).encode()


def _exchange(dialect: str, call: str, arguments: dict, output: str) -> list[dict]:
    function = {"name": "read", "arguments": json.dumps(arguments)}
    if dialect == "chat":
        return [
            {"role": "assistant", "tool_calls": [{"id": call, "type": "function", "function": function}]},
            {"role": "tool", "tool_call_id": call, "content": output},
        ]
    if dialect == "responses":
        return [
            {"type": "function_call", "call_id": call, **function},
            {"type": "function_call_output", "call_id": call, "output": output},
        ]
    return [
        {
            "role": "assistant",
            "content": [{"type": "tool_use", "id": call, "name": "read", "input": arguments}],
        },
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call, "content": output}]},
    ]
