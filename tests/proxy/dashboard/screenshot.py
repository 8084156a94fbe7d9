"""Makes docs/dashboard.png from six simulated hours of traffic through the proxy to the fake provider.

Run it as `pytest tests/proxy/dashboard/screenshot.py`; an ordinary test run does not collect it.
"""

import random
import shutil
from datetime import UTC, datetime
from itertools import cycle
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests.support import Conversation, filler

PICTURE = Path(__file__).parents[3] / "docs" / "dashboard.png"


def coding_agent(proxy, provider, chance, clock):
    """Sets no cache markers, and reads files until the guard trips."""
    talk = Conversation("messages", proxy, system=filler("agent", 5000), tools=["read", "edit", "test"])
    provider.call("read")
    talk.say(f"Fix bug {chance.randrange(10**6)}.")
    for turn in range(chance.randint(18, 34)):
        yield
        provider.call("read", {"path": f"src/module_{turn}.py"})
        talk.answer_tools(filler(f"module_{turn}", chance.randint(600, 3200)))


def support_bot(proxy, provider, chance, clock):
    """Opens its system prompt with the time."""
    talk = Conversation("chat", proxy, headers={"x-prefixd-session": str(chance.random())})
    for turn in range(chance.randint(5, 9)):
        now = datetime.fromtimestamp(clock(), UTC).isoformat(timespec="seconds")
        talk.system = f"The time is {now}.\n{filler('policy', 7000)}"
        talk.say(filler(f"question-{chance.random()}-{turn}", 200))
        yield


def researcher(proxy, provider, chance, clock):
    """Rewrites an earlier message, and later a tool's description."""
    talk = Conversation("responses", proxy, system=filler("research", 4000), tools=["search"])
    talk.headers["x-prefixd-session"] = str(chance.random())
    for turn in range(9):
        if turn == 7:
            talk.tools = [{"type": "function", "name": "search", "description": "Search.", "parameters": {}}]
        if turn == 4:
            talk.history[2] = {"role": "user", "content": "(shortened)"}
        talk.say(filler(f"source-{chance.random()}", 1500))
        yield


def ticket_batch(proxy, provider, chance, clock):
    """Puts each ticket above the criteria that all share."""
    for _ in range(chance.randint(10, 16)):
        text = f"Ticket {chance.randrange(10**6)}: I was charged twice.\n\n{filler('criteria', 9000)}"
        Conversation("messages", proxy, system="Classify the ticket.").say(text)
        yield


def windowed_chat(proxy, provider, chance, clock):
    """Sends only its last messages."""
    talk = Conversation("messages", proxy, system="Help with the shop.")
    talk.headers["x-prefixd-session"] = str(chance.random())
    for _ in range(18):
        talk.history = talk.history[-14:]
        talk.say(filler(f"question-{chance.random()}", 700))
        yield


def slow_reader(proxy, provider, chance, clock):
    """Pauses for longer than the cache lives."""
    talk = Conversation("messages", proxy, system=filler("manual", 20_000))
    for step in range(220):
        if step % 10 == 0:
            talk.say(filler(f"question-{step}", 300))
        yield


CLIENTS = (coding_agent, support_bot, ticket_batch, researcher, coding_agent, windowed_chat, support_bot)


def send_traffic(proxy, provider, clock):
    chance, clients = random.Random(1), cycle(CLIENTS)
    running = [slow_reader(proxy, provider, chance, clock)]
    clock.advance(-6 * 3600)
    for step in range(235):
        if step % 13 == 0 or len(running) < 3:
            running.append(next(clients)(proxy, provider, chance, clock))
        if step % 80 == 70:
            provider.fail(429)
            Conversation("chat", proxy).say("Hi", expect=429)
        running = [client for client in running if next(client, "over") != "over"]
        clock.advance(90)


def test_take_the_picture(start_proxy, provider, clock):
    proxy = start_proxy(max_tokens=40_000, tenant="demo")
    send_traffic(proxy, provider, clock)
    proxy.stop()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-lcd-text"]
        )
        page = browser.new_page(viewport={"width": 1280, "height": 1120})
        page.goto(f"{start_proxy().url}/prefixd/#/?hours=6")
        page.locator("canvas").first.wait_for()
        page.screenshot(path=PICTURE)
    assert PICTURE.stat().st_size < 250_000
