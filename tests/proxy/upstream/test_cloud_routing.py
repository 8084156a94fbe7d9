"""Where a cloud's request would go, and with what. Nothing is sent."""

import time

import pytest

from proxy.access import Caller
from proxy.errors import Rejected
from proxy.relay.headers import query_for
from proxy.relay.request import HttpRequest, dialect_of, route_of
from proxy.settings import Settings
from proxy.upstream.routing import Holder, Routes

AZURE, BEDROCK = "https://acme.openai.azure.com", "https://bedrock-runtime.us-east-1.amazonaws.com"
MANTLE, VERTEX = "https://bedrock-mantle.us-east-1.api.aws", "https://aiplatform.googleapis.com"
GEMINI, GATEWAY = "https://generativelanguage.googleapis.com", "http://127.0.0.1:9"
EVERY = {
    "azure_url": AZURE,
    "bedrock_url": BEDROCK,
    "mantle_url": MANTLE,
    "vertex_url": VERTEX,
    "gemini_url": GEMINI,
}
PARENT = "/v1/projects/p/locations/global"
RAW_PREDICT = "/publishers/anthropic/models/claude-opus-5-5:rawPredict"
SIGNED = {
    "authorization": "AWS4-HMAC-SHA256 Credential=AKID/2026/us-east-1/bedrock/aws4_request, Signature=1"
}
AZURE_KEY, GOOGLE_KEY = {"api-key": "k"}, {"x-goog-api-key": "k"}


def bearer(token):
    return {"authorization": f"Bearer {token}"}


def read(target, credentials, may_borrow=True):
    path, _, query = target.partition("?")
    route, caller = route_of(path.encode(), query, credentials), Caller("t", may_borrow, credentials)
    return HttpRequest("POST", route, query, credentials, caller, dialect_of(route, credentials), 0)


def resolve(target, credentials, model="m", may_borrow=True, **settings):
    """Each destination's address and credential."""
    incoming = read(target, credentials, may_borrow)
    wanted = incoming.wanting(incoming.route.choose_model(model))
    return [
        (
            str(each.url_of(incoming.route, query_for(incoming, each))),
            "account" if each.account else each.credentials,
        )
        for each in Routes(Settings(**settings), time.time).destinations(wanted)
    ]


REQUESTS = [
    ("azure", "/openai/deployments/prod/chat/completions?api-version=1", AZURE_KEY),
    ("azure", "/openai/responses?api-version=1", bearer("eyJ0")),
    ("azure", "/openai/files/file-1?api-version=1", AZURE_KEY),
    ("azure", "/openai/v1/responses", bearer("eyJ0")),
    ("azure", "/openai/v1/chat/completions", bearer("0123abcd")),
    ("azure", "/anthropic/v1/messages?beta=true", {"x-api-key": "0123abcd"}),
    ("bedrock", "/model/us.anthropic.claude-opus-5-5/invoke", bearer("ABSK1")),
    ("bedrock", "/model/arn%3Aaws%3Abedrock%3Ar%3A1%3Aprofile%2Fx/invoke-with-response-stream", bearer("k")),
    ("bedrock", "/model/amazon.nova-pro-v1:0/converse-stream", bearer("k")),
    ("bedrock", "/inference-profiles?type=SYSTEM_DEFINED", bearer("k")),
    ("mantle", "/anthropic/v1/messages", {"x-api-key": "bedrock-api-key-1"}),
    ("mantle", "/openai/v1/responses", bearer("ABSK1")),
    ("vertex", PARENT + RAW_PREDICT, bearer("ya29.1")),
    ("vertex", f"{PARENT}/endpoints/openapi/chat/completions", bearer("ya29.1")),
    (
        "vertex",
        "/v1beta1/projects/p/locations/us/publishers/google/models/g:generateContent",
        bearer("ya29.1"),
    ),
    ("vertex", "/v1beta1/publishers/google/models/g:countTokens", GOOGLE_KEY),
    ("gemini", "/v1beta/models/g:streamGenerateContent?alt=sse", GOOGLE_KEY),
    ("gemini", "/v1/models/g:generateContent", GOOGLE_KEY),
    ("gemini", "/v1/files", GOOGLE_KEY),
    ("gemini", "/upload/v1beta/files", GOOGLE_KEY),
    ("gemini", "/v1beta/openai/chat/completions", bearer("AIza1")),
]


@pytest.mark.parametrize(("cloud", "target", "credentials"), REQUESTS)
def test_a_request_goes_to_its_own_cloud_as_it_came(cloud, target, credentials):
    assert resolve(target, credentials, **EVERY) == [(EVERY[f"{cloud}_url"] + target, credentials)]


@pytest.mark.parametrize(("cloud", "target", "credentials"), REQUESTS)
def test_without_its_upstream_the_setting_is_named(cloud, target, credentials):
    with pytest.raises(Rejected, match=f"`{cloud}_url`"):
        resolve(target, credentials)


@pytest.mark.parametrize(
    "credentials", [SIGNED, AZURE_KEY, bearer("ABSK1"), bearer("AIza1"), bearer("ya29.1")]
)
def test_a_clouds_credential_on_a_vendors_route_does_not_reach_the_vendor(credentials):
    for path in ("/v1/chat/completions", "/v1/messages", "/v1/files"):
        with pytest.raises(Rejected, match="_url`"):
            resolve(path, credentials)


def test_an_entra_token_is_known_by_the_version_in_its_query():
    with pytest.raises(Rejected, match="`azure_url`"):
        resolve("/v1/responses?api-version=1", bearer("eyJ0"))


@pytest.mark.parametrize(
    ("settings", "target", "credentials", "url"),
    [
        ({}, "/openai/v1/models", bearer("sk-1"), "https://api.openai.com/v1/models"),
        (EVERY, "/openai/v1/models", bearer("sk-1"), "https://api.openai.com/v1/models"),
        ({}, "/v1/responses", bearer("eyJ0"), "https://api.openai.com/v1/responses"),
        (
            {"upstream": "https://api.groq.com"},
            "/openai/v1/models",
            bearer("gsk_1"),
            "https://api.groq.com/openai/v1/models",
        ),
        (
            {"upstream": "https://api.deepseek.com"},
            "/anthropic/v1/messages",
            bearer("sk-1"),
            "https://api.deepseek.com/anthropic/v1/messages",
        ),
        (
            {"upstream": f"{GATEWAY}/x/v1"},
            "/model/claude/invoke",
            bearer("sk-1"),
            f"{GATEWAY}/x/model/claude/invoke",
        ),
        ({"openai_url": GATEWAY}, "/model/info", bearer("sk-1"), f"{GATEWAY}/model/info"),
        (
            {"openai_url": AZURE},
            "/openai/responses?api-version=1",
            AZURE_KEY,
            f"{AZURE}/openai/responses?api-version=1",
        ),
        (
            {"openai_url": GEMINI},
            "/v1/chat/completions",
            bearer("AIza1"),
            f"{GEMINI}/v1beta/openai/chat/completions",
        ),
        (
            {"upstream": f"{AZURE}/openai/v1?api-version=0"},
            "/openai/responses?api-version=1",
            AZURE_KEY,
            f"{AZURE}/openai/responses?api-version=1",
        ),
        (
            {"vertex_url": f"{VERTEX}/v1/"},
            PARENT[3:] + RAW_PREDICT,
            bearer("ya29.1"),
            VERTEX + PARENT + RAW_PREDICT,
        ),
    ],
)
def test_other_spellings_and_servers_keep_working(settings, target, credentials, url):
    assert resolve(target, credentials, **settings) == [(url, credentials)]


@pytest.mark.parametrize(
    ("upstream", "path", "url", "header"),
    [
        (AZURE, "/v1/messages?beta=true", "/anthropic/v1/messages?beta=true", "x-api-key"),
        (f"{AZURE}/openai/v1", "/v1/messages", "/anthropic/v1/messages", "x-api-key"),
        (f"{AZURE}/anthropic", "/v1/responses", "/openai/v1/responses", "api-key"),
        (BEDROCK, "/v1/messages", "/anthropic/v1/messages", "x-api-key"),
        (MANTLE, "/v1/responses", "/openai/v1/responses", "authorization"),
        (VERTEX + PARENT, "/v1/messages?beta=true", PARENT + RAW_PREDICT, "authorization"),
        (
            VERTEX + PARENT,
            "/v1/chat/completions",
            f"{PARENT}/endpoints/openapi/chat/completions",
            "authorization",
        ),
        (GEMINI, "/v1beta/models/g:generateContent", "/v1beta/models/g:generateContent", "x-goog-api-key"),
    ],
)
def test_a_clouds_address_is_completed_and_its_key_put_where_it_reads_one(upstream, path, url, header):
    [(sent, credentials)] = resolve(path, {}, "claude-opus-5-5", upstream=upstream, upstream_key="k")
    assert (sent, [*credentials]) == ("/".join(upstream.split("/")[:3]) + url, [header])


def test_vertex_needs_a_project_for_a_vendors_route():
    with pytest.raises(Rejected, match="/v1/projects/P/locations/L"):
        resolve("/v1/chat/completions", {}, upstream=VERTEX)


def test_a_models_name_cannot_leave_its_place_in_the_path():
    [(url, _)] = resolve("/v1/messages", {}, "../../x?y#z", upstream=VERTEX + PARENT)
    assert url == f"{VERTEX}{PARENT}/publishers/anthropic/models/..%2F..%2Fx%3Fy%23z:rawPredict"


@pytest.mark.parametrize(
    ("model", "host"),
    [
        ("global.anthropic.claude-opus-5-5", BEDROCK),
        ("anthropic.claude-opus-5-5", MANTLE),
        ("claude-opus-5-5", AZURE),
    ],
)
def test_without_a_credential_the_models_name_tells_the_clouds_apart(model, host):
    assert resolve("/anthropic/v1/messages", {}, model, **EVERY)[0][0].startswith(host)


@pytest.mark.parametrize("credentials", [SIGNED, {}, {"x-api-key": "sk-ant-1"}, bearer("ya29.1")])
def test_bedrock_gets_prefixds_own_account_only_for_a_caller_that_may_borrow(credentials):
    assert resolve("/model/claude/invoke", credentials, **EVERY)[0][1] == "account"
    with pytest.raises(Rejected, match="only to callers with a proxy key"):
        resolve("/model/claude/invoke", credentials, may_borrow=False, **EVERY)


def test_a_clouds_own_route_falls_back_only_within_that_cloud():
    europe = "https://europe-west1-aiplatform.googleapis.com/v1/projects/q/locations/europe-west1"
    fallbacks = ["anthropic", "bedrock", {"upstream": "europe", "model": "claude-sonnet-5-5"}]
    upstreams = [{"name": "vertex", "url": VERTEX, "fallbacks": fallbacks}, {"name": "europe", "url": europe}]
    settings = {"upstreams": upstreams, "bedrock_url": BEDROCK, "anthropic_key": "k"}
    assert resolve(PARENT + RAW_PREDICT, bearer("ya29.1"), **settings)[1:] == [
        (f"{europe}/publishers/anthropic/models/claude-sonnet-5-5:rawPredict", "account")
    ]


def test_a_dated_request_falls_back_to_openai_in_openais_spelling():
    fallbacks = [{"upstream": "azure", "model": "spare"}, "openai"]
    settings = {"upstreams": [{"name": "azure", "url": AZURE, "fallbacks": fallbacks}], "openai_key": "k"}
    assert resolve("/openai/deployments/prod/chat/completions?api-version=1", AZURE_KEY, **settings)[1:] == [
        (f"{AZURE}/openai/deployments/spare/chat/completions?api-version=1", AZURE_KEY),
        ("https://api.openai.com/v1/chat/completions", bearer("k")),
    ]


def test_a_stored_id_does_not_lead_a_clouds_credential_to_a_vendor():
    wanted = read("/openai/responses/resp_1?api-version=1", AZURE_KEY).wanting("")
    assert (
        Routes(Settings(**EVERY), time.time).at_holder(Holder("openai", True), wanted).upstream.name
        == "azure"
    )
