"""Made-up traffic for `prefixd demo`: agents and applications of common kinds, as lines of a recording."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from random import Random
from typing import NamedTuple

from providers.util.loose_json import Object
from providers.util.rawjson import dumps

NOTE = "The traffic is generated, and all but one of its clients cache badly on purpose. Replay your own."

_MODEL = "claude-sonnet-4-6"
_MARKER = {"cache_control": {"type": "ephemeral"}}
_NOUNS = ("order", "invoice", "refund", "parcel", "account", "coupon", "address", "payment", "basket")
_VERBS = ("load", "check", "merge", "price", "cancel", "export", "notify", "archive")
_PATH = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
_TOOLS = [{"name": "read_file", "description": "Read a file of the repository.", "input_schema": _PATH}]

_Requests = Iterator[tuple[str, list[Object]]]  # the instructions and the messages of each


class _Client(NamedTuple):
    name: str
    calls: int
    marks: bool = True
    clock: bool = False


_CLIENTS = (
    _Client("clock in the system prompt", 14, clock=True),
    _Client("no cache markers", 12, marks=False),
    _Client("caches well, runs long", 60),
)


def demo_lines() -> Iterator[bytes]:
    chance, now = Random(0), datetime(2026, 1, 5, 9, tzinfo=UTC)
    for client in _CLIENTS:
        rules = "\n".join(_rule(chance, number) for number in range(1, 80))
        history: list[Object] = [_turn("user", _text("Find out why some refunds are paid twice."))]
        for _ in range(client.calls):
            now += timedelta(seconds=chance.randint(5, 40))
            system = f"The time is {now:%Y-%m-%d %H:%M:%S}.\n{rules}" if client.clock else rules
            about = {"time": now, "conversation": client.name, "output_tokens": chance.randint(40, 160)}
            yield dumps(about | {"body": _body(system, history, client.marks)})
            history += _exchange(chance)
    for name, application in _APPLICATIONS.items():
        for system, messages in application(chance):
            now += timedelta(seconds=chance.randint(5, 40))
            about = {"time": now, "conversation": name, "output_tokens": chance.randint(20, 80)}
            body = {"model": _MODEL, "max_tokens": 1024, "system": system, "messages": messages}
            yield dumps(about | {"body": body})


def _documents(chance: Random) -> _Requests:
    for _ in range(3):
        document = f"<document>\n{_prose(chance, 30)}\n</document>"
        for noun in chance.sample(_NOUNS, 4):
            yield "Answer from the document.", [_say("user", f"{document}\n\nWhat holds for each {noun}?")]


def _profiles(chance: Random) -> _Requests:
    policy = _prose(chance, 30)
    for noun in _NOUNS:
        details = f"Customer: {chance.randrange(10_000)}\nLast contact was about: {noun}"
        yield f"{details}\n\n{policy}", [_say("user", f"Where is my {noun}?")]


def _batch(chance: Random) -> _Requests:
    criteria = _prose(chance, 30)
    for noun in _NOUNS:
        ticket = f"Ticket {chance.randrange(10_000)}: I cannot {chance.choice(_VERBS)} my {noun}."
        yield "Classify the ticket.", [_say("user", f"{ticket}\n\n{criteria}")]


def _retrieval(chance: Random) -> _Requests:
    policy, history = _prose(chance, 20), list[Object]()
    for noun in _NOUNS:
        history.append(_say("user", f"What should I know about my {noun}?"))
        yield f"Context:\n{_prose(chance, 6)}\n\n{policy}", history
        history.append(_say("assistant", _prose(chance, 3)))


def _window(chance: Random) -> _Requests:
    history: list[Object] = []
    for _ in range(24):
        history.append(_say("user", _prose(chance, 2)))
        yield "Help with the shop's procedures.", history[-15:]
        history.append(_say("assistant", _prose(chance, 3)))


def _memory(chance: Random) -> _Requests:
    policy, notes, history = _prose(chance, 20), "What you know of the user:", list[Object]()
    for noun in _NOUNS:
        notes += f"\n- Has asked about their {noun}"
        history.append(_say("user", f"How do I {chance.choice(_VERBS)} my {noun}?"))
        yield f"{notes}\n\n{policy}", history
        history.append(_say("assistant", _prose(chance, 3)))


def _note(chance: Random) -> _Requests:
    history: list[Object] = []
    for _ in range(12):
        history.append(_say("user", _prose(chance, 4)))
        yield "Draft the shop's handbook.", [*history[:-3], _say("user", "Keep it formal."), *history[-3:]]
        history.append(_say("assistant", _prose(chance, 4)))


_APPLICATIONS = {
    "questions about documents": _documents,
    "a profile above the rules": _profiles,
    "a batch of tickets": _batch,
    "retrieved passages": _retrieval,
    "notes about the user": _memory,
    "a sliding window": _window,
    "a reminder that floats": _note,
}


def _body(system: str, history: list[Object], marks: bool) -> Object:
    marker = _MARKER if marks else {}
    return {
        "model": _MODEL,
        "max_tokens": 4096,
        "tools": _TOOLS,
        "system": [_text(system) | marker],
        "messages": [*history[:-1], _turn("user", history[-1]["content"][0] | marker)],
    }


def _exchange(chance: Random) -> list[Object]:
    noun, call = chance.choice(_NOUNS), f"toolu_{chance.getrandbits(96):024x}"
    path = f"shop/{noun}s/{chance.choice(_VERBS)}_{chance.randrange(100)}.py"
    source = "\n\n".join(_function(chance) for _ in range(chance.randint(10, 50)))
    use = {"type": "tool_use", "id": call, "name": "read_file", "input": {"path": path}}
    return [
        _turn("assistant", _text(f"The next place that touches each {noun} is {path}."), use),
        _turn("user", {"type": "tool_result", "tool_use_id": call, "content": source}),
    ]


def _rule(chance: Random, number: int) -> str:
    first, second = chance.sample(_NOUNS, 2)
    action, condition = chance.sample(_VERBS, 2)
    return (
        f"{number}. Code that has to {action} any {first} must first {condition} its {second}, and log both."
    )


def _prose(chance: Random, paragraphs: int) -> str:
    def sentence() -> str:
        (first, second), (action, condition) = chance.sample(_NOUNS, 2), chance.sample(_VERBS, 2)
        days = chance.randrange(2, 90)
        return f"We {action} each {first} within {days} days, once we {condition} its {second}."

    return "\n\n".join(" ".join(sentence() for _ in range(5)) for _ in range(paragraphs))


def _function(chance: Random) -> str:
    verb, (noun, other) = chance.choice(_VERBS), chance.sample(_NOUNS, 2)
    return (
        f"def {verb}_{noun}(store, {noun}_id):\n"
        f"    {noun} = store.get({noun}_id)\n"
        f"    if {noun}.{other} is None or {noun}.total > {chance.randrange(10, 5000)}:\n"
        f"        raise ValueError('cannot {verb} this {noun}')\n"
        f"    return store.{verb}({noun}, {noun}.{other})"
    )


def _turn(role: str, *blocks: Object) -> Object:
    return {"role": role, "content": list(blocks)}


def _say(role: str, text: str) -> Object:
    return {"role": role, "content": text}


def _text(text: str) -> Object:
    return {"type": "text", "text": text}
