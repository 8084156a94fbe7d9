import pytest


@pytest.fixture
def bench(tmp_path):
    from tests.proxy.scripted import Bench  # imports the whole application, which most tests here do not need

    with Bench(tmp_path) as made:
        yield made
