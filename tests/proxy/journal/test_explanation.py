import pytest

from planners.draft import Change
from providers.replies.usage import Usage
from proxy.journal.explanation import explain
from proxy.report import Report

REASONS = (
    *("cache_disabled", "cold_start", "provider_changed", "model_changed", "projection_changed"),
    *("cache_enabled", "stable_changed", "tools_changed", "compaction", "message_prefix_changed"),
    *("cache_key_changed", "settings_changed", "ttl_expired", "provider_miss"),
)


def told(**fields):
    return explain(Report(**{"plan": "p", "time": 0, "tenant": "t", "status": 200} | fields))


def test_every_reset_reason_has_advice_of_its_own():
    advice = {told(reset=reason).advice for reason in REASONS}

    assert len(advice - {""}) == len(REASONS)


def test_a_prevented_miss_is_not_called_a_miss():
    explanation = told(
        received_reset="tools_changed", broke_lane="tools", broke_segment=2, edits=["tools_order"]
    )

    assert "prefixd kept the prefix intact" in explanation.headline
    assert "Lane tools (the tool definitions), segment 2" in explanation.where
    assert explanation.actions == ["sent the tools as they were first sent"]
    assert "same tools" in explanation.advice


@pytest.mark.parametrize(
    ("status", "ending", "error", "words"),
    [
        (401, "upstream_error", "", "API key"),
        (404, "upstream_error", "invalid", "model's name"),
        (429, "upstream_error", "rate_limit", "upstream_rpm"),
        (429, "upstream_error", "quota", "credit"),
        (429, "tenant_tpm", "", "raise the limit"),
        (400, "upstream_error", "overflow", "--max-tokens"),
        (400, "upstream_error", "role_order", "observe"),
        (529, "upstream_error", "overloaded", "retry_on"),
        (502, "upstream_connect", "", "address"),
        (200, "stream_reset", "", "send the request again"),
        (499, "client_left_waiting", "", "timeout"),
        (0, "fallback", "rate_limit", "did not see"),
    ],
)
def test_a_failed_call_gets_the_advice_of_its_failure(status, ending, error, words):
    explanation = told(status=status, ending=ending, error=error, reset="cold_start")

    assert words in explanation.advice
    assert ending in explanation.headline
    assert "First request" not in explanation.headline


def test_a_change_is_told_once_and_an_unknown_edit_by_its_name():
    change = Change("compaction", "tokens", 9000, 3000, "cp1")

    assert told(edits=["compaction", "brand_new"], changes=[change]).actions == [
        "compacted the history (the token guard tripped; 9,000 to 3,000 tokens; checkpoint cp1)",
        "brand_new",
    ]


@pytest.mark.parametrize(
    ("cost", "direct", "words"),
    [(1.5, 4.0, "$2.50 saved"), (0.03, 0.02, "prefixd cost $0.0100 more"), (None, None, "No price is known")],
)
def test_cost_is_told_against_going_direct(cost, direct, words):
    assert words in told(usage=Usage(plain=10), cost=cost, direct_cost=direct).cost
