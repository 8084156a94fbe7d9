import time

import pytest

from providers.endpoints.paths import read_route
from proxy.access import Caller
from proxy.settings import Settings
from proxy.upstream.routing import Routes, Wanted

CALLER = Caller("t", True, {"authorization": "Bearer mine"})


def destinations(model="m", dialect="chat", caller=CALLER, **settings):
    return Routes(Settings(**settings), time.time).destinations(
        Wanted(read_route("/v1/models"), dialect, model, caller)
    )


@pytest.mark.parametrize(
    ("configured", "base"),
    [
        ("http://h:1", "http://h:1/v1"),
        ("http://[::1]:1/v1/", "http://[::1]:1/v1"),
        ("https://h/gateway", "https://h/gateway/v1"),
        ("https://h/api/paas/v4", "https://h/api/paas/v4"),
        ("https://h/v1beta/openai/", "https://h/v1beta/openai"),
        ("https://h/openai/deployments/mine", "https://h/openai/deployments/mine"),
        (
            "https://generativelanguage.googleapis.com",
            "https://generativelanguage.googleapis.com/v1beta/openai",
        ),
        ("https://mine.openai.azure.com/", "https://mine.openai.azure.com/openai/v1"),
    ],
)
def test_an_address_is_completed(configured, base):
    assert str(destinations(upstream=configured)[0].url("/v1/models", "")) == f"{base}/models"


def test_queries_are_joined_and_other_paths_start_at_the_root():
    upstream = destinations(upstream="http://h/x/v1?api-version=1")[0].upstream
    assert str(upstream.url("/props", "a=b")) == "http://h/x/props?api-version=1&a=b"
    upstream = destinations(upstream="https://openrouter.ai")[0].upstream
    assert str(upstream.url("/api/v1/credits")) == "https://openrouter.ai/api/v1/credits"


def test_the_first_pattern_that_speaks_the_dialect_wins():
    upstreams = [
        {"name": "a", "url": "http://a", "models": ["claude-*"], "dialects": ["chat"]},
        {"name": "b", "url": "http://b", "models": ["claude-h*"]},
    ]
    asked = [
        ("claude-haiku", "chat"),
        ("claude-haiku", "messages"),
        ("claude-opus", "messages"),
        ("gpt", "chat"),
    ]
    assert [destinations(*pair, upstreams=upstreams)[0].upstream.name for pair in asked] == [
        "a",
        "b",
        "anthropic",
        "openai",
    ]


def test_a_callers_credential_stays_with_the_origin_it_was_meant_for():
    upstreams = [
        {
            "name": "a",
            "url": "http://a",
            "models": ["*"],
            "fallbacks": ["same", "open", "keyed", "anthropic"],
        },
        {"name": "same", "url": "http://a/other"},
        {"name": "open", "url": "http://b"},
        {"name": "keyed", "url": "http://c", "kind": "azure", "key": "ours"},
    ]
    mine = CALLER.credentials
    assert [destination.credentials for destination in destinations(upstreams=upstreams)] == [
        mine,
        mine,
        {},
        {"api-key": "ours"},
    ]
    stranger = Caller("t", False, mine)
    assert [
        destination.credentials for destination in destinations(caller=stranger, upstreams=upstreams)
    ] == [mine, mine, {}]
    upstreams[0]["caller_key"] = False
    assert [
        destination.credentials for destination in destinations(caller=stranger, upstreams=upstreams)
    ] == [{}, {}, {}]
