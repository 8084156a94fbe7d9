"""A request that names a stored id goes to the upstream that holds it, and takes no key anywhere else."""

import gzip
import json
import threading

import openai
import pytest

from proxy.store.base import StoreError
from tests.proxy.scripted import KEY, MESSAGES, RESPONSES, answer, ask, event, question, stream
from tests.support import Conversation, FakeProvider, Raw


@pytest.fixture
def east():
    provider = FakeProvider()
    yield provider
    provider.stop()


@pytest.fixture
def start(start_proxy, east):
    """`provider` is the default upstream, and `east` has the models."""
    return lambda: start_proxy(upstreams=[{"name": "east", "url": east.url, "models": ["gpt-*"]}])


def sdk(proxy, key="sk-east"):
    return openai.OpenAI(base_url=f"{proxy.url}/v1", api_key=key, max_retries=0)


def beside_default(bench, *steps, **entry):
    default, east = bench.upstream(), bench.upstream(*steps)
    upstreams = [{"name": "east", "url": east.url, "models": ["gpt-*", "claude-*"], **entry}]
    return bench.proxy(default, upstreams=upstreams), default, east


def test_a_stored_response_is_found_from_any_replica(start, provider, east):
    made, client = sdk(start()).responses.create(model="gpt-5.5", input="Hi"), sdk(start())
    assert client.responses.retrieve(made.id).output_text == made.output_text
    client.responses.input_items.list(made.id)
    client.responses.cancel(made.id)
    client.responses.input_tokens.count(previous_response_id=made.id, input="More")
    client.responses.delete(made.id)
    assert [request.headers["authorization"] for request in east.other] == ["Bearer sk-east"] * 5
    assert provider.other == []


@pytest.mark.parametrize("streamed", [False, True])
def test_a_stored_completion_is_found_after_another_upstream_has_answered(start, provider, streamed):
    talk = Conversation("chat", proxy := start(), key="sk-east", store=True, stream=streamed)
    name = talk.say("Hi").text.partition('"id": "')[2].partition('"')[0]
    Conversation("chat", proxy, key="sk-east", model="other").say("Hi")
    assert sdk(proxy).chat.completions.retrieve(name).id == name
    assert provider.other == []


def test_an_unknown_reply_is_sought_only_where_the_caller_has_been_answered(start, provider, east):
    proxy = start()
    sdk(proxy).responses.create(model="gpt-5.5", input="Hi", store=False)
    for key in ("sk-east", "sk-new"):
        with pytest.raises(openai.NotFoundError):
            sdk(proxy, key).responses.retrieve("resp_1")
    assert [request.headers["authorization"] for request in east.other] == ["Bearer sk-east"]
    assert [request.headers["authorization"] for request in provider.other] == ["Bearer sk-new"]


def test_ids_lead_from_one_object_to_the_next(start, provider, east):
    east.routes["/v1/uploads"] = lambda _: Raw(200, {"id": "upload_1"})
    east.routes["/v1/uploads/upload_1/complete"] = lambda _: Raw(200, {"file": {"id": "file_1"}})
    east.stored.objects["file_1"] = {"id": "file_1"}
    proxy = start()
    proxy.http.post("/v1/uploads", json={"model": "gpt-5.5"}, headers={"authorization": "Bearer sk-east"})
    client = sdk(proxy)
    file = client.uploads.complete("upload_1", part_ids=[]).file
    batch = client.batches.create(input_file_id=file.id, endpoint=RESPONSES, completion_window="24h")
    assert client.files.content(client.batches.retrieve(batch.id).output_file_id).text == "its bytes"
    assert provider.other == []


def test_a_conversation_is_continued_where_it_was_made_whatever_the_model(start, provider, east):
    client = sdk(start())
    client.responses.create(model="gpt-5.5", input="Hi", conversation=client.conversations.create().id)
    assert (len(provider.received), east.received) == (1, [])


def test_a_model_is_looked_up_at_its_own_upstream(bench):
    proxy, default, east = beside_default(bench)
    proxy.http.get("/v1/models/gpt-5.5", headers=KEY)
    assert (len(east.seen), default.seen) == (1, [])


def test_what_a_fallback_stored_is_fetched_without_the_callers_key(start_proxy, provider, east):
    main = {"name": "main", "url": provider.url, "models": ["*"], "fallbacks": ["spare"]}
    client = sdk(start_proxy(upstreams=[main, {"name": "spare", "url": east.url, "models": ["qwen*"]}]))
    provider.fail(503)
    client.responses.retrieve(client.responses.create(model="gpt-5.5", input="Hi").id)
    assert "authorization" not in east.other[0].headers and provider.other == []


def test_another_tenant_is_not_led_to_the_holder(start, east):
    proxy = start()
    made = sdk(proxy).responses.create(model="gpt-5.5", input="Hi")
    with pytest.raises(openai.NotFoundError):
        sdk(proxy, "sk-other").responses.retrieve(made.id)
    assert east.other == []


def test_a_response_can_be_cancelled_while_it_streams(bench):
    created = event({"type": "response.created", "response": {"id": "resp_1"}}, "response.created")
    delta, cancelled = event({"type": "response.output_text.delta", "delta": "Hi"}), threading.Event()
    proxy, default, east = beside_default(bench, stream(created, delta, cancelled))
    ask(proxy, {"model": "other", "input": "Hi"}, path=RESPONSES)
    body = {"model": "gpt-5.5", "input": "Hi", "stream": True, "background": True}
    with proxy.http.stream("POST", RESPONSES, json=body, headers=KEY):
        proxy.http.post(f"{RESPONSES}/resp_1/cancel", headers=KEY)
    cancelled.set()
    assert (east.seen[1].path, len(default.seen)) == (f"{RESPONSES}/resp_1/cancel", 1)


RAN_CODE = {"type": "bash_code_execution_tool_result", "content": {"content": [{"file_id": "file_1"}]}}


@pytest.mark.parametrize(
    ("path", "reply", "fetched"),
    [
        (MESSAGES, {"content": [RAN_CODE]}, "/v1/files/file_1/content"),
        (RESPONSES, {"output": [{"container_id": "cntr_1"}]}, "/v1/containers/cntr_1/files/cfile_1/content"),
    ],
)
def test_what_a_models_code_wrote_is_fetched_where_it_ran(bench, path, reply, fetched):
    proxy, default, east = beside_default(bench, answer(body=reply))
    ask(proxy, question(model="claude-x", input="Hi"), path=path)
    proxy.http.get(fetched, headers=KEY)
    assert (east.seen[1].path, default.seen) == (fetched, [])


@pytest.mark.parametrize(
    "made",
    [
        answer(body=gzip.compress(json.dumps({"id": "s_1"}).encode()), headers={"content-encoding": "gzip"}),
        stream(event({"id": "s_1"})),
    ],
    ids=["compressed", "streamed"],
)
def test_an_id_is_learnt_from_any_form_of_answer(bench, made):
    proxy, default, east = beside_default(bench, made)
    assert '"s_1"' in proxy.http.post("/v1/agents/sessions", json={"model": "gpt-5.5"}, headers=KEY).text
    proxy.http.get("/v1/agents/sessions/s_1/items", headers=KEY)
    assert (len(east.seen), default.seen) == (2, [])


def test_no_upstream_is_guessed_while_the_store_is_down(bench, monkeypatch):
    async def fail(_):
        raise StoreError("down")

    proxy, default, east = beside_default(bench, answer(body={"id": "video_1"}))
    proxy.http.post("/v1/videos", json={"model": "gpt-video"}, headers=KEY)
    monkeypatch.setattr(proxy.app.services.store, "read", fail)
    paths = ("/v1/videos/video_1", "/v1/videos/video_2", "/v1/fine_tuning/jobs")
    assert [proxy.http.get(path, headers=KEY).status_code for path in paths] == [200, 503, 200]
    assert (len(east.seen), [seen.path for seen in default.seen]) == (2, ["/v1/fine_tuning/jobs"])
