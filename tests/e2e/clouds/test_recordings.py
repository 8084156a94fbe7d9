"""Converse and Gemini in `--record`, `replay` and `verify`, and as the background model's dialect."""

import json
import re

import pytest

from proxy.cli import main
from tests.e2e.compaction.agent import BUDGET, TASK, Agent, reads_a_file
from tests.proxy.replay.samples import calls_in, conversation
from tests.support import Conversation, Reply, filler
from tests.support.conversation import MODELS
from tests.support.dialects import cloud_dialects
from tests.support.gemini import UNSIGNED
from tests.support.received import CLOUD_ROUTES, Received

RULES = filler("rules", 4500)

pytestmark = cloud_dialects


@pytest.fixture
def run(capsys):
    def run(*arguments):
        capsys.readouterr()
        status = main([*map(str, arguments), "--json"])
        printed = capsys.readouterr()
        assert status == 0, printed.err
        return json.loads(printed.out)

    return run


@pytest.fixture
def recorded(dialect, start_proxy, provider, tmp_path):
    """A tool loop under a clock."""
    provider.handler = lambda _: Reply(calls=[("read", {"path": "a.py"})])
    proxy = start_proxy(record=str(tmp_path / "calls.jsonl"), mode="observe")
    talk = Conversation(dialect, proxy, tools=["read"], stream=True)
    for minute in range(5):
        talk.system = f"Now: 10:0{minute}\n{RULES}"
        talk.answer_tools("contents") if minute else talk.say("Hi")
    proxy.stop()
    provider.received.clear()
    return tmp_path / "calls.jsonl"


def test_a_recording_replays(dialect, recorded, run):
    summary = run("replay", recorded)
    direct, plan = (summary["ways"][way] for way in ("direct", "plan"))
    assert (summary["calls"], len(summary["conversations"])) == (5, 1)
    assert direct["cache_read"] == 0 and plan["cache_read"] > 12_000


def test_bare_requests_are_known_by_their_shape(dialect, recorded):
    lines = [json.loads(line) for line in recorded.read_text().splitlines()]
    bodies = [line["body"] for line in lines]
    for body in bodies if dialect == "converse" else ():
        body["modelId"] = body.pop("model")  # as boto3's arguments have it
    calls = calls_in(*bodies)
    assert {(call.prompt.dialect.name, call.model) for call in calls} == {(dialect, MODELS[dialect])}
    assert [len(call.said.ids) for call in calls[:-1]] == [1] * 4


def test_verify_asks_the_recorded_cloud(dialect, recorded, run, provider):
    cloud = "bedrock" if dialect == "converse" else "gemini"
    found = run("verify", recorded, f"--{cloud}-url", provider.url, f"--{cloud}-key", "dummy", "--budget", 5)
    (kind,) = found["kinds"]
    assert (kind["name"], kind["action"]["edited"]["agree"]) == ("placeholders", kind["samples"])
    assert len(provider.received) == 3 * kind["samples"] > 0 and not provider.refusals
    assert {(each.model_name, bool(each.streams)) for each in provider.received} == {(MODELS[dialect], False)}


def test_a_conversation_is_restated_as_the_cloud_takes_it(dialect, provider):
    calls = calls_in(conversation(), dialect=dialect, model=MODELS[dialect])
    for call in calls:
        body = re.sub(rb'(?<="thoughtSignature":")[^"]+', UNSIGNED.encode(), call.body())
        provider.answer(Received("POST", CLOUD_ROUTES[dialect][0].format(call.model), {}, body))
    assert len(calls) == 3 and not provider.refusals
    assert "file1" in provider.last.text and provider.last.usage.read > 2000


def test_the_background_model_can_be_asked_in_it(dialect, start_proxy, provider):
    background = {
        "background_model": MODELS[dialect],
        "background_dialect": dialect,
        "background_key": "dummy",
    }
    proxy = start_proxy(**background, summariser="background", max_tokens=BUDGET)
    provider.handler = lambda r: reads_a_file(r) if r.dialect == "chat" else Reply("THE-SUMMARY")
    agent = Agent("chat", proxy, provider)
    agent.say(TASK)
    agent.work(9)
    assert "THE-SUMMARY" in agent.last.text and not provider.refusals
