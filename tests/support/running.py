"""A real prefixd on a loopback port: in a thread of the test, or in a process of its own."""

import asyncio
import json
import os
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import httpx2
import uvicorn
from prometheus_client.parser import text_string_to_metric_families

from proxy.http_protocol import HttpProtocol
from tests.support.replies import PATIENCE

PREFIXD = Path(sys.executable).with_name("prefixd")


def eventually(probe, what="The condition", seconds=PATIENCE):
    """The first true value of `probe()`, for things that happen after the reply has gone out."""
    deadline, pause = time.monotonic() + seconds, 0.001
    while not (value := probe()):
        assert time.monotonic() < deadline, f"{what} did not come true in {seconds} s"
        time.sleep(pause)
        pause = min(pause * 1.5, 0.05)
    return value


def free_port():
    """It is left in TIME_WAIT, so that for a minute the kernel gives it to no parallel test."""
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.create_connection(listener.getsockname()):
        listener.accept()[0].close()
        return listener.getsockname()[1]


def is_up(url):
    try:
        return httpx2.get(url, verify=False, trust_env=False).is_success
    except httpx2.TransportError:
        return False


class Endpoint:
    def __init__(self, port):
        self.port = port
        self.url = f"http://127.0.0.1:{port}"
        self.http = httpx2.Client(base_url=self.url, timeout=PATIENCE, verify=False, trust_env=False)

    def metric(self, name, **labels):
        """The sum of the samples of that name which carry these labels."""
        lines = self.http.get("/metrics").raise_for_status().text.split("\n")
        families = text_string_to_metric_families("\n".join(line for line in lines if line.startswith(name)))
        samples = (sample for family in families for sample in family.samples)
        return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())


class _Server(uvicorn.Server):
    """Stops at once when it is idle. uvicorn's own pauses would add 0.15 s to every test."""

    async def startup(self, sockets):
        self.loop, self.stopping = asyncio.get_running_loop(), asyncio.Event()
        await super().startup(sockets)

    async def main_loop(self):
        await self.on_tick(0)  # sets the default headers
        await self.stopping.wait()

    async def shutdown(self, sockets):
        if self.server_state.tasks:
            await super().shutdown(sockets)
            return
        for server in self.servers:
            server.close()
        for connection in list(self.server_state.connections):
            connection.shutdown()
        await self.lifespan.shutdown()


class RunningProxy(Endpoint):
    def __init__(self, app, **options):
        listener = socket.create_server(("127.0.0.1", 0))
        super().__init__(listener.getsockname()[1])
        self.app = app
        options.setdefault("timeout_keep_alive", 600)  # so that a client never meets a closing connection
        config = uvicorn.Config(
            app,
            http=HttpProtocol,
            log_config=None,
            access_log=False,
            lifespan="on",
            timeout_graceful_shutdown=PATIENCE // 2,  # the last request may still wait for the store
            **options,
        )
        self._server = _Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()
        eventually(lambda: self._server.started or not self._thread.is_alive(), "Start-up")
        assert self._server.started, "prefixd failed to start: see the captured log"

    def run(self, coroutine):
        """Its result, from the proxy's own event loop."""
        return asyncio.run_coroutine_threadsafe(coroutine, self._server.loop).result(PATIENCE)

    def block_at(self, gate):
        """Hangs the proxy until the gate opens: it takes connections, and answers nothing."""
        self._server.loop.call_soon_threadsafe(gate.hold)
        gate.wait_until_reached()

    def settle(self):
        """Waits for open requests, which go on after their last byte, and for the jobs that they started."""
        eventually(lambda: not self.app.services.relay.in_flight, "The end of all requests")
        self.run(self.app.services.planning.settle())

    def flush(self):
        """Writes now what the proxy would write within a second."""
        self.run(self.app.services.journal.flush())

    def stop(self):
        self.http.close()
        if self._thread.is_alive():
            self._server.loop.call_soon_threadsafe(self._server.stopping.set)
        self._thread.join(PATIENCE)
        assert not self._thread.is_alive(), "prefixd did not stop"


class ProxyProcess(Endpoint):
    """`prefixd serve`, with its settings in the environment and its output in the file `log`."""

    def __init__(self, settings, folder, command=(PREFIXD,), environment=os.environ):
        super().__init__(free_port())
        self.log = folder / f"prefixd-{self.port}.log"
        variables = {
            f"PREFIXD_{name.upper()}": value if isinstance(value, str) else json.dumps(value)
            for name, value in (settings | {"port": self.port}).items()
        }
        with self.log.open("wb") as log:
            self.process = subprocess.Popen(
                [*command, "serve"], env=environment | variables, cwd=folder, stdout=log, stderr=log
            )
        try:
            eventually(lambda: self.process.poll() is not None or is_up(f"{self.url}/readyz"), "Start-up", 60)
            assert self.process.poll() is None, self.log.read_text()
        except AssertionError:
            self.kill()
            raise

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.http.close()
        self.process.terminate()
        try:
            self.process.wait(PATIENCE)
        finally:
            self.kill()
