"""With several workers, one that is lost is replaced and logged."""

import os
import signal
import time
from multiprocessing import get_context
from pathlib import Path

import pytest
import uvicorn
from uvicorn.config import STARTUP_FAILURE
from uvicorn.supervisors.multiprocess import Process

from proxy.cli import serve
from proxy.settings import Settings
from proxy.supervisor import Supervisor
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


def reply_late(pipe):
    pipe.recv()
    time.sleep(0.2)
    pipe.send(True)
    signal.pause()


def hang(pipe):
    signal.pause()


def die_when_asked(pipe):
    pipe.recv()
    os.kill(os.getpid(), signal.SIGKILL)


def fail_to_start(pipe):
    os._exit(STARTUP_FAILURE)


@pytest.fixture
def check(monkeypatch):
    """Runs one health check on a process that behaves so. Gives the parent, and whether it was kept."""
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr(uvicorn.Config, "bind_socket", lambda config: None)
    monkeypatch.setattr(Process, "start", lambda self: None)
    monkeypatch.setattr(Supervisor, "run", lambda self: parents.append(self))
    parents = []
    serve._serve(Settings(workers=2))
    (parent,) = parents
    assert parent.config.timeout_worker_healthcheck == 60
    worker = Process(parent.config, [])

    def check(behaviour, timeout=60):
        worker.process = get_context("spawn").Process(target=behaviour, args=[worker.child_conn])
        worker.process.start()
        parent.processes, parent.config.timeout_worker_healthcheck = [worker], timeout
        parent.keep_subprocess_alive()
        return parent, parent.processes == [worker] and worker.process.is_alive()

    yield check
    worker.kill()
    worker.join()


def test_a_worker_that_is_slow_to_answer_is_spared(check):
    assert check(reply_late)[1]


@pytest.mark.parametrize(
    ("behaviour", "timeout", "logged"),
    [(hang, 0.1, "was killed because it hung"), (die_when_asked, 60, "was ended by signal 9")],
)
def test_one_that_hangs_is_told_from_one_that_dies_during_the_check(
    check, expect_errors, behaviour, timeout, logged
):
    expect_errors(logged)
    parent, is_kept = check(behaviour, timeout)
    assert not is_kept and not parent.should_exit.is_set()


def test_a_worker_that_cannot_start_stops_prefixd(check, expect_errors):
    expect_errors("failed to start")
    assert check(fail_to_start)[0].should_exit.is_set()
