import json

import pytest

from tests.e2e.compaction.agent import BUDGET, CLAUDE_CODE, DIGEST, TASK, reads_a_file
from tests.support import Raw, filler
from tests.support.dialects import slow_on_cloud_dialects
from tests.support.refusal import overflow


def grown_elsewhere(agent, provider, rounds):
    """The history grows while the client talks straight to the provider."""
    proxy, agent.proxy = agent.proxy, provider
    agent.work(rounds)
    agent.proxy = proxy


def overflow_inside_a_stream(request):
    refusal = overflow(request.dialect, request.tokens, BUDGET).reply(request.dialect).body
    if request.dialect == "responses":
        response = {"id": "resp_1", "object": "response", "output": []}
        events = [
            {"type": "response.created", "response": response},
            {"type": "error", **refusal},
            {"type": "response.failed", "response": response | refusal},
        ]
    else:
        events = [refusal]
    names = [f"event: {event['type']}\n" if "type" in event else "" for event in events]
    return Raw(200, (f"{n}data: {json.dumps(e)}\n\n".encode() for n, e in zip(names, events, strict=True)))


@slow_on_cloud_dialects
def test_the_window_is_learnt_from_one_overflow(dialect, begin, provider, start_proxy):
    provider.window = BUDGET
    agent = begin(dialect, client={"model": "in-house"}, max_tokens=None)
    assert DIGEST in agent.until_cut().text and agent.report["trip"] == "overflow"
    agent.until_cut()

    agent.flush()
    other = begin(
        dialect, start_proxy(max_tokens=None), {"model": "in-house", "system": "You are another agent."}
    )
    other.until_cut()
    assert other.report["trip"] == "percent" and len(provider.refusals) == 1


def test_a_bare_overflow_far_below_a_listed_window_teaches_nothing(begin, provider):
    provider.window = BUDGET
    agent = begin("responses", max_tokens=None)
    agent.until_cut()
    provider.window = None
    agent.work(10)
    assert agent.last.tokens > BUDGET and len(agent.checkpoints) == 1


def test_the_size_limit_is_learnt_from_a_413_in_html(dialect, begin, provider):
    provider.max_bytes = 30_000
    agent = begin(dialect, max_tokens=None)
    agent.until_cut()
    agent.holds_its_prefix()
    agent.until_cut()
    assert agent.report["trip"] == "bytes" and len(provider.refusals) == 1


def test_an_overflow_inside_a_200_stream_never_reaches_the_client(dialect, begin, provider):
    agent = begin(dialect, max_tokens=None)
    provider.handler = lambda r: (overflow_inside_a_stream if r.tokens > BUDGET else reads_a_file)(r)
    agent.until_cut(stream=True)
    assert agent.report["trip"] == "overflow"
    assert "error" not in agent.response.text and 'resp_1"' not in agent.response.text
    agent.holds_its_prefix()


@pytest.mark.parametrize("status", [400, 413])
def test_a_provider_that_always_overflows_gets_a_bounded_number_of_tries(dialect, status, begin, provider):
    agent = begin(dialect, max_tokens=None)
    agent.work(8)
    before, whole = len(provider.received), agent.last
    refusal = overflow("responses", 0, 0).reply(dialect) if status == 400 else Raw(413, b"<html></html>")
    provider.handler = lambda _: refusal
    agent.read(expect=status)

    sizes = [len(request.raw) for request in provider.received[before:]]
    assert 2 <= len(sizes) <= 4 and sizes == sorted(set(sizes), reverse=True)

    provider.handler = reads_a_file  # it was no limit after all, so nothing was learnt from it
    other = begin(dialect, agent.proxy, {"system": "You are another agent."})
    other.work(9)
    assert other.last.tokens > whole.tokens and "compaction" not in other.edits


def test_instructions_that_overflow_alone_get_the_providers_own_error(dialect, begin, provider):
    agent = begin(dialect, max_tokens=None)
    provider.window, agent.system, agent.history = BUDGET, filler("rules", 2 * BUDGET), []
    response = agent.say(TASK, expect=400)
    assert [response.json()["error"]["message"]] == provider.refusals


@pytest.mark.parametrize("limit", [{"window": BUDGET}, {"max_bytes": 25_000}])
@pytest.mark.sampled
def test_a_history_of_many_windows_is_rescued(dialect, limit, begin, provider):
    agent = begin(dialect, max_tokens=None)
    agent.tell("Never touch the ledger.")
    grown_elsewhere(agent, provider, 60)
    vars(provider).update(limit)
    agent.read()
    assert "Never touch the ledger." in agent.last.text and agent.last.blocks[-1].text.startswith("output-")
    agent.holds_its_prefix()


@pytest.mark.parametrize("limit", [{"window": BUDGET}, {"max_bytes": 25_000}])
def test_one_message_of_many_windows_is_rescued(dialect, limit, begin, provider):
    agent = begin(dialect, max_tokens=None)
    vars(provider).update(limit)
    agent.read(f"FIRST WORDS {filler('middle', 10 * BUDGET)} LAST WORDS")
    assert "FIRST WORDS" in agent.last.text and "LAST WORDS" in agent.last.text
    assert agent.last.tokens > BUDGET / 4


def test_a_self_compacting_client_is_rescued_too(begin, provider):
    provider.window = BUDGET
    agent = begin("messages", client={"headers": CLAUDE_CODE}, max_tokens=None)
    assert DIGEST in agent.until_cut().text


def test_an_output_limit_that_counts_against_the_window_is_learnt(begin, provider):
    def vllm(request):
        if request.tokens + request.body["max_tokens"] <= 2 * BUDGET:
            return reads_a_file(request)
        refused.append(request)
        message = (
            f"This model's maximum context length is {2 * BUDGET} tokens. However, you requested "
            f"{request.tokens + BUDGET} tokens ({request.tokens} in the messages, "
            f"{BUDGET} in the completion)."
        )
        return Raw(400, {"object": "error", "message": message, "code": 400})

    agent = begin(
        "chat", client={"model": "qwen", "max_tokens": BUDGET}, max_tokens=None, upstream_kind="generic"
    )
    provider.handler, refused = vllm, []
    agent.until_cut()
    agent.until_cut()
    assert len(refused) == 1


def test_an_overflow_that_no_cut_can_cure_is_reported_with_its_veto(dialect, begin, provider):
    agent = begin(dialect, max_tokens=None)
    provider.window, calls = 10, len(provider.received)
    agent.tell("Go on.", expect=400)
    assert len(provider.received) == calls + 1
    assert agent.report["trip"] == "overflow" and agent.report["compaction"].startswith("vetoed")
