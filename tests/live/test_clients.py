"""Real agents and frameworks, through prefixd to the fake provider. docs/testing.md says how to run it."""

import json
import os
import re
import socket
import time
from itertools import pairwise
from pathlib import Path

import pytest

from proxy.cli import main
from tests.live.clients import ClaudeCode, Codex, CodexBuiltIn, Framework, Opencode
from tests.support import Reply, assert_extends, eventually, filler
from tests.support.running import PREFIXD

FOLDER = os.environ.get("PREFIXD_TEST_CLIENTS", "")

pytestmark = [pytest.mark.live, pytest.mark.skipif(not FOLDER, reason="PREFIXD_TEST_CLIENTS is not set")]

GUARD, FILE_TOKENS = 40_000, 4_000
TASKS = ["Read the first notes, and never touch the ledger.", "Now read the rest, oldest first."]
SUMMARY_REQUESTS = ("the next LLM seamlessly", "a <summary> block")  # Codex's and Claude Code's
DONE = Reply("I have read them.")
CODEX = (Codex, "gpt-6.3-astra", "responses")
CLAUDE_CODE = (ClaudeCode, "claude-opus-5-6", "messages")
OPENCODE = (Opencode, "prefixd/gpt-5.5", "chat")
CASES = [
    CODEX,
    (Codex, "gpt-5.5", "responses"),
    (CodexBuiltIn, "gpt-6.3-astra", "responses"),
    CLAUDE_CODE,
    (ClaudeCode, "claude-sonnet-4-5", "messages"),
    OPENCODE,
    (Opencode, "openai/gpt-6.1-sol", "responses"),
    (Opencode, "anthropic/claude-sonnet-5-5", "messages"),
    (Framework, "openai_agents gpt-6.3-astra", "responses"),
    (Framework, "pydantic_ai openai:gpt-5.5", "responses"),
    (Framework, "pydantic_ai openai-chat:gpt-5.5", "chat"),
    (Framework, "pydantic_ai anthropic:claude-sonnet-5-5", "messages"),
    (Framework, "langchain gpt-5.5", "chat"),
    (Framework, "langchain gpt-6.1-sol", "responses"),
]


def cases(*rows):
    ids = [f"{kind.__name__} {model}" for kind, model, *_ in rows]
    return pytest.mark.parametrize(("kind", "model", "dialect"), rows, ids=ids)


@pytest.fixture(autouse=True)
def only_loopback():
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "Run this in a namespace without a network"


@pytest.fixture
def install(kind, model, tmp_path):
    return lambda proxy, **options: kind(
        Path(FOLDER).resolve(), tmp_path / "home", proxy.url, model, **options
    )


class Model:
    """Plays a script: a number reads that many files, one a turn, a Reply is given, a function called."""

    def __init__(self, provider, client, *script):
        provider.handler, provider.thinking = self, True
        self.client, self.turns, self.files = client, [], 0
        self.steps = [
            each for step in script for each in ([None] * step if isinstance(step, int) else [step])
        ]

    def __call__(self, request):
        if is_side_call(request):
            return Reply("<summary>Some notes have been read.</summary>")
        self.turns.append(request)
        step = self.steps.pop(0) or self.read_a_file
        return step(request) if callable(step) else step

    def read_a_file(self, request):
        self.files += 1
        path = self.client.project / f"note{self.files}.txt"
        lines = (filler(f"Note {self.files}, line {line}:", 200) for line in range(FILE_TOKENS // 200))
        path.write_text("\n".join(lines))
        return Reply(calls=[self.client.reading(path, request)])


def is_side_call(request):
    """A request for a title, or for the summary with which an agent compacts its own history."""
    has_tools = any(block.role == "tools" or block.kind == "additional_tools" for block in request.blocks)
    return not has_tools or any(words in request.blocks[-1].text for words in SUMMARY_REQUESTS)


def journal(proxy, provider):
    """The turns of each conversation, the longest first, once all are on record."""

    def listed():
        rows = proxy.http.get("/prefixd/v1/conversations").json()["conversations"]
        return sum(row["calls"] for row in rows) == len(provider.received) - len(provider.refusals) and rows

    assert proxy.metric("prefixd_planner_errors_total") == 0
    names = [row["conversation"] for row in eventually(listed, "The journal")]
    turns = [proxy.http.get(f"/prefixd/v1/conversations/{name}").json()["turns"] for name in names]
    return sorted(turns, key=len, reverse=True)


def resets(turns):
    return [turn["reset"] for turn in turns]


@cases(*CASES)
def test_one_cached_conversation_across_compactions(install, dialect, provider, start_proxy):
    proxy = start_proxy(max_tokens=GUARD)
    model = Model(provider, install(proxy), 10, DONE, 10, DONE)

    model.client.work_on(*TASKS)

    turns, sent = journal(proxy, provider)[0], model.turns
    assert (len(turns), provider.refusals) == (22, [])
    assert [request.dialect for request in sent] == [dialect] * 22
    assert (turns[0]["reset"], set(resets(turns[1:]))) == ("cold_start", {"none", "compaction"})
    for (earlier, later), reset in zip(pairwise(sent), resets(turns[1:]), strict=True):
        if reset == "none":
            assert_extends(earlier, later)
            assert later.usage.read >= earlier.tokens - 1024
    assert max(request.tokens for request in sent) < 1.1 * GUARD
    assert all(words in sent[-1].text for words in (*TASKS, "Note 20, line 9:"))
    assert "Note 1, line 9:" not in sent[-1].text
    assert (
        "Note 1, line 9:" in proxy.http.get(f"/prefixd/v1/checkpoints/{turns[0]['conversation']}/export").text
    )


@cases(CODEX, CLAUDE_CODE, OPENCODE)
def test_an_agent_gets_back_by_mcp_what_was_cut(install, dialect, provider, start_proxy, proxy_settings):
    def wait_for_the_tools(request):
        """Agents begin work while their MCP servers are still starting."""
        if "prefixd_search" not in request.text and len(model.turns) < 30:
            time.sleep(2)
            model.steps.insert(0, wait_for_the_tools)
        (path := client.project / f"wait{len(model.turns)}.txt").write_text("Not yet.")
        return Reply(calls=[client.reading(path, request)])

    def search(request):
        assert "Note 1, line 9:" not in request.text
        checkpoint, tool = re.search(r"checkpoint (\w{24}).*, call (\S+) or", request.text).groups()
        arguments = {"checkpoint": checkpoint, "query": "note 1, line 9"}
        return Reply(calls=[client.calling(tool, arguments, request)])

    client = install(
        start_proxy(max_tokens=GUARD), mcp=[PREFIXD, "mcp", "--store", proxy_settings({})["store"]]
    )
    model = Model(provider, client, wait_for_the_tools, 14, search, DONE)

    client.work_on(TASKS[0])

    assert (model.steps, provider.refusals) == ([], [])
    assert "Note 1, line 9:" in model.turns[-1].text


@cases(CLAUDE_CODE, OPENCODE)
def test_a_sub_agent_is_a_conversation_of_its_own(install, dialect, provider, start_proxy):
    proxy = start_proxy()
    client = install(proxy)
    Model(provider, client, 2, Reply(calls=[client.delegating(TASKS[1])]), 3, DONE, 2, DONE)

    client.work_on(TASKS[0])

    parent, child, *_ = journal(proxy, provider)
    assert resets(parent) == ["cold_start", *["none"] * 5]
    assert resets(child) == ["cold_start", *["none"] * 3]
    assert {(turn["scope"], turn["dialect"]) for turn in child} == {("child", dialect)}


@cases(CODEX, CLAUDE_CODE, OPENCODE)
def test_an_agent_is_left_to_compact_by_itself(install, dialect, provider, start_proxy):
    proxy = start_proxy(window=100_000)
    model = Model(provider, install(proxy, window=100_000), 30, DONE)

    model.client.work_on(TASKS[0])

    turns = [turn for conversation in journal(proxy, provider) for turn in conversation]
    assert model.steps == []
    assert "Some notes have been read." in model.turns[-1].text
    assert proxy.metric("prefixd_compactions_total") == 0
    assert {turn["status"] for turn in turns} == {200}
    for earlier, later in pairwise(request for request in provider.received if request.usage):
        if is_side_call(later) and "Note 1, line 9:" in later.text and later.blocks[0] == earlier.blocks[0]:
            assert later.usage.read > 0.8 * earlier.tokens


@cases(CODEX, (Codex, "gpt-5.5", "responses"), CLAUDE_CODE, (ClaudeCode, "claude-sonnet-4-5", "messages"))
def test_an_agents_own_log_replays_as_it_was_billed(install, dialect, provider, monkeypatch, capsys):
    model = Model(provider, install(provider), 4, DONE, 3, DONE)
    model.client.work_on(*TASKS)
    monkeypatch.setattr(os, "environ", {"HOME": str(model.client.home)})

    assert main(["replay", "--codex" if dialect == "responses" else "--claude-code", "--json"]) == 0

    summary = json.loads(capsys.readouterr().out)
    assert (summary["calls"], summary["recorded"]["input"]) == (9, sum(each.tokens for each in model.turns))
    assert summary["ways"]["direct"]["bill"] == pytest.approx(summary["recorded"]["bill"], rel=0.1)
