"""What prefixd says could still be saved, and that it is saved when the remedy is applied."""

import pytest

from tests.e2e.planning.applications import EVERY_CACHE, MARKERS, RULES, Application, paragraphs
from tests.support import Reply
from tests.support.plans import report

NAMES = ["Ada", "Grace", "Edsger", "Barbara", "Alan", "Radia", "Donald", "Frances", "Ken", "Leslie"]
AUTOMATIC = EVERY_CACHE["automatic"]
SESSION = {"x-prefixd-session": "s"}


@pytest.fixture(autouse=True)
def own_replies(provider):
    provider.handler = lambda _: Reply(paragraphs(f"reply{len(provider.received)}", 1))


def profiles(app):
    return [app.talk(f"Be kind.\n\nCustomer: {name}\n\n{RULES}").say(f"I am {name}.") for name in NAMES]


def batch(app):
    return [app.talk().say(f"Ticket from {name}:\nIt broke.\n\n{RULES}") for name in NAMES]


def retrieval(app):
    talk, responses = app.talk(), []
    for name in NAMES:
        talk.system = f"Context:\n{paragraphs(name, 5)}\n\n{RULES}"
        responses.append(talk.say(paragraphs(f"from{name}", 2)))
    return responses


def replaced_opening(app):
    talk, responses = app.talk(), []
    for name in NAMES:
        talk.history[:2] = [{"role": "user", "content": text} for text in (paragraphs(name, 5), RULES)]
        responses.append(talk.say(f"About {name}?"))
    return responses


def window(app, **options):
    talk, responses = app.talk("Be brief.", **options), []
    for turn in range(26):
        del talk.history[:-12]
        responses.append(talk.say(paragraphs(f"turn{turn}", 3)))
    return responses


def chat(app):
    talks = [app.talk(RULES) for _ in range(2)]
    return [talk.say(paragraphs(f"turn{n}x{turn}", 3)) for n, talk in enumerate(talks) for turn in range(3)]


def clock_above(app):
    talk, responses = app.talk(), []
    for turn in range(8):
        talk.system = f"Now: 10:0{turn}\n{RULES}"
        responses.append(talk.say(f"Question {turn}"))
    return responses


def documents(app):
    asked = (f"{paragraphs(name, 24)}\n\nPart {part}?" for name in NAMES[:6] for part in range(3))
    return [app.talk("Answer from the document.").say(text) for text in asked]


def read(app, responses, path, **query):
    report(app.proxy, responses[-1])
    return app.proxy.http.get(
        f"/prefixd/v1/{path}",
        params={name: app.settings[name] for name in app.settings.keys() & {"tenant"}} | query,
    ).json()


def kinds(app, response):
    return [found["kind"] for found in report(app.proxy, response)["opportunities"]]


@pytest.mark.parametrize("setup", ["anthropic", "automatic", "gpt-5.6-responses"])
@pytest.mark.parametrize(
    ("client", "kind", "remedy"),
    [
        (profiles, "rearrange", {"rearrange": True}),
        (batch, "rearrange", {"rearrange": True}),
        (retrieval, "rearrange", {"rearrange": True}),
        (replaced_opening, "rearrange", {"rearrange": True}),
        (window, "hold_window", {"hold_window": True}),
        (clock_above, "plan", {"mode": "plan"}),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
@pytest.mark.sampled
def test_a_setting_brings_what_was_said(start_proxy, provider, setup, client, kind, remedy):
    check_estimate(start_proxy, provider, EVERY_CACHE[setup], client, kind, remedy)


@pytest.mark.parametrize("client", [chat, documents])
def test_observing_tells_what_markers_would_bring(start_proxy, provider, client):
    check_estimate(start_proxy, provider, MARKERS, client, "plan", {"mode": "plan"})


def check_estimate(start_proxy, provider, setup, client, kind, remedy):
    app = Application(start_proxy, setup, tenant="before", mode="observe" if kind == "plan" else "plan")
    responses = client(app)
    [top, *_], before = (
        read(app, responses, "opportunities")["opportunities"],
        read(app, responses, "savings")["totals"],
    )
    provider.cache.clear()
    app = Application(start_proxy, setup, tenant="after", **remedy)
    responses = client(app)
    brought = before["cost"] - read(app, responses, "savings")["totals"]["cost"]
    assert (top["kind"], brought > 0.15 * before["cost"]) == (kind, True)
    assert top["estimated_savings"] == pytest.approx(brought, abs=0.1 * before["estimated_direct_cost"])
    assert kind not in [row["kind"] for row in read(app, responses, "opportunities")["opportunities"]]


def test_in_observe_mode_the_remedies_add_up(start_proxy, provider):
    app = Application(start_proxy, MARKERS, tenant="before", mode="observe")
    responses = profiles(app) + chat(app)
    said, before = read(app, responses, "opportunities"), read(app, responses, "savings")["totals"]["cost"]
    provider.cache.clear()
    app = Application(start_proxy, MARKERS, tenant="after", rearrange=True)
    after = read(app, profiles(app) + chat(app), "savings")["totals"]["cost"]
    assert [row["kind"] for row in said["opportunities"]] == ["rearrange", "plan"]
    assert said["estimated_savings"] == pytest.approx(before - after, abs=0.1 * before)


@pytest.mark.parametrize("setup", EVERY_CACHE)
@pytest.mark.parametrize("mode", ["observe", "plan"])
def test_a_client_that_caches_well_has_none(start_proxy, setup, mode):
    app = Application(start_proxy, EVERY_CACHE[setup], mode=mode)
    marks = {"cache_control": {"type": "ephemeral"}} if "claude" in app.model else {}
    talk = app.talk(RULES, **marks)
    responses = [talk.say(paragraphs(f"turn{turn}", 3)) for turn in range(4)]
    assert read(app, responses, "opportunities")["opportunities"] == []


def test_an_entry_names_its_line_and_lists_its_requests(start_proxy):
    app = Application(start_proxy, MARKERS, tenant="acme")
    responses = profiles(app)
    other = [app.talk().say(f"For {name}.\n\n{paragraphs('other', 20)}") for name in NAMES[:4]]
    plans = [response.headers["x-prefixd-plan"] for response in reversed(responses)]

    first, second = read(app, other, "opportunities")["opportunities"]

    assert (first["calls"], second["calls"], first["model"]) == (9, 3, app.model)
    assert "line 3 of the system prompt" in first["summary"] and "line 1 of message 0" in second["summary"]
    assert [example["plan"] for example in first["examples"]] == plans[:3]
    listed = read(app, other, "opportunities/rearrange/requests", template=first["template"])["requests"]
    assert [row["plan"] for row in listed] == plans[:9]
    assert len(read(app, other, "opportunities/rearrange/requests")["requests"]) == 12
    assert len(read(app, other, "misses/cold_start/requests")["requests"]) == 14
    told = report(app.proxy, responses[-1])["explanation"]
    assert "--rearrange" in told["advice"] and "line 3" in told["opportunities"][0]


@pytest.mark.parametrize("rearrange", [False, True])
def test_shared_text_that_may_not_move_names_the_line(start_proxy, rearrange):
    app = Application(start_proxy, MARKERS, rearrange=rearrange)
    for name in NAMES[:3]:
        response = app.talk(f"<rules>\nBe kind.\nFor {name}.\n\n{RULES}\n</rules>").say("Hi")
    [found] = report(app.proxy, response)["opportunities"]
    assert (found["kind"], found["lane"], found["line"]) == ("move_line", "stable", 3)


def test_a_window_of_stock_replies_needs_a_session_too(start_proxy, provider):
    provider.handler = lambda _: Reply("Noted.")
    app = Application(start_proxy, MARKERS, hold_window=True)
    assert kinds(app, window(app)[-1]) == ["hold_window_session"]


def test_a_break_is_located_to_the_line_and_the_new_text_is_no_loss(start_proxy, provider):
    app = Application(start_proxy, AUTOMATIC, mode="observe")
    talk = app.talk(f"Be kind.\n\n{paragraphs('old', 20)}\n\n{RULES}", headers=SESSION)
    talk.say("Hi")
    talk.system = f"Be kind.\n\n{(new := paragraphs('new', 20))}\n\n{RULES}"
    told = report(app.proxy, talk.say("More"))
    assert (told["reset"], told["broke_line"]) == ("stable_changed", 3)
    assert told["lost_tokens"] == pytest.approx(provider.last.usage.input - len(new) / 4, rel=0.15)


@pytest.mark.parametrize("setup", ["anthropic", "automatic"])
def test_passages_in_the_newest_message_call_for_no_change(start_proxy, setup):
    app = Application(start_proxy, EVERY_CACHE[setup])
    talk = app.talk(RULES)
    for turn in range(5):
        response = talk.say(f"{paragraphs(f'passage{turn}', 8)}\n\nQuestion {turn}")
        talk.history[-2]["content"] = f"Question {turn}"
    told = report(app.proxy, response)
    assert (told["reset"], told["miss_cost"], told["opportunities"]) == ("message_prefix_changed", 0, [])
    assert told["explanation"]["advice"].startswith("No change")


def test_a_prompt_under_the_minimum_is_not_said_to_have_held(start_proxy):
    app = Application(start_proxy, MARKERS)
    talk = app.talk("Be brief.")
    told = report(app.proxy, [talk.say("Hi"), talk.say("More")][-1])
    assert (
        told["explanation"]["headline"]
        == "The prompt extended the one before, yet no cache read was reported."
    )
    assert [found["kind"] for found in told["opportunities"]] == ["under_minimum"]


@pytest.mark.parametrize(
    ("settings", "model", "expected"),
    [
        ({"upstream_kind": "generic"}, "gpt-5.6", ["unknown_upstream"]),
        ({"upstream_kind": "azure"}, "support-prod", ["unknown_model"]),
        (
            {"upstream_kind": "azure", "profiles": [{"model": "support-*", "like": "gpt-5.4"}]},
            "support-prod",
            [],
        ),
        ({"upstream_kind": "vllm"}, "qwen3", []),
        ({}, "gpt-9", []),
    ],
)
def test_what_prefixd_was_not_told_is_named(start_proxy, settings, model, expected):
    app = Application(start_proxy, ("chat", model, settings))
    assert kinds(app, app.talk(RULES).say("Hi")) == expected


def test_a_server_that_reports_no_hits_is_not_said_to_lose_them(start_proxy, provider):
    app = Application(start_proxy, ("chat", "qwen3", {"upstream_kind": "vllm"}), mode="observe")
    talk = app.talk(RULES)
    for turn in range(3):
        provider.cache.clear()
        assert kinds(app, talk.say(f"Question {turn}")) == []
