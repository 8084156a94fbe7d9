"""The proxy's own estimate of going direct, against really going direct to the simulated provider."""

import json

import pytest

from tests.proxy.replay.samples import CLAUDE, GPT, GPT_WITH_BREAKPOINTS, calls_in, conversation
from tests.support.conversation import filler, tool

MARK = {"cache_control": {"type": "ephemeral"}}
RULES = "\n".join(filler(f"Rule {letter}:", 300) for letter in "abcdefghijklmnopqrstuvwxyz")


def clock(turn):
    return f"The time is 2026-03-01 10:{turn:02}:00."


def block(text, mark=None):
    return {"type": "text", "text": text} | (mark or {})


def instructed(body, text):
    if body["model"] == CLAUDE:
        return body | {"system": [block(text, MARK)]}
    key = "input" if "input" in body else "messages"
    return body | {key: [{"role": "developer", "content": text}, *body[key][1:]]}


def clock_first(body, turn):
    return instructed(body, f"{clock(turn)}\n{RULES}")


def clock_last(body, turn):
    return instructed(body, f"{RULES}\n{clock(turn)}")


def clock_in_a_block_of_its_own(body, turn):
    return body | {"system": [block(RULES, MARK), block(clock(turn))]}


def memory_that_grows(body, turn):
    return instructed(body, "\n".join([RULES, *(f"Remember {'very ' * n}well." for n in range(turn // 2))]))


def shuffled_tools(body, turn):
    dialect = "messages" if body["model"] == CLAUDE else "responses" if "input" in body else "chat"
    names = ["read", "write", "list"]
    return body | {"tools": [tool(dialect, name) for name in names[turn % 3 :] + names[: turn % 3]]}


def more_blocks_a_turn_than_are_looked_back_over(body, turn):
    notes = [block(f"Note {number}.") for number in range(25)]
    padded = [
        message | {"content": notes + message["content"]} if message["role"] == "assistant" else message
        for message in body["messages"]
    ]
    return body | {"messages": padded}


def no_markers_in_the_history(body, turn):
    return body | {"messages": json.loads(json.dumps(body["messages"]).replace("cache_control", "unread"))}


def changing_effort(body, turn):
    return clock_first(body, 0) | {"output_config": {"effort": ("low", "high")[turn // 3 % 2]}}


EVERYWHERE = [clock_first, clock_last, memory_that_grows, shuffled_tools]
WITH_MARKERS = [
    clock_in_a_block_of_its_own,
    more_blocks_a_turn_than_are_looked_back_over,
    no_markers_in_the_history,
    changing_effort,
]
CLIENTS = [
    *((CLAUDE, "messages", fault) for fault in EVERYWHERE + WITH_MARKERS),
    *((GPT, "chat", fault) for fault in EVERYWHERE),
    *((GPT_WITH_BREAKPOINTS, "responses", fault) for fault in EVERYWHERE),
]


@pytest.mark.parametrize(
    ("model", "dialect", "fault", "pause"),
    [*((*client, 0) for client in CLIENTS), *((*client, 2000) for client in CLIENTS if clock_last in client)],
)
@pytest.mark.sampled
def test_the_estimate_is_close(recording, figures, model, dialect, fault, pause):
    calls = calls_in(
        conversation(11, 3000, name="k3Xq9ZpT7w"), conversation(3, name="b"), model=model, dialect=dialect
    )
    lines = [
        {"time": 60 * turn + pause * (turn > 6), "body": fault(json.loads(call.body()), turn)}
        for turn, call in enumerate(calls)
    ]
    ways = figures("replay", recording(*lines))["ways"]
    for mode in ("plan", "economy"):
        assert ways[mode]["estimated_ratio"] == pytest.approx(ways[mode]["ratio"], abs=0.02)
