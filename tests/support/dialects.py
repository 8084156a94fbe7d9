"""Marks that run a test on the clouds' own dialects too. The `dialect` fixture gives only the vendors'."""

import pytest

from tests.support.received import CLOUD_ROUTES, ROUTES

every_dialect = pytest.mark.parametrize("dialect", [*ROUTES, *CLOUD_ROUTES])
cloud_dialects = pytest.mark.parametrize("dialect", CLOUD_ROUTES)
# For long tests, which `make test` runs on the vendors' dialects alone.
slow_on_cloud_dialects = pytest.mark.parametrize(
    "dialect", [*ROUTES, *(pytest.param(name, marks=pytest.mark.slow) for name in CLOUD_ROUTES)]
)
