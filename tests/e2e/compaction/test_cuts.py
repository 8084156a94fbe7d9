import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.e2e.compaction.agent import (
    BUDGET,
    CLAUDE_CODE,
    DIGEST,
    TASK,
    Agent,
    checkpoints_named,
    plain_words,
    reads_a_file,
)
from tests.support import Gate, Raw, Reply, assert_extends, eventually, filler
from tests.support.dialects import slow_on_cloud_dialects


@pytest.mark.sampled
def test_cuts_fall_between_whole_exchanges(dialect, begin, provider):
    """The provider refuses a call without its result, and reasoning without its follower."""
    provider.thinking = True
    agent = begin(dialect)
    provider.handler = lambda request: Reply("I will read both.", reads_a_file(request).calls * 2)
    for size in (60, 450, 150):
        agent.until_cut(lambda size=size: agent.read(filler(f"output-{len(agent.history)}", size)))
    assert provider.refusals == []


def test_call_ids_may_recur(dialect, begin, provider):
    agent = begin(dialect)

    def step():
        agent.history = json.loads(re.sub(r"(call|toolu)_[0-9a-f]{24}", "call_0", json.dumps(agent.history)))
        agent.read()

    for _ in range(2):
        agent.until_cut(step)
    assert {block.detail for block in agent.last.blocks if block.kind == "call"} == {"call_0"}
    assert provider.refusals == []


@pytest.mark.sampled
def test_the_users_words_outlive_ten_compactions(dialect, begin, provider):
    agent, said = begin(dialect), [TASK]
    for number in range(10):
        said.append(f"Rule {number}: leave table_{number} as it is.")
        agent.tell(said[-1])
        cut = agent.until_cut(lambda: agent.read(filler(f"output-{len(agent.history)}", 1200)))
        assert cut.text.count(DIGEST) == 1 and cut.tokens <= BUDGET
        assert [cut.text.count(words) for words in said] == [1] * len(said)
    assert len({each["conversation"] for each in agent.checkpoints}) == 1
    assert provider.refusals == []


def test_repeated_results_become_stubs_while_their_original_is_there(dialect, begin):
    agent, listing = begin(dialect), filler("listing", 700)
    cut = agent.until_cut(lambda: agent.read(listing))
    assert DIGEST not in cut.text and "the same as call" in cut.text
    assert cut.text.index(listing) < cut.text.index("the same as call")
    agent.holds_its_prefix()


@slow_on_cloud_dialects
def test_task_lists_that_a_newer_one_replaced_become_stubs(dialect, begin, provider):
    def plans(request):
        steps = [f"Step {n} of plan {len(request.blocks)}: {filler('do', 30)}" for n in range(12)]
        return Reply(calls=[("TodoWrite", {"todos": [{"content": s, "status": "pending"} for s in steps]})])

    agent = begin(dialect)
    provider.handler = plans
    cut = agent.until_cut(lambda: agent.read("ok"))
    assert DIGEST not in cut.text and "a newer task list replaced this one" in cut.text
    assert "Step 11 of plan" in [block for block in cut.blocks if block.kind == "call"][-1].text
    agent.holds_its_prefix(1)


def test_a_file_that_was_compacted_away_is_whole_when_read_again(dialect, begin):
    agent = begin(dialect)
    source = "\n".join(f"LIMIT_{line} = {line * 37}  # {filler('see', 12)}" for line in range(200))
    agent.read(source)
    assert source not in agent.until_cut().text
    agent.read(source)
    assert agent.last.blocks[-1].text == source


@pytest.mark.parametrize("role", ["opening", "user", "tool", "assistant", "arguments"])
@slow_on_cloud_dialects
@pytest.mark.sampled
def test_one_message_larger_than_the_window_keeps_its_ends(dialect, role, begin, provider):
    provider.window = BUDGET
    huge = f"FIRST WORDS {plain_words(4 * BUDGET)} LAST WORDS"
    agent = begin(dialect, max_tokens=None, window=BUDGET)
    if role == "opening":
        agent.history.clear()
        agent.say(huge)
    elif role == "user":
        agent.tell(huge)
    elif role == "tool":
        agent.read(huge)
    else:
        provider.then(
            Reply(huge, [("read", {})]) if role == "assistant" else Reply("", [("read", {"x": huge})])
        )
        agent.work(2, output="ok")

    assert "FIRST WORDS" in agent.last.text and "LAST WORDS" in agent.last.text
    (checkpoint,) = checkpoints_named(agent.last)
    assert huge in json.dumps(agent.get(f"/checkpoints/{checkpoint}/export"))
    agent.holds_its_prefix()
    assert provider.refusals == []


def test_a_pass_that_would_gain_little_is_vetoed_until_something_changes(dialect, begin, provider):
    agent = begin(dialect, client={"system": plain_words(2 * BUDGET)})

    def verdict(request):
        request()
        return agent.report["compaction"]

    assert agent.report["compaction"] == "vetoed:too_short"
    assert verdict(lambda: agent.read("ok")) == "vetoed:no_growth"
    assert verdict(lambda: agent.read("ok")) == "vetoed:no_growth"
    assert verdict(lambda: agent.tell("Go on.")) == "vetoed:small_gain"
    assert_extends(agent.sent[0], agent.last)
    assert agent.checkpoints == []
    assert DIGEST in agent.until_cut().text  # real growth


def test_an_overflow_overrules_a_veto(dialect, begin, provider):
    agent = begin(dialect, client={"system": plain_words(2 * BUDGET)})
    agent.work(2, output=filler("output", 300))
    assert agent.report["compaction"].startswith("vetoed")
    provider.window = agent.last.tokens - 50
    agent.read("ok")
    assert agent.report["trip"] == "overflow" and "compaction" in agent.edits


@pytest.mark.parametrize(
    "dialect,headers,asking,after",
    [
        ("messages", CLAUDE_CODE, {}, {}),
        ("chat", {"x-opencode-session-id": "ses_1"}, {}, {}),
        ("chat", {}, {}, {}),
        (
            "responses",
            {"x-codex-window-id": "7b:0", "thread-id": "7b"},
            {"x-codex-turn-metadata": '{"request_kind":"compaction"}'},
            {"x-codex-window-id": "7b:1"},
        ),
    ],
)
def test_the_clients_own_compaction_works_and_starts_an_epoch(
    dialect, headers, asking, after, begin, provider
):
    provider.thinking = True
    agent = begin(dialect, client={"headers": headers})
    agent.until_cut()
    agent.holds_its_prefix()
    epoch = agent.response.headers["x-prefixd-epoch"]

    provider.say("Half of billing is ported.")
    agent.tell("Write a summary of our conversation.", headers=asking)
    assert_extends(*agent.sent[-2:])

    agent.history, agent.headers = [], agent.headers | after
    agent.say("This conversation was summarised: half of billing is ported.")
    assert agent.response.headers["x-prefixd-epoch"] != epoch
    assert "prefixd" not in agent.last.text and "output-" not in agent.last.text
    agent.holds_its_prefix()
    assert provider.refusals == []


def test_a_summary_request_inside_the_last_message_keeps_the_cut(begin, provider):
    """Claude Code asks for its summary by adding a block to a message that it has already sent."""
    provider.thinking = True
    agent = begin("messages", client={"headers": CLAUDE_CODE})
    cut = agent.until_cut()
    agent.history.pop()
    agent.history[-1]["content"].append({"type": "text", "text": "Write a summary of our conversation."})
    agent.send()
    assert_extends(cut, agent.last)
    assert provider.refusals == []


@pytest.mark.parametrize("replicas", [1, 2])
@pytest.mark.independent("dialect")
def test_two_requests_that_trip_at_once_share_one_result(
    dialect, replicas, begin, start_proxy, provider, other_server
):
    """The webhook holds the first save back, and would give each save other notes."""
    gate = Gate()
    other_server.routes["/hook"] = lambda _: Raw(200, {"notes": f"note {len(other_server.other)}"}, gate=gate)
    hook = {"checkpoint_webhook_url": f"{other_server.url}/hook", "checkpoint_webhook_secret": "s"}
    agent = begin(dialect, **hook)
    agent.work(6)
    agent.flush()
    twin = agent.fork()
    twin.proxy = start_proxy(**hook) if replicas == 2 else agent.proxy

    with ThreadPoolExecutor() as pool:
        calls = [pool.submit(Agent.read, each, filler("large", 2000)) for each in (agent, twin)]
        fronts = {each.proxy.app.services.relay for each in (agent, twin)}
        eventually(lambda: sum(front.in_flight for front in fronts) == 2)
        eventually(lambda: len(other_server.other) == replicas)
        gate.open()
        for call in calls:
            call.result()

    first, second = provider.received[-2:]
    assert first.blocks == second.blocks and DIGEST in first.text and "note " in first.text
    assert len(agent.checkpoints) == 1 and len(other_server.other) == replicas
