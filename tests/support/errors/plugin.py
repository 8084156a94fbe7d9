"""Fails a test on any error that it did not ask for with `expect_errors`.

prefixd survives its own bugs, so a request that succeeds does not show that it was planned.
"""

import json
import logging
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support.errors import error_hooks

_BROKEN_ON_PURPOSE = "ASGI callable returned without completing"
_MOST_SHOWN = 5


class Errors:
    """What has gone wrong, in any process, since the test before."""

    def __init__(self, file):
        self._file = file
        self._unmet = []
        self._expected = []

    def expect(self, *texts):
        assert texts and all(texts), "Name the errors to expect"
        self._expected += texts
        self._unmet += texts

    def unexpected(self):
        """Each error is returned once."""
        found = {}
        for text, detail in self._new():
            self._unmet = [part for part in self._unmet if part not in text]
            if not any(part in text for part in self._expected):
                found.setdefault(text, detail)
        return [f"Unexpected {text}\n{detail}".strip() for text, detail in found.items()][:_MOST_SHOWN]

    def end_test(self):
        """The expected errors that did not come."""
        unmet, self._unmet, self._expected = self._unmet, [], []
        return [f"No error came with {part!r} in it" for part in unmet]

    def _new(self):
        while (line := self._file.readline()).endswith(b"\n"):
            yield json.loads(line)
        self._file.seek(-len(line), os.SEEK_CUR)  # a line that is still being written


_ERRORS = pytest.StashKey[Errors]()
_RAN_WELL = pytest.StashKey[bool]()


def pytest_configure(config):
    file = tempfile.NamedTemporaryFile("rb", prefix="prefixd-test-errors-")  # noqa: SIM115
    config.add_cleanup(file.close)
    config.stash[_ERRORS] = Errors(file)
    os.environ[error_hooks.FILE_VARIABLE] = file.name
    error_hooks.watch_prefixd()
    # `prefixd serve` drops this line too, but a proxy in a thread leaves logging alone.
    logging.getLogger("uvicorn.error").addFilter(lambda record: _BROKEN_ON_PURPOSE not in str(record.msg))


@pytest.fixture(scope="session", autouse=True)
def _watch_child_processes():
    """Whatever environment a test gives to prefixd or to this Python, the hooks go with it."""
    start = subprocess.Popen.__init__

    def watched(process, args, *more, env=None, **options):
        if sys.executable in str(args) or "bin/prefixd" in str(args):
            env = dict(os.environ if env is None else env)
            folders = [str(Path(__file__).parent), env.get("PYTHONPATH")]
            env["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
            env[error_hooks.FILE_VARIABLE] = os.environ[error_hooks.FILE_VARIABLE]
        start(process, args, *more, env=env, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(subprocess.Popen, "__init__", watched)
        yield


@pytest.fixture
def expect_errors(request):
    """`expect_errors("cache_key")` allows the errors with that text in them, and fails if none comes.

    The texts are `planner error: STAGE`, `internal error`, `error log: MESSAGE` and `uncaught TYPE`.
    """
    return request.config.stash[_ERRORS].expect


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    errors = item.config.stash[_ERRORS]
    try:
        yield
    except BaseException:
        item.add_report_section("call", "errors", "\n".join(errors.unexpected()))
        raise
    _fail_on(errors.unexpected())
    item.stash[_RAN_WELL] = True


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(item):
    """Only now have the proxies stopped, and their background work with them."""
    errors = item.config.stash[_ERRORS]
    try:
        yield
    finally:
        problems = errors.unexpected() + errors.end_test()
    if item.stash.get(_RAN_WELL, False):
        _fail_on(problems)


def _fail_on(problems):
    if problems:
        pytest.fail("\n".join(problems), pytrace=False)
