"""The processes of a benchmark, and what they use."""

import io
import os
import re
import resource
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import aiohttp

from tests.support import ProxyProcess, eventually
from tests.support.received import ROUTES
from tests.support.running import free_port, is_up
from tests.support.vocabulary import clean_environment

HEADERS = {"content-type": "application/json", "x-api-key": "none", "anthropic-version": "2023-06-01"}
NO_GUARDS = {"max_bytes": 1 << 30, "window": 10**9}


class Rig(ExitStack):
    def __init__(self, store: str | None, scale: float) -> None:
        super().__init__()
        self.scale, self._store = scale, store

    def __enter__(self) -> "Rig":
        most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
        self._folder, port = Path(self.enter_context(tempfile.TemporaryDirectory())), free_port()
        upstream = self.enter_context(
            subprocess.Popen([sys.executable, "-m", "benchmarks.speed.upstream", str(port)])
        )
        self.callback(upstream.kill)
        self.upstream = f"http://127.0.0.1:{port}"
        eventually(lambda: is_up(self.upstream), "The upstream")
        return self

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


def cpu_ms(proxy: ProxyProcess) -> float:
    fields = Path(f"/proc/{proxy.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) * 1000 / os.sysconf("SC_CLK_TCK")


def megabytes(proxy: ProxyProcess, field: str = "VmRSS") -> float:
    status = Path(f"/proc/{proxy.process.pid}/status").read_text()
    return int(re.search(rf"{field}:\s*(\d+)", status)[1]) * 1024 / 1e6


def reset_peak(proxy: ProxyProcess) -> None:
    Path(f"/proc/{proxy.process.pid}/clear_refs").write_text("5")
