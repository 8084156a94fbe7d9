"""Builders of histories, at four characters a token, and a reader of digests."""

import json
import re

from planners.compaction.digest.assembly import Budget, write_digest
from planners.compaction.digest.frames import marker
from planners.compaction.ladder import Goal
from planners.compaction.tool_output import tool_outputs
from providers.content import Message, Part

CHECKPOINT = "c0ffee" * 4


def message(role, *parts):
    tokens = sum(part.tokens or len(part.text) // 4 for part in parts)
    size = sum(part.size or len(part.text.encode(errors="surrogatepass")) for part in parts)
    return Message(role, parts, tokens + 4, size + 40)


def user(text):
    return message("user", Part("text", text))


def reply(text):
    return message("assistant", Part("text", text))


def call(ref, name="read", **arguments):
    return Part("call", json.dumps(arguments), ref, name)


def result(ref, text):
    return Part("result", text, ref)


def image(ref="", size=800_000):
    return Part("image", ref=ref, tokens=1000, size=size)


def exchange(ref, output, name="read", **arguments):
    return [message("assistant", call(ref, name, **arguments)), message("tool", result(ref, output))]


def planning(ref, *tasks, **arguments):
    todos = [{"content": task, "status": "pending"} for task in tasks]
    return exchange(ref, json.dumps(todos), "TodoWrite", todos=todos, **arguments)


def code(name, lines=40):
    return "\n".join(f"    {name}_value_{line} = {name}_step({line}, retries)" for line in range(lines))


def work(count, first=0, lines=40):
    """Reads of different files, of about ten tokens a line."""
    numbers = range(first, first + count)
    return [m for n in numbers for m in exchange(f"c{n}", code(f"f{n}", lines), path=f"src/f{n}.py")]


def goal(reason="tokens", tokens=None, *, window=None, size=None, refused=None, fixed=0):
    return Goal(reason, fixed, fixed * 4, tokens, size, window, refused, tokens_per_char=0.25)


def digest_of(middle, tail=(), *, words=100_000, notes=20_000, thrifty=False):
    history = [user("Fix the bug."), *middle, *tail]
    budget = Budget(words, notes, thrifty)
    return write_digest(history, range(1, len(middle) + 1), tool_outputs(history), budget, CHECKPOINT)


def sections(digest, checkpoint=CHECKPOINT):
    """(title, body) for each marker line."""
    tag = re.escape(marker(checkpoint, "")[:-1])
    pieces = re.split(rf"\n{tag}([^\]\n]+)\](?=\n|$)", digest)
    return [(title, body[1:]) for title, body in zip(pieces[1::2], pieces[2::2], strict=True)]


def section(digest, title, checkpoint=CHECKPOINT):
    return [body for name, body in sections(digest, checkpoint) if name.startswith(title)]
