"""`prefixd serve` as a process: workers, the log, and SIGTERM."""

import json
import subprocess
import threading
import time

import httpx2
import pytest

from tests.proxy.scripted import CHAT, DONE, KEY, STOP, ask, failure, question, stall, stream, word
from tests.support.running import PREFIXD, ProxyProcess, eventually, is_up

pytestmark = pytest.mark.slow


@pytest.fixture
def serve(bench, tmp_path):
    def start(upstream, **settings):
        proxy = ProxyProcess(
            {"upstream": upstream.url, "store": bench.store, "store_timeout": 10, **settings}, tmp_path
        )
        bench.callback(proxy.stop)
        return proxy

    return start


def requests_logged(proxy):
    *whole, _being_written = proxy.log.read_text().split("\n")
    lines = map(json.loads, whole)
    return [line for line in lines if line["event"] == "request"]


def test_sigterm_fails_readiness_while_requests_are_still_taken(bench, serve):
    proxy = serve(bench.upstream(), drain_delay=600)
    bench.callback(proxy.kill)
    proxy.process.terminate()
    eventually(lambda: proxy.http.get("/readyz").status_code == 503)
    # A server that has begun to drain closes each connection after its response.
    eventually(lambda: proxy.http.get("/healthz").headers.get("connection") == "close")
    assert ask(proxy).status_code == 200


def test_after_the_delay_it_stops_accepting_and_lets_streams_finish(bench, serve):
    gate = threading.Event()
    proxy = serve(bench.upstream(stream(word("a"), gate, STOP, DONE)), drain_delay=1)
    with proxy.http.stream("POST", CHAT, json=question(stream=True)) as reply:
        proxy.process.terminate()
        eventually(lambda: not is_up(f"{proxy.url}/healthz"))
        gate.set()
        assert reply.read() == word("a") + STOP + DONE
    assert proxy.process.wait(20) == 0
    plan = reply.headers["x-prefixd-plan"]
    assert bench.proxy(clock=time.time).http.get(f"/prefixd/v1/plans/{plan}").status_code == 200


def test_a_stream_still_open_at_the_deadline_looks_broken(bench, serve, expect_errors):
    expect_errors("timeout graceful shutdown exceeded", "Exception in ASGI application")
    proxy = serve(bench.upstream(stream(word("a"), stall)), drain_seconds=1)
    with proxy.http.stream("POST", CHAT, json=question(stream=True)) as reply:
        proxy.process.terminate()
        with pytest.raises(httpx2.RemoteProtocolError):
            reply.read()
    assert proxy.process.wait(20) == 0
    assert [line["ending"] for line in requests_logged(proxy)] == ["shutdown"]


def test_workers_share_their_metrics_and_log_one_clean_line_a_request(bench, serve):
    proxy = serve(bench.upstream(failure(401, "Bad key sk-caller for SECRET-PROMPT")), workers=2)
    for number in range(12):
        ask(proxy, question("SECRET-PROMPT", model=f"m{number % 2}\n"), KEY | {"connection": "close"})
    proxy.http.get("/v1/models?key=sk-caller", headers=KEY)
    eventually(lambda: len(requests_logged(proxy)) == 13)
    for _ in range(4):
        proxy.http.get("/healthz", headers={"connection": "close"})
        assert proxy.metric("prefixd_requests_total", model="other") == 12
    assert "SECRET-PROMPT" not in proxy.log.read_text()
    assert "sk-caller" not in proxy.log.read_text()


def test_sigterm_drains_every_worker(bench, serve):
    gate = threading.Event()
    proxy = serve(bench.upstream(stream(word("a"), gate, STOP, DONE)), workers=2)
    with proxy.http.stream("POST", CHAT, json=question(stream=True)) as reply:
        proxy.process.terminate()
        eventually(lambda: not is_up(f"{proxy.url}/healthz"))
        gate.set()
        assert reply.read() == word("a") + STOP + DONE
    assert proxy.process.wait(20) == 0


@pytest.mark.parametrize("workers", ["1", "2"])
def test_a_port_that_is_taken_stops_start_up(bench, workers, expect_errors):
    expect_errors("already in use")
    taken = bench.upstream()
    flags = ["--port", str(taken.server_port), "--upstream", taken.url, "--store", bench.store]
    result = subprocess.run([PREFIXD, "serve", *flags, "--workers", workers], capture_output=True, timeout=60)
    assert result.returncode != 0
    assert "already in use" in result.stderr.decode()
