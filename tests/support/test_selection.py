from itertools import product

import pytest

CASES = """
import pytest

@pytest.mark.independent("store")
@pytest.mark.parametrize("store", "{stores}")
@pytest.mark.parametrize("other", "{others}")
def test_it(other, store):
    pass
"""


def selected(pytester, marks):
    pytester.makeini("[pytest]\nmarkers =\n  slow\n  independent\n  sampled")
    options = ["--collect-only", "-p", "tests.support.selection", "-p", "no:asyncio", "-m", marks]
    items = pytester.inline_run(*options).getcall("pytest_collection_finish").session.items
    return [(item.callspec.params["other"], item.callspec.params["store"]) for item in items]


@pytest.mark.parametrize(("others", "stores"), [("abc", "xy"), ("ab", "wxyz"), ("a", "xy")])
def test_each_value_runs_in_the_quick_suite_and_each_combination_in_one_of_the_two(pytester, others, stores):
    pytester.makepyfile(CASES.format(others=others, stores=stores))
    quick, slow = selected(pytester, "not slow"), selected(pytester, "slow")
    assert len(quick) == max(len(others), len(stores))
    assert [set(values) for values in zip(*quick, strict=True)] == [set(others), set(stores)]
    assert sorted(quick + slow) == list(product(others, stores))


def test_a_quarter_of_sampled_cases_is_quick_and_none_is_lost(pytester):
    pytester.makepyfile(CASES.format(others="abc", stores="xyz").replace('independent("store")', "sampled"))
    quick, slow = selected(pytester, "not slow"), selected(pytester, "slow")
    assert len(quick) == 3
    assert sorted(quick + slow) == list(product("abc", "xyz"))
