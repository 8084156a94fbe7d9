"""Recovery, accounting, triggers and background work, decided from values alone."""

import pytest
from msgspec.structs import replace

from planners import recovery
from planners.caching.coalescing import cold_prefix
from planners.caching.keep_warm import plan_refresh
from planners.caching.traffic import count_answer, fixed_is_warm
from planners.compaction import triggers
from planners.context import Retry
from planners.diagnosis.diagnose import diagnose
from planners.draft import Draft
from planners.learned_limits import TEXT_EDITS
from providers.replies.reply import Failure, Reply
from providers.replies.usage import Usage
from tests.planners.contexts import CATALOG, NOW, context_for, following, plan_for
from tests.support import filler

RULES = filler("rules", 6000)
OVERFLOW = Failure("overflow", 400, "too long", limit=3000, counted=9000)


def test_the_input_is_frozen():
    with pytest.raises(AttributeError):
        context_for("Hi").model = "another"


def test_an_overflow_teaches_the_window_and_the_providers_count():
    context, draft = recovery.find_remedy(plan_for(context_for("Hi", system=RULES)), OVERFLOW, 1)
    assert (context.learned.window, draft.tokens) == (3000, 9000)
    assert triggers.find_reason(context, draft, triggers.find_limits(context)) == "overflow"


def test_a_remedy_is_tried_a_bounded_number_of_times():
    context = context_for("Hi", system=RULES, retry=Retry(("overflow",) * 3))
    assert recovery.find_remedy(plan_for(context), OVERFLOW, 1) is None


@pytest.mark.parametrize(
    ("message", "refused"),
    [
        ("cache_control: Extra inputs are not permitted", {"breakpoints"}),
        ("Unknown field in request", {"breakpoints"}),
        ("Unknown field max_tokens", None),
        ("Your credit is low", None),
    ],
)
def test_only_our_own_additions_are_blamed(message, refused):
    plan = plan_for(context_for("Hi"), "breakpoints")
    remedy = recovery.find_remedy(plan, Failure("invalid", 400, message), 1)
    assert (remedy and remedy.context.learned.refused) == refused


@pytest.mark.parametrize(
    ("names", "withdrawn"),
    [(["records"], True), (["records", "compaction"], False), (["breakpoints"], False)],
)
def test_only_optional_edits_of_text_are_withdrawn(names, withdrawn):
    remedy = recovery.withdraw_edits(plan_for(context_for("Hi"), *names), Failure("invalid", 400, "Nope"))
    assert (remedy and remedy.context.learned.refused) == ({TEXT_EDITS} if withdrawn else None)


def test_a_miss_costs_the_difference_between_writing_and_reading():
    first = plan_for(context_for("Hi", system=RULES))
    late = context_for(
        "Hi", "Hello", "More", system=RULES, match=following(first, tokens=6000), now=NOW + 900
    )
    plan = plan_for(late)
    charge = CATALOG.charge("anthropic", late.model, "messages", Reply(), Usage(cache_write=6010))
    assert plan.sent.reset == "ttl_expired"
    assert diagnose(plan, charge, plan.sent.reset, b"").miss_cost == pytest.approx(6000 * (3.75 - 0.30) / 1e6)


@pytest.mark.parametrize(
    ("settings", "fields", "reason"),
    [
        ({}, {}, ""),
        ({"max_bytes": 1000}, {}, "bytes"),
        ({"window": 6000}, {}, "percent"),
        ({"max_tokens": 1000}, {}, "tokens"),
        ({}, {"compaction_requested": True}, "manual"),
        ({"mode": "economy", "resume_tokens": 1000}, {}, "resume"),
    ],
)
def test_the_reason_for_a_cut(settings, fields, reason):
    context = context_for("Hi", "Hello", "More", system=RULES, settings=settings, **fields)
    assert triggers.find_reason(context, Draft(context.prompt), triggers.find_limits(context)) == reason


@pytest.mark.parametrize(("with_summary", "reason"), [(False, ""), (True, "tokens")])
def test_a_summary_is_started_ahead_of_the_limit(with_summary, reason):
    context = context_for("Hi", settings={"max_tokens": 1000})
    assert triggers.find_coming_reason(context, Draft(context.prompt), 900, 1, with_summary) == reason


def test_an_answer_makes_its_prefix_warm_for_the_caches_lifetime():
    plan = plan_for(context_for("Hi", system=RULES))
    traffic = count_answer(None, plan.context, plan.context.prompt, plan.turn)
    contexts = [context_for("Other", system=RULES, traffic=traffic, now=NOW + gap) for gap in (299, 301)]
    assert [fixed_is_warm(context, context.prompt, "sent") for context in contexts] == [True, False]


def test_requests_wait_for_each_other_only_on_a_large_prefix_that_will_be_written():
    def prefix(question, system, cache="automatic"):
        context = context_for(question, system=system)
        return cold_prefix(plan_for(replace(context, profile=replace(context.profile, cache=cache))), 4096)

    assert prefix("One", RULES) == prefix("Two", RULES) != b""
    assert prefix("One", "Be brief.") == prefix("One", RULES, cache="markers") == b""


@pytest.mark.parametrize(("headers", "kept"), [({}, True), ({"x-prefixd-scope": "child"}, False)])
def test_only_a_conversation_that_may_resume_is_kept_warm(headers, kept):
    plan = plan_for(context_for("Hi", system=RULES, headers=headers, settings={"keep_warm_calls": 2}))
    assert bool(plan_refresh(plan, plan.turn)) == kept
