"""Fixtures for every test, and the rules of a test run."""

import gc
import os
import sys
from contextlib import ExitStack
from pathlib import Path

import hypothesis
import pytest

from tests.support import Clock, FakeProvider, ProxyProcess, RunningProxy
from tests.support.clouds import FakeCloud
from tests.support.received import CLOUD_ROUTES, ROUTES
from tests.support.vocabulary import unpack_vocabulary

pytest_plugins = [
    "tests.support.errors.plugin",
    "tests.support.selection",
    "tests.support.redis_server",
    "pytester",
]

_READ_BY_CLIENTS = ("PREFIXD_", "OPENAI_", "ANTHROPIC_", "CLAUDE_CODE_", "AZURE_", "AWS_")
_READ_BY_CLIENTS += ("GOOGLE_", "GEMINI_", "VERTEX_", "CLOUD_ML_", "OTEL_")

hypothesis.settings.register_profile("repeatable", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("repeatable")


def pytest_configure():
    for name in list(os.environ):
        if name.upper().startswith(_READ_BY_CLIENTS) and "_TEST_" not in name:
            del os.environ[name]
    # The clouds' libraries would otherwise find a developer's own account, or ask a metadata service for one.
    os.environ.update(AWS_EC2_METADATA_DISABLED="true", NO_GCE_CHECK="true", CLOUDSDK_CONFIG=os.devnull)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        os.environ[name] = os.devnull
    os.environ["NO_PROXY"] = os.environ["no_proxy"] = "127.0.0.1,localhost"
    vocabulary = Path(__file__).parent / ".pytest_cache" / "tiktoken"
    unpack_vocabulary(vocabulary)
    os.environ["TIKTOKEN_CACHE_DIR"] = str(vocabulary)
    # Without bytecode, every prefixd that a test starts would compile all its modules again.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    sys.dont_write_bytecode = False
    gc.set_threshold(50_000)


def pytest_collection_finish():
    gc.freeze()  # imported code lives to the end, and scanning it again slows every test


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_skip_in_ci((yield))


def _fail_skip_in_ci(report):
    if report.skipped and os.environ.get("CI") and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"Nothing may be skipped in CI. {report.longrepr[-1]}"
    return report


@pytest.fixture(params=ROUTES)
def dialect(request):
    return request.param


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def provider(clock):
    provider = FakeProvider(clock)
    yield provider
    provider.stop()


@pytest.fixture
def cloud(provider):
    """The fake provider behind the clouds' routes."""
    cloud = FakeCloud(provider)
    yield cloud
    cloud.stop()


@pytest.fixture
def proxy_settings(provider, tmp_path, request):
    """Completes a test's settings. Proxies of one test share a store, as replicas do."""

    def complete(settings):
        defaults = {"openai_url": provider.url, "anthropic_url": provider.url}
        defaults["store_timeout"] = 10  # a busy machine is no outage
        if "dialect" in request.fixturenames and request.getfixturevalue("dialect") in CLOUD_ROUTES:
            defaults |= {"bedrock_url": provider.url, "gemini_url": provider.url}
        if "upstream_kind" in settings:
            defaults["upstream"] = provider.url
        return defaults | {"store": f"sqlite:///{tmp_path / 'prefixd.db'}"} | settings

    return complete


@pytest.fixture
def serve_app():
    return RunningProxy


@pytest.fixture
def start_proxy(proxy_settings, clock, serve_app):
    """Starts a proxy in a thread, on the test's clock."""
    from tests.support.application import make_app  # a slow import, which many tests do not need

    def start(**settings):
        proxy = serve_app(make_app(proxy_settings(settings), clock))
        running.callback(proxy.stop)
        proxy.settle()  # sizes would differ until the vocabulary is there
        return proxy

    with ExitStack() as running:
        yield start


@pytest.fixture
def spawn_proxy(proxy_settings, tmp_path):
    """Starts `prefixd serve` in a process that the test can signal or kill."""

    def spawn(**settings):
        proxy = ProxyProcess(proxy_settings(settings), tmp_path)
        running.callback(proxy.stop)
        return proxy

    with ExitStack() as running:
        yield spawn
