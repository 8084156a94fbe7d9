"""The choice among lifetimes and keep-warm calls follows the gaps that were seen."""

import pytest
from msgspec.structs import replace

from planners.caching.gaps import GapStats
from planners.caching.pauses import choose_lifetime, choose_refreshes
from planners.caching.statistics import TRAFFIC_VERSION, TrafficStats
from tests.planners.contexts import context_for
from tests.support import filler

NEVER = None


def seen(after_text=(), after_call=(), times=10):
    stats = GapStats()
    for calls_tool, gaps in ((False, after_text), (True, after_call)):
        for gap in gaps * times:
            stats = stats.with_reply(calls_tool)
            stats = stats if gap is NEVER else stats.with_return(calls_tool, gap, 100)
    return stats


def context_with(gaps, keep_warm_calls=0, **options):
    settings = {"keep_warm_calls": keep_warm_calls}
    return context_for("Hi", system=filler("rules", 9000), settings=settings, tenant_gaps=gaps, **options)


def is_long(context):
    return choose_lifetime(context, context.prompt, extends=True).long


@pytest.mark.parametrize(
    ("gaps", "keep_warm_calls", "long"),
    [
        ([10, 10, 10, NEVER], 0, False),
        ([10, 400, 10, NEVER], 0, True),
        ([10, 400, 10, NEVER], 12, False),
        ([3000, 3000, 10, NEVER], 12, True),
        ([10, 7200, 7200, NEVER], 0, False),
        ([400, *[NEVER] * 3], 0, False),
    ],
)
def test_the_cheapest_cover_is_chosen(gaps, keep_warm_calls, long):
    assert is_long(context_with(seen(gaps), keep_warm_calls)) == long


def test_instructions_with_a_record_of_their_own_are_not_judged_by_others():
    context = context_with(seen([900, 900, NEVER]))
    own = TrafficStats(version=TRAFFIC_VERSION, values=b"", gaps=seen([10, NEVER]))
    assert is_long(context)
    assert not is_long(replace(context, traffic=own))
    assert not is_long(context_with(context.tenant_gaps, headers={"x-prefixd-scope": "child"}))


@pytest.mark.parametrize(("calls_tool", "ceiling", "calls"), [(True, 12, 3), (True, 2, 0), (False, 12, 0)])
def test_keep_warm_calls_stop_where_the_returns_do(calls_tool, ceiling, calls):
    gaps = seen(after_text=[10, NEVER], after_call=[10, 1000, NEVER], times=50)
    assert choose_refreshes(context_with(gaps, ceiling), calls_tool, 300, 9000) == calls
