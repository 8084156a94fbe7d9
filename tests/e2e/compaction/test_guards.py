import base64
import random

import pytest

from tests.e2e.compaction.agent import BUDGET, CLAUDE_CODE, DIGEST, SYSTEM, TASK, checkpoints_named
from tests.support import assert_extends, filler
from tests.support.prompt import IMAGE_KINDS

GUARDS = {
    "tokens": {"max_tokens": BUDGET},
    "percent": {"max_tokens": None, "window": int(BUDGET / 0.85)},
    "bytes": {"max_tokens": None, "max_bytes": 24_000},
}


def picture(number, size):
    return base64.b64encode(random.Random(number).randbytes(size * 3 // 4)).decode()


@pytest.mark.parametrize("guard", GUARDS)
@pytest.mark.independent("dialect")
def test_a_guard_cuts_deep_once_and_the_prefix_then_holds(dialect, guard, begin, provider, start_proxy):
    agent = begin(dialect, **GUARDS[guard])
    cut = agent.until_cut(stream=guard == "percent")

    before = agent.sent[-2]
    assert agent.report["trip"] == guard
    assert BUDGET * 0.7 < before.tokens <= BUDGET
    assert len(before.raw) <= GUARDS[guard].get("max_bytes", len(before.raw))
    assert cut.tokens < before.tokens * 0.7
    assert [block.text for block in cut.blocks[1:3]] == [SYSTEM, TASK]
    assert cut.blocks[-1].text.startswith("output-") and len(cut.blocks[-1].text) > 2000
    assert checkpoints_named(cut) == {each["id"] for each in agent.checkpoints}

    agent.holds_its_prefix()
    agent.move_to(start_proxy(**GUARDS[guard]))
    agent.holds_its_prefix()
    assert provider.refusals == []


def test_a_retry_and_a_fork_repeat_the_cut(dialect, begin):
    agent = begin(dialect)
    while DIGEST not in agent.last.text:
        retry = agent.fork()
        agent.read(output := filler(f"output-{len(agent.history)}", 700))
    retry.read(output)
    assert retry.last.blocks == agent.last.blocks
    for twin in (agent.fork(), agent.fork(), retry):
        twin.holds_its_prefix(1)
    assert len(agent.checkpoints) == 1


def test_observe_mode_changes_nothing(dialect, begin):
    agent = begin(dialect, mode="observe")
    agent.work(10)
    assert agent.last.tokens > BUDGET
    assert DIGEST not in agent.last.text and agent.checkpoints == []


def test_the_byte_guard_sheds_old_images_without_a_model_call(dialect, begin, provider):
    agent = begin(dialect, max_tokens=None, max_bytes=400_000, summariser="own")
    cut = agent.until_cut(lambda: agent.show(picture(len(agent.history), 40_000)))

    assert max(len(request.raw) for request in agent.sent) <= 400_000
    assert len(cut.raw) < 200_000 and cut.blocks[-1].kind in IMAGE_KINDS
    assert DIGEST not in cut.text and "an image was removed here" in cut.text
    assert checkpoints_named(cut) == {each["id"] for each in agent.checkpoints}
    assert provider.received == agent.sent
    agent.holds_its_prefix()


def test_42_screenshots_fit_the_default_guard(begin):
    agent = begin("messages", max_tokens=None)
    agent.add_tool_outputs("ok")
    for number in range(42):
        source = {"type": "base64", "media_type": "image/png", "data": picture(number, 810_000)}
        agent.history += [
            {"role": "user", "content": [{"type": "image", "source": source}]},
            {"role": "assistant", "content": f"That is screen {number}."},
        ]
    agent.say("Which was the best?")
    assert agent.report["received_bytes"] > 34e6 and len(agent.last.raw) < 8 << 20
    assert all(f"That is screen {number}." in agent.last.text for number in range(42))


@pytest.mark.parametrize(
    "dialect,headers",
    [
        ("messages", CLAUDE_CODE),
        ("responses", {"x-codex-window-id": "7b:0", "thread-id": "7b"}),
        ("chat", {"x-opencode-session-id": "ses_1"}),
    ],
)
def test_the_default_percent_guard_leaves_a_self_compacting_client_to_it(dialect, headers, begin):
    agent = begin(dialect, client={"headers": headers}, max_tokens=None, window=BUDGET)
    agent.work(9)
    assert agent.last.tokens > BUDGET and DIGEST not in agent.last.text
    assert_extends(agent.sent[0], agent.last)


@pytest.mark.parametrize(
    "settings",
    [
        {"max_tokens": None, "window": 10_000, "max_percent": 60},
        {"max_tokens": None, "window": 7000, "mode": "economy"},
        GUARDS["tokens"],
        GUARDS["bytes"],
    ],
)
def test_other_guards_hold_for_a_self_compacting_client(settings, begin):
    agent = begin("messages", client={"headers": CLAUDE_CODE}, **settings)
    assert DIGEST in agent.until_cut().text
    assert max(request.tokens for request in agent.sent) <= BUDGET


def test_the_window_comes_from_a_servers_model_list(begin, provider):
    provider.models[0]["max_model_len"] = provider.window = BUDGET
    agent = begin("chat", client={"model": "fake-model"}, max_tokens=None, upstream_kind="vllm")
    cut = agent.until_cut()
    assert agent.report["trip"] == "percent" and provider.refusals == []
    turns = [block.role for block in cut.blocks if block.opens]
    assert turns[:3] == ["system", "user", "assistant"]  # a chat template wants alternating roles
