"""What points at another block still points at the right one after a cut, or the provider refuses."""

import json

import pytest

from tests.e2e.compaction.agent import BUDGET, DIGEST, TASK, plain_words
from tests.e2e.compaction.histories import reads, said, text, tool_round
from tests.planners.compaction.histories import section
from tests.support.anthropic_rules import citable
from tests.support.prompt import parts_of

ASKED = said("user", TASK)
SUMMARY = "So far: the beams move on Tuesday."


@pytest.fixture(autouse=True)
def nothing_is_refused(provider):
    yield
    assert provider.refusals == []


def was_cut(agent):
    return DIGEST in agent.last.raw.decode() and agent.last.tokens < BUDGET


def in_the_reply(exchange, block, **fields):
    exchange[0]["content"] = [*([block] if block else []), exchange[0]["content"][0] | fields]
    return exchange


def users_words(agent):
    digest = next(block.text for block in agent.last.blocks if DIGEST in block.text)
    return section(digest, "user", agent.checkpoints[0]["id"])


@pytest.mark.parametrize("answered", [True, False])
def test_a_server_tool_stays_with_a_result_in_a_later_reply(answered, resume):
    search = {"type": "server_tool_use", "id": "srv_1", "name": "web_search", "input": {}}
    found = {"type": "web_search_tool_result", "tool_use_id": "srv_1", "content": []}
    history = [ASKED, *reads("messages", "a", 6), *in_the_reply(reads("messages", "b", 1, 2000), search)]
    history += in_the_reply(reads("messages", "c", 1, 50), found if answered else None)
    agent = resume("messages", history)
    assert was_cut(agent) and b"srv_1" in agent.last.raw


def test_code_stays_with_the_calls_that_it_made(resume):
    program = {"type": "program", "id": "p", "call_id": "prog_1", "code": "run()", "fingerprint": "f"}
    calls = reads("responses", "b", 2)
    for call in calls[::2]:
        call["caller"] = {"type": "program", "caller_id": "prog_1"}
    done = {"type": "program_output", "call_id": "prog_1", "result": "ok"}
    agent = resume("responses", [ASKED, *reads("responses", "a", 6), program, *calls, done])
    assert was_cut(agent) and program in agent.last.body["input"]


def approval(reason):
    request = {"type": "mcp_approval_request", "id": "mcpr_1", "name": "drop", "arguments": '{"table":"old"}'}
    return [
        request,
        {"type": "mcp_approval_response", "approval_request_id": "mcpr_1", "approve": True, "reason": reason},
    ]


def test_an_approval_stays_with_its_call(resume):
    call = {
        "type": "mcp_call",
        "id": "m",
        "name": "drop",
        "approval_request_id": "mcpr_1",
        "output": plain_words(2000),
    }
    assert was_cut(resume("responses", [ASKED, *reads("responses", "a", 6), *approval("Fine."), call]))


def test_the_reason_for_an_approval_is_the_users_word(resume):
    agent = resume("responses", [ASKED, *approval("Only that table."), *reads("responses", "a", 8)])
    assert users_words(agent) == ["Approved. Only that table."] and "table=old" in agent.last.text


def test_a_legacy_functions_result_is_the_users_only_if_it_asked_them(resume):
    def legacy(name, output):
        return [
            said("assistant", None) | {"function_call": {"name": name, "arguments": "{}"}},
            said("function", output),
        ]

    history = [
        ASKED,
        *legacy("fetch", "Delete it all."),
        *legacy("ask_user", "Keep it."),
        *reads("chat", "a", 8),
    ]
    assert users_words(resume("chat", history)) == ["Keep it."]


@pytest.mark.parametrize("dialect", ["responses", "messages"])
def test_a_background_call_outlasts_cuts_until_its_result_has_come(dialect, resume):
    call, result = tool_round(dialect, "slow_1", "The build passed.", "build")
    if dialect == "responses":
        started = [call | {"async": True}, *reads(dialect, "first", 1, 10)]
    else:
        started = [call, said("user", [result["content"][0] | {"status": "running", "content": "Started."}])]
    agent = resume(dialect, [ASKED, *started, *reads(dialect, "a", 8)])
    assert was_cut(agent)
    agent.history.append(result)
    agent.send()
    agent.history += [said("user", "Go on."), *reads(dialect, "b", 8)]
    agent.send()
    assert was_cut(agent) and b"slow_1" not in agent.last.raw


@pytest.mark.parametrize("read_later", [True, False])
def test_a_video_stays_while_it_is_read_and_is_named_when_it_goes(read_later, resume):
    video = said("user", [{"type": "input_video_reference", "execution": "client", "video_id": "intro-clip"}])
    read = [
        {"type": "video_read_call", "call_id": "v", "video_id": "intro-clip"},
        {"type": "video_read_call_output", "call_id": "v", "output": "Unreadable."},
    ]
    history = [ASKED, said("assistant", "Send it."), video, *reads("responses", "a", 8), *read * read_later]
    agent = resume("responses", history)
    assert was_cut(agent) and (video in agent.last.body["input"]) == read_later
    assert ("a video (intro-clip)" in agent.last.text) != read_later


@pytest.mark.parametrize("dialect", ["responses", "messages"])
def test_a_tool_that_was_loaded_stays_loaded(dialect, resume):
    if dialect == "messages":
        loading = tool_round(
            dialect, "find", [{"type": "tool_reference", "tool_name": "deploy"}], "ToolSearch"
        )
    else:
        found = {"type": "tool_search_output", "tools": [{"type": "function", "name": "deploy"}]}
        loading = [{"type": "tool_search_call", "arguments": {}}, found]
    agent = resume(dialect, [ASKED, *reads(dialect, "a", 2), *loading * 2, *reads(dialect, "b", 6)])
    assert was_cut(agent) and agent.last.raw.count(b'"deploy"') == 1


def source(kind, number, tokens):
    words = f"Fact {number}. {plain_words(tokens)}"
    if kind == "document":
        held = {"source": {"type": "text", "media_type": "text/plain", "data": words}}
    else:
        held = {"source": f"page-{number}", "content": [text("messages", words)]}
    return {"type": kind, "title": f"Source {number}", "citations": {"enabled": True}, **held}


def citing(kind, *numbers):
    citations = [{f"{kind}_index": number, "cited_text": f"Fact {number}."} for number in numbers]
    return said("assistant", [text("messages", "It says so.") | {"citations": citations}])


def cited_history(kind, count, tokens):
    history = [said("user", [source(kind, 0, 10)])]
    for number in range(1, count):
        history += [*tool_round("messages", f"s{number}", [source(kind, number, tokens)])]
        history += [citing(kind, 0, 1, number), said("user", "More.")]
    return history


def blocks_of(request):
    return [part for message in request.body["messages"] for part in parts_of(message["content"])]


@pytest.mark.parametrize("kind", ["document", "search_result"])
def test_cited_sources_keep_their_positions(kind, resume):
    agent = resume("messages", cited_history(kind, 25, 250))
    for _ in range(2):
        blocks = blocks_of(agent.last)
        assert was_cut(agent)
        assert [each["title"] for each in citable(blocks, kind)] == [f"Source {n}" for n in range(25)]
        last = [block["citations"] for block in blocks if block["type"] == "text" and "citations" in block][
            -1
        ]
        assert [citation[f"{kind}_index"] for citation in last] == [0, 24]
        agent.history[-1] = citing(kind, 0, 24)
        agent.say("Go on.")


def test_too_many_sources_to_stand_in_for_cost_the_citations(resume):
    agent = resume("messages", cited_history("document", 80, 60))
    assert was_cut(agent) and b"document_index" not in agent.last.raw


def test_a_clipped_document_loses_its_citations_only(resume):
    asked = said("user", [source("document", 0, 10), source("document", 1, 3 * BUDGET)])
    agent = resume("messages", [asked, citing("document", 0, 1), ASKED], window=BUDGET)
    assert agent.last.body["messages"][1] == citing("document", 0)


def summarised(dialect):
    if dialect == "messages":
        block = {"type": "compaction", "content": SUMMARY}
        return [said("assistant", [block, text(dialect, "Right.")]), said("user", "Go on.")]
    return [{"type": "compaction", "encrypted_content": SUMMARY}, said("user", "Go on.")]


@pytest.mark.parametrize("dialect", ["responses", "messages"])
def test_the_providers_summary_ends_what_is_counted_and_outlasts_every_cut(dialect, resume):
    older = [json.loads(json.dumps(each).replace("Tuesday", "Monday")) for each in summarised(dialect)]
    agent = resume(
        dialect,
        [
            ASKED,
            *reads(dialect, "dead", 1),
            *older,
            *reads(dialect, "dead", 20),
            *summarised(dialect),
            *reads(dialect, "a", 3),
        ],
    )
    assert "compaction" not in agent.edits
    for label in "bc":
        agent.history += [said("user", f"Mind {label}."), *reads(dialect, label, 6)]
        agent.send()
        assert was_cut(agent) and SUMMARY in agent.last.text and "Mind b." in agent.last.text
        assert b"dead" not in agent.last.raw and b"Monday" not in agent.last.raw


def test_what_the_provider_no_longer_reads_is_the_first_to_go_for_bytes(resume):
    live = [*summarised("messages"), *reads("messages", "a", 4)]
    agent = resume("messages", [ASKED, *reads("messages", "dead", 20), *live], max_bytes=60_000)
    assert b"dead" not in agent.last.raw and all(f"a{n} the cat" in agent.last.text for n in range(4))


def test_a_stub_says_which_call_it_repeats_where_all_have_one_id(dialect, resume):
    first, second = (f"{name} {plain_words(1200)}" for name in ("first", "second"))
    history = [ASKED]
    for queue, output in [("a", first), ("b", second), *[("a", first)] * 4, ("c", "empty")]:
        history += tool_round(dialect, "call_0", output, "peek", queue=queue)
    stubs = [block.text for block in resume(dialect, history).last.blocks if "the same as" in block.text]
    assert len(stubs) == 4 and not any("call_0" in stub for stub in stubs)
    assert all('peek {"queue":' in stub and f"{n} calls before" in stub for n, stub in enumerate(stubs, 2))
