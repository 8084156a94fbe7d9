import dataclasses

import pytest
from msgspec.structs import replace

from planners.compaction import triggers
from planners.compaction.cut import Cut
from planners.compaction.economy import Outlook, worth_compacting
from planners.conversation.turn import Pauses
from planners.draft import Draft
from planners.edits.model import Compaction, Edits
from providers.profiles.profile import Lifetime, Profile, Rates
from providers.prompt import Segment, Segments
from tests.planners.contexts import context_for, following, plan_for

USUAL = Rates(input=3, cache_read=0.3, cache_write=3.75, cache_write_long=6, output=15)
DOUBLED = Rates(input=6, cache_read=0.6, cache_write=7.5, cache_write_long=12, output=22, above=200_000)
SHORT, LONG = Lifetime("5m", 300, 1.25), Lifetime("1h", 3600, 2)
PRICED = Profile(rates=(USUAL,), cache="markers", lifetime=SHORT, long_lifetime=LONG)


def outlook(exchanges, kept=3000, remainder=7000, **rest):
    tokens = kept + remainder + sum(exchanges)
    return Outlook(tokens=tokens, kept_tokens=kept, exchanges=tuple(exchanges), remainder=remainder, **rest)


def calls_until_cut(profile=PRICED, growth=500, **rest):
    return next(n for n in range(1, 500) if worth_compacting(outlook([growth] * n, **rest), profile))


@pytest.mark.parametrize("growth", [200, 500, 3000])
@pytest.mark.parametrize("remainder", [7000, 15_000])
def test_steady_growth_is_cut_at_the_cheapest_rhythm(growth, remainder):
    def cost_of_a_call(period):
        carried = sum(growth * call for call in range(period)) * USUAL.cache_read
        return (carried + remainder * (USUAL.cache_write - USUAL.cache_read)) / period

    chosen = calls_until_cut(growth=growth, remainder=remainder)
    assert cost_of_a_call(chosen) < 1.05 * min(map(cost_of_a_call, range(1, 500)))


def test_cheap_reads_and_long_lifetimes_put_a_cut_off():
    cheap_reads = Profile(rates=(Rates(3, 0.06, 3.75, 6, 15),))
    assert calls_until_cut() < calls_until_cut(long_lived=True) < calls_until_cut(cheap_reads)


def test_free_writes_do_not_bring_a_cut_forward():
    assert calls_until_cut(Profile(rates=(Rates(3, 0.3, 3, 3, 15),))) == calls_until_cut()


def test_with_free_reads_a_warm_prompt_is_never_cut():
    assert not worth_compacting(outlook([1000] * 400), Profile(rates=(Rates(3, 0, 3, 3, 15),)))


def test_without_a_discount_a_cut_must_still_remove_enough():
    undiscounted = Profile(rates=(Rates(3, 3, 3, 3, 15),))
    assert calls_until_cut(undiscounted) == 7  # half of the remainder


def test_an_unpriced_model_is_cut_by_its_relative_prices():
    assert calls_until_cut(Profile(lifetime=SHORT)) == calls_until_cut()


def test_a_cut_that_leaves_the_long_context_tier_comes_at_once():
    tiered = Profile(rates=(USUAL, DOUBLED))
    assert calls_until_cut(tiered, kept=189_000) == 9 < calls_until_cut(kept=189_000)


def test_a_tier_that_no_cut_can_leave_changes_nothing():
    assert calls_until_cut(Profile(rates=(USUAL, DOUBLED)), kept=250_000) == calls_until_cut()


def test_a_large_result_gets_a_few_calls_before_it_is_cut():
    def waits(tokens):
        outlooks = (outlook([200] * later + [tokens] + [500] * 30) for later in range(20))
        return [later for later, each in enumerate(outlooks) if not worth_compacting(each, PRICED)]

    assert [waits(tokens) for tokens in (4000, 4500, 40_000)] == [[], [*range(1, 6)], [*range(1, 13)]]


def test_an_agent_that_reads_only_large_results_is_still_cut():
    assert calls_until_cut(growth=9000) < 6


def test_a_shallow_cut_does_not_put_off_a_deep_one():
    assert calls_until_cut(remainder=150_000) < 5


def test_the_first_cut_waits_until_it_is_small_beside_the_bill():
    first = {"remainder": 0, "kept": 1000}
    assert not worth_compacting(outlook([1000] * 22, **first), PRICED)
    assert worth_compacting(outlook([1000] * 22, reply_tokens=12_000, **first), PRICED)
    assert worth_compacting(outlook([1000] * 15, kept=1000), PRICED)


def segment(role, tokens):
    return Segment(raw=b"", key=b"", digest=b"", size=0, tokens=tokens, role=role)


def thrift(calls, *, cut_at=0, cold=False, mark="5m", pauses=False, mode="economy", purpose="general"):
    """The verdict on an agent that adds 1,000 tokens a call, and was cut to 10,000 after `cut_at` calls."""
    messages = Segments([segment("user", 1000), *[segment("assistant", 100), segment("tool", 900)] * calls])
    context = context_for(
        "Hi", settings={"mode": mode}, headers={"x-prefixd-purpose": purpose}, profile=PRICED
    )
    system = Segments([replace(segment("system", 1000), marks=(mark,))])
    prompt = dataclasses.replace(context.prompt, system=system, messages=messages)
    context = replace(context, prompt=prompt)
    match = following(plan_for(context), pauses=Pauses(long=pauses), warm_until=0 if cold else None)
    cut = Compaction("id", Cut(1, 2 * cut_at - 1, "digest", (), "c"), 2 * cut_at + 1, tokens_after=10_000)
    kept = Segments([segment("user", (9000 if cut_at else 1000) + 1000 * (calls - cut_at))])
    draft = Draft(dataclasses.replace(prompt, messages=kept), Edits(compaction=cut if cut_at else None))
    context = replace(context, match=match)
    return triggers.find_reason(context, draft, triggers.find_limits(context))


def test_a_cold_conversation_is_cut_past_the_resume_threshold():
    assert [thrift(calls, cold=True) for calls in (28, 29)] == ["", "resume"]


def test_only_the_calls_since_the_last_cut_count():
    assert [thrift(calls, cut_at=100) for calls in (100, 111, 112)] == ["", "", "economy"]


@pytest.mark.parametrize("long", [{"mark": "1h"}, {"pauses": True}])
def test_the_lifetime_in_use_sets_the_price_of_a_cut(long):
    assert [thrift(calls, cut_at=100, **long) for calls in (112, 116)] == ["", "economy"]


@pytest.mark.parametrize("cold", [False, True])
def test_other_modes_and_a_clients_own_compaction_are_left_alone(cold):
    assert thrift(100, cold=cold)
    assert not thrift(100, cold=cold, mode="plan") and not thrift(100, cold=cold, purpose="compaction")
