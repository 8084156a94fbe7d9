"""What a checkpoint provider is shown of a history."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from planners.compaction.tool_output import tool_outputs
from providers.content import Message

_OUR_TEXT = "[prefixd"  # how every digest and stub begins


def evidence(messages: Sequence[Message]) -> list[dict[str, Any]]:
    """For version 2: what the user and the assistant said, with each message's place in the history."""
    found, outputs = [], tool_outputs(messages)
    for index, message in enumerate(messages):
        prose = [part.text for part in message.parts if part.kind == "text" and _is_prose(part.text)]
        if prose and message.role != "system" and index not in outputs:
            # Text that shares a message with tool results was typed by the user.
            role = "assistant" if message.role == "assistant" else "user"
            found.append({"index": index, "role": role, "content": "\n\n".join(prose)})
    return found


def originals(raw: Iterable[bytes]) -> list[dict[str, Any]]:
    """For version 1: every message, in the client's dialect."""
    return [json.loads(bytes(message)) for message in raw]


def _is_prose(text: str) -> bool:
    text = text.lstrip()
    return bool(text) and not text.startswith(_OUR_TEXT)
