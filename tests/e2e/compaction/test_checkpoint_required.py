import pytest

from tests.e2e.compaction.agent import BUDGET, DIGEST, SYSTEM, TASK, Agent
from tests.support import Conversation, Raw, Reply, assert_extends, filler
from tests.support.plans import report
from tests.support.redis_server import RedisServer

BLOCKED = "BLOCKED_MISSING_PREREQUISITE:"
BETAS = {"anthropic-beta": "compact-2026-01-12,context-management-2025-06-27,compact-2026-09-04"}


@pytest.fixture
def webhook(other_server):
    """The settings that use it. Its `status` can be changed."""

    class Webhook(dict):
        status = 200

    hook = Webhook(checkpoint_webhook_url=f"{other_server.url}/hook", checkpoint_webhook_secret="secret")
    other_server.routes["/hook"] = lambda _: Raw(hook.status, {"notes": "Filed as case 17."})
    return hook


def test_the_webhook_gets_evidence_first_and_its_notes_join_the_digest(
    dialect, webhook, begin, provider, other_server, start_proxy
):
    agent = begin(dialect, checkpoint_required=True, **webhook)
    provider.then(Reply("I will start with invoices.", [("read", {"path": "invoices.py"})]))
    agent.tell("Never touch the ledger.")
    assert "Filed as case 17." in agent.until_cut().text
    agent.move_to(start_proxy(checkpoint_required=True, **webhook))
    assert agent.until_cut().text.count("Filed as case 17.") == 1

    first, second = (request.body for request in other_server.other)
    for event in (first, second):
        assert event["require_checkpoint"]
        assert [(message["role"], message["content"]) for message in event["messages"]] == [
            ("user", TASK),
            ("user", "Never touch the ledger."),
            ("assistant", "I will start with invoices."),
        ]
    assert second["checkpoint"]["previous"] == first["checkpoint"]["id"]


def test_tool_output_that_comes_as_user_messages_is_no_evidence(
    dialect, webhook, begin, provider, other_server
):
    agent = begin(dialect, **webhook)
    agent.history, agent.tools = [], []
    provider.handler = lambda _: Reply("```bash\nls\n```")
    agent.say(TASK)
    agent.say("Never touch the ledger.")
    cut = agent.until_cut(lambda: agent.say(f"<output>{filler(str(len(agent.history)), 700)}</output>"))
    said = [
        message["content"] for message in other_server.other[0].body["messages"] if message["role"] == "user"
    ]
    assert said == [TASK, "Never touch the ledger."] and said[1] in cut.text


def test_a_failing_webhook_is_best_effort_by_default(dialect, webhook, begin):
    webhook.status = 403
    agent = begin(dialect, **webhook)
    assert DIGEST in agent.until_cut().text and len(agent.checkpoints) == 1


@pytest.mark.parametrize("output", [None, filler("the same listing", 700)], ids=["digest", "stubs"])
@pytest.mark.sampled
def test_without_its_checkpoint_a_request_goes_whole_until_it_cannot_fit(dialect, output, webhook, begin):
    webhook.status = 403
    agent = begin(dialect, checkpoint_required=True, window=10_000, **webhook)
    while agent.read(output, expect=None).status_code == 200:
        assert_extends(*agent.sent[-2:])
    assert BUDGET < agent.last.tokens <= 10_000 and "prefixd" not in agent.last.text

    message = agent.response.json()["error"]["message"]
    assert agent.response.status_code == 400 and message.startswith(BLOCKED)
    assert "checkpoint_required" in message and "webhook" in message and "403" in message

    webhook.status = 200
    agent.send()
    assert "compaction" in agent.edits


@pytest.mark.parametrize("limit", [{"window": BUDGET}, {"max_bytes": 25_000}])
def test_an_overflow_is_not_retried_without_its_checkpoint(dialect, limit, webhook, begin, provider):
    webhook.status = 403
    vars(provider).update(limit)
    agent = begin(dialect, checkpoint_required=True, max_tokens=None, **webhook)
    while agent.read(expect=None).status_code == 200:
        pass
    assert agent.response.json()["error"]["message"].startswith(BLOCKED)
    assert len(provider.refusals) == 1 and not any("prefixd:" in each.text for each in provider.received)


@pytest.mark.parametrize("durable", [False, True])
def test_redis_counts_only_when_it_persists(durable, begin, tmp_path, caplog):
    with RedisServer(tmp_path / "redis", durable=durable) as server:
        agent = begin("chat", store=server.url, checkpoint_required=True)
        agent.work(10)
        assert (DIGEST in agent.last.text) == durable
        assert ("nothing can be compacted" in caplog.text) != durable
        agent.proxy.stop()


def test_nothing_is_dropped_while_the_archive_cannot_be_written(begin, redis_server, clock):
    agent = begin("chat", store=redis_server.url)
    agent.work(5)
    redis_server.kill()
    agent.holds_its_prefix(1)
    agent.work(4)
    assert agent.last.tokens > BUDGET and "prefixd" not in agent.last.text
    assert agent.proxy.metric("prefixd_compactions_total", result="blocked") > 0


@pytest.mark.parametrize("required", [False, True])
@pytest.mark.parametrize(
    "dialect,asked,left",
    [
        ("responses", {"truncation": "auto"}, {}),
        ("responses", {"context_management": [{"type": "compaction", "compact_threshold": 9000}]}, {}),
        ("messages", {"context_management": {"edits": [{"type": "compact_20260112"}]}}, {}),
        (
            "messages",
            {
                "context_management": {
                    "edits": [{"type": "clear_thinking_20251015"}, {"type": "clear_tool_uses_20250919"}]
                }
            },
            {"context_management": {"edits": [{"type": "clear_thinking_20251015"}]}},
        ),
    ],
)
def test_the_providers_own_compaction_is_kept_off_the_wire(dialect, asked, left, required, begin):
    agent = begin(dialect, client=asked | {"headers": BETAS}, checkpoint_required=required)
    sent = {name: agent.last.body[name] for name in asked if name in agent.last.body}
    assert sent == (left if required else asked)
    assert ("native_compaction_suppressed" in agent.edits) == required


@pytest.mark.parametrize(
    "dialect,fields",
    [
        ("responses", {"previous_response_id": "resp_1"}),
        ("responses", {"conversation": "conv_1"}),
        ("responses", {"input": [{"role": "user", "content": TASK}, {"type": "compaction_trigger"}]}),
        ("messages", {"thread": {"type": "create"}}),
        ("messages", {"compaction": {"type": "summarize"}}),
    ],
)
def test_a_request_that_would_lose_history_out_of_sight_is_refused(dialect, fields, start_proxy, provider):
    agent = Agent(dialect, start_proxy(checkpoint_required=True), provider, headers=BETAS)
    assert agent.say(TASK, expect=400, **fields).json()["error"]["message"].startswith(BLOCKED)
    assert provider.received == []


@pytest.mark.parametrize("cause", ["no room", "history out of sight"])
def test_a_refusal_has_a_plan_id_and_is_reported_as_blocked(cause, webhook, start_proxy, provider):
    webhook.status = 403
    talk = Conversation("responses", start_proxy(checkpoint_required=True, window=2000, **webhook))
    if cause == "no room":
        refusal = talk.say(filler("long", 5000), expect=400)
    else:
        refusal = talk.say("Hi", previous_response_id="resp_1", expect=400)
    told = report(talk.proxy, refusal)
    assert (told["status"], told["ending"], told["compaction"]) == (400, "refused", "blocked")
    assert talk.proxy.metric("prefixd_compactions_total", result="blocked") == 1
    assert talk.proxy.metric("prefixd_rejected_requests_total", code="checkpoint_required") == 1
    assert not provider.received


def test_the_route_that_compacts_is_refused(start_proxy, provider):
    proxy = start_proxy(checkpoint_required=True)
    body = {"model": "gpt-6.2-sol", "instructions": SYSTEM, "input": TASK}
    response = proxy.http.post(
        "/v1/responses/compact", json=body, headers={"authorization": "Bearer sk-test"}
    )
    assert response.json()["error"]["message"].startswith(BLOCKED) and provider.other == []
    told = report(proxy, response)
    assert (told["status"], told["ending"], told["compaction"]) == (400, "refused", "blocked")
