import subprocess
import sys
import time
from datetime import UTC, datetime

import pytest
from msgspec.structs import replace

from providers.profiles.catalog import KINDS, Catalog, kind_of
from providers.profiles.prices import cost, rates_for
from providers.profiles.profile import Lifetime, Profile, Rates
from providers.replies.usage import Usage


def catalog(*overrides, day="2026-12-25"):
    return Catalog(overrides, clock=datetime.fromisoformat(day).replace(tzinfo=UTC).timestamp)


profile = catalog().profile
HALF_DAY = Lifetime("12h", 43200, 2.5)
HOUR = Lifetime("1h", 3600, 2.0)


@pytest.mark.parametrize(
    ("url", "kind"),
    [
        ("https://api.openai.com/v1/", "openai"),
        ("https://EU.api.openai.com:443", "openai"),
        ("https://api.anthropic.com", "anthropic"),
        ("https://acme.openai.azure.com/openai/v1", "azure"),
        ("https://openrouter.ai/api/v1", "openrouter"),
        ("https://generativelanguage.googleapis.com/v1beta/openai", "gemini"),
        ("https://api.deepseek.com", "deepseek"),
        ("https://api.groq.com/openai/v1", "groq"),
        ("https://api.mistral.ai/v1", "mistral"),
        ("https://api.x.ai/v1", "xai"),
        ("https://api.openai.com.example.org/api.openai.com", "generic"),
        ("http://127.0.0.1:8000", "generic"),
    ],
)
def test_kind_follows_the_host(url, kind):
    assert kind_of(url) == kind


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("openai gpt-4o chat", {"cache": "automatic", "cache_key": "routes", "window": 128_000}),
        ("openai gpt-5-2025-08-07 chat", {"cache": "automatic", "block_tokens": 128, "window": 272_000}),
        ("openai gpt-5.5 responses", {"cache": "automatic", "long_lifetime": None, "prewarm": False}),
        ("openai gpt-5.6-sol chat", {"cache": "breakpoints", "long_lifetime": None, "window": 922_000}),
        ("openai gpt-5.6-sol responses", {"cache_key": "partitions", "long_lifetime": HALF_DAY}),
        ("openai gpt-6.1-sol responses", {"instructions_cached": True, "bound_reasoning": "no"}),
        ("openai gpt-6.2-sol responses", {"instructions_cached": False, "bound_reasoning": "dropped"}),
        ("openai gpt-6.2-sol chat", {"instructions_cached": True, "stream_usage": True}),
        ("openai GPT-10-nova responses", {"cache": "breakpoints", "window": None, "rates": ()}),
        ("openai gpt-oss-120b chat", {"cache": "automatic", "cache_key": "none"}),
        ("azure gpt-35-turbo-16k chat", {"cache": "automatic"}),
        ("azure gpt-5-16k chat", {"cache": "automatic"}),
        ("azure production chat", {"cache": "automatic", "cache_key": "none", "window": None}),
        (
            "anthropic claude-sonnet-5-5 messages",
            {"cache": "markers", "long_lifetime": HOUR, "window": 10**6},
        ),
        ("anthropic claude-sonnet-5-5 chat", {"cache": "automatic", "late_system": False}),
        ("anthropic claude-haiku-4-5 messages", {"native_compaction": False, "window": 200_000}),
        ("anthropic claude-opus-4-6 messages", {"native_compaction": True, "add_tools": False}),
        ("anthropic claude-opus-5-6 messages", {"window": None, "rates": ()}),
        ("openrouter anthropic/claude-sonnet-5.5 chat", {"cache": "markers", "min_tokens": 512}),
        ("openrouter anthropic/claude-sonnet-5.5 chat", {"late_system": False, "strict_turns": False}),
        ("openrouter anthropic/claude-sonnet-5.5 messages", {"cache_key": "none"}),
        ("openrouter qwen/qwen3-32b chat", {"cache": "automatic", "strict_turns": True}),
        ("generic claude-opus-5-5 messages", {"cache": "markers", "bound_reasoning": "refused"}),
        ("generic gpt-6.2-sol chat", {"cache": "automatic", "cache_key": "none", "stream_usage": False}),
        ("gemini models/gemini-4-neon chat", {"cache_key": "none", "window": 1_048_576}),
        ("groq openai/gpt-oss-120b chat", {"cache_key": "none", "read": 0.5}),
        ("gemini gemini-3.1-pro-preview chat", {"min_tokens": 4096, "window": 1_048_576}),
        ("openai us.openai.gpt-6.2-sol responses", {"cache": "breakpoints", "bound_reasoning": "dropped"}),
        ("generic openai.gpt-6.2-sol responses", {"bound_reasoning": "dropped"}),
        ("openai openai.gpt-oss-120b chat", {"cache_key": "none"}),
        ("anthropic claude-mythos-preview messages", {"native_compaction": True}),
        ("azure claude-opus-5-5 messages", {"native_compaction": True}),
        ("anthropic claude-mythos-5-1 messages", {"read": 0.025}),
        ("xai grok-4 chat", {"cache_key": "routes", "cache_key_header": "x-grok-conv-id"}),
        ("xai grok-4 responses", {"cache_key": "routes", "cache_key_header": ""}),
        ("llama.cpp qwen chat", {"lists_window": True, "reports_cache": True}),
        ("vllm qwen chat", {"lists_window": True, "reports_cache": False}),
    ],
)
def test_profiles(call, expected):
    found = profile(*call.split())
    assert {field: getattr(found, field) for field in expected} == expected


@pytest.mark.parametrize(
    ("model", "minimum", "late_system", "bound"),
    [
        ("fable-5-2", 512, True, True),
        ("mythos-5-1", 512, True, True),
        ("opus-5-6", 512, True, True),
        ("sonnet-6", 512, True, True),
        ("haiku-5-5", 512, True, True),
        ("opus-5", 512, True, False),
        ("fable-5", 512, True, False),
        ("opus-4-8", 1024, True, False),
        ("sonnet-5", 1024, False, False),
        ("sonnet-4-5-20250929", 1024, False, False),
        ("opus-4-7", 2048, False, False),
        ("opus-4-6", 4096, False, False),
        ("haiku-4-5", 4096, False, False),
        ("opus-4-20250514", 1024, False, False),
        ("3-5-haiku-latest", 2048, False, False),
    ],
)
def test_claude_versions(model, minimum, late_system, bound):
    found = profile("anthropic", f"claude-{model}", "messages")
    assert (found.min_tokens, found.late_system) == (minimum, late_system)
    assert found.bound_reasoning == ("refused" if bound else "no")


def test_only_templates_and_unknown_servers_have_strict_turns():
    strict = {kind for kind in KINDS if profile(kind, "m", "chat").strict_turns}
    assert strict == {
        "openrouter",
        "mistral",
        "vllm",
        "sglang",
        "llama.cpp",
        "ollama",
        "bedrock",
        "mantle",
        "generic",
    }


@pytest.mark.parametrize("dialect", ["chat", "responses", "messages"])
@pytest.mark.parametrize("kind", KINDS)
def test_an_unknown_model_gets_nothing_that_only_some_models_take(kind, dialect):
    found = profile(kind, "novel \ud835\0" + "9" * 10_000, dialect)
    assert found.cache != "breakpoints"
    assert not (found.long_lifetime or found.add_tools or found.restrict_tools or found.prewarm)
    assert (found.window, found.rates) == (None, ())


@pytest.mark.parametrize("kind", ["vllm", "sglang", "llama.cpp", "ollama", "generic"])
def test_a_familiar_name_on_an_own_server_brings_no_price_or_window(kind):
    found = profile(kind, "gpt-4o", "chat")
    assert (found.window, found.rates) == (None, ())


def test_overrides_win_in_order_and_only_where_they_match():
    own = catalog(
        {"kind": "openai", "window": 1000, "late_system": False},
        {"model": ["GPT-6*"], "dialect": "chat", "window": 2000},
    )
    assert own.profile("openai", "gpt-6-sol", "chat").window == 2000
    assert not own.profile("openai", "gpt-6-sol", "chat").late_system
    assert own.profile("openai", "gpt-6-sol", "responses").window == 1000
    assert own.profile("azure", "gpt-6-sol", "responses").window == 922_000


def test_a_deployment_inherits_from_the_model_it_is_like():
    own = catalog({"kind": "azure", "model": "prod-*", "like": "gpt-5.6-sol"})
    inherited = own.profile("azure", "prod-eu", "responses")
    assert inherited == replace(profile("azure", "gpt-5.6-sol", "responses"), learns_model=False)
    assert inherited.rates


@pytest.mark.parametrize(
    ("table", "named"),
    [
        ({"windw": 1}, "windw"),
        ({"window": "big"}, "window"),
        ({"window": 0}, "window"),
        ({"read": float("nan")}, "read"),
        ({"cache": "always"}, "cache"),
        ({"kind": "opneai"}, "opneai"),
        ({"dialect": ["chat", "sms"]}, "sms"),
        ({"model": 4}, "model"),
        ({"since": 5.6}, "since"),
        ({"lifetime": {"name": "", "seconds": -1}}, "seconds"),
        ({"rates": [{"input": 1}]}, "cache_read"),
        ({"service_tiers": {"flex": -1}}, "flex"),
    ],
)
def test_a_mistake_in_an_override_is_named(table, named):
    with pytest.raises(ValueError, match=f"entry 2: .*{named}"):
        catalog({}, table)


def test_the_price_list_is_loaded_only_when_needed():
    script = (
        "import sys; from providers.profiles.catalog import Catalog;"
        "from providers.profiles.price_list import warm_up;"
        "Catalog((), float).profile('vllm', 'm', 'chat'); print('genai_prices' in sys.modules);"
        "warm_up(); print('genai_prices.data' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script]).split() == [b"False", b"True"]


def test_cost_agrees_with_the_price_library():
    import genai_prices

    listed = genai_prices.Usage(
        input_tokens=150_000, cache_read_tokens=140_000, cache_write_tokens=8000, output_tokens=500
    )
    usage = Usage(plain=2000, cache_read=140_000, cache_write=8000, output=500)
    for model in ("claude-sonnet-5-5", "claude-haiku-5-5"):
        quote = genai_prices.calc_price(listed, model, provider_id="anthropic")
        ours = cost(Catalog((), time.time).profile("anthropic", model, "messages"), usage)
        assert ours == pytest.approx(float(quote.total_price))


def test_tiers_and_the_twelve_hour_rate():
    sol = profile("openai", "gpt-6.2-sol", "responses")
    assert rates_for(sol, 0) == rates_for(sol, 272_000) == Rates(2, 0.1, 2.5, 5, 10)
    assert rates_for(sol, 272_001) == Rates(4, 0.2, 5, 10, 15, above=272_000)
    assert cost(sol, Usage(cache_write=3000, cache_write_long=1000)) == pytest.approx(0.01)


def test_an_unlisted_read_has_a_discount_only_where_one_is_known():
    assert rates_for(profile("openai", "gpt-5-pro", "responses"), 1).cache_read == 15
    mistral = rates_for(profile("mistral", "mistral-large-latest", "chat"), 1)
    assert mistral.cache_read == pytest.approx(mistral.input / 10)


def test_a_price_applies_from_its_start_date():
    before, after = (catalog(day=day).profile("openai", "o3", "chat") for day in ("2025-06-09", "2025-06-10"))
    assert (before.rates[0].input, after.rates[0].input) == (10, 2)


def test_an_unpriced_model_has_relative_rates_and_no_cost():
    unpriced = profile("anthropic", "claude-opus-5-6", "messages")
    assert rates_for(unpriced, 1000) == Rates(1, 0.05, 1.25, 2, 5)
    assert rates_for(Profile(), 1000) == Rates(1, 0.1, 1, 1, 5)
    assert cost(unpriced, Usage(plain=1000)) is None
