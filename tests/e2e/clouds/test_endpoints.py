"""Credentials, errors, internal calls and deployments on the clouds' routes."""

import gzip
import json
import sys

import anthropic
import botocore.exceptions
import pytest

from tests.e2e.clouds.agents import (
    CLAUDE,
    AzureChat,
    AzureResponses,
    BedrockKey,
    BedrockSigned,
    Boto,
    Foundry,
    Vertex,
)
from tests.e2e.clouds.test_sdks import SYSTEM, work
from tests.e2e.compaction.agent import is_side_call
from tests.support import Conversation, Raw, Reply, aws, eventually, filler
from tests.support.clouds import AWS_SECRETS, PARENT, REGION

INVOKE = f"/model/{BedrockSigned.model}/invoke"
RAW_PREDICT = f"{PARENT}/publishers/anthropic/models/{CLAUDE}:rawPredict"
QUESTION = {"anthropic_version": "v", "max_tokens": 9, "messages": [{"role": "user", "content": "Hi"}]}
BEARER = {"authorization": "Bearer token"}
ARN = "arn:aws:bedrock:us-east-1:1:application-inference-profile/a1b2"


def signer(request, service="bedrock"):
    return aws.find_signer(request, AWS_SECRETS, REGION, service)


def frames(*pieces):
    return Raw(200, iter(pieces), {"content-type": aws.EVENT_STREAM})


@pytest.mark.parametrize("kind", [BedrockKey, Boto, Vertex])
def test_without_an_upstream_each_sdk_shows_the_setting(connect, kind, provider, start_proxy):
    with pytest.raises((anthropic.BadRequestError, botocore.exceptions.ClientError), match=kind.setting):
        connect(kind, start_proxy().url, SYSTEM, False).ask("Hi", None)
    assert provider.received == provider.other == []


@pytest.mark.usefixtures("aws_account")
def test_each_attempt_is_signed_afresh_and_nothing_of_the_callers_goes_along(
    connect, cloud, provider, start_proxy
):
    agent = connect(Boto, start_proxy(bedrock_url=cloud.url).url, SYSTEM, False)
    work(agent, provider, tasks=3)
    provider.window = provider.last.tokens
    agent.ask("And now?", None)

    assert [request.status for request in provider.received[-2:]] == [400, 200]
    assert {signer(request) for request in cloud.seen} == {"AKIDPROXY"}
    assert not any(agent.token in str(request.headers) for request in cloud.seen)


@pytest.mark.usefixtures("aws_account")
def test_mantle_and_unplanned_routes_are_signed_too(cloud, start_proxy):
    cloud.service, proxy = "bedrock-mantle", start_proxy(mantle_url=cloud.url)
    client = anthropic.AnthropicBedrockMantle(
        aws_access_key="AKIDCALLER", aws_secret_key="x", aws_region=REGION, base_url=f"{proxy.url}/anthropic"
    )
    with client:
        client.messages.create(model=f"anthropic.{CLAUDE}", max_tokens=9, messages=QUESTION["messages"])
    proxy.http.get("/anthropic/v1/files?limit=2&after=a%2Fb")
    proxy.http.post("/openai/v1/files", content=iter([b"an ", b"upload"]))
    assert [signer(request, cloud.service) for request in cloud.seen] == ["AKIDPROXY"] * 3
    assert cloud.seen[-1].raw == b"an upload"


@pytest.mark.usefixtures("aws_account")
def test_a_compressed_body_is_signed_as_it_is_sent(cloud, start_proxy):
    cloud.routes.insert(0, (INVOKE, lambda request: Raw(200, {"content": []})))
    body, proxy = (
        gzip.compress(json.dumps(QUESTION).encode()),
        start_proxy(bedrock_url=cloud.url, mode="observe"),
    )
    proxy.http.post(INVOKE, content=body, headers={"content-encoding": "gzip"}).raise_for_status()
    assert (cloud.seen[0].raw, signer(cloud.seen[0])) == (body, "AKIDPROXY")


@pytest.mark.usefixtures("aws_account", "google_account")
@pytest.mark.parametrize("path", [INVOKE, RAW_PREDICT])
def test_prefixds_account_is_lent_like_a_key(path, cloud, start_proxy):
    proxy = start_proxy(bedrock_url=cloud.url, vertex_url=cloud.url, proxy_keys=["acme:pk-0123456789abcdef"])
    assert proxy.http.post(path, json=QUESTION).status_code == 401
    assert cloud.seen == cloud.granted == []
    for headers in (
        BEARER,
        {"authorization": "Bearer pk-0123456789abcdef"},
        {"x-prefixd-key": "pk-0123456789abcdef"},
    ):
        proxy.http.post(path, json=QUESTION, headers=headers).raise_for_status()
    own, *lent = cloud.seen
    assert own.headers["authorization"] == BEARER["authorization"]
    if path == INVOKE:
        assert [*map(signer, lent)] == ["AKIDPROXY"] * 2
    else:
        assert [
            request.headers["authorization"].removeprefix("Bearer ") for request in lent
        ] == cloud.granted * 2


@pytest.mark.parametrize(
    ("path", "missing", "cause"),
    [
        (INVOKE, None, "botocore found none"),
        (INVOKE, "botocore.auth", "install `prefixd[aws]`"),
        (RAW_PREDICT, "google.auth", "install `prefixd[google]`"),
    ],
)
def test_a_missing_account_or_extra_is_named(path, missing, cause, cloud, start_proxy, monkeypatch):
    if missing:
        monkeypatch.setitem(sys.modules, missing, None)
    proxy = start_proxy(bedrock_url=cloud.url, vertex_url=cloud.url)
    refusal = proxy.http.post(path, json=QUESTION)
    assert refusal.status_code == 503 and cause in refusal.text and cloud.seen == []
    proxy.http.post(path, json=QUESTION, headers=BEARER).raise_for_status()


@pytest.mark.usefixtures("aws_account")
def test_an_early_exception_frame_is_retried_unseen_and_a_late_one_arrives(
    connect, cloud, provider, start_proxy
):
    agent = connect(Boto, start_proxy(bedrock_url=cloud.url, retry_wait=0).url, SYSTEM, True)
    opening = aws.chunk_frame({"type": "message_start", "message": {}})
    text = aws.chunk_frame({"type": "content_block_start", "content_block": {"type": "text", "text": "So"}})
    provider.then(frames(opening, aws.exception_frame("throttlingException", "Too many requests")))
    provider.say("Hello")
    assert agent.ask("Hi", None) == "Hello"

    provider.then(frames(opening, text, aws.exception_frame("modelStreamErrorException", "It broke")))
    with pytest.raises(botocore.exceptions.EventStreamError, match="It broke"):
        agent.ask("Go on", None)


def test_a_damaged_frame_is_no_answer(cloud, provider, start_proxy):
    provider.then(frames(aws.chunk_frame({"type": "message_stop"})[:-1] + b"\0\0"))
    reply = start_proxy(bedrock_url=cloud.url).http.post(
        f"{INVOKE}-with-response-stream", json=QUESTION, headers=BEARER
    )
    assert (reply.status_code, reply.headers["x-amzn-errortype"]) == (502, "InternalServerException")


def test_another_makers_model_is_relayed_as_it_came(cloud, start_proxy):
    cloud.routes.insert(0, ("/model/.*", lambda request: Raw(200, {"output": {}})))
    body = json.dumps(
        {"messages": [{"role": "user", "content": [{"text": 'Say "anthropic_version"'}]}]}
    ).encode()
    reply = start_proxy(bedrock_url=cloud.url).http.post(
        "/model/amazon.nova-pro-v1:0/invoke", content=body, headers=BEARER
    )
    assert (cloud.seen[0].raw, reply.json()) == (body, {"output": {}})
    assert "x-prefixd-plan" not in reply.headers


def test_googles_key_in_the_query_names_a_tenant_and_may_be_a_proxy_key(cloud, start_proxy):
    proxy = start_proxy(gemini_url=cloud.url, gemini_key="lent", proxy_keys=["acme:pk-0123456789abcdef"])
    for key in ("AIza1", "pk-0123456789abcdef"):
        proxy.http.get(f"/v1beta/models?key={key}&pageSize=1")
    assert [(request.path, request.headers["x-goog-api-key"]) for request in cloud.seen] == [
        ("/v1beta/models?pageSize=1", key) for key in ("AIza1", "lent")
    ]


@pytest.mark.usefixtures("aws_account")
@pytest.mark.parametrize("kind", [BedrockSigned, Vertex, Foundry, AzureChat, AzureResponses])
@pytest.mark.sampled
def test_a_summary_is_asked_through_the_callers_endpoint(connect, kind, cloud, provider, start_proxy):
    provider.handler = lambda request: Reply("SUMMARY-TEXT" if is_side_call(request) else "Noted.")
    proxy = start_proxy(**{kind.setting: cloud.url}, max_tokens=5000, summariser="own")
    agent = connect(kind, proxy.url, SYSTEM, True)
    for number in range(8):
        agent.ask(f"Question {number}", None)
        agent.history[-1:] = [{"role": "assistant", "content": filler("ANSWER", 500)}]
        proxy.settle()
    assert cloud.refusals == [] and "SUMMARY-TEXT" in provider.last.text
    assert next(filter(is_side_call, provider.received)).usage.read > 0


@pytest.mark.usefixtures("aws_account", "google_account")
@pytest.mark.parametrize(("kind", "path"), [("bedrock", ""), ("vertex", PARENT)])
def test_the_background_model_needs_no_key_on_a_cloud(kind, path, cloud, start_proxy):
    proxy = start_proxy(background_url=cloud.url + path, background_kind=kind, background_model=CLAUDE)
    model = proxy.app.services.planning._background._summariser._background
    assert proxy.run(model.ask("Be brief.", "Hi", tenant="t", job="summary", max_tokens=9))
    assert (len(cloud.seen), cloud.refusals) == (1, [])


@pytest.mark.usefixtures("google_account")
def test_anthropics_own_client_falls_back_to_vertex(cloud, provider, start_proxy):
    upstreams = [{"name": "anthropic", "url": provider.url, "kind": "anthropic", "fallbacks": ["vertex"]}]
    proxy = start_proxy(upstreams=upstreams, vertex_url=cloud.url + PARENT)
    provider.fail(529)
    Conversation("messages", proxy, model=CLAUDE, stream=True).say("Hi")
    [request] = cloud.seen
    assert request.path == RAW_PREDICT.replace("raw", "streamRaw") and cloud.refusals == []
    assert "sk-test" not in str(request.headers)


def test_vertex_counts_a_compacted_conversation_as_it_is_sent(connect, cloud, provider, start_proxy):
    agent = connect(Vertex, start_proxy(vertex_url=cloud.url, max_tokens=4000).url, SYSTEM, False)
    work(agent, provider, tasks=4)
    count = agent.client.messages.count_tokens(**agent.options, system=SYSTEM, messages=agent.history[:-1])
    assert count.input_tokens == provider.last.tokens and "this digest replaces" in provider.last.text


def test_a_recording_holds_the_vendors_own_form(cloud, start_proxy, tmp_path):
    proxy = start_proxy(bedrock_url=cloud.url, record=str(tmp_path / "calls.jsonl"))
    proxy.http.post(INVOKE, json=QUESTION | {"anthropic_beta": ["b"]}, headers=BEARER).raise_for_status()
    line = json.loads(eventually((tmp_path / "calls.jsonl").read_text))
    assert line["body"] == {"model": BedrockSigned.model, "max_tokens": 9, "messages": QUESTION["messages"]}
    assert (line["kind"], line["headers"]) == ("bedrock", {"anthropic-beta": "b"})


def ask_afresh(connect, kind, proxy, name, stream=False):
    """A new caller's first request."""
    agent = connect(kind, proxy.url, SYSTEM, stream)
    agent.options["model"] = name
    agent.ask("Hi", None)
    proxy.settle()


@pytest.mark.parametrize("name", ["production", "gpt-4o"])
@pytest.mark.parametrize(
    ("kind", "stream"), [(AzureChat, True), (AzureResponses, False), (AzureResponses, True)]
)
def test_a_deployments_model_is_learnt_from_its_reply(
    connect, kind, stream, name, cloud, provider, start_proxy
):
    cloud.deployments[name] = "gpt-6.2-sol"
    proxies = [start_proxy(azure_url=cloud.url) for _ in range(2)]
    for proxy in proxies:
        ask_afresh(connect, kind, proxy, name, stream)
        proxy.flush()
    assert [b"prompt_cache_breakpoint" in request.raw for request in provider.received] == [False, True]
    assert cloud.refusals == []
    usage = provider.received[0].usage
    dollars = (usage.plain * 2 + usage.written * 2.5 + usage.output * 10) / 1e6
    assert proxies[0].metric("prefixd_cost_dollars_total") == pytest.approx(dollars)


def test_a_router_is_planned_by_its_name_and_a_new_deployment_by_its_model(
    connect, cloud, provider, start_proxy, clock
):
    proxy = start_proxy(azure_url=cloud.url)
    for model, seconds in [
        ("gpt-5.4", 0),
        ("gpt-6.2-sol", 0),
        ("gpt-6.2-sol", 0),
        ("gpt-6.2-sol", 4000),
        ("gpt-6.2-sol", 0),
    ]:
        clock.advance(seconds)
        cloud.deployments["production"] = model
        ask_afresh(connect, AzureChat, proxy, "production")
    added = [
        (b"prompt_cache_key" in each.raw, b"prompt_cache_breakpoint" in each.raw)
        for each in provider.received
    ]
    assert added == [(False, False), (True, False), (False, False), (False, False), (False, True)]


def test_the_operators_like_goes_before_what_is_learnt(connect, cloud, provider, start_proxy):
    cloud.deployments["production"] = "gpt-6.2-sol"
    proxy = start_proxy(azure_url=cloud.url, profiles=[{"model": "production", "like": "gpt-5.4"}])
    for _ in range(2):
        ask_afresh(connect, AzureChat, proxy, "production")
    assert "prompt_cache_key" in provider.last.body and b"prompt_cache_breakpoint" not in provider.last.raw


@pytest.mark.parametrize(("kind", "name"), [(Foundry, "production"), (BedrockKey, ARN)])
def test_claude_behind_any_name_is_marked_at_once_and_priced(
    connect, kind, name, cloud, provider, start_proxy
):
    cloud.deployments[name], proxy = CLAUDE, start_proxy(**{kind.setting: cloud.url})
    ask_afresh(connect, kind, proxy, name)
    assert provider.last.usage.written > 0 and proxy.metric("prefixd_cost_dollars_total") > 0
