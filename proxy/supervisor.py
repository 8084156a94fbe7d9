"""The parent of several workers. It replaces one that has died or hangs, and says so."""

import logging
from multiprocessing.connection import wait

from uvicorn.config import STARTUP_FAILURE
from uvicorn.supervisors.multiprocess import Multiprocess, Process

log = logging.getLogger(__name__)

# uvicorn's own 5 s can pass in a worker that is short of CPU, and killing it would cut all its streams.
HUNG_SECONDS = 60
_SIGKILL = 9


class Supervisor(Multiprocess):
    """uvicorn's supervisor, with a log line for each worker that it replaces.

    Its own check waits out the whole timeout for a worker that dies before it has answered.
    """

    def keep_subprocess_alive(self) -> None:
        for index, worker in enumerate(self.processes):
            if self.should_exit.is_set():
                return
            if fate := _find_fate(worker, self.config.timeout_worker_healthcheck):
                self._replace(index, fate)

    def _replace(self, index: int, fate: str) -> None:
        lost = self.processes[index]
        if lost.exitcode == STARTUP_FAILURE:  # the next would fail in the same way
            log.error("worker %s failed to start, so prefixd stops", lost.pid)
            self.should_exit.set()
            return
        log.error("worker %s %s; its open requests are lost", lost.pid, fate)
        self.processes[index] = Process(self.config, self.sockets)
        self.processes[index].start()


def _find_fate(worker: Process, timeout: float) -> str:
    """Empty if the worker answers. Otherwise it is gone when this returns."""
    worker.parent_conn.send(b"ping")
    ready = wait([worker.parent_conn, worker.process.sentinel], timeout)
    if ready == [worker.parent_conn]:
        worker.parent_conn.recv()
        return ""
    worker.kill()
    worker.join()
    status = worker.exitcode or 0
    if not ready:
        return "was killed because it hung"
    if status >= 0:
        return f"exited with status {status}"
    return f"was ended by signal {-status}" + (", perhaps for lack of memory" if -status == _SIGKILL else "")
