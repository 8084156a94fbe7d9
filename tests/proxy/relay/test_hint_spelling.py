"""A header means the same to the relay as to planning, however it is spelt."""

import gzip
import json

from tests.proxy.scripted import CHAT, KEY, ask, question


def test_the_response_cache_reads_hints_as_planning_does(bench):
    upstream = bench.upstream()
    proxy = bench.proxy(upstream, response_cache_seconds=60)

    def outcome(name, value):
        proxy.settle()
        return ask(proxy, headers=KEY | {f"x-prefixd-{name}": value}).headers.get("x-prefixd-response-cache")

    assert [outcome("cache", value) for value in ("ON", "off", "OFF", "Off", "on")] == [
        "miss",
        None,
        None,
        None,
        "hit",
    ]
    assert [outcome("mode", value) for value in ("PLAN", "observe", "Observe")] == ["hit", "miss", "hit"]
    assert len(upstream.seen) == 5


def test_an_empty_mode_is_the_default_mode(bench):
    upstream, packed = bench.upstream(), gzip.compress(json.dumps(question()).encode())
    headers = {"x-prefixd-mode": "", "content-encoding": "GZIP"}
    bench.proxy(upstream, mode="observe").http.post(CHAT, content=packed, headers=headers)
    assert upstream.seen[0].body == packed
