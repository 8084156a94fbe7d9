"""What was sent stays sent: by any replica, after any restart."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import Conversation, assert_extends, eventually, filler
from tests.support.dialects import slow_on_cloud_dialects
from tests.support.plans import conversation, report, reset

RULES = filler("rules", 2000)


class Agent(Conversation):
    """It needs a new edit on every turn."""

    def __init__(self, dialect, proxy, provider):
        super().__init__(dialect, proxy, system=f"Now: 10:00\n{RULES}", tools=["read", "write"])
        self.provider, self.minute = provider, 0
        provider.call("read")
        self.say("Start")
        self.step()

    def step(self):
        self.minute += 1
        self.system, self.tools = f"Now: 10:{self.minute:02}\n{RULES}", self.tools[::-1]
        self.provider.call("read")
        return self.answer_tools("contents")

    def extend(self):
        before = self.provider.last
        response = self.step()
        assert_extends(before, self.provider.last)
        return response


@pytest.mark.independent("store_url")
def test_replicas_restarts_and_new_tokens_send_the_same_bytes(start_proxy, provider, dialect, store_url):
    def replica():
        return start_proxy(store=store_url, tenant="acme")

    replicas = [replica(), replica()]
    agent = Agent(dialect, replicas[0], provider)
    for turn in range(4):
        agent.proxy, agent.key = replicas[turn % 2], f"sk-{turn}"
        assert reset(agent.extend()) == "none"
    sent, agent.proxy = provider.last.raw, replica()
    agent.history = agent.history[:-1]
    agent.send()
    assert provider.last.raw == sent


@pytest.mark.slow
def test_an_edit_is_stored_before_it_is_sent(spawn_proxy, provider):
    agent = Agent("messages", spawn_proxy(), provider)
    agent.extend()
    agent.proxy.kill()
    agent.proxy = spawn_proxy()
    agent.extend()


@slow_on_cloud_dialects
def test_forks_and_rewinds_keep_the_edits_of_their_own_past(start_proxy, provider, dialect):
    agent = Agent(dialect, start_proxy(), provider)
    agent.extend()
    at_fork, fork = provider.last, agent.fork()
    for _ in range(2):
        agent.extend()
    fork.system = f"Now: 10:30\n{RULES}"
    fork.answer_tools("something else")
    assert_extends(at_fork, provider.last)
    assert "10:04" not in provider.last.text


def test_racing_replicas_send_one_edit(start_proxy, provider, store_url):
    replicas = [start_proxy(store=store_url, tenant="acme") for _ in range(2)]
    talks = [Conversation("chat", replica, system=RULES) for replica in replicas * 3]
    with ThreadPoolExecutor(len(talks)) as pool:
        list(pool.map(lambda talk: talk.say("Hi", prefixd={"records": [{"key": "k", "body": "v"}]}), talks))
    assert len({request.raw for request in provider.received}) == 1


def test_a_flushed_store_is_filled_again(start_proxy, provider, redis_server):
    settings = {"store": redis_server.url, "tenant": "acme"}
    agent = Agent("chat", start_proxy(**settings), provider)
    report(agent.proxy, agent.extend())
    redis_server.flush()
    agent.extend()
    agent.proxy = start_proxy(**settings)
    agent.extend()


def test_edits_outlive_the_expiry_of_their_first_entry(start_proxy, provider, clock):
    agent = Agent("chat", start_proxy(ledger_days=1), provider)
    for _ in range(4):
        clock.advance(0.9 * 86400)
        agent.proxy = start_proxy(ledger_days=1)
        report(agent.proxy, agent.extend())


def test_an_idle_conversation_expires(start_proxy, provider, clock):
    agent = Agent("chat", start_proxy(ledger_days=1), provider)
    report(agent.proxy, agent.step())
    clock.advance(2 * 86400)
    agent.proxy = start_proxy()
    assert reset(agent.step()) == "cold_start"


def test_what_is_stored_for_a_turn_does_not_grow_with_the_history(start_proxy, provider, redis_server):
    def stored_bytes():
        report(agent.proxy, agent.extend())
        keys = redis_server.command("KEYS", "*t:*:l:*")
        return sum(redis_server.command("MEMORY", "USAGE", key) for key in keys)

    agent = Agent("chat", start_proxy(store=redis_server.url), provider)
    early = -stored_bytes() + stored_bytes()
    for _ in range(40):
        agent.extend()
    assert -stored_bytes() + stored_bytes() < 1.3 * early


def test_an_erased_conversation_leaves_nothing_in_the_ledger(start_proxy, provider, redis_server):
    proxy = start_proxy(store=redis_server.url, tenant="acme", capture_prompts=True)
    response = Agent("chat", proxy, provider).extend()
    report(proxy, response)
    eventually(lambda: redis_server.command("KEYS", "*t:*:l:*"))
    proxy.http.delete(f"/prefixd/v1/tenants/acme/conversations/{conversation(response)}").raise_for_status()
    assert not redis_server.command("KEYS", "*t:*:l:*")
