"""The parent of several workers. It replaces one that has died or hangs, and says so."""

import logging
import time

from uvicorn.supervisors import Multiprocess

log = logging.getLogger(__name__)

# uvicorn's own 5 s can pass in a worker that is short of CPU, and killing it would cut all its streams.
HUNG_SECONDS = 60
_SIGKILL = 9


class Supervisor(Multiprocess):
    """uvicorn's supervisor, with a log line for each worker that it replaces."""

    def keep_subprocess_alive(self) -> None:
        workers, began = list(self.processes), time.monotonic()
        super().keep_subprocess_alive()
        hung = time.monotonic() - began >= self.config.timeout_worker_healthcheck
        for worker in workers:
            if worker not in self.processes:
                log.error(
                    "worker %s %s; its open requests are lost", worker.pid, _fate(worker.exitcode, hung)
                )


def _fate(status: int | None, hung: bool) -> str:
    if status is None or status >= 0:
        return f"exited with status {status}"
    if hung:
        return "was killed because it hung"
    return f"was ended by signal {-status}" + (", perhaps for lack of memory" if -status == _SIGKILL else "")
