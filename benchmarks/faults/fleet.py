"""Two `prefixd serve` processes on one Redis, and what can be seen of them from outside."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx2

from benchmarks.faults.findings import Holdings
from benchmarks.faults.script import TENANTS
from tests.support import ProxyProcess, eventually
from tests.support.redis_server import RedisServer
from tests.support.vocabulary import clean_environment

SETTINGS = {
    "proxy_keys": [f"tenant-{number}:pk-tenant-{number}" for number in range(TENANTS)],
    "read_token": "reader",
    "max_tokens": 6000,  # so that every conversation is compacted several times
    "memory_cache_bytes": 8 << 20,  # so that the caches are full early, and later growth is a leak
    "first_byte_timeout": 8,
    "idle_timeout": 8,
    "retry_wait": 0.2,
    "breaker_seconds": 0.5,
    "tenant_rpm": 1_000_000,  # never reached, but counted in the store
}
_READER = {"authorization": "Bearer reader"}


class Fleet(ExitStack):
    def __init__(self, folder: Path, provider_url: str, command: Sequence[str]) -> None:
        super().__init__()
        self._folder, self._command = folder, command
        self._settings = SETTINGS | {"openai_url": provider_url, "anthropic_url": provider_url}
        self._redis_sockets: set[str] = set()
        self.replicas: list[ProxyProcess] = []
        self.idle: list[Holdings] = []  # each replica's holdings before its first request

    def start(self) -> None:
        # With `everysec`, a killed Redis can lose writes that it has confirmed.
        redis = RedisServer(self._folder / "redis", "--appendfsync", "always", durable=True)
        self.redis = self.enter_context(redis)
        for index in range(2):
            self.start_replica(index)

    def start_replica(self, index: int) -> None:
        environment = clean_environment(self._folder)
        replica = ProxyProcess(
            self._settings | {"store": self.redis.url}, self._folder, self._command, environment
        )
        self.callback(replica.stop)
        self.idle[index : index + 1] = [self.holdings(replica)]
        self.replicas[index : index + 1] = [replica]

    def urls(self) -> list[str]:
        return [replica.url for replica in self.replicas]

    def holdings(self, replica: ProxyProcess) -> Holdings:
        worker = replica.http.get("/prefixd/v1/status", headers=_READER).json()["worker"]
        upstreams = replica.http.get("/prefixd/v1/upstreams", headers=_READER).json()
        sockets = _sockets(replica.process.pid)
        to_redis = len(sockets & self.note_redis_sockets())
        calls = sum(upstream["active"] for upstream in upstreams)
        return Holdings(
            len(sockets) - to_redis,
            to_redis,
            worker["tasks"],
            worker["in_flight"],
            calls,
            worker["buffered_bytes"],
        )

    def cpu_seconds(self) -> dict[str, float]:
        replicas = sum(_cpu_seconds(replica.process.pid) for replica in self.replicas)
        return {"prefixd": replicas, "Redis": _cpu_seconds(self.redis.process.pid)}

    def note_redis_sockets(self) -> set[str]:
        """Once Redis has been killed, the kernel forgets whom a pooled socket led to."""
        self._redis_sockets |= _sockets_to(self.redis.port)
        return self._redis_sockets

    def archived(self, tenant: str, checkpoint: str) -> bytes:
        """The conversation as a checkpoint holds it, or nothing."""
        path = f"/prefixd/v1/checkpoints/{checkpoint}/export"

        def export() -> httpx2.Response | None:
            """None while the store does not answer, which says nothing of what it holds."""
            response = self.replicas[0].http.get(path, params={"tenant": tenant}, headers=_READER)
            return None if response.status_code == 503 else response

        response = eventually(export, "An answer from the store")
        return response.content if response.is_success else b""

    def logged_errors(self) -> Iterator[str]:
        """From every replica, the killed one too."""
        for log in self._folder.glob("prefixd-*.log"):
            for line in log.read_text().split("\n")[:-1]:  # a kill can cut the last line
                fields = json.loads(line) if line.startswith("{") else {"level": "error"}
                if fields["level"] in ("error", "critical") or fields.get("planner_errors"):
                    yield f"{log.name}: {line[:600]}"


def resident_bytes(replica: ProxyProcess) -> int:
    return int(Path(f"/proc/{replica.process.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def _cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def _sockets(pid: int) -> set[str]:
    inodes = set()
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            inodes.update(re.findall(r"^socket:\[(\d+)\]", os.readlink(descriptor)))
    return inodes


def _sockets_to(port: int) -> set[str]:
    rows = map(str.split, Path("/proc/net/tcp").read_text().splitlines())
    return {row[9] for row in rows if row[2].endswith(f":{port:04X}")}
