"""The processes of a benchmark, and what they use."""

import io
import re
import resource
import secrets
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import aiohttp

from tests.support import ProxyProcess, eventually
from tests.support.received import ROUTES
from tests.support.running import free_port, is_up
from tests.support.vocabulary import clean_environment

HEADERS = {"content-type": "application/json", "x-api-key": "none", "anthropic-version": "2023-06-01"}
NO_GUARDS = {"max_bytes": 1 << 30, "window": 10**9}


class Server(NamedTuple):
    url: str
    process: subprocess.Popen


@contextmanager
def _serve(module: str, *arguments: str) -> Iterator[Server]:
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    with subprocess.Popen(
        [sys.executable, "-m", f"benchmarks.speed.{module}", str(port), *arguments]
    ) as process:
        try:
            eventually(lambda: is_up(url), module)
            yield Server(url, process)
        finally:
            process.kill()


class Rig(ExitStack):
    def __init__(self, store: str | None, scale: float, shape: str = "") -> None:
        super().__init__()
        self.scale, self._store, self.wants = scale, store, re.compile(shape).search

    def __enter__(self) -> "Rig":
        most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
        self._folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.upstream = self.enter_context(_serve("upstream")).url
        return self

    def bare_relay(self) -> AbstractContextManager[Server]:
        return _serve("bare_relay", self.upstream)

    @contextmanager
    def proxy(self, **settings: object) -> Iterator[ProxyProcess]:
        """A new process with a new tenant, once its vocabulary has loaded."""
        name = secrets.token_hex(4)
        settings |= {"openai_url": self.upstream, "anthropic_url": self.upstream, "tenant": name}
        settings["store"] = self._store or f"sqlite:///{self._folder / name}.db"
        proxy = ProxyProcess(settings, self._folder, environment=clean_environment(self._folder))
        try:
            eventually(lambda: proxy.http.get("/prefixd/v1/status").json()["tokenizer"]["state"] == "loaded")
            yield proxy
            assert not proxy.metric("prefixd_planner_errors_total"), "Requests went out unplanned"
        finally:
            proxy.stop()


def client() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        headers=HEADERS, connector=aiohttp.TCPConnector(limit=0), raise_for_status=True
    )


async def post(session: aiohttp.ClientSession, url: str, dialect: str, body: bytes) -> aiohttp.ClientResponse:
    async with session.post(url + ROUTES[dialect], data=io.BytesIO(body)) as response:
        await response.read()
    return response


def cpu_ms(server: ProxyProcess | Server) -> float:
    """By the process's own clock, as `clock_getcpuclockid` names it. /proc counts in steps of 10 ms."""
    return time.clock_gettime(~server.process.pid << 3 | 2) * 1000


def megabytes(proxy: ProxyProcess, field: str = "VmRSS") -> float:
    status = Path(f"/proc/{proxy.process.pid}/status").read_text()
    return int(re.search(rf"{field}:\s*(\d+)", status)[1]) * 1024 / 1e6


def reset_peak(proxy: ProxyProcess) -> None:
    Path(f"/proc/{proxy.process.pid}/clear_refs").write_text("5")
