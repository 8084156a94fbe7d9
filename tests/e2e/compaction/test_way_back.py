import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import httpx2
import pytest

from tests.e2e.compaction.agent import API, BUDGET, DIGEST, SYSTEM, TASK, checkpoints_named
from tests.support import Gate, Raw, filler
from tests.support.running import PREFIXD

ODD_WORDS = "Keep \ud835, \u2028, \0 and <|endoftext|> as they are."


def command(store, *words):
    return subprocess.run(
        [PREFIXD, "checkpoints", *words, "--store", store], capture_output=True, check=True, text=True
    ).stdout


@pytest.mark.independent("store_url")
@pytest.mark.sampled
def test_the_original_comes_back_whole_after_several_compactions(dialect, store_url, begin, provider):
    provider.thinking = True
    system = [{"type": "text", "text": SYSTEM}] if dialect == "messages" else SYSTEM
    agent = begin(dialect, store=store_url, client={"system": system, "metadata": {"user_id": "u-7"}})
    agent.tell(ODD_WORDS)
    agent.add_tool_outputs("ok")
    agent.history.append({"role": "system", "content": "From now on, answer in French."})
    agent.send()
    named = []
    for _ in range(3):
        cut = agent.until_cut()
        named += checkpoints_named(cut)
    assert ODD_WORDS in cut.text and "answer in French" in cut.text

    records = agent.checkpoints[::-1]
    assert [record["id"] for record in records] == named
    assert all(later["start"] == earlier["count"] for earlier, later in pairwise(records))
    for record in records:
        agent_then = agent.fork()
        del agent_then.history[record["count"] :]
        assert agent.get(f"/checkpoints/{record['id']}/export") == agent_then.body()

    assert json.loads(command(store_url, "export", agent.id)) == agent_then.body()
    shown = command(store_url, "show", agent.id)
    assert shown.index(SYSTEM) < shown.index(TASK) < shown.index("answer in French") < shown.index("output-")
    assert DIGEST not in shown
    (hit,) = agent.get("/checkpoints/search?q=ANSWER IN french")["hits"]
    assert agent.history[hit["index"]]["role"] == "system"
    assert provider.refusals == []


def test_instructions_in_both_places_come_back(begin, tmp_path):
    agent = begin("responses")
    agent.history = [{"role": "developer", "content": "Answer in French."}]
    agent.say(TASK)
    agent.until_cut()
    exported = agent.get(f"/checkpoints/{agent.id}/export")
    assert exported == agent.body(input=agent.history[: len(exported["input"])])
    shown = command(f"sqlite:///{tmp_path}/prefixd.db", "show", agent.id)
    assert shown.index(SYSTEM) < shown.index("Answer in French.") < shown.index(TASK)


def test_the_command_triggers_a_compaction(begin, tmp_path):
    agent = begin("chat", max_tokens=None)
    agent.work(8)
    agent.flush()
    command(f"sqlite:///{tmp_path}/prefixd.db", "compact", agent.id)
    agent.read()
    assert DIGEST in agent.last.text


def test_the_next_checkpoint_is_whole_after_the_last_was_deleted(begin):
    agent = begin("chat")
    agent.until_cut()
    agent.proxy.http.delete(f"{API}/checkpoints/{agent.id}").raise_for_status()
    agent.until_cut()
    (record,) = agent.checkpoints
    assert agent.get(f"/checkpoints/{agent.id}/export")["messages"][1:] == agent.history[: record["count"]]


def test_the_audit_trail_has_each_change_with_its_reason_and_sizes(dialect, begin, provider):
    provider.thinking = True
    agent = begin(dialect)
    cuts = [agent.until_cut()]
    agent.work(2)
    agent.compact_next()
    cuts.append(agent.until_cut())

    changes = agent.get(f"/conversations/{agent.id}/audit")["changes"]
    compactions = [change for change in changes if change["kind"] == "compaction"]
    assert [change["reason"] for change in compactions] == ["tokens", "manual"]
    assert compactions[0]["tokens_before"] > BUDGET
    assert compactions[1]["plan"] == agent.report["plan"]
    for change, cut in zip(compactions, cuts, strict=True):
        assert {change["checkpoint"]} == checkpoints_named(cut)
        assert change["tokens_after"] == pytest.approx(cut.tokens, rel=0.25)
    stripped = [change for change in changes if change["kind"] == "reasoning_stripped"]
    assert len(stripped) == (2 if dialect == "messages" else 0)


@pytest.mark.slow
def test_a_kill_between_checkpoint_and_commit_loses_and_doubles_nothing(
    store_url, begin, spawn_proxy, start_proxy, provider, other_server
):
    """The webhook is called once the archive is written, and the ledger waits for its answer."""
    gate = Gate()
    other_server.routes["/hook"] = lambda _: Raw(200, {"notes": "Filed."}, gate=gate)
    settings = {"store": store_url, "max_tokens": BUDGET, "checkpoint_required": True}
    settings |= {"checkpoint_webhook_url": f"{other_server.url}/hook", "checkpoint_webhook_secret": "s"}
    agent = begin("messages", spawn_proxy(**settings))
    agent.tell("Never touch the ledger.")
    agent.work(5)
    conversation, forwarded = agent.id, len(provider.received)

    with ThreadPoolExecutor() as pool:
        call = pool.submit(agent.read, filler("large", 2500))
        gate.wait_until_reached()
        agent.proxy.kill()
        with pytest.raises(httpx2.TransportError):
            call.result()
    gate.open()
    assert len(provider.received) == forwarded

    agent.proxy, original = start_proxy(**settings), agent.fork().body()
    (record,) = agent.checkpoints
    agent.send()
    assert agent.id == conversation and agent.checkpoints == [record]
    assert checkpoints_named(agent.last) == {record["id"]}
    assert [agent.last.text.count(text) for text in (DIGEST, "Filed.", "Never touch the ledger.")] == [
        1,
        1,
        1,
    ]
    assert [request.headers["idempotency-key"] for request in other_server.other] == [record["id"]] * 2
    assert agent.get(f"/checkpoints/{record['id']}/export") == original
    agent.holds_its_prefix()
