"""Many customers share one API key and open alike. No prompt ever holds a value of another's."""

import random
import uuid

import pytest

from planners.conversation.matching import SIBLINGS
from tests.support import Conversation, Raw, Reply, filler

RULES = filler("rules", 1500)
GREETINGS = ["Hello!", "Hello, and welcome to our help desk. " * 4]
# Each kind of value that is taken for volatile, with neighbours as close as they come.
KINDS = {
    "number": lambda n: str(4100007000 + n),
    "milliseconds": lambda n: str(1772359200000 + 1000 * n),
    "fraction": lambda n: f"{1772359200 + n}.25",
    "time": lambda n: f"10:{n // 60:02}:{n % 60:02}",
    "timestamp": lambda n: f"2026-03-01T10:{n // 60:02}:{n % 60:02}Z",
    "date in words": lambda n: f"March 2, {1900 + n}",
    "uuid": lambda n: str(uuid.UUID(int=(0xABCDEF << 100) + n)),
    "code": lambda n: f"ACC-7Q{n:05}",
    "hex": lambda n: "deadbeef" + "".join("abcdef"[n // 6**place % 6] for place in range(3)),
    "labelled": lambda n: f"n{n:03}x",
}


class Customer:
    def __init__(self, number, kind, dialect, proxy, chance):
        self.talk = Conversation(dialect, proxy, tools=["read"])
        self.value, self.chance = lambda turn: KINDS[kind](number * 5 + turn), chance
        self.changes, self.turn = chance.random() < 0.5, 0
        self.record = f"record of customer {number}." if chance.random() < 0.3 else ""
        self.has_open_call = False

    @property
    def secrets(self):
        return [self.value(turn) for turn in range(5)] + [self.record] * bool(self.record)

    def speak(self):
        talk, current = self.talk, self.value(self.turn * self.changes)
        talk.system = f"Request id: {current}\n{RULES}"
        stated = [{"key": "customer", "body": self.record}] if self.record and not self.turn else []
        if not talk.history and self.chance.random() < 0.4:
            greeting = self.chance.choice(GREETINGS)
            talk.history = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": greeting}]
        send = talk.answer_tools if self.has_open_call else talk.say
        send("Hi", prefixd={"records": stated})
        self.turn, self.has_open_call = self.turn + 1, '"read"' in str(talk.history[-1]).replace("'", '"')
        return current


@pytest.mark.parametrize("kind", KINDS)
def test_no_prompt_holds_another_customers_value(start_proxy, provider, clock, kind):
    chance = random.Random(kind)
    dialect = ("chat", "responses", "messages")[list(KINDS).index(kind) % 3]
    replies = [*map(Reply, GREETINGS * 2), Reply(calls=[("read", {})])]
    provider.handler = lambda request: chance.choice(replies)
    replicas = [start_proxy(), start_proxy()]
    customers = [Customer(n, kind, dialect, replicas[0], chance) for n in range(2 * SIBLINGS + 2)]
    order = customers * 4
    chance.shuffle(order)
    moved = 0
    for customer in order:
        clock.advance(chance.random() * 5)
        customer.talk.proxy = chance.choice(replicas)
        current = customer.speak()
        sent = provider.last.text
        assert current in sent
        foreign = [secret for other in customers if other is not customer for secret in other.secrets]
        assert not [secret for secret in foreign if secret in sent]
        moved += f"Request id: {current}\n{RULES}" not in sent
    assert moved > len(order) / 2, "values were seldom moved, so this run shows little"


@pytest.mark.parametrize("order", ["aabb", "abab", "aaabbb", "abbbaa"])
def test_an_id_that_a_server_gives_to_everyone_proves_nothing(start_proxy, provider, order):
    call = {"id": "call_Xk93mQp27LzA", "type": "function", "function": {"name": "read", "arguments": "{}"}}
    message = {"role": "assistant", "content": None, "tool_calls": [call]}
    provider.handler = lambda _: Raw(200, {"choices": [{"message": message, "finish_reason": "tool_calls"}]})
    proxy = start_proxy()
    talks = {name: Conversation("chat", proxy, system=RULES, tools=["read"]) for name in "ab"}
    for name in order:
        if talks[name].history:
            talks[name].answer_tools("same")
        else:
            talks[name].say("Hi", prefixd={"records": [{"key": "who", "body": "Ada"}] * (name == "a")})
        assert name == "a" or "Ada" not in provider.last.text
