"""Markers that leave some of a test's cases to `make test-slow`.

With `@pytest.mark.independent("store_url")`, `make test` runs each store at least once, and each
combination of the other parameters at least once. The remaining combinations are marked `slow`.

With `@pytest.mark.sampled`, it runs a quarter of the cases, and at least one.
"""

from collections import defaultdict
from math import ceil
from random import Random

import pytest


@pytest.hookimpl(tryfirst=True)  # before `-m` selects
def pytest_collection_modifyitems(items):
    tables = defaultdict(lambda: defaultdict(list))
    for item in items:
        if marker := item.get_closest_marker("independent"):
            (name,) = marker.args
            values = dict(item.callspec.params)
            assert name in values, f"{item.nodeid} has no parameter {name}"
            del values[name]
            tables[item.parent, item.originalname][repr(values)].append(item)
    for table in tables.values():
        for item in _off_diagonal(list(table.values())):
            item.add_marker("slow")
    _sample(items)


def _sample(items):
    tests = defaultdict(list)
    for item in items:
        if item.get_closest_marker("sampled") and not item.get_closest_marker("slow"):
            tests[item.parent, item.originalname].append(item)
    for cases in tests.values():
        kept = Random(cases[0].originalname).sample(cases, ceil(len(cases) / 4))  # the same in every worker
        for item in set(cases) - set(kept):
            item.add_marker("slow")


def _off_diagonal(rows):
    steps = range(max(len(rows), *map(len, rows)))
    kept = {(row := rows[step % len(rows)])[step % len(row)] for step in steps}
    return [item for row in rows for item in row if item not in kept]
