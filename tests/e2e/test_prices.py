"""What a call is reported to cost, and what is said and done when its model is in no price list."""

import pytest

from tests.support import Conversation, Raw, filler
from tests.support.plans import edits, report

UNLISTED = "claude-opus-9"


def reports_of_two_turns(proxy, dialect, **options):
    talk = Conversation(dialect, proxy, system=filler("rules", 3000), **options)
    return [report(proxy, talk.say(text)) for text in ("Hi", "More")]


@pytest.mark.parametrize("stream", [False, True])
def test_a_tier_scales_the_cost_and_the_cost_of_going_direct_alike(dialect, stream, start_proxy):
    proxy, model = start_proxy(), "claude-opus-5-5" if dialect == "messages" else "gpt-5.6-sol"
    fast = {"speed": "fast"} if dialect == "messages" else {"service_tier": "fast"}
    standard = reports_of_two_turns(proxy, dialect, model=model, stream=stream)[1]
    dearer = reports_of_two_turns(proxy, dialect, model=model, stream=stream, key="b", **fast)[1]
    for figure in ("cost", "direct_cost"):
        assert dearer[figure] == pytest.approx(2 * standard[figure])


def test_a_stated_cost_prices_an_unlisted_model_and_its_saving(start_proxy, provider):
    provider.stated_cost = 0.02
    told = reports_of_two_turns(
        start_proxy(upstream_kind="openrouter"), "chat", model=f"anthropic/{UNLISTED}"
    )[1]
    assert told["cost"] == 0.02 and told["direct_cost"] > 0.1


def test_a_gateways_cost_header_is_taken(start_proxy, provider):
    provider.say("Hello", headers={"x-litellm-response-cost": "0.02"})
    talk = Conversation("chat", start_proxy(upstream_kind="generic"))
    assert report(talk.proxy, talk.say("Hi"))["cost"] == 0.02


def test_an_unpriced_model_is_named_in_the_log_once(start_proxy, caplog):
    proxy = start_proxy()
    reports_of_two_turns(proxy, "chat")
    told = reports_of_two_turns(proxy, "messages", model=UNLISTED)[1]
    (notice,) = (record for record in caplog.records if "No price is known" in record.getMessage())
    assert (notice.levelname, notice.fields["model"]) == ("WARNING", UNLISTED)
    assert "`rates`" in told["explanation"]["cost"]


@pytest.mark.parametrize("is_on_first_page", [True, False])
def test_an_unlisted_model_gets_its_window_from_the_provider(is_on_first_page, start_proxy, provider):
    entry = {"id": UNLISTED, "max_input_tokens": 6000}
    page = {"data": [entry if is_on_first_page else {"id": "newer"}], "has_more": True}
    provider.routes = {
        "/v1/models": lambda _: Raw(200, page),
        f"/v1/models/{UNLISTED}": lambda _: Raw(200, entry),
    }
    provider.window, talk = 6000, Conversation("messages", start_proxy(), model=UNLISTED)
    talk.say("Hi")
    assert provider.other == []
    responses = [talk.say(filler(f"turn{turn}", 800)) for turn in range(9)]
    assert any("compaction" in edits(response) for response in responses) and not provider.refusals
    assert len(provider.other) == 2 - is_on_first_page


def test_a_list_without_windows_is_not_fetched_for_each_request(start_proxy, provider):
    reports_of_two_turns(start_proxy(), "chat", model="gpt-99")
    assert [request.path for request in provider.other] == ["/v1/models"]
