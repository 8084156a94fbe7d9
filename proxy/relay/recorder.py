"""`serve --record`: a line for each answered request, as the client sent it, for `prefixd replay`."""

import asyncio
import gzip
import logging
import os
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from providers.util import rawjson
from proxy.relay.redaction import hint_headers, without_own_keys, without_secret_fields
from proxy.relay.request import HttpRequest
from proxy.report import Report
from proxy.settings.journal import JournalSettings
from proxy.settings.load import SettingsError

log = logging.getLogger(__name__)

_MAX_WAITING_BYTES = 256 << 20
_OWNER_ONLY = 0o600


class Recorder:
    """No request waits for it. Each line is one append, so that workers can share the file."""

    def __init__(self, settings: JournalSettings) -> None:
        self._path = Path(settings.record).expanduser() if settings.record else None
        self._max_bytes = settings.record_max_bytes
        self._descriptor = open_private(self._path) if self._path else None
        self._thread = ThreadPoolExecutor(1, "recorder")
        self._waiting_bytes = 0
        self._stopped = self._path is None

    def add(self, incoming: HttpRequest, body: bytes, report: Report, *, readable: bool) -> None:
        if self._stopped or report.status != 200:
            return
        if not readable:  # nor could it be checked for keys, or replayed
            log.warning("plan %s was not recorded: prefixd could not read its body", report.plan)
            return
        if self._waiting_bytes > _MAX_WAITING_BYTES:
            log.warning("plan %s was not recorded: the disk is not keeping up", report.plan)
            return
        self._count(len(body))
        writing = asyncio.get_running_loop().run_in_executor(
            self._thread, self._write, incoming, body, report
        )
        writing.add_done_callback(lambda _: self._count(-len(body)))

    async def close(self) -> None:
        self._stopped = True
        await asyncio.to_thread(self._thread.shutdown)
        if self._descriptor is not None:
            os.close(self._descriptor)

    def _count(self, size: int) -> None:
        self._waiting_bytes += size

    def _write(self, incoming: HttpRequest, body: bytes, report: Report) -> None:
        assert self._path and self._descriptor is not None
        try:
            line = _line(incoming, body, report)
        except (ValueError, RecursionError):
            log.warning("plan %s was not recorded: its body could not be checked for keys", report.plan)
            return
        if self._path.suffix == ".gz":
            line = gzip.compress(line, 1)  # members in a row are one gzip file
        try:
            if os.fstat(self._descriptor).st_size + len(line) > self._max_bytes:
                self._stop("the file has reached `record_max_bytes`")
            elif os.write(self._descriptor, line) < len(line):
                self._stop("the disk is full")
        except OSError as error:
            self._stop(str(error.strerror))

    def _stop(self, reason: str) -> None:
        if self._max_bytes:
            log.warning("recording has stopped: %s", reason)
        self._stopped, self._max_bytes = True, 0  # nor do the lines that wait get in, after a gap


def open_private(path: Path) -> int:
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, _OWNER_ONLY)
        if stat.S_ISREG(os.fstat(descriptor).st_mode):
            path.chmod(_OWNER_ONLY)
    except OSError as error:
        raise SettingsError(f"record: cannot write {path}: {error.strerror}") from None
    return descriptor


def _line(incoming: HttpRequest, body: bytes, report: Report) -> bytes:
    about = {
        "time": round(report.time, 3),
        "conversation": report.conversation,
        "dialect": incoming.dialect.name,
        "kind": report.kind,
        "tenant": report.tenant,
        "headers": hint_headers(incoming.headers),
        "output_tokens": report.usage.output,
    }
    fields = {key: rawjson.dumps(value) for key, value in about.items()}
    line = without_own_keys(rawjson.obj(fields | {"body": without_secret_fields(body)}), incoming.headers)
    return line.translate(None, b"\r\n") + b"\n"  # in JSON these stand only between values
