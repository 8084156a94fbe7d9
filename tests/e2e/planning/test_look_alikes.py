"""Two customers with the same opening turns under one API key never see each other's text."""

import itertools
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import Conversation, Gate, Raw, Reply, filler
from tests.support.plans import conversation, report

RULES = filler("rules", 3000)
TEMPLATES = {
    "name": ("You serve {}.\n" + RULES, ["Ada Lovelace", "Grace Hopper"]),
    "account": ("Account: {}\n" + RULES, ["ACC-48151623", "ACC-27182818"]),
    "birth date": ("Born {}\n" + RULES, ["1980-04-01", "1980-04-02"]),
    "added line": (RULES + "\n{}", ["The customer is Ada.", "The customer is Ada.\nHer partner is Grace."]),
}


@pytest.fixture(autouse=True)
def same_replies(provider):
    provider.handler = lambda request: Reply("Hello!")


def check(provider, own, others):
    assert all(line in provider.last.text for line in own.split("\n"))
    for other in others:
        assert other in own or other.split("\n")[-1] not in provider.last.text


@pytest.mark.parametrize("kind", TEMPLATES)
@pytest.mark.parametrize("order", ["ababab", "aaabbb", "abbbaa", "bbaaab"])
def test_in_any_order(start_proxy, provider, dialect, kind, order):
    template, values = TEMPLATES[kind]
    proxy, customers = start_proxy(), dict(zip("ab", values, strict=True))
    talks = {
        name: Conversation(dialect, proxy, system=template.format(value)) for name, value in customers.items()
    }
    for name in order:
        talks[name].say("Hi")
        check(provider, customers[name], values)


def test_with_a_clock_beside_the_id_and_two_replicas(start_proxy, provider, dialect):
    proxies, chance = [start_proxy(), start_proxy()], random.Random(5)
    accounts = [f"ACC-{number}1622776" for number in range(4)]
    talks = {account: Conversation(dialect, proxies[0]) for account in accounts}
    for second in range(40):
        account = chance.choice(accounts)
        talk = talks[account]
        talk.proxy, talk.system = (
            chance.choice(proxies),
            f"Now 10:00:{second:02}. Account {account}.\n{RULES}",
        )
        talk.say("Hi")
        check(provider, account, accounts)
        assert f"10:00:{second:02}" in provider.last.text


def test_stated_records(start_proxy, provider, dialect):
    proxy = start_proxy()
    talks = {name: Conversation(dialect, proxy, system=RULES) for name in ("Ada", "Grace", "")}
    for _, name in itertools.product(range(3), talks):
        records = [{"key": "customer", "body": name}] if name else []
        talks[name].say("Hi", prefixd={"records": records})
        check(provider, name, ["Ada", "Grace"])


@pytest.mark.parametrize("order", ["aabb", "abab", "baab", "aaabbb", "aababb", "aabbab"])
def test_a_record_stated_once_does_not_follow_a_look_alike(start_proxy, provider, order):
    proxy = start_proxy()
    talks = {name: Conversation("chat", proxy, system=RULES) for name in "ab"}
    for name in order:
        opens = name == "a" and not talks[name].history
        talks[name].say("Hi", prefixd={"records": [{"key": "customer", "body": "Ada"}] if opens else []})
        assert name == "a" or "Ada" not in provider.last.text


def test_a_look_alike_that_overtakes_a_slow_request(start_proxy, provider):
    replicas, gate = [start_proxy(), start_proxy()], Gate()
    ada, stranger = (Conversation("chat", replica, system=RULES) for replica in replicas)
    ada.say("Hi", prefixd={"records": [{"key": "customer", "body": "Ada"}]})
    provider.say("Hello!", gate=gate)
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(ada.say, "Hi", prefixd={"records": [{"key": "customer", "body": "Ada"}]})
        gate.wait_until_reached()
        assert "Ada" in provider.last.text
        for _ in range(2):
            report(stranger.proxy, stranger.say("Hi"))
        gate.open()
        report(ada.proxy, slow.result())
    stranger.say("Who am I?")
    assert "Ada" not in provider.last.text


def test_a_client_that_writes_the_stock_greeting_into_its_own_history(start_proxy, provider, dialect):
    proxy, accounts = start_proxy(), ["ACC-48151623", "ACC-27182818", "ACC-31415926"]
    for number, account in enumerate(accounts[:2]):
        greeted = Conversation(dialect, proxy, system=f"Account: {account}\n{RULES}")
        greeted.say(f"Hi {number}")
    greeted.system = f"Account: {accounts[2]}\n{RULES}"
    greeted.say("My balance?")
    check(provider, accounts[2], accounts)


def test_ids_that_a_server_merely_counts_prove_nothing(start_proxy, provider):
    call = {"id": "call_0", "type": "function", "function": {"name": "read", "arguments": "{}"}}
    message = {"role": "assistant", "content": None, "tool_calls": [call]}
    provider.handler = lambda request: Raw(
        200, {"choices": [{"message": message, "finish_reason": "tool_calls"}]}
    )
    proxy, accounts = start_proxy(), ["ACC-48151623", "ACC-27182818", "ACC-31415926"]
    for account in accounts:
        talk = Conversation("chat", proxy, system=f"Account: {account}\n{RULES}", tools=["read"])
        talk.say("Hi")
        for _ in range(2):
            talk.answer_tools("same")
            check(provider, account, accounts)


def test_sessions_that_open_alike(start_proxy, provider, dialect):
    proxy = start_proxy()
    talks = {
        name: Conversation(dialect, proxy, headers={"x-prefixd-session": name}) for name in ("Ada", "Grace")
    }
    for name, talk in talks.items():
        talk.say("Hi", prefixd={"records": [{"key": "customer", "body": name}]})
    for name, talk in talks.items():
        talk.say("Who am I?")
        check(provider, name, list(talks))


def test_a_history_that_leaves_a_conversation_before_it_became_certain(start_proxy, provider, dialect):
    proxy = start_proxy()
    ada, stranger = (Conversation(dialect, proxy, system=RULES, tools=["read"]) for _ in range(2))
    provider.call("read")
    ada.say("Hi", prefixd={"records": [{"key": "customer", "body": "Ada"}]})
    ada.answer_tools("contents")
    assert "Ada" in provider.last.text
    stranger.history = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello!"}]
    stranger.say("Who am I?")
    assert "Ada" not in provider.last.text


def test_agents_that_start_alike_at_once_and_prune_their_histories(start_proxy, provider):
    provider.handler = lambda request: Reply(calls=[("read", {})])
    proxy = start_proxy()
    talks = {name: Conversation("chat", proxy, system=RULES, tools=["read"]) for name in ("Ada", "Grace")}
    for talk in talks.values():
        talk.say("Start")
    for turn in range(5):
        ids = set()
        for name, talk in talks.items():
            if turn > 1:
                talk.history[-4]["content"] = "pruned"
            records = [{"key": name.lower(), "body": name}]
            ids.add(conversation(talk.answer_tools("contents", prefixd={"records": records})))
            check(provider, name, list(talks))
        assert len(ids) == 2 or turn > 1  # pruned, the two share all that was ever stored
