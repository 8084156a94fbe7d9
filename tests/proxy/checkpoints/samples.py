"""Checkpoints of made-up conversations."""

import json

from blake3 import blake3

from providers.content import Message, Part
from proxy.checkpoints import Checkpoint


def checkpoint(texts, previous=None, **fields):
    """Messages are spelled as no serialiser would, so that any re-encoding shows."""
    roles = [("user", "assistant")[index % 2] for index in range(len(texts))]
    pairs = list(zip(roles, texts, strict=True))
    raw = [f'{{"role" :"{role}", "n":1.50,\n"content":{json.dumps(text)}}}'.encode() for role, text in pairs]
    defaults = {
        "id": blake3(b"".join(raw)).hexdigest(12),
        "tenant": "acme",
        "conversation": "talk",
        "project": "",
        "dialect": "messages",
        "model": "some-model",
        "reason": "tokens",
        "time": 1_800_000_000.0 + len(texts),
        "previous": previous.id if previous else "",
        "start": len(previous.raw) if previous else 0,
        "head": b'{"system" : "Be brief."}',
        "raw": raw,
        "messages": [Message(role, (Part("text", text),)) for role, text in pairs],
    }
    return Checkpoint(**defaults | fields)


def series(count, **fields):
    """Checkpoints of one conversation, each two messages longer."""
    made = []
    for length in range(2, 2 * count + 1, 2):
        texts = [f"message {index}." for index in range(length)]
        made.append(checkpoint(texts, made[-1] if made else None, **fields))
    return made
