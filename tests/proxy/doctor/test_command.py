"""What `prefixd doctor` calls, what it spends, and what it keeps to itself."""

import re

import pytest

from proxy.doctor.targets import find_targets
from proxy.planning import vocabulary
from proxy.settings import Settings
from proxy.upstream.routing import Routes
from tests.proxy.doctor.conftest import KEY
from tests.support import Raw, Reply
from tests.support.clouds import AWS_SECRETS, PARENT, REGION
from tests.support.running import free_port

OPUS = "claude-opus-4-8"  # $5 in, $6.25 written, $0.50 read and $25 out
TOKENS = ("--budget-tokens", 200_000)


def bill(provider):
    usages = [request.usage for request in provider.received if request.usage]
    return sum(u.plain * 5 + u.written * 6.25 + u.read * 0.5 + u.output * 25 for u in usages) / 1e6


def asked(provider):
    return {request.body["model"] for request in provider.received}


@pytest.mark.parametrize("budget", [0.001, 0.01, 0.02, 0.04, 0.08])
def test_the_bill_stays_within_the_budget(doctor, provider, gateway, budget):
    def add_hidden_text(body):
        body["system"] += " hid" * 300

    provider.handler = lambda request: Reply("a" * (request.body["max_tokens"] * 4 - 4))
    run = doctor(OPUS, "--anthropic-url", gateway(add_hidden_text), "--budget", budget)

    assert bill(provider) <= budget
    assert bool(provider.received) == (budget > 0.001)
    assert run.status == 0 and f"at most ${budget}" in run.report
    assert ("would pass --budget" in run.report) == (budget < 0.08)
    stated = re.search(r"tokens, \$([\d.]+)\.", run.report)
    assert float(stated[1] if stated else 0) == pytest.approx(bill(provider), abs=1e-4)


def test_a_stated_cost_above_the_price_list_counts(doctor, provider):
    provider.stated_cost = 0.012
    run = doctor(OPUS)
    assert 0 < len(provider.received) * 0.012 <= 0.05 and "would pass --budget" in run.report


def test_a_model_with_no_price_is_called_only_within_a_limit_in_tokens(doctor, provider):
    assert "--budget-tokens" in doctor("local", "--upstream", provider.url)["reply"]
    assert not provider.received

    run = doctor("local", "--upstream", provider.url, "--budget-tokens", 3000)
    assert 0 < sum(each.usage.input + each.usage.output for each in provider.received) <= 3000
    assert run["cache"].startswith("not checked")


def test_a_paid_model_that_keeps_to_no_output_limit_is_called_no_more(doctor, provider):
    provider.handler = lambda request: Reply("1, 2, 3" * 40)
    run = doctor("gpt-5.4")
    assert len(provider.received) == 2 and "no bound" in run["cache"]


def test_a_lost_call_counts_as_billed_and_is_sent_again(doctor, provider):
    def hang_up(request):
        raise ConnectionResetError

    provider.then(hang_up)
    run = doctor(OPUS, "--budget", 1)
    assert run["reply"].startswith("ok")
    assert float(re.search(r"tokens, \$([\d.]+)\.", run.report)[1]) > bill(provider) + 0.005


@pytest.mark.parametrize("status", [200, 400, 401, 403, 500])
def test_no_key_is_printed(doctor, provider, status):
    token = "IQoJb3JpZ2luX2VjEJr2aCXVzLWVhc3QtMSJH"
    error = Raw(status, {"error": {"message": f"Bad '{KEY}', or {KEY[:10]}***{KEY[-4:]}, with {token}."}})
    provider.handler = provider.routes["/v1/models"] = lambda request: error
    run = doctor("gpt-5.4", "--openai-url", f"{provider.url}/v1?key=in-the-query")

    assert KEY in provider.last.headers["authorization"]
    assert run.status == 1 and run["reply"].startswith("failed")
    assert not re.search(f"{KEY[:6]}|{KEY[-4:]}|{token[:8]}|in-the-query", run.report + run.toml)


@pytest.mark.parametrize("name", ["registry.ollama.ai/library/smollm2:latest", "prompt_cache_options.ttl."])
def test_a_long_name_in_an_error_is_not_taken_for_a_key(doctor, provider, name):
    provider.handler = lambda request: Raw(404, {"error": {"message": f"No {name}"}})
    assert doctor("gpt-5.4")["reply"] == f"failed: 404, No {name}"


def test_an_address_that_does_not_answer(doctor):
    run = doctor("local", "--upstream", f"http://127.0.0.1:{free_port()}")
    assert run.status == 1 and run["address"].startswith("failed: no connection") and not run["reply"]


def test_a_web_page_is_no_model(doctor, provider):
    provider.handler = provider.routes["/v1/models"] = lambda request: Raw(200, b"<html>Sign in</html>")
    run = doctor("gpt-5.4")
    assert run["address"].startswith("cannot tell") and "not a reply" in run["reply"]


def test_a_server_of_your_own_needs_no_arguments_and_gets_no_vendors_key(doctor, provider):
    provider.models = [{"id": "smol", "owned_by": "llamacpp", "meta": {"n_ctx": 8192}}]
    assert 'set `upstream_kind = "llama.cpp"`' in doctor("--upstream", provider.url)["kind"]

    run = doctor("--upstream", provider.url, "--upstream-kind", "llama.cpp")
    assert asked(provider) == {"smol"} and not run["kind"]
    assert run["window"] == "ok: the model list gives 8,192 tokens"
    assert not any(KEY in str(request.headers) for request in provider.received + provider.other)


def test_the_models_that_the_settings_name_are_checked_each_with_its_key(doctor, provider, monkeypatch):
    provider.models = [{"id": name} for name in ("a", "b", "c", "qwen-7")]
    monkeypatch.setenv("MINE", "key-of-spare")
    doctor.config.write_text(f"""
        background_model = "small"
        background_key = "key-of-background"
        [[upstreams]]
        name = "main"
        url = "{provider.url}"
        key = "key-of-main"
        models = ["big", "qwen*"]
        fallbacks = [{{ upstream = "spare", model = "other" }}]
        [[upstreams]]
        name = "spare"
        url = "{provider.url}"
    """)
    run = doctor(*TOKENS, "--key-env", "spare=MINE")

    keys = {(each.body["model"], each.headers["authorization"][14:]) for each in provider.received}
    assert keys == {("big", "main"), ("qwen-7", "main"), ("other", "spare"), ("small", "background")}
    assert "prefixd doctor openai=a" in run["models"]


def test_a_vendor_with_no_key_is_not_in_use():
    settings = Settings()
    targets = find_targets(settings, Routes(settings, float), [], {})
    assert [target.is_in_use for target in targets] == [False, False]


def test_the_first_dialect_that_answers_is_taken(doctor, provider):
    provider.handler = lambda request: None if request.dialect == "responses" else Raw(404, b"Not found")
    assert "on responses" in doctor("gpt-5.4").report
    assert doctor("gpt-5.4", "--dialect", "chat")["reply"] == "failed: 404, Not found"


@pytest.mark.parametrize(
    "flags", [["nowhere=gpt-5.4"], ["openai="], ["--key-env", f"openai={KEY}"], ["--window-probe", 5]]
)
def test_bad_arguments_are_named_and_nothing_is_sent(doctor, provider, flags):
    run = doctor(*flags)
    assert run.status == 2 and KEY not in run.report and not (provider.received or provider.other)


@pytest.mark.parametrize(
    ("name", "path", "model", "dialect"),
    [
        ("azure", "/openai/v1", "gpt-5.6-sol", "chat"),
        ("azure", "/anthropic", "claude-sonnet-4-6", "messages"),
        ("bedrock", "", "us.anthropic.claude-sonnet-4-6", "messages"),
        ("bedrock", "", "us.anthropic.claude-sonnet-4-6", "converse"),
        ("vertex", PARENT, "gemini-2.5-flash", "gemini"),
        ("mantle", "", "openai.gpt-5.6-sol", "responses"),
        ("vertex", PARENT, "claude-sonnet-5-5", "messages"),
        ("gemini", "/v1beta/openai", "gemini-2.5-flash", "chat"),
    ],
)
def test_the_clouds(doctor, cloud, monkeypatch, name, path, model, dialect):
    signs = name == "bedrock"
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "AKIDPROXY")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", AWS_SECRETS["AKIDPROXY"])
    monkeypatch.setenv("AWS_REGION", REGION)
    flags = (f"--{name}-url", cloud.url + path, *(() if signs else (f"--{name}-key", "dummy")))
    run = doctor(f"{name}={model}", *flags, "--dialect", dialect, "--budget", 0.1, *TOKENS)

    assert run["reply"].startswith("ok") and "were read" in run["cache"], run.report
    assert all(request.headers.get("authorization", "").startswith("AWS4") == signs for request in cloud.seen)
    assert (
        re.fullmatch(r"not checked: .* only (\S+) is called", run["other routes"])[1] == cloud.seen[-1].path
    )


def test_a_cloud_that_is_not_checked_says_why(doctor, provider, cloud):
    provider.models, flags = [], ("--vertex-url", cloud.url, "--vertex-key", "dummy")
    run = doctor(*flags)
    assert "prefixd doctor vertex=MODEL" in run.report and run["models"].startswith("not checked")

    run = doctor("vertex=claude-sonnet-5-5", *flags)
    assert run.status == 1 and "/v1/projects/P/locations/L" in run["reply"] and not cloud.seen


def test_a_deployment_on_azure_needs_no_table(doctor, provider, gateway):
    provider.aliases["support"] = "gpt-5.6-sol"
    url = gateway(alter_reply=lambda reply, request: reply.body.update(model="gpt-5.6-sol"))
    run = doctor("support", "--upstream", url, "--upstream-kind", "azure", *TOKENS)

    assert (run.status, run.toml) == (0, ""), run.report
    assert "gpt-5.6-sol" in run["model"] and run["cache breakpoints"] == "ok: accepted"


def test_the_store_is_tried_and_left_clean(doctor, provider, redis_server):
    provider.models = []
    run = doctor("--store", redis_server.url)
    assert run["store"].startswith("ok") and run["vocabulary"] == "ok: o200k_base is loaded"
    assert redis_server.command("DBSIZE") == 0

    redis_server.command("CONFIG", "SET", "appendonly", "no")
    assert re.match("warning.*appendonly yes", doctor("--store", redis_server.url)["store"])

    run = doctor("--store", redis_server.url.replace("//", "//nobody:hunter2@"))
    assert run.status == 1 and run["store"].startswith("failed") and "hunter2" not in run.report


def test_a_missing_vocabulary_is_a_warning(doctor, provider, monkeypatch):
    provider.models = []
    monkeypatch.setattr(vocabulary, "_encoder", lambda: open("/nonexistent"))  # noqa: SIM115
    run = doctor()
    assert run.status == 0 and "TIKTOKEN_CACHE_DIR" in run["vocabulary"] and run["store"].startswith("ok")
