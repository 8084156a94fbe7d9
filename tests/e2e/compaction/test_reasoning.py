import pytest

from tests.e2e.compaction.agent import DIGEST, is_side_call, reads_a_file
from tests.support import Raw, Reply, filler
from tests.support.anthropic_rules import BINDING_BETA
from tests.support.gateway_rules import UNSIGNED
from tests.support.refusal import error_body

ADAPTIVE = {"thinking": {"type": "adaptive"}}


@pytest.fixture(autouse=True)
def thinking(provider):
    provider.thinking = True


def thoughts(request):
    return [block for block in request.blocks if block.kind in ("thinking", "reasoning")]


def count(request, kind):
    return sum(block.kind == kind for block in request.blocks)


def test_stale_thinking_goes_once_at_the_cut_and_later_thinking_stays(begin, provider, start_proxy):
    agent = begin("messages")
    for _ in range(2):
        cut = agent.until_cut()
        assert thoughts(cut) == [] and "reasoning_stripped" in agent.edits
        agent.move_to(start_proxy())
        agent.holds_its_prefix(3)
        assert len(thoughts(agent.last)) == 3
    assert provider.refusals == []


def test_an_open_round_keeps_its_thinking_for_the_provider_to_drop(begin, provider):
    agent = begin("messages", client=ADAPTIVE | {"headers": {"anthropic-beta": "own-beta"}})
    for _ in range(2):
        cut = agent.until_cut()
        assert cut.betas == {"own-beta", BINDING_BETA} and "drop_block" in agent.edits
        assert cut.dropped_thinking == [block.path for block in thoughts(cut)] != []
        agent.holds_its_prefix(3)
        assert len(thoughts(agent.last)) == 4 and agent.last.dropped_thinking == cut.dropped_thinking
    assert provider.refusals == []


def test_a_cut_between_rounds_needs_no_beta(begin, provider):
    agent = begin("messages", client=ADAPTIVE)
    provider.handler = lambda request: Reply(filler(f"answer-{len(request.blocks)}", 700))
    agent.read()
    cut = agent.until_cut(lambda: agent.say("Go on."))
    assert thoughts(cut) == [] and BINDING_BETA not in cut.betas
    assert provider.refusals == []


def test_a_gateway_that_refuses_drop_block_is_not_asked_again(begin, provider):
    def gateway(request):
        if "block_binding" not in request.body["thinking"]:
            return reads_a_file(request)
        return Raw(400, error_body("messages", 400, "thinking.block_binding: Extra inputs are not permitted"))

    agent = begin("messages", client=ADAPTIVE)
    provider.handler = gateway
    for _ in range(2):
        assert thoughts(agent.until_cut()) == []
        agent.holds_its_prefix()
    assert [request.status for request in provider.received].count(400) == 1


def test_stubs_alone_make_thinking_stale_too(begin, provider):
    agent = begin("messages")
    cut = agent.until_cut(lambda: agent.read(filler("listing", 700)))
    assert DIGEST not in cut.text and thoughts(cut) == []
    agent.holds_its_prefix()
    assert provider.refusals == []


def test_a_prepared_cut_strips_what_was_thought_while_it_waited(begin, provider):
    agent = begin("messages", summariser="own")
    provider.handler = lambda request: Reply("A summary.") if is_side_call(request) else reads_a_file(request)
    cut = agent.until_cut(lambda: agent.read(filler(f"output-{len(agent.history)}", 200)))
    assert agent.report["compaction"] == "adopted" and thoughts(cut) == []
    assert provider.refusals == []


@pytest.mark.parametrize(
    "dialect,model", [("messages", "claude-opus-4-8"), ("responses", "gpt-5.5"), ("responses", "gpt-6.2-sol")]
)
def test_reasoning_that_no_provider_would_refuse_stays_with_its_call(dialect, model, begin, provider):
    agent = begin(dialect, client={"model": model})
    cut = agent.until_cut(lambda: agent.read(filler(f"output-{len(agent.history)}", 250)))
    assert len(thoughts(cut)) == count(cut, "call") > 1
    assert provider.refusals == []


@pytest.mark.parametrize(
    "kind,model,field",
    [("gemini", "gemini-3-pro", "extra_content"), ("deepseek", "deepseek-chat", "reasoning_content")],
)
def test_thought_signatures_and_reasoning_content_stay_on_every_kept_turn(kind, model, field, begin):
    agent = begin("chat", client={"model": model}, upstream_kind=kind)

    def step():
        reply, thought = agent.history[-1], f"thought-{len(agent.history)}"
        if field == "reasoning_content":
            reply[field] = thought
        agent.read(filler(f"output-{len(agent.history)}", 250))

    cut = agent.until_cut(step)
    kept = [message for message in cut.body["messages"] if message["role"] == "assistant"]
    assert len(kept) > 1 and kept == [m for m in agent.history[:-1] if m["role"] == "assistant"][-len(kept) :]
    assert field in str(kept[0]) and "thought-" not in cut.blocks[2].text


@pytest.mark.parametrize("client", [{}, ADAPTIVE], ids=["stripped", "drop_block"])
def test_after_a_lost_ledger_a_refused_signature_is_recovered_once(
    client, begin, provider, start_proxy, tmp_path
):
    agent = begin("messages", client=client, max_tokens=None)
    agent.work(8)
    agent.compact_next()
    agent.until_cut()
    agent.holds_its_prefix()

    empty = {"store": f"sqlite:///{tmp_path}/empty.db", "max_tokens": None}
    agent.proxy = start_proxy(**empty)
    agent.read()
    assert "reasoning_recovered" in agent.edits and DIGEST not in agent.last.text
    assert [change["kind"] for change in agent.report["changes"]] == ["reasoning_recovered"]

    agent.move_to(start_proxy(**empty))
    agent.holds_its_prefix(3)
    assert "reasoning_recovered" not in agent.edits
    assert len(thoughts(agent.last)) - len(agent.last.dropped_thinking) >= 3
    assert len(provider.refusals) == 1 and "Invalid `signature`" in provider.refusals[0]


def test_a_lost_ledger_costs_no_refusal_when_the_history_is_over_a_guard(
    begin, provider, start_proxy, tmp_path
):
    agent = begin("messages")
    agent.until_cut()
    agent.work(6)
    agent.proxy = start_proxy(store=f"sqlite:///{tmp_path}/empty.db")
    agent.read()
    assert DIGEST in agent.last.text and provider.refusals == []


def test_encrypted_reasoning_that_cannot_be_read_is_removed_whole(begin, provider):
    agent = begin("responses")
    agent.work(2)
    unreadable = {block.detail for block in thoughts(agent.last)}

    def another_organisation(request):
        if unreadable.isdisjoint(block.detail for block in thoughts(request)):
            return reads_a_file(request)
        return Raw(400, error_body("responses", 400, "Not verified.", code="invalid_encrypted_content"))

    provider.handler = another_organisation
    agent.read()
    assert thoughts(agent.last) == [] and count(agent.last, "call") == 3
    assert "reasoning_recovered" in agent.edits
    agent.holds_its_prefix()
    assert len(thoughts(agent.last)) == 2
    assert [request.status for request in provider.received].count(400) == 1


def test_a_signature_that_is_always_refused_is_the_clients_error(begin, provider):
    agent = begin("messages", client=ADAPTIVE)
    agent.work(2)
    message = "messages.1.content.0: Invalid `signature` in `thinking` block."
    provider.handler, before = (
        lambda _: Raw(400, error_body("messages", 400, message)),
        len(provider.received),
    )
    assert agent.read(expect=400).json()["error"]["message"] == message
    assert len(provider.received) - before == 3


@pytest.mark.parametrize("kind", ["openrouter", "generic"])
@pytest.mark.parametrize("field", ["reasoning_details", "thinking_blocks"])
def test_claudes_thinking_goes_at_a_cut_on_chat_too(kind, field, begin, provider):
    agent = begin("chat", client={"model": "anthropic/claude-sonnet-5.5"}, upstream_kind=kind)

    def step(output=None):
        agent.history[-1][field] = agent.history[-1].pop("reasoning_details")
        agent.read(output)

    for _ in range(2):
        assert thoughts(agent.until_cut(step)) == [] and "reasoning_stripped" in agent.edits
        step("A short result.")
        assert len(thoughts(agent.last)) == 1
    assert provider.refusals == []


def test_a_signature_that_a_gateway_refuses_is_recovered_once(begin, provider, start_proxy, tmp_path):
    settings = {"upstream_kind": "openrouter", "max_tokens": None}
    agent = begin("chat", client={"model": "anthropic/claude-sonnet-5.5"}, **settings)
    agent.work(8)
    agent.compact_next()
    agent.until_cut()
    agent.holds_its_prefix()
    agent.proxy = start_proxy(store=f"sqlite:///{tmp_path}/empty.db", **settings)
    agent.read()
    assert "reasoning_recovered" in agent.edits
    agent.holds_its_prefix()
    assert len(provider.refusals) == 1


@pytest.mark.parametrize("first", ["gpt-5.5", "gemini-3-pro"])
def test_a_fallback_to_gemini_in_mid_round_gets_the_placeholder(first, begin, provider, other_server):
    kind = "openai" if first == "gpt-5.5" else "gemini"
    upstreams = [
        {
            "name": "main",
            "url": provider.url,
            "kind": kind,
            "models": ["*"],
            "fallbacks": [{"upstream": "spare", "model": "gemini-3-pro"}],
        },
        {"name": "spare", "url": other_server.url, "kind": "gemini"},
    ]
    agent = begin("chat", client={"model": first}, upstreams=upstreams)
    agent.work(2)
    provider.fail(503)
    agent.read()
    assert other_server.last.raw.count(UNSIGNED.encode()) == 3 and other_server.refusals == []


@pytest.mark.parametrize("extra", [{}, {"google": {"thought_signature": "from-vertex"}}])
def test_a_call_that_gemini_did_not_sign_is_recovered_once(extra, begin, provider):
    agent = begin("chat", client={"model": "gemini-3-pro"}, upstream_kind="gemini")
    agent.history[-1]["tool_calls"][0]["extra_content"] = extra
    agent.read()
    agent.holds_its_prefix()
    assert agent.last.raw.count(UNSIGNED.encode()) == 1 and len(provider.refusals) == 1
