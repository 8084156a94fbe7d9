"""The provider's own compaction as the summariser."""

import json

import pytest

from tests.e2e.compaction.agent import DIGEST, TASK, reads_a_file
from tests.support import Raw, filler
from tests.support.anthropic_rules import OUTPUT_CONFIG_BETAS, signature_after
from tests.support.refusal import error_body

MODELS = {"messages": "claude-sonnet-5-5", "responses": "gpt-6.2-sol"}
BETA = "compact-2026-09-04"
INPUT_TOKENS = 5000
LARGE = filler("large", 4500)


@pytest.fixture(params=MODELS)
def dialect(request):
    return request.param


def compacted(request, summary):
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": 100}
    if request.dialect == "messages":
        block = {"type": "compaction", "content": summary, "signature": signature_after(request)}
        billed = {"input_tokens": 0, "output_tokens": 0, "iterations": [{"type": "compaction", **usage}]}
        return Raw(200, {"type": "message", "content": [block], "stop_reason": "compaction", "usage": billed})
    items = [{"type": "message", "role": "user", "content": TASK}]
    items += [{"type": "compaction", "id": "cmp_1", "encrypted_content": summary}] if summary else []
    return Raw(200, {"object": "response.compaction", "output": items, "usage": usage})


@pytest.fixture
def native(dialect, begin, provider):
    """An agent, and the requests to compact that its provider gets."""

    def native(answer=None, **settings):
        def compact(request):
            asked.append(request)
            return (answer or compacted)(request, f"NATIVE-{len(asked)}")

        provider.thinking, asked = settings.pop("thinking", True), []
        client = {"model": MODELS[dialect]} | settings.pop("client", {})
        agent = begin(dialect, client=client, summariser="native", **settings)
        provider.handler = lambda request: (compact if "compaction" in request.body else reads_a_file)(
            request
        )
        provider.routes["/v1/responses/compact"] = compact
        return agent, asked

    return native


def cut(agent):
    return agent.until_cut(lambda: agent.read(filler(f"output-{len(agent.history)}", 400)))


def reasoning(request):
    return [block for block in request.blocks if block.kind in ("thinking", "reasoning")]


def test_it_replaces_the_history_and_later_reasoning_stays(dialect, native, provider):
    agent, asked = native()
    for number in (1, 2):
        request = cut(agent)
        assert request.text.count("NATIVE-") == 1 and f"NATIVE-{number}" in request.text
        assert DIGEST not in request.text and "reasoning_stripped" not in agent.edits
        assert len(reasoning(request)) == sum(block.kind == "call" for block in request.blocks) > 0
        assert (BETA in request.betas) == (dialect == "messages")
        agent.holds_its_prefix()

    assert b"NATIVE-1" in asked[1].raw and provider.refusals == []
    own = {"origin": "prefixd"}
    assert agent.proxy.metric("prefixd_tokens_total", **own) == 2 * (INPUT_TOKENS + 100)
    assert agent.proxy.metric("prefixd_cost_dollars_total", **own) > 0
    assert json.dumps(agent.get(f"/checkpoints/{agent.id}/export")).count("output-") > 15


@pytest.mark.parametrize(
    "answer",
    [
        lambda request, _: compacted(request, None),
        lambda *_: Raw(404, {"error": {"message": "No such route"}}),
        lambda *_: Raw(200, b"[]"),
        lambda *_: Raw(200, {"content": "text", "output": [7]}),
    ],
    ids=["nothing", "unknown", "not an object", "odd"],
)
def test_the_digest_stands_when_it_fails(answer, native, provider, expect_errors):
    expect_errors("planner error: summary")
    agent, asked = native(answer)
    assert DIGEST in cut(agent).text
    assert len(asked) == 1 and provider.refusals == []


def test_a_model_without_it_gets_the_digest(begin, provider):
    agent = begin("chat", summariser="native")
    assert DIGEST in cut(agent).text and provider.received == agent.sent and provider.other == []


@pytest.mark.parametrize("thinking", [False, True])
def test_a_fallback_gets_a_digest_in_its_place(dialect, thinking, native, provider, other_server):
    kind = "anthropic" if dialect == "messages" else "openai"
    upstreams = [
        {"name": "main", "url": provider.url, "kind": kind, "models": ["*"], "fallbacks": ["spare"]},
        {"name": "spare", "url": other_server.url, "kind": kind},
    ]
    agent, _ = native(upstreams=upstreams, thinking=thinking)
    cut(agent)
    provider.fail(503)
    agent.read(LARGE)
    assert "NATIVE" not in other_server.last.text and DIGEST in other_server.last.text
    assert other_server.refusals == []


@pytest.mark.parametrize("when", ["prepared", "in force"])
def test_a_model_that_cannot_read_it_gets_a_digest(dialect, when, native):
    agent, asked = native(thinking=False)
    while not asked:
        agent.read(filler(f"output-{len(agent.history)}", 400))
    if when == "in force":
        cut(agent)
    agent.model = {"messages": "claude-haiku-4-5", "responses": "gpt-5.5"}[dialect]
    agent.read(LARGE)
    assert "NATIVE" not in agent.last.text and DIGEST in agent.last.text


def test_a_refused_item_gives_way_to_a_digest(dialect, native, provider):
    def refuses(request):
        if "NATIVE" not in request.text:
            return reads_a_file(request)
        if dialect == "messages":
            return Raw(400, error_body(dialect, 400, "messages.0: the `compaction` block is not valid"))
        return Raw(
            400, error_body(dialect, 400, "It could not be verified.", code="invalid_encrypted_content")
        )

    agent, _ = native(thinking=False)
    cut(agent)
    provider.handler = refuses
    agent.read(filler("medium", 2500))
    assert DIGEST in agent.last.text and "reasoning_recovered" in agent.edits
    agent.holds_its_prefix()
    assert sum(request.status == 400 for request in provider.received) == 1


@pytest.mark.parametrize("dialect", ["responses"])
def test_the_compact_route_gets_all_that_its_cached_prefix_depends_on(native):
    options = {"reasoning": {"effort": "high"}, "safety_identifier": "user-7", "service_tier": "flex"}
    agent, asked = native(client=options | {"prompt_cache_options": {"ttl": "12h"}})
    assert "NATIVE-1" in cut(agent).text
    assert asked[0].body.items() >= (options | {"tools": agent.last.body["tools"]}).items()


@pytest.mark.parametrize("dialect", ["messages"])
def test_a_compaction_request_has_nothing_that_shapes_a_reply(native, provider):
    budget = {"type": "tokens", "total": 900_000}
    output = {"effort": "low", "format": {"type": "json_schema"}, "task_budget": budget | {"remaining": 500}}
    options = {"stop_sequences": ["END"], "tool_choice": {"type": "any"}, "max_tokens": 300}
    agent, asked = native(client=options | {"output_config": output})
    request = cut(agent)
    assert "NATIVE-1" in request.text and provider.refusals == [] and asked[0].body["max_tokens"] > 8000
    assert request.body.items() >= (options | {"output_config": output | {"task_budget": budget}}).items()


@pytest.mark.parametrize("dialect", ["responses"])
def test_changes_of_effort_and_tools_are_stated_again_after_it(native, provider):
    agent, asked = native()
    updates = [
        {"type": "configuration_update", "reasoning": {"effort": effort}} for effort in ("low", "high")
    ]
    for update in updates:
        agent.add_tool_outputs("ok")
        agent.history.append(update)
        agent.say("Go on.")
    for number in (1, 2):
        items = cut(agent).body["input"]
        assert [item for item in items if item in updates] == updates and f"NATIVE-{number}" in str(items)
    assert len(asked) == 2 and provider.refusals == []


@pytest.mark.parametrize("dialect", ["messages"])
def test_system_messages_that_it_would_end_get_a_digest_instead(native, provider):
    agent, asked = native(client={"headers": {"anthropic-beta": OUTPUT_CONFIG_BETAS[0]}})
    effort = {"role": "system", "content": "Be terse.", "output_config": {"effort": "low"}}
    agent.add_tool_outputs("ok")
    agent.history.append(effort)
    agent.send()
    request = cut(agent)
    assert DIGEST in request.text and effort in request.body["messages"]
    assert asked == provider.refusals == []
