"""The provider's count is believed, and nothing is cut on a guess."""

import json
from base64 import b64decode

import pytest

from tests.e2e.compaction.agent import BUDGET, TASK, plain_words
from tests.e2e.compaction.histories import reads, said, text, tool_round
from tests.support import Raw, Reply, wire
from tests.support.media import attachment, data_url, encoded, pdf, png
from tests.support.refusal import overflow

QUESTION = f"{plain_words(2500)} Give every amount in euros. {plain_words(2500)}"
WINDOW = {"window": BUDGET, "max_tokens": None}
LOG = f"FIRST WORDS {plain_words(3 * BUDGET)} LAST WORDS"


def reports(provider, count, *blocks):
    """The provider states `count(tokens)` as the size of each prompt."""

    def answer(request):
        usage, _ = provider.cache.look_up(request)
        usage.input, usage.read, usage.written = int(count(request.tokens)), 0, 0
        request.usage = usage
        body = wire.whole(request, Reply("Noted."))
        if blocks:
            body["output" if request.dialect == "responses" else "content"][:0] = blocks
        return Raw(200, body)

    provider.handler = answer


def prefix_tokens(agent):
    return int(agent.response.headers["x-prefixd-prefix-tokens"])


def test_a_question_beside_a_heavy_scan_arrives_whole(dialect, resume):
    scan = attachment(dialect, "scan.pdf", data=pdf(1, text=False, padding=1_000_000))
    agent = resume(dialect, [said("user", [scan, text(dialect, "What is owed?")])], **WINDOW)
    assert "compaction" not in agent.edits and 700 < prefix_tokens(agent) < 2500


def test_a_file_that_we_guess_too_large_is_sent_and_the_providers_count_believed(dialect, resume, provider):
    reports(provider, lambda _: 2000)
    slides = attachment(dialect, "slides.pdf", data=pdf(100))
    agent = resume(
        dialect, [said("user", TASK), *reads(dialect, "a", 2, 500), said("user", [slides])], **WINDOW
    )
    for _ in range(2):
        assert "compaction" not in agent.edits
        agent.say("Go on.")
    assert prefix_tokens(agent) < 2100


@pytest.mark.parametrize("kind", ["unknown", "encrypted"])
def test_what_cannot_be_counted_is_no_reason_to_cut(dialect, kind, resume):
    block = {"type": "hologram", "frames": plain_words(3 * BUDGET)}
    if kind == "unknown":
        odd = [block if dialect == "responses" else said("assistant", [block])]
    else:
        sealed = {"type": "redacted_thinking", "data": "A" * 200_000}
        odd = {
            "chat": [said("assistant", "Hm.") | {"thinking_blocks": [sealed]}],
            "responses": [{"type": "reasoning", "id": "rs_1", "encrypted_content": sealed["data"]}],
            "messages": [said("assistant", [sealed])],
        }[dialect]
    history = [said("user", TASK), *reads(dialect, "a", 3), *odd, *reads(dialect, "b", 1)]
    agent = resume(
        dialect, history, {"model": "claude-haiku-4-5" if dialect == "messages" else "gpt-5.4"}, **WINDOW
    )
    assert "compaction" not in agent.edits and json.dumps(odd[0]).encode() in agent.last.raw


def test_a_file_that_the_provider_finds_large_trips_the_guard_and_is_named(dialect, resume):
    report = attachment(dialect, "q3-report.pdf", tokens=10 * BUDGET)
    history = [
        said("user", TASK),
        said("assistant", "Send it."),
        said("user", [report, text(dialect, "Here.")]),
    ]
    agent = resume(dialect, history)
    assert "compaction" not in agent.edits
    agent.say("Go on.")
    assert (
        agent.last.tokens < BUDGET
        and "a file (q3-report.pdf)" in agent.last.text
        and "Here." in agent.last.text
    )


@pytest.mark.parametrize("window", [2 * BUDGET, None])
def test_a_refusal_costs_the_file_that_caused_it_and_not_the_question(dialect, window, resume, provider):
    provider.window = 2 * BUDGET
    asked = said("user", [attachment(dialect, "ledger.pdf", tokens=10 * BUDGET), text(dialect, QUESTION)])
    agent = resume(dialect, [asked], {"model": "in-house"}, window=window, max_tokens=None)
    assert QUESTION in agent.last.text and "ledger.pdf" in agent.last.text and len(provider.refusals) == 1

    agent.history = [said("user", TASK), *reads(dialect, "a", 8)]  # no window was learnt from our guess
    assert "compaction" not in agent.send().headers["x-prefixd-edits"]


@pytest.mark.parametrize(
    ("kind", "share", "cut"), [("vllm", 0.2, False), ("vllm", 0.001, True), ("ollama", 0.2, True)]
)
def test_a_low_count_is_believed_unless_it_is_a_placeholder_or_truncated(kind, share, cut, resume, provider):
    reports(provider, lambda tokens: tokens * share)
    agent = resume(
        "chat", [said("user", TASK), *reads("chat", "a", 5)], {"model": "local"}, upstream_kind=kind
    )
    agent.history += [said("user", "Go on."), *reads("chat", "b", 5)]
    agent.send()
    assert ("compaction" in agent.edits) == cut


@pytest.mark.parametrize("dialect", ["responses", "messages"])
def test_the_sum_of_a_server_tools_passes_is_not_the_size_of_the_prompt(dialect, resume, provider):
    search = [
        {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}},
        {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": []},
    ]
    blocks = search if dialect == "messages" else [{"type": "web_search_call", "id": "ws_1"}]
    reports(provider, lambda tokens: 3 * tokens, *blocks)
    agent = resume(dialect, [said("user", TASK), *reads(dialect, "a", 4)])
    agent.say("Go on.")
    assert "compaction" not in agent.edits and prefix_tokens(agent) < BUDGET


@pytest.mark.parametrize(("model", "cut"), [("gpt-4o", False), ("gpt-5.6-sol", True), ("llava", False)])
def test_images_trip_a_guard_by_the_models_own_formula(model, cut, resume):
    photo = said(
        "user", [{"type": "image_url", "image_url": {"url": data_url("image/png", png(1920, 1080))}}]
    )
    agent = resume("chat", [said("user", TASK), *[said("assistant", "Next."), photo] * 5], {"model": model})
    assert ("an image was removed" in agent.last.text) == cut


def holders():
    document = {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": LOG}}
    hit = {"type": "search_result", "source": "log", "title": "Log", "content": [text("messages", LOG)]}
    run = {"type": "server_tool_use", "id": "s", "name": "bash_code_execution", "input": {}}
    ran = {"type": "bash_code_execution_tool_result", "tool_use_id": "s", "content": {"stdout": LOG}}
    yield "messages", [said("user", [document])]
    yield "messages", tool_round("messages", "a", [hit])
    yield "messages", [said("assistant", [run, ran]), said("user", "And?")]
    yield "responses", [{"type": "mcp_call", "id": "m", "name": "tail", "arguments": "{}", "output": LOG}]
    yield (
        "responses",
        [{"type": "code_interpreter_call", "id": "c", "outputs": [{"type": "logs", "logs": LOG}]}],
    )
    patch = {"type": "apply_patch_call", "call_id": "p", "operation": {"path": "a.py", "diff": LOG}}
    yield "responses", [patch, {"type": "apply_patch_call_output", "call_id": "p"}]
    yield "chat", [said("assistant", None) | {"function_call": {"name": "tail"}}, said("function", LOG)]


@pytest.mark.parametrize(("dialect", "holder"), list(holders()), ids=range(7))
def test_text_is_clipped_in_whichever_block_holds_it(dialect, holder, resume, provider):
    provider.window = BUDGET
    agent = resume(dialect, [said("user", TASK), *holder], **WINDOW)
    assert "FIRST WORDS" in agent.last.text and "LAST WORDS" in agent.last.text and provider.refusals == []


def test_a_text_file_is_clipped_inside_its_base64(resume):
    file = {"type": "input_file", "filename": "app.log", "file_data": data_url("text/plain", LOG.encode())}
    (sent,) = resume("responses", [said("user", [file])], **WINDOW).last.body["input"][-1]["content"]
    header, _, data = sent["file_data"].partition(",")
    assert header == "data:text/plain;base64" and len(data) < len(encoded(LOG.encode())) / 3
    assert b"FIRST WORDS" in b64decode(data) and b64decode(data).endswith(b"LAST WORDS")


def test_a_refusal_that_only_an_unknown_block_explains_leaves_it_whole(resume, provider):
    provider.handler = lambda request: overflow("messages", 9 * BUDGET, BUDGET).reply("messages")
    block = {"type": "hologram", "id": "h"}
    resume("messages", [said("user", [block])], expect=400, **WINDOW)
    assert [request.body["messages"][0]["content"] for request in provider.received] == [[block]]
