"""`serve --record`: a line for each answered request, without its credentials, for `prefixd replay`."""

import asyncio
import gzip
import logging
import os
import stat
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from planners.conversation.hints import OWN_HEADERS
from providers.clients import recordable_headers
from providers.endpoints.credentials import CREDENTIAL_HEADERS
from providers.endpoints.endpoint import Operation
from providers.util import rawjson
from proxy.relay.request import HttpRequest
from proxy.report import Report
from proxy.settings.journal import JournalSettings
from proxy.settings.load import SettingsError

log = logging.getLogger(__name__)

_MAX_WAITING_BYTES = 256 << 20
_OWNER_ONLY = 0o600
_REDACTED = "[redacted]"
_SHORTEST_SECRET = 12  # a placeholder such as `none` is also a word in prompts
_MOST_SECRETS = 16  # each takes a pass over the body
_SECRET_HEADERS = (*CREDENTIAL_HEADERS, "x-prefixd-key", "proxy-authorization")
# Where bodies carry keys: for a gateway, or for a server that the provider calls as a tool.
_SECRET_KEYS = frozenset(
    {"api_key", "authorization", "authorization_token", "headers", "extra_headers"}
    | {"server_url", "url", "domain_secrets"}
    | {"apiKey", "api_key_string", "apiKeyString", "access_token", "accessToken", "id_token", "idToken"}
)
# In these any name may be a property.
_CLIENTS_OWN = frozenset(
    {"parameters", "input_schema", "schema", "json_schema", "inputSchema"}
    | {"functionDeclarations", "responseSchema", "responseJsonSchema"}
    | {"function_declarations", "response_schema", "response_json_schema"}
)
_HINTS = OWN_HEADERS - {"x-prefixd-mode"} | {"anthropic-beta"}


class Recorder:
    """Writes in a thread. Each line is one append, so that workers can share the file."""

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
    route = incoming.route
    operation = Operation(route.api_path, route.model, bool(route.stream))
    body, headers = route.endpoint.decode(operation, body, incoming.headers)
    about = {
        "time": round(report.time, 3),
        "conversation": report.conversation,
        "dialect": incoming.dialect.name,
        "kind": report.kind,
        "tenant": report.tenant,
        "headers": hint_headers(headers),
        "output_tokens": report.usage.output,
    }
    fields = {key: rawjson.dumps(value) for key, value in about.items()}
    line = without_own_keys(rawjson.obj(fields | {"body": without_secret_fields(body)}), incoming.headers)
    return line.translate(None, b"\r\n") + b"\n"  # in JSON these stand only between values


def hint_headers(headers: Mapping[str, str]) -> dict[str, str]:
    """Only the headers that planning reads."""
    return {name: value for name, value in headers.items() if name in _HINTS} | recordable_headers(headers)


def without_secret_fields(body: bytes) -> bytes:
    """Raises `ValueError` unless the body is a JSON object."""
    fields = rawjson.members(body)
    for key, raw in fields.items():
        if key in _SECRET_KEYS:
            fields[key] = rawjson.dumps(_REDACTED)
        elif key == "input" and raw[:1] == b"[":
            items = rawjson.elements(raw)
            fields[key] = rawjson.array(_scrub_json(item) if b'"tools"' in item else item for item in items)
        elif key not in ("messages", "contents"):
            fields[key] = _scrub_json(raw)
    return rawjson.obj(fields)


def without_own_keys(text: bytes, headers: Mapping[str, str]) -> bytes:
    """An agent that prints its environment puts the request's own key into the prompt."""
    words = (word for name in _SECRET_HEADERS for word in headers.get(name, "").replace(",", " ").split())
    secrets = dict.fromkeys(word for word in words if len(word) >= _SHORTEST_SECRET)
    if len(secrets) > _MOST_SECRETS:
        raise ValueError("too many credentials to search for")
    for word in secrets:
        text = text.replace(rawjson.dumps(word)[1:-1], _REDACTED.encode())
    return text


def _scrub_json(raw: bytes) -> bytes:
    value = rawjson.loads(raw)
    clean = _scrub(value)
    return raw if clean == value else rawjson.dumps(clean)


def _scrub(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_scrub, value))
    if not isinstance(value, dict):
        return value
    return {
        key: _REDACTED if key in _SECRET_KEYS else inner if key in _CLIENTS_OWN else _scrub(inner)
        for key, inner in value.items()
    }
