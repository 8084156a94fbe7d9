"""Converse and Gemini through compactions, and all that follows from one."""

import json

import pytest

from tests.e2e.compaction.agent import BUDGET, DIGEST, TASK, checkpoints_named, reads_a_file
from tests.support import Conversation, Raw, Reply, filler
from tests.support.aws import EVENT_STREAM, event_frame, exception_frame
from tests.support.dialects import cloud_dialects
from tests.support.gemini import UNSIGNED
from tests.support.plans import report
from tests.support.received import CLOUD_ROUTES
from tests.support.refusal import overflow

on_converse, on_gemini = (pytest.mark.parametrize("dialect", [name]) for name in CLOUD_ROUTES)
# Dollars for a million tokens: plain, read, written and output.
PRICES = {"converse": (2, 0.1, 2.5, 10), "gemini": (0.75, 0.075, 0, 3.75)}


def signatures_in(contents):
    return [
        part["thoughtSignature"] for each in contents for part in each["parts"] if "thoughtSignature" in part
    ]


@cloud_dialects
def test_the_original_comes_back_whole_from_its_checkpoint(dialect, begin, provider):
    provider.thinking = True
    agent = begin(dialect)
    (checkpoint,) = checkpoints_named(agent.until_cut(stream=True))
    assert DIGEST in agent.last.text and TASK in agent.last.text
    agent.holds_its_prefix()
    del agent.history[agent.checkpoints[0]["count"] :]
    assert agent.get(f"/checkpoints/{checkpoint}/export") == agent.body()
    assert agent.get("/checkpoints/search?q=billing module")["hits"] and not provider.refusals


@cloud_dialects
def test_a_count_is_the_size_of_the_next_request(dialect, begin, provider):
    agent = begin(dialect)
    agent.until_cut()
    agent.add_tool_outputs("ok")
    request = {name: value for name, value in agent.body().items() if name != "inferenceConfig"}
    body = {"input": {"converse": request}} if dialect == "converse" else {"generateContentRequest": request}
    path = CLOUD_ROUTES[dialect][2].format(agent.model)
    (counted,) = agent.proxy.http.post(path, json=body, headers=agent.standard_headers()).json().values()
    agent.send()
    assert counted == agent.last.tokens < BUDGET


@cloud_dialects
@pytest.mark.parametrize("stream", [False, True])
def test_a_call_is_priced_from_its_usage(dialect, stream, start_proxy, provider):
    provider.thinking = True
    talk = Conversation(dialect, start_proxy(max_tokens=None), system=filler("rules", 4500), stream=stream)
    talk.say("Hi")
    cost, usage = report(talk.proxy, talk.say(filler("more", 300)))["cost"], provider.last.usage
    counts = usage.plain, usage.read, usage.written, usage.output
    listed = sum(count * price for count, price in zip(counts, PRICES[dialect], strict=True))
    assert usage.read and cost == pytest.approx(listed / 1e6)


@cloud_dialects
def test_an_overflow_inside_a_200_stream_never_reaches_the_client(dialect, begin, provider):
    refusal = overflow(dialect, BUDGET + 1, BUDGET)
    frames = [
        event_frame("messageStart", {"role": "assistant"}),
        exception_frame("validationException", str(refusal)),
    ]
    event = f"data: {json.dumps(refusal.reply(dialect).body)}\r\n\r\n".encode()
    pieces, headers = (frames, {"content-type": EVENT_STREAM}) if dialect == "converse" else ([event], {})
    agent = begin(dialect, max_tokens=None)
    provider.handler = lambda r: Raw(200, iter(pieces), headers) if r.tokens > BUDGET else reads_a_file(r)
    agent.until_cut(stream=True)
    assert agent.report["trip"] == "overflow"


@cloud_dialects
def test_a_fallback_gets_its_own_model_in_the_path_and_none_of_the_signatures(
    dialect, begin, provider, other_server
):
    kind, spare = (
        ("bedrock", "us.anthropic.claude-opus-5-5") if dialect == "converse" else ("gemini", "gemini-3.1-pro")
    )
    fallbacks = [{"upstream": "spare", "model": spare}]
    upstreams = [
        {"name": "main", "kind": kind, "url": provider.url, "models": ["*"], "fallbacks": fallbacks},
        {"name": "spare", "kind": kind, "url": other_server.url, "key": "spare-key"},
    ]
    provider.thinking = True
    agent = begin(dialect, upstreams=upstreams)
    provider.fail(503)
    agent.read(stream=True)
    (sent,) = other_server.received
    assert (sent.status, sent.model_name, sent.streams) == (200, spare, True) and "model" not in sent.body


@on_converse
def test_citations_keep_their_positions_across_a_cut(dialect, begin, provider):
    def document(name):
        source = {"name": name, "format": "txt", "source": {"text": filler(name, 600)}}
        return {"document": source | {"citations": {"enabled": True}}}

    def cited(position):
        place = {"documentChar": {"documentIndex": position, "start": 0, "end": 3}}
        return {
            "citationsContent": {
                "content": [{"text": f"See {position}."}],
                "citations": [{"location": place}],
            }
        }

    agent = begin(dialect, max_tokens=None)
    agent.tell([{"text": "Read this."}, document("old")])
    agent.work(8)
    agent.tell([{"text": "And this."}, document("new")])
    agent.history[-1]["content"][:0] = [cited(0), cited(1)]
    agent.compact_next()
    agent.read("ok")
    blocks = [block for message in agent.last.body["messages"] for block in message["content"]]
    old, new = (block for block in blocks if "document" in block)
    assert (old["document"]["source"], new) == ({"text": "[prefixd: removed]"}, document("new"))
    assert {"text": "See 0."} in blocks and cited(1) in blocks


@on_gemini
def test_what_a_cut_keeps_has_its_signatures(dialect, begin, provider):
    provider.thinking = True
    agent = begin(dialect)
    kept = signatures_in(agent.until_cut(stream=True).body["contents"])
    given = signatures_in(agent.history)[:-1]
    assert 0 < len(kept) < len(given) and kept == given[-len(kept) :]


@on_gemini
def test_another_back_ends_signatures_are_replaced_once(dialect, begin, provider):
    agent = begin(dialect)
    agent.history[-1]["parts"][0]["thoughtSignature"] = "b3RoZXIgYmFjayBlbmQ="
    agent.work(2, output="ok")
    assert provider.refusals == ["Corrupted thought signature."]
    assert signatures_in(agent.last.body["contents"]) == [UNSIGNED, signatures_in(agent.history)[1]]


@on_gemini
@pytest.mark.parametrize("apart", [False, True], ids=["one message", "a message for each call"])
def test_parallel_calls_of_one_function_keep_their_own_results(dialect, apart, begin, provider):
    provider.handler = lambda _: Reply(calls=[("read", {"path": path}) for path in ("first.py", "second.py")])
    agent = begin(dialect)

    def answer():
        if apart:
            agent.history[-1:] = [{"role": "model", "parts": [part]} for part in agent.history[-1]["parts"]]
        responses = ({"name": "read", "response": {"output": text}} for text in ("ok", filler("same", 700)))
        agent.history.append({"role": "user", "parts": [{"functionResponse": each} for each in responses]})
        agent.send()

    stubs = [block.text for block in agent.until_cut(answer).blocks if "the same as" in block.text]
    assert stubs and all("second.py" in stub for stub in stubs)
