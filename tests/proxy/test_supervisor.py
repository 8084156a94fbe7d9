"""With several workers, one that is lost is replaced and logged."""

import os
import signal
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import uvicorn
from uvicorn.supervisors import multiprocess

from proxy import supervisor
from proxy.cli import serve
from proxy.settings import Settings
from tests.proxy.scripted import ask
from tests.support.running import ProxyProcess, eventually, is_up

pytestmark = pytest.mark.slow


def workers(proxy):
    pid = proxy.process.pid
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return {int(child) for child in children if b"spawn_main" in Path(f"/proc/{child}/cmdline").read_bytes()}


def test_a_worker_that_dies_is_logged_and_replaced(bench, tmp_path, expect_errors):
    expect_errors("was ended by signal 9, perhaps for lack of memory")
    proxy = ProxyProcess({"upstream": bench.upstream().url, "store": bench.store, "workers": 2}, tmp_path)
    bench.callback(proxy.stop)
    lost = workers(proxy)
    for pid in lost:
        os.kill(pid, signal.SIGKILL)
    eventually(lambda: all(f"worker {pid} was ended" in proxy.log.read_text() for pid in lost))
    eventually(lambda: is_up(f"{proxy.url}/readyz"), "A new worker", 90)
    assert len(lost) == len(workers(proxy) - lost) == 2
    assert ask(proxy).status_code == 200


def test_a_worker_that_is_slow_to_answer_is_spared_and_one_that_hangs_is_not(monkeypatch, expect_errors):
    expect_errors("worker 7 was killed because it hung")
    now, parents = [0.0], []
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr(uvicorn.Config, "bind_socket", lambda config: None)
    monkeypatch.setattr(supervisor.Supervisor, "run", lambda self: parents.append(self))
    monkeypatch.setattr(supervisor, "time", SimpleNamespace(monotonic=lambda: now[0]))
    monkeypatch.setattr(multiprocess.Process, "start", lambda self: None)
    serve._serve(Settings(workers=2))

    def worker(silence):
        def is_alive(timeout):
            now[0] += min(silence, timeout)
            return silence < timeout

        return Mock(pid=7, exitcode=-9, is_alive=is_alive)

    (parent,), busy, hung = parents, worker(30), worker(1000)
    parent.processes = [busy, hung]
    parent.keep_subprocess_alive()
    assert (busy.kill.called, hung.kill.called, parent.processes[0]) == (False, True, busy)
