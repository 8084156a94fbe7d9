"""prefixd in front of a real llama-server. A small window (`-c 2048`) keeps the run short.

PREFIXD_TEST_LLAMA_URL=http://127.0.0.1:8080 pytest -m live -s tests/live/test_llama.py
"""

import os

import httpx2
import pytest

from tests.support import Conversation, filler

URL = os.environ.get("PREFIXD_TEST_LLAMA_URL", "").rstrip("/").removesuffix("/v1")

pytestmark = [pytest.mark.live, pytest.mark.skipif(not URL, reason="PREFIXD_TEST_LLAMA_URL is not set")]


@pytest.fixture
def llama():
    with httpx2.Client(base_url=URL, timeout=600, trust_env=False) as client:
        yield client


@pytest.fixture
def window(llama):
    return llama.get("/v1/models").json()["data"][0]["meta"]["n_ctx"]


@pytest.fixture
def proxy(start_proxy, redis_url):
    return start_proxy(upstream=URL, upstream_kind="llama.cpp", store=redis_url)


def count_tokens(llama, messages):
    prompt = llama.post("/apply-template", json={"messages": messages}).json()["prompt"]
    return len(llama.post("/tokenize", json={"content": prompt}).json()["tokens"])


def test_a_conversation_grows_to_three_windows(llama, window, proxy):
    chat = Conversation("chat", proxy, model="local", system="You keep a ship's log.", max_tokens=8)
    history_tokens, epoch, sent_before, compactions = 0, None, 0, 0
    print(f"\nwindow {window}\nturn  history  sent  cached  reset")
    while history_tokens < 3 * window:
        turn = len(chat.history) // 2 + 1
        response = chat.say(filler(f"Log entry {turn}:", window // 8))
        history_tokens = count_tokens(llama, chat.body()["messages"][:-1])
        usage, reset = response.json()["usage"], response.headers["x-prefixd-reset"]
        sent, cached = usage["prompt_tokens"], usage["prompt_tokens_details"]["cached_tokens"]
        print(f"{turn:4} {history_tokens:8} {sent:5} {cached:7}  {reset}")
        if response.headers["x-prefixd-epoch"] == epoch:
            assert cached >= 0.9 * sent_before
        elif epoch:
            assert reset == "compaction"
            compactions += 1
        epoch, sent_before = response.headers["x-prefixd-epoch"], sent

    export = proxy.http.get(f"/prefixd/v1/checkpoints/{response.headers['x-prefixd-conversation']}/export")
    archived = export.raise_for_status().json()["messages"]
    print(f"{compactions} compactions; the archive holds {len(archived)} of {len(chat.history) + 1} messages")
    assert compactions >= 2
    assert archived == chat.body()["messages"][: len(archived)]
    assert history_tokens - count_tokens(llama, archived) < window
