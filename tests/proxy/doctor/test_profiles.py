"""What `prefixd doctor` finds of a model, and that its TOML mends it."""

import tomllib

import pytest

from tests.support import Conversation, Raw, Reply, filler

pytestmark = pytest.mark.slow  # each run makes about twenty calls, and most tests make two runs

TOKENS = ("--budget-tokens", 200_000)
CLAUDE, GPT = "claude-sonnet-5-5", "gpt-5.6-sol"


def generic(url, model="local"):
    return model, "--upstream", url, *TOKENS


def as_openai(url, model=GPT):
    return model, "--openai-url", url, "--budget", 1


def without_usage(reply, request):
    del reply.body["usage"]


def without_reads(reply, request):
    del reply.body["usage"]["prompt_tokens_details"]


@pytest.mark.parametrize(
    ("model", "dialect"),
    [(GPT, "chat"), (GPT, "responses"), ("gpt-5.4", "responses"), (CLAUDE, "messages")],
)
def test_a_vendor_that_keeps_to_its_profile_is_checked_whole_for_five_cents(doctor, model, dialect):
    run = doctor(model, "--dialect", dialect)

    assert (run.status, run.toml) == (0, ""), run.report
    assert {check for status, check, _ in run.lines if status != "ok"} == {"output limit", "window", "price"}
    assert "were read" in run["cache"] and "reaches the model" in run["late system"]
    assert "still read" in run["late system's place"]


def test_an_unknown_server_gets_what_it_is_seen_to_do(doctor, provider, dialect):
    run = doctor.mend(*generic(provider.url), "--dialect", dialect)

    streams = {"stream_usage": True} if dialect == "chat" else {}
    assert run.mends == {"reports_cache": True, "late_system": True, **streams}
    assert run["cache key"].startswith("ok") and "does not send it" in run["cache key"]


@pytest.mark.parametrize(
    ("model", "dialect", "words", "mends"),
    [
        ("gpt-5.4", "chat", "prompt_cache_key", {"cache_key": "none"}),
        ("gpt-5.4", "chat", "stream_options", {"stream_usage": False}),
        ("gpt-5.4", "chat", "allowed_tools", {"restrict_tools": False}),
        ("gpt-5.4", "chat", "max_completion_tokens", {"output_limit_field": "max_tokens"}),
        (GPT, "responses", "12h", {"long_lifetime": False}),
        (GPT, "responses", "prewarm", {"prewarm": False}),
        (GPT, "responses", "additional_tools", {"add_tools": False}),
        (GPT, "chat", "prompt_cache_options", {"cache": "automatic"}),
        (CLAUDE, "messages", "'1h'", {"long_lifetime": False}),
        (CLAUDE, "messages", "tool_addition", {"add_tools": False, "remove_tools": False}),
    ],
)
def test_a_refused_field_is_turned_off(doctor, gateway, model, dialect, words, mends):
    url = gateway(lambda body: words in str(body) and Raw(400, {"error": {"message": "Not here."}}))
    run = doctor.mend(*as_openai(url, model), "--anthropic-url", url, "--dialect", dialect)

    assert run.mends == mends
    assert "400, Not here." in run.report


def test_a_field_that_meets_an_outage_is_left_as_it_is(doctor, gateway):
    url = gateway(lambda body: "prompt_cache_key" in body and Raw(503, {"error": {"message": "Later."}}))
    run = doctor(*as_openai(url, "gpt-5.4"))

    assert run["cache key"] == "cannot tell: 503, Later."
    assert not run.toml and run["cache"].startswith("ok")


def test_an_added_tool_that_is_dropped_is_turned_off(doctor, gateway):
    def drop(body):
        body["input"] = [item for item in body["input"] if item.get("type") != "additional_tools"]

    assert doctor.mend(*as_openai(gateway(drop)), "--dialect", "responses").mends == {"add_tools": False}


def test_an_ignored_output_limit_is_sent_under_its_other_name(doctor, provider):
    provider.handler = lambda request: Reply("OK" if "max_tokens" in request.body else "1, 2, 3" * 40)
    assert doctor.mend(*as_openai(provider.url)).mends == {"output_limit_field": "max_tokens"}


@pytest.mark.parametrize("fate", ["refused", "dropped", "dropped at the end", "moves it up"])
def test_a_late_system_message_that_does_harm_is_turned_off(doctor, provider, gateway, fate):
    def alter(body):
        first, *rest = body["messages"]
        late = [message for message in rest if message["role"] == "system"]
        if fate == "dropped at the end":
            late = [message for message in late if message is rest[-1]]
        if fate == "moves it up":
            first["content"] += "".join(message["content"] for message in late)
        if fate != "refused":
            body["messages"] = [first, *(message for message in rest if message not in late)]

    provider.late_system = fate != "refused"
    run = doctor.mend(*as_openai(gateway(alter), "gpt-5.4"))

    assert run.mends == {"late_system": False}
    assert fate.removesuffix(" at the end") in run["late system"] + run["late system's place"]


@pytest.mark.parametrize("usage", [None, {"prompt_tokens": 10, "completion_tokens": 1}])
def test_without_a_true_count_a_model_that_ignores_the_message_proves_nothing(doctor, gateway, usage):
    url = gateway(alter_reply=lambda reply, request: reply.body.update(usage=usage))
    run = doctor(*generic(url))

    for check in ("late system", "cache", "window"):
        assert run[check].startswith("cannot tell")
    assert run.mends == {"stream_usage": True}


def test_a_model_that_repeats_the_code_has_read_it_but_its_place_stays_unknown(doctor, provider, gateway):
    provider.handler = lambda request: Reply(request.text.partition("The code is")[2][:6] or "OK")
    run = doctor(*generic(gateway(alter_reply=without_usage)))

    assert run["late system"] == "ok: it reaches the model: the model repeats its code"
    assert run["late system's place"].startswith("cannot tell")
    assert "late_system" not in run.mends


def test_a_template_that_demands_alternating_roles(doctor, gateway):
    def refuse(body):
        roles = " ".join(message["role"] for message in body["messages"])
        return "user user" in roles and Raw(500, {"error": {"message": "Conversation roles must alternate"}})

    assert doctor.mend(*as_openai(gateway(refuse))).mends == {"strict_turns": True}


def test_an_alias_that_needs_markers_and_a_long_prefix_then_hits_through_the_proxy(
    doctor, provider, gateway, start_proxy
):
    provider.aliases["house"] = "claude-opus-4-7"
    url = gateway(alter_reply=lambda reply, request: reply.body.update(model="house"))
    run = doctor.mend(*generic(url, "house"), "--dialect", "messages")
    assert run.mends == {"cache": "markers", "min_tokens": 2048, "reports_cache": True}

    proxy = start_proxy(upstream=url, profiles=tomllib.loads(run.toml)["profiles"])
    talk = Conversation("messages", proxy, model="house", system=filler("rules", 3000))
    talk.say("One")
    talk.say("Two")
    assert provider.last.usage.read > 2048


def test_a_deployment_is_made_like_the_model_that_answers(doctor, provider, gateway):
    provider.aliases["support"] = GPT
    url = gateway(alter_reply=lambda reply, request: reply.body.update(model=GPT))
    run = doctor.mend(*as_openai(url, "support"), *TOKENS)

    assert run.mends == {"like": GPT}, run.report
    assert run["cache breakpoints"] == "ok: accepted"


def test_a_cache_that_is_not_reported_cannot_be_told_from_none(doctor, gateway):
    url = gateway(alter_reply=without_reads)
    unknown = doctor(*generic(url))
    assert unknown["cache"].startswith("cannot tell") and "does not report" in unknown["cache"]
    assert "late_system" not in unknown.mends

    assert doctor.mend(*as_openai(url, "gpt-5.4")).mends == {"reports_cache": False}


def test_writes_that_are_never_read_are_a_failure(doctor, provider, gateway):
    run = doctor(CLAUDE, "--anthropic-url", gateway(lambda body: provider.cache.clear()), "--budget", 1)
    assert run.status == 1 and run["cache"].startswith("failed") and "billed as a write" in run["cache"]


def test_a_cache_that_is_written_late_is_found(doctor, provider, gateway):
    long_calls = []

    def forget_once(body):
        long_calls.extend([body] * (len(str(body)) > 4000))
        if len(long_calls) == 2:
            provider.cache.clear()

    assert doctor(*as_openai(gateway(forget_once), "gpt-5.4"))["cache"].startswith("ok")


def test_a_listed_window_corrects_the_price_list_but_not_a_smaller_one_of_your_own(doctor, provider):
    provider.models = [{"id": CLAUDE, "max_input_tokens": 200_000}]
    assert doctor.mend(CLAUDE).mends == {"window": 200_000}

    provider.models = [{"id": CLAUDE, "max_input_tokens": 500_000}]
    assert doctor(CLAUDE)["window"] == "ok: the model list gives 500,000 tokens; yours is 200,000"
    assert doctor(CLAUDE, "--window", 600_000)["window"].startswith("warning")


def test_an_overflow_gives_the_window_only_if_it_names_it(doctor, provider):
    provider.window = 6000
    assert doctor.mend(*generic(provider.url)).mends["window"] == 6000

    run = doctor(*generic(provider.url), "--dialect", "responses")
    assert "gives no figure" in run["window"] and "window" not in run.mends


def test_a_server_that_drops_old_messages_shows_its_window(doctor, gateway):
    def truncate(body):
        del body["messages"][1:-60]

    run = doctor.mend(*generic(gateway(truncate)))
    assert run.mends["truncates"] and 3000 <= run.mends["window"] <= 3400


@pytest.mark.parametrize("place", ["usage", "header"])
def test_stated_costs_give_the_rates(doctor, provider, gateway, place):
    provider.say("6, 7, 8" * 10)

    def state_cost(reply, request):
        usage = request.usage
        cost = (usage.plain * 0.8 + usage.read * 0.2 + usage.output * 3.2) / 1e6
        if place == "usage":
            reply.body["usage"]["cost"] = cost
        else:
            reply.headers = {"x-litellm-response-cost": cost}

    run = doctor.mend(*generic(gateway(alter_reply=state_cost)))
    (rates,) = run.mends["rates"]
    assert (rates["input"], rates["cache_read"], rates["output"]) == (0.8, 0.2, 3.2)


@pytest.mark.parametrize("first_reply", ["OK", "6, 7, 8" * 10])
def test_a_fee_for_each_call_is_no_rate(doctor, provider, first_reply):
    provider.say(first_reply)
    provider.handler = lambda request: Reply("OK")
    provider.stated_cost = 0.00001
    run = doctor(*generic(provider.url))
    assert run["price"].startswith("cannot tell") and "rates" not in run.mends


def test_a_table_covers_only_its_model_whatever_the_name(doctor, provider):
    name = 'org/o"dd\\[1]*\x1b\U0001f600'
    run = doctor.mend(*generic(provider.url, name))

    assert "\x1b" not in run.report + run.toml
    assert doctor(*generic(provider.url, name.replace("*", "x"))).toml


def test_two_upstreams_under_one_table_get_what_suits_both(doctor, provider, gateway):
    strict = gateway(lambda body: "stream_options" in body and Raw(400, {"error": {"message": "No."}}))
    doctor.config.write_text(
        f'[[upstreams]]\nname = "a"\nurl = "{provider.url}"\nmodels = ["local"]\nfallbacks = ["b"]\n'
        f'[[upstreams]]\nname = "b"\nurl = "{strict}"\n'
    )
    run = doctor("local", *TOKENS)

    assert run.mends["stream_usage"] is False and run.mends["late_system"] is True
    assert "# a and b differ in `stream_usage`" in run.toml
