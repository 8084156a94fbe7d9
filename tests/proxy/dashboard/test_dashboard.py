"""The dashboard in headless Chromium, on a proxy that real requests went through."""

import json
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import Conversation
from tests.support.conversation import filler
from tests.support.running import eventually

MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'
CHARTED = """label => Object.fromEntries(
    Chart.getChart(document.querySelector(`canvas[aria-label="${label}"]`))
        .data.datasets.map(set => [set.label, set.data]))"""


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("The dashboard's tests need `chromium` on the PATH.")
    expect.set_options(timeout=20_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--no-proxy-server"])


@pytest.fixture
def page(browser):
    """Fails its test on a script error, a breach of the page's policy, or a request to another host."""
    page, problems = browser.new_page(), []
    page.on("pageerror", lambda error: problems.append(error))
    harmless = ("Failed to load", "[DOM]")  # statuses that the page handles, and hints for password managers
    page.on("console", lambda line: line.text.startswith(harmless) or problems.append(line.text))
    page.on("request", lambda request: "//127.0.0.1:" in request.url or problems.append(request.url))
    yield page
    page.context.close()
    assert problems == []


def wait_for_calls(proxy, calls, **headers):
    def listed():
        rows = proxy.http.get("/prefixd/v1/conversations", headers=headers).json()["conversations"]
        totals = proxy.http.get("/prefixd/v1/savings", headers=headers).json()["totals"]
        return sum(row["calls"] for row in rows) == totals["calls"] == calls

    eventually(listed)


@pytest.mark.slow
def test_an_empty_dashboard_says_how_to_send_traffic_and_notices_it(start_proxy, page):
    proxy = start_proxy()
    page.clock.install()
    page.goto(f"{proxy.url}/prefixd")
    expect(page.get_by_text(f"OPENAI_BASE_URL={proxy.url}/v1")).to_be_visible()

    Conversation("chat", proxy).say("Hi")
    wait_for_calls(proxy, 1)
    page.clock.fast_forward(10_000)
    expect(page.get_by_text("Saved, estimated")).to_be_visible()

    proxy.stop()
    page.clock.fast_forward(10_000)
    expect(page.get_by_role("alert")).to_contain_text("not current")
    expect(page.get_by_text("Saved, estimated")).to_be_visible()


@pytest.mark.slow
def test_from_the_overview_to_a_compacted_conversation_and_its_checkpoint(start_proxy, provider, page):
    proxy = start_proxy(max_tokens=9000)
    talk = Conversation("messages", proxy, system=filler("rules", 2000), tools=["read"])
    provider.call("read")
    talk.say("Read everything.")
    for turn in range(9):
        provider.call("read", {"path": f"file{turn}.py"})
        talk.answer_tools(filler(f"result-{turn}", 1200))
    wait_for_calls(proxy, 10)

    page.goto(f"{proxy.url}/prefixd/")
    expect(page.locator(".cause", has_text="The history was compacted")).to_be_visible()
    expect(page.get_by_role("row", name="anthropic anthropic no outage")).to_be_visible()
    saved = proxy.http.get("/prefixd/v1/savings").json()["totals"]["estimated_savings"]
    assert page.evaluate(CHARTED, "Savings over time")["Running total"][-1] == pytest.approx(saved)

    page.locator("a.id").click()
    expect(page.get_by_role("heading", name="Audit trail")).to_be_visible()
    charted = page.evaluate(CHARTED, "Input tokens, turn by turn")
    assert charted["Cached"] == [request.usage.read for request in provider.received]
    assert set(charted["Token guard"]) == {9000}
    assert any(charted["Compaction"])
    assert all(page.evaluate(CHARTED, "Tokens by lane")["stable"])

    page.get_by_role("link", name="Turn 2", exact=True).last.click()
    expect(page.get_by_role("heading", name="Turn 2: The prefix held.")).to_be_visible()

    page.locator("a[href^='#/checkpoint/']").first.click()
    with page.expect_download() as download:
        page.get_by_role("button", name="Download the original").click()
    original = json.loads(download.value.path().read_text())["messages"]
    assert len(original) > 3
    assert original == talk.history[: len(original)]


@pytest.mark.slow
def test_markup_in_users_text_stays_text(start_proxy, page):
    proxy = start_proxy(capture_prompts=True, tenant="acme")
    talk = Conversation("chat", proxy, model=MARKUP, system="Be terse.", headers={"x-prefixd-session": "one"})
    talk.say("One")
    talk.system = MARKUP
    talk.say("Two")
    memory = {"title": MARKUP, "body": MARKUP, "project": MARKUP}
    proxy.http.post("/prefixd/v1/memories", json=memory).raise_for_status()
    wait_for_calls(proxy, 2)

    def shown_as_text(selector):
        expect(page.locator(selector, has_text=MARKUP).first).to_be_visible()
        expect(page.locator("main img, main :text-is('bold')")).to_have_count(0)

    page.goto(f"{proxy.url}/prefixd/")
    shown_as_text("td")
    expect(page.locator("td", has_text=MARKUP).get_by_text("unpriced")).to_be_visible()
    page.locator("a.id").click()
    shown_as_text("pre")
    page.get_by_role("link", name="Memory").click()
    shown_as_text("summary")
    page.get_by_role("searchbox").fill("zebra")
    page.keyboard.press("Enter")
    expect(page.get_by_text("No memory matches.")).to_be_visible()


@pytest.mark.slow
def test_it_asks_for_a_token_when_the_api_wants_one(start_proxy, page):
    proxy = start_proxy(read_token="the-token")
    page.goto(f"{proxy.url}/prefixd/")

    page.get_by_label("Token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_text("That token was refused.")).to_be_visible()
    page.get_by_label("Token").fill(" the-token ")
    page.keyboard.press("Enter")
    expect(page.get_by_text("No requests yet")).to_be_visible()
    page.reload()
    expect(page.get_by_text("No requests yet")).to_be_visible()


@pytest.mark.slow
def test_the_theme_follows_the_system_until_one_is_chosen(start_proxy, page):
    page.emulate_media(color_scheme="dark")
    page.goto(f"{start_proxy().url}/prefixd/#/conversation/unknown")
    expect(page.get_by_text("No such conversation is on record.")).to_be_visible()
    expect(page.locator("html")).to_have_css("color-scheme", "dark")

    page.get_by_role("button", name="Light theme").click()
    page.reload()
    expect(page.locator("html")).to_have_css("color-scheme", "light")


def test_only_its_own_files_are_served_and_under_a_strict_policy(start_proxy):
    http = start_proxy().http

    assert http.get("/prefixd/").headers["content-security-policy"].startswith("default-src 'none'")
    assert http.get("/prefixd/static/%2e%2e/__init__.py").status_code == 404
