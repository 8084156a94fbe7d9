import pytest

from tests.support.in_process import InProcessProxy


@pytest.fixture
def serve_app(provider):
    return lambda app: InProcessProxy(app, provider)
