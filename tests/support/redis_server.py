"""A real redis-server, or a cluster of three, on free loopback ports."""

import os
import shutil
import signal
import subprocess
from contextlib import ExitStack, contextmanager

import pytest
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from tests.support.replies import PATIENCE
from tests.support.running import eventually, free_port


class RedisServer:
    """A context manager. `options` are redis-server's own; a `durable` server keeps its data when killed."""

    def __init__(self, folder, *options, durable=False, password=None):
        if not shutil.which("redis-server"):
            pytest.skip("redis-server is not installed")
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.port, self.password = folder, free_port(), password
        self.url = f"redis://127.0.0.1:{self.port}"
        # Behind a slow fsync, Redis answers a write that is not yet in its file, and a kill would lose it.
        self.options = ["--appendfsync", "no", *map(str, options), "--appendonly", "yes" if durable else "no"]
        if password:
            self.options += ["--requirepass", password]
        self.process = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        command = ["redis-server", "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        with (self.folder / "redis.log").open("a") as log:
            self.process = subprocess.Popen(
                [*command, *self.options], cwd=self.folder, stdout=log, stderr=log
            )
        eventually(self._answers, "The start of redis-server", 30)

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def restart(self):
        self.kill()
        self.start()

    def pause(self):
        """Connections stay open and get no answer."""
        os.kill(self.process.pid, signal.SIGSTOP)

    def resume(self):
        os.kill(self.process.pid, signal.SIGCONT)

    def command(self, *words):
        once = {"retry": Retry(NoBackoff(), 0), "socket_timeout": PATIENCE}  # it may wait for the disk
        with redis.Redis("127.0.0.1", self.port, password=self.password, protocol=2, **once) as client:
            return client.execute_command(*words)

    def flush(self):
        self.command("FLUSHALL")

    def _answers(self):
        assert self.process.poll() is None, (self.folder / "redis.log").read_text()
        try:
            return self.command("PING")
        except redis.ConnectionError:
            return False


class RedisCluster:
    def __init__(self, nodes):
        self.nodes, self.url = nodes, nodes[0].url

    def wait_until_ready(self):
        def ready(node):
            return node.command("CLUSTER INFO")["cluster_state"] == "ok"

        eventually(lambda: all(map(ready, self.nodes)), "The forming of the cluster", 30)

    def flush(self):
        for node in self.nodes:
            node.flush()


def certificate(folder):
    """Options for redis-server that make it present a new self-signed certificate, `folder / "cert"`."""
    if not shutil.which("openssl"):
        pytest.skip("openssl is not installed")
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout key -out cert"
    names = "-subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(f"openssl {request} {names}".split(), cwd=folder, check=True, capture_output=True)
    files = {"cert": "cert", "key": "key", "ca-cert": "cert"}
    options = [word for kind, name in files.items() for word in (f"--tls-{kind}-file", folder / name)]
    return [*options, "--tls-auth-clients", "no"]


@contextmanager
def running_cluster(folder, *, durable=False, password=None, tls=False):
    """With `tls`, nodes talk to each other and to the cluster's `url` in TLS."""
    secure = [*certificate(folder), "--tls-cluster", "yes"] if tls else []
    with ExitStack() as stack:
        nodes = []
        for index, (first, last) in enumerate([(0, 5460), (5461, 10922), (10923, 16383)]):
            bus, tls_port = free_port(), free_port() if tls else 0
            options = ["--cluster-enabled", "yes", "--cluster-port", bus, "--tls-port", tls_port, *secure]
            node = RedisServer(folder / f"node{index}", *options, durable=durable, password=password)
            stack.enter_context(node)
            node.command("CLUSTER", "ADDSLOTSRANGE", first, last)
            node.command("CLUSTER", "SET-CONFIG-EPOCH", index + 1)
            for other in nodes:
                other.command("CLUSTER", "MEET", "127.0.0.1", tls_port or node.port, bus)
            nodes.append(node)
        cluster = RedisCluster(nodes)
        if tls:
            cluster.url = f"rediss://127.0.0.1:{tls_port}?ssl_ca_certs={folder}/cert"
        cluster.wait_until_ready()
        yield cluster


@pytest.fixture
def redis_server(tmp_path):
    """A durable server of the test's own, to kill, pause and restart."""
    with RedisServer(tmp_path / "redis", durable=True) as server:
        yield server


@pytest.fixture(scope="session")
def shared_redis(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis"), durable=True) as server:
        yield server


@pytest.fixture
def redis_url(request):
    """An empty Redis: the test's own `redis_server` if it has one."""
    if "redis_server" in request.fixturenames:
        return request.getfixturevalue("redis_server").url
    server = request.getfixturevalue("shared_redis")
    server.flush()
    return server.url


@pytest.fixture(scope="session")
def shared_redis_cluster(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("cluster"), durable=True) as cluster:
        yield cluster


@pytest.fixture
def redis_cluster_url(shared_redis_cluster):
    shared_redis_cluster.flush()
    return shared_redis_cluster.url


@pytest.fixture(params=["sqlite", "redis"])
def store_url(request, tmp_path):
    if request.param == "redis":
        return request.getfixturevalue("redis_url")
    return f"sqlite:///{tmp_path}/state.db"
