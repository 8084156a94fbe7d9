"""Replay's model of the cache and the suite's fake provider share no code, and must bill alike."""

import copy
import json
from random import Random

import pytest

from providers.profiles.catalog import Catalog
from proxy.replay.blocks import Blocks
from proxy.replay.provider import Destination, Provider
from tests.proxy.replay.samples import CLAUDE, GPT, GPT_WITH_BREAKPOINTS, calls_in
from tests.support.conversation import filler, tool
from tests.support.received import ROUTES, Received

PAUSES = (1, 1, 1, 1, 1, 1, 200, 200, 1000, 2500, 30_000)  # no sum of a few is near a lifetime
CASES = {
    "markers": ("messages", CLAUDE, [""], None),
    "markers, long": ("messages", CLAUDE, ["1h"], None),
    "markers, mixed": ("messages", CLAUDE, ["1h", "5m"], None),
    "automatic, chat": ("chat", GPT, [], None),
    "automatic": ("responses", GPT, [], None),
    "implicit, chat": ("chat", GPT_WITH_BREAKPOINTS, [""], "implicit"),
    "implicit": ("responses", GPT_WITH_BREAKPOINTS, [""], "implicit"),
    "implicit, mixed": ("responses", GPT_WITH_BREAKPOINTS, ["12h", "30m"], "implicit"),
    "explicit": ("responses", GPT_WITH_BREAKPOINTS, [""], "explicit"),
    "explicit, long": ("responses", GPT_WITH_BREAKPOINTS, ["12h"], "explicit"),
    "explicit, mixed": ("responses", GPT_WITH_BREAKPOINTS, ["12h", "30m"], "explicit"),
}


class Traffic:
    """Conversations that grow, fork and change the end of a split message, with markers on any text block."""

    def __init__(self, seed, dialect, model, lifetimes, mode):
        self.chance, self.dialect, self.lifetimes = Random(seed), dialect, lifetimes
        self.fields = {"model": model, "tools": [tool(dialect, "read")]}
        self.fields |= {"prompt_cache_options": {"mode": mode}} if mode else {}
        self.system = self.texts(2, 700)
        self.histories = [[{"role": "user", "content": self.texts(3)}]]

    def texts(self, count, tokens=400):
        kind = "input_text" if self.dialect == "responses" else "text"
        return [{"type": kind, "text": filler(str(self.chance.random()), tokens)} for _ in range(count)]

    def next_body(self):
        history = copy.deepcopy(self.chance.choice(self.histories[-3:]))
        if history[-1].get("role") == "user" and self.chance.random() < 0.3:
            history[-1]["content"] = [*history[-1]["content"][:2], *self.texts(1)]
        else:
            history += self.exchange()
        self.histories.append(history)
        system, history = copy.deepcopy((self.system, history))
        self.mark([*system, *(block for each in history for block in self.markable(each))])
        if self.dialect == "messages":
            return self.fields | {"max_tokens": 100, "system": system, "messages": history}
        key = "input" if self.dialect == "responses" else "messages"
        return self.fields | {key: [{"role": "developer", "content": system}, *history]}

    def exchange(self):
        name, output = f"call_{self.chance.getrandbits(60)}", self.texts(2)
        function = {"name": "read", "arguments": "{}"}
        if self.chance.random() < 0.5:
            return [
                {"role": "assistant", "content": filler(name, 300)},
                {"role": "user", "content": self.texts(3)},
            ]
        if self.dialect == "messages":
            return [
                {
                    "role": "assistant",
                    "content": [{"type": "tool_use", "id": name, "name": "read", "input": {}}],
                },
                {
                    "role": "user",
                    "content": [{"type": "tool_result", "tool_use_id": name, "content": output}],
                },
            ]
        if self.dialect == "responses":
            return [
                {"type": "function_call", "call_id": name} | function,
                {"type": "function_call_output", "call_id": name, "output": output},
            ]
        return [
            {"role": "assistant", "tool_calls": [{"id": name, "type": "function", "function": function}]},
            {"role": "tool", "tool_call_id": name, "content": output},
        ]

    def markable(self, message):
        blocks = message.get("content") or message.get("output")
        return blocks if isinstance(blocks, list) else []

    def mark(self, blocks):
        if not self.lifetimes:
            return
        candidates = sorted({0, 1, *range(len(blocks))[-6:]})
        places = sorted(self.chance.sample(candidates, self.chance.randint(1, 4)))
        lifetimes = sorted(self.chance.choices(self.lifetimes, k=len(places)))  # the long ones sort first
        for place, lifetime in zip(places, lifetimes, strict=True):
            ttl = {"ttl": lifetime} if lifetime else {}
            if self.dialect == "messages":
                blocks[place]["cache_control"] = {"type": "ephemeral"} | ttl
            else:
                blocks[place]["prompt_cache_breakpoint"] = {"mode": "explicit"} | ttl


@pytest.mark.parametrize("case", CASES)
@pytest.mark.sampled
def test_both_providers_bill_alike(case, provider, clock):
    dialect, model, *_ = CASES[case]
    kind = "anthropic" if dialect == "messages" else "openai"
    destination = Destination(kind, kind, Catalog((), clock).profile(kind, model, dialect))
    simulated, traffic = Provider(Blocks(4), None, clock), Traffic(case, *CASES[case])
    reads = []
    for number in range(60):
        clock.advance(traffic.chance.choice(PAUSES))
        body = traffic.next_body()
        request = Received(
            "POST", ROUTES[dialect], {"anthropic-version": "2023-06-01"}, json.dumps(body).encode()
        )
        assert provider.answer(request).status == 200, request.refusal
        (call,) = calls_in({"dialect": dialect, "body": body})

        ours, theirs = simulated.answer(call, destination, call.prompt).usage, request.usage

        framing = 4 * len(request.blocks) + 128 * (not traffic.lifetimes)  # they count it differently
        assert (ours.cache_read, ours.cache_write, ours.cache_write_long, ours.plain) == pytest.approx(
            (theirs.read, theirs.written, theirs.written_long, theirs.plain), abs=min(framing, 350)
        ), f"call {number}"
        reads.append(theirs.read)
    assert 10 < sum(map(bool, reads)) < 60 and len(set(reads)) > 5
