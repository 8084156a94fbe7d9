"""A renewed token is a new tenant. Its conversation goes on, with nothing but what its own request holds."""

from itertools import pairwise

import pytest

from tests.e2e.compaction.agent import (
    API,
    DIGEST,
    SYSTEM,
    TASK,
    Agent,
    checkpoints_named,
    is_side_call,
    on_loop,
)
from tests.e2e.compaction.agent import reads_a_file as reads
from tests.support import Reply, assert_extends, filler

TOKEN = {"key": "token-0"}
MADE_UP = {"id": "call_4f9a1c77e2b0", "type": "function", "function": {"name": "read", "arguments": "{}"}}
SUMMARY = "SUMMARY-BY-THE-MODEL"


def renew(agent):
    agent.key = f"token-{int(agent.key.rpartition('-')[2]) + 1}"
    return agent


def summarises(request):
    return Reply(SUMMARY) if is_side_call(request) else reads(request)


def stored_keys(proxy, prefix):
    async def scan():
        return [key async for key in proxy.app.services.store.scan(prefix)]

    proxy.flush()
    return on_loop(proxy, scan())


@pytest.mark.independent("store_url")
def test_a_new_token_on_every_turn_costs_no_more(begin, provider, dialect, store_url):
    provider.thinking, results = True, []
    for key, step in (("sk-fixed", lambda agent: agent), ("token-0", renew)):
        agent = begin(dialect, client={"key": key, "system": filler(key[0], 1200)}, store=store_url)
        conversations, resets, archived = set(), [], len(agent.checkpoints)
        for _ in range(16):
            step(agent).read()
            conversations.add(agent.id)
            resets.append(agent.response.headers["x-prefixd-reset"])
        paid = sum(request.usage.input - request.usage.read for request in agent.sent)
        results.append((len(conversations), set(resets), resets.count("compaction")))
        results.append((paid, len(agent.checkpoints) - archived))

    fixed, (fixed_paid, fixed_checkpoints), rotating, (paid, checkpoints) = results
    assert rotating == fixed and fixed[:2] == (1, {"none", "compaction"})
    assert paid <= fixed_paid * 1.05 and checkpoints <= fixed_checkpoints
    assert provider.refusals == []


def test_it_goes_on_at_another_replica_with_the_same_cache_key(begin, start_proxy, store_url):
    agent = begin("chat", client=TOKEN, store=store_url)
    cut = agent.until_cut()
    agent.move_to(start_proxy(store=store_url))
    renew(agent).holds_its_prefix()
    assert agent.last.body["prompt_cache_key"] == cut.body["prompt_cache_key"]


def test_two_tokens_in_turn_follow_each_others_cuts(begin):
    agent = begin("messages", client=TOKEN)

    def step():
        agent.key = "token-1" if agent.key == "token-0" else "token-0"
        agent.read()

    agent.until_cut(step)
    agent.until_cut(step)


def test_a_retry_and_a_rewritten_tail_are_followed(begin):
    agent = begin("chat", client=TOKEN)
    agent.until_cut()
    agent.holds_its_prefix()
    first, _ = agent.last, agent.history.pop()
    renew(agent).send()
    assert agent.last.body == first.body
    agent.history.pop()
    agent.history[-1]["content"] = "Another result."
    renew(agent).send()
    assert agent.last.body["messages"][:-1] == first.body["messages"][:-1]


@pytest.mark.parametrize(
    ("keys", "settings"),
    [(("sk-0", "sk-1"), {}), (("token-0", "token-1"), {"handover": False})],
    ids=["api keys", "turned off"],
)
def test_these_tenants_stay_apart(begin, keys, settings):
    agent = begin("chat", client={"key": keys[0]}, **settings)
    before, agent.key = (checkpoints_named(agent.until_cut()), agent.id), keys[1]
    agent.read()
    assert checkpoints_named(agent.last).isdisjoint(before[0]) and agent.id != before[1]
    assert stored_keys(agent.proxy, "handover:") == []


def test_a_named_tenant_neither_gives_nor_takes(begin):
    agent = begin("chat", client=TOKEN, tenant_header="x-tenant")
    seen = checkpoints_named(agent.until_cut())
    for headers in ({"x-tenant": "acme"}, {"x-tenant": "other"}):
        twin = agent.fork()
        twin.read(headers=headers)
        assert checkpoints_named(twin.last).isdisjoint(seen)
        seen |= checkpoints_named(twin.last)


def test_a_session_id_and_the_same_words_are_no_proof(provider, start_proxy):
    provider.handler = lambda request: Reply("Noted.")
    agent = Agent("chat", start_proxy(), provider, **TOKEN, headers={"x-prefixd-session": "order-1"})
    agent.history = [{"role": "user", "content": "Hi"}, {"role": "assistant", "tool_calls": [MADE_UP]}]
    agent.answer_tools("ok")
    cut, conversation = agent.until_cut(lambda: agent.say(filler("question", 700))), agent.id
    renew(agent).say("And now?")
    assert agent.id != conversation and checkpoints_named(agent.last).isdisjoint(checkpoints_named(cut))


def test_records_added_lines_and_withdrawn_tools_stay_behind(begin, provider, dialect):
    provider.thinking = True
    agent = begin(dialect, client=TOKEN | {"system": filler("RULES", 1200), "tools": ["read", "SECRET_TOOL"]})
    cut = agent.until_cut()
    agent.read("ok", prefixd={"records": [{"key": "card", "body": "SECRET-RECORD"}]})
    rules, agent.tools = agent.system, ["read"]
    agent.system += "\nSECRET-LINE"
    agent.read("ok")
    assert all(
        secret in agent.last.raw.decode() for secret in ("SECRET_TOOL", "SECRET-RECORD", "SECRET-LINE")
    )

    before, agent.system = len(provider.received), rules
    renew(agent).read("ok")
    assert not any(b"SECRET" in request.raw for request in provider.received[before:])
    assert checkpoints_named(agent.last) == checkpoints_named(cut)
    agent.holds_its_prefix()


def test_earlier_values_of_the_instructions_stay_behind(begin):
    def at(minute):
        return f"The time is 2026-03-01 10:{minute}:00.\n{filler('RULES', 1500)}"

    agent = begin("chat", client=TOKEN | {"system": at(11)})
    for minute in (12, 13, 14):
        agent.system = at(minute)
        agent.read("ok")
    assert "10:13:00" in agent.last.text
    agent.system = at(15)
    renew(agent).read("ok")
    assert "10:15:00" in agent.last.text and not any(
        f"10:{old}:00" in agent.last.text for old in range(11, 15)
    )


def test_a_history_that_parts_before_the_cut_gets_none_of_it(begin):
    agent = begin("chat", client=TOKEN)
    agent.work(2)
    twin = renew(agent.fork())
    agent.tell("SECRET-WISH")
    assert "SECRET-WISH" in agent.until_cut().text
    twin.read("ok")
    assert "SECRET" not in twin.last.text and DIGEST not in twin.last.text


@pytest.mark.parametrize("case", ["same prompt", "other instructions", "a record was read"])
def test_a_summary_goes_along_only_if_it_was_made_from_the_callers_own_text(begin, provider, case):
    provider.handler = summarises
    agent = begin("chat", client=TOKEN, summariser="own")
    if case == "a record was read":
        agent.read("ok", prefixd={"records": [{"key": "card", "body": "SECRET"}]})
    assert SUMMARY in agent.until_cut().text
    agent.system = "You are someone else." if case == "other instructions" else SYSTEM
    renew(agent).read(filler("output", 1500))
    assert (SUMMARY in agent.last.text) == (case == "same prompt")
    assert DIGEST in agent.last.text and TASK in agent.last.text


def test_the_archive_and_the_journal_stay_with_their_tenant(begin):
    agent = begin("chat", client=TOKEN)
    agent.until_cut()
    old = agent.report["tenant"]
    renew(agent).read("ok")
    new = agent.report["tenant"]
    assert new != old and agent.get(f"/checkpoints?tenant={new}")["checkpoints"] == []
    assert agent.get(f"/checkpoints?tenant={old}")["checkpoints"]

    (checkpoint,) = checkpoints_named(agent.until_cut())
    agent.proxy.http.delete(f"{API}/tenants/{old}").raise_for_status()
    assert (
        "output-2 " in agent.proxy.http.get(f"{API}/checkpoints/{checkpoint}/export").raise_for_status().text
    )


def test_an_erased_tenant_leaves_nothing_to_hand_over(begin, store_url):
    agent = begin("chat", client=TOKEN, store=store_url)
    cut = agent.until_cut()
    assert stored_keys(agent.proxy, "handover:")
    agent.proxy.http.delete(f"{API}/tenants/{agent.report['tenant']}").raise_for_status()
    assert stored_keys(agent.proxy, "handover:") == []
    renew(agent).read("ok")
    assert checkpoints_named(agent.last).isdisjoint(checkpoints_named(cut))


@pytest.mark.parametrize("status", [401, 500])
def test_a_token_that_never_worked_stores_no_edits(begin, provider, status):
    agent = begin("chat", client=TOKEN)
    agent.until_cut()
    before = stored_keys(agent.proxy, "t:")
    provider.fail(status)
    renew(agent).read("ok", expect=status)
    assert not [key for key in stored_keys(agent.proxy, "t:") if ":l:" in key and key not in before]


def test_the_first_reply_is_proof_enough(begin, provider):
    provider.thinking = True
    agent = begin("messages", client=TOKEN)
    conversation = agent.id
    renew(agent).work(2)
    assert agent.id == conversation
    for earlier, later in pairwise(agent.sent):
        assert_extends(earlier, later)
