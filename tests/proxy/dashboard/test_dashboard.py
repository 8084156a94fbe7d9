"""The dashboard in headless Chromium, on a proxy that real requests went through."""

import gzip
import json
import re
from pathlib import Path
from uuid import uuid4

import pytest
from playwright.sync_api import expect

from tests.proxy.dashboard.traffic import SETTINGS, record, report, send_traffic
from tests.support import Clock, Conversation, FakeProvider, Gate, eventually
from tests.support.application import make_app
from tests.support.browser import CHARTED, MARKUP, OFF_SCREEN, browser  # noqa: F401
from tests.support.in_process import InProcessProxy

pytestmark = pytest.mark.slow

DESKTOP, PHONE = {"width": 1280, "height": 720}, {"width": 360, "height": 740}
GO = """hash => new Promise(done => {
    addEventListener("hashchange", () => done(), { once: true });
    location.hash = hash;
})"""
HARMLESS = ("Failed to load", "[DOM]")  # statuses that the page handles, and hints for password managers


@pytest.fixture(scope="module")
def sent(tmp_path_factory):
    clock = Clock()
    provider = FakeProvider(clock)
    store = f"sqlite:///{tmp_path_factory.mktemp('dashboard') / 'prefixd.db'}"
    urls = {"openai_url": provider.url, "anthropic_url": provider.url, "store": store, "store_timeout": 60}
    proxy = InProcessProxy(make_app(SETTINGS | urls, clock), provider)
    proxy.settle()
    proxy.http.headers["authorization"] = "Bearer admin-token"
    yield send_traffic(proxy, provider, clock)
    proxy.stop()
    provider.stop()


@pytest.fixture(scope="module")
def tab(browser):  # noqa: F811
    """The tests share it, since loading the scripts costs more than most of them do."""
    page, problems = browser.new_page(reduced_motion="reduce"), []
    page.set_default_timeout(60_000)
    page.clock.install()
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda line: line.text.startswith(HARMLESS) or problems.append(line.text))
    page.on("request", lambda request: "//127.0.0.1:" in request.url or problems.append(request.url))
    return page, problems


@pytest.fixture
def page(tab):
    """Fails its test on a script error, a breach of the page's policy, or a request to another host."""
    page, problems = tab
    problems.clear()
    page.set_viewport_size(DESKTOP)
    yield page
    assert problems == []


@pytest.fixture
def visit(sent, page):
    def visit(address, token="admin-token"):
        home = f"{sent.proxy.url}/prefixd/"
        if not page.url.startswith(home):
            page.goto(home)
        settle(page)  # a 401 that was still on its way would make the page forget the token
        page.evaluate("token => { sessionStorage.token = token }", token)
        for each in (f"request/{uuid4()}", address):  # the first clears the page before
            page.evaluate(GO, f"#/{each}")
            settle(page)

    return visit


def settle(page):
    """A new entry of the history has no state until the page begins to load it."""
    page.wait_for_function("() => history.state && !document.body.dataset.loading")


def refresh(page):
    settle(page)
    with page.expect_request("**/v1/status*"):
        page.clock.fast_forward(10_000)
    settle(page)


def link(page, name):
    return page.get_by_role("link", name=name, exact=True)


def heading(page, name):
    return page.get_by_role("heading", name=name)


def tile(page, label):
    return page.locator(".tile", has_text=label)


def first_cells(page):
    return page.locator("#list td:first-child")


def search(page, text):
    page.get_by_label("Find a plan").fill(text)
    page.keyboard.press("Enter")


def test_opportunities_lead_by_money_and_open_their_requests(sent, visit, page):
    visit("?tenant=shop")
    ranked = sent.proxy.http.get("/prefixd/v1/opportunities?tenant=shop").json()["opportunities"]
    expect(page.locator("h2").first).to_have_text("What could still be saved")
    amounts = [float(text[1:]) for text in page.locator(".amount strong").all_inner_texts()[:2]]
    assert amounts == pytest.approx([each["estimated_savings"] for each in ranked[:2]], abs=0.005)
    assert amounts[0] > amounts[1] > 0

    page.locator(".opportunity").first.click(position={"x": 30, "y": 20})
    expect(first_cells(page)).to_have_count(ranked[0]["calls"])
    expect(page.locator(".callout")).to_contain_text("--rearrange")
    first_cells(page).first.get_by_role("link").click()
    expect(page.locator(".explanation")).to_contain_text("line 1 of message 0")


def test_from_a_cause_to_the_words_that_changed(sent, visit, page):
    visit("?tenant=shop")
    page.locator(".cause").get_by_role("link", name="The system prompt changed").click()
    expect(page.get_by_role("cell", name="Line 2 of the system prompt")).to_be_visible()
    first_cells(page).get_by_role("link").click()

    expect(page).to_have_title(f"Request {sent.reworded.plan} · prefixd")
    expect(page.locator("del")).to_have_text(["English", "briefly"])
    expect(page.locator("ins").first).to_have_text("French")
    expect(page.locator("ins .invisible")).to_have_text("U+200B")

    link(page, "Open its conversation").click()
    expect(page.locator(".call[aria-current]")).to_contain_text("Turn 2")
    link(page, "Later").click()
    expect(page.locator(".explanation h2 code")).to_have_text("output_config")


def test_one_box_finds_a_plan_a_conversation_and_a_session(sent, visit, page):
    visit("tenants")
    page.keyboard.press("/")
    page.keyboard.type("Ticket 7\n")
    expect(heading(page, f"Conversation {sent.reworded.conversation}")).to_be_focused()
    search(page, f" {sent.rethought.plan.upper()} ")
    expect(page).to_have_title(f"Request {sent.rethought.plan} · prefixd")
    search(page, sent.turns[0].conversation)
    expect(heading(page, f"Conversation {sent.turns[0].conversation}")).to_be_visible()
    page.go_back()
    expect(page).to_have_title(f"Request {sent.rethought.plan} · prefixd")
    search(page, "shared")
    expect(page.locator("a.id")).to_have_count(2)
    search(page, "100% / none?")
    expect(heading(page, "Nothing was found")).to_be_visible()
    expect(page.get_by_label("Find a plan")).to_be_focused()


def test_the_list_pages_sorts_filters_and_keeps_its_place(visit, page):
    visit("conversations?tenant=many&page=4")
    link(page, "Next").click()
    expect(page.get_by_text(re.compile("201.230 of 230"))).to_be_visible()
    expect(first_cells(page).first).to_be_in_viewport()

    link(page, "c229").scroll_into_view_if_needed()
    top = page.evaluate("scrollY")
    link(page, "c229").click()
    expect(heading(page, "Conversation c229")).to_be_in_viewport()
    page.go_back()
    expect(link(page, "c229")).to_be_focused()
    assert page.evaluate("scrollY") == top > 0

    page.get_by_label("Sort by").select_option("Cost")
    expect(first_cells(page).first).to_have_text("c229")
    filters = {"Cause of a miss": "tools_changed", "Model": "large", "Failures": "true"}
    for (label, value), found in zip(filters.items(), ("c007", "c008", "c009"), strict=True):
        page.get_by_label(label).select_option(value)
        expect(first_cells(page)).to_have_text([found])
        page.go_back()
        expect(first_cells(page)).to_have_count(50)
        expect(page.get_by_label(label)).to_have_value("")


def test_an_admin_compares_tenants(visit, page):
    visit("tenants?hours=168")
    expect(first_cells(page).first).to_have_text("many")
    page.get_by_label("Sort by").select_option("Could still save")
    expect(page.locator("tbody tr").first).to_have_text(re.compile(r"^old.*\$115\.00.*\$4\.00$"))

    link(page, "old").click()
    expect(tile(page, "Spent")).to_contain_text("$115.00")
    expect(page.locator(".amount strong")).to_have_text(["$3.00", "$1.00"])
    link(page, "Show all").click()
    expect(page.locator("#scope")).to_be_hidden()
    expect(tile(page, "Spent")).not_to_contain_text("$115.00")


def test_everyone_sees_who_they_are_and_can_sign_out(visit, page):
    visit("memory", "read-token")
    expect(page.locator("#viewer")).to_have_text("Signed in as reader")
    expect(page.get_by_role("button", name="Add a memory")).to_have_count(0)

    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Token")).to_be_focused()
    expect(page.locator("#viewer")).to_be_empty()
    page.keyboard.type("wrong\n")
    expect(page.get_by_text("That token was refused.")).to_be_visible()
    page.keyboard.type(" shop-key \n")
    expect(page.locator("#viewer")).to_have_text("Signed in as tenant shop")
    expect(heading(page, "Overview")).to_be_focused()
    expect(link(page, "Tenants")).to_be_hidden()


def test_a_failed_call_has_its_status_and_fitting_advice(sent, visit, page):
    visit("?tenant=shop")
    failure = page.locator(".cause", has_text="The provider refused the credential")
    expect(failure.locator(".chip")).to_have_text("401")
    failure.get_by_role("link").click()
    first_cells(page).get_by_role("link").click()

    expect(page).to_have_title(f"Request {sent.refused.plan} · prefixd")
    expect(page.locator(".explanation h2")).to_contain_text("status 401")
    expect(page.locator(".callout")).to_contain_text("Check the API key")
    link(page, "Open its conversation").click()
    expect(page.locator(".call").first).to_contain_text("failed, 401")


def test_a_compaction_shows_its_bar_its_digest_and_its_checkpoints(sent, visit, page):
    visit(f"conversation/{sent.turns[0].conversation}")
    charted = page.evaluate(CHARTED, "Input tokens, turn by turn")
    assert charted["Cached"] == [turn.usage.read for turn in sent.turns]
    assert set(charted["Token guard"]) == {9000}
    assert all(page.evaluate(CHARTED, "Tokens by lane")["stable"])

    index = next(index for index, mark in enumerate(charted["Compaction"]) if mark)
    page.locator(".call", has_text="compacted").last.click()
    settle(page)
    expect(page.locator(".explanation .title")).to_contain_text(f"Turn {index + 1} ")
    digest = page.locator("pre.digest").first.text_content()
    assert "file0.py" in digest and json.dumps(digest)[1:-1] in json.dumps(sent.turns[index].body)

    def share(selector, edge):
        bar, box = (page.locator(f".drawing {each}").first.bounding_box() for each in (".billed", selector))
        return (box["x"] + edge * box["width"] - bar["x"]) / bar["width"]

    read = charted["Cached"][index] / sum(charted[name][index] for name in ("Cached", "Written", "Plain"))
    assert 0.2 < read < 0.8
    assert share(".fill-cached", 1) == pytest.approx(read, abs=0.01)
    assert share(".break", 0) == pytest.approx(read, abs=0.1)
    assert share(".edit[title='The digest']", 0) == pytest.approx(share(".break", 0), abs=0.02)
    expect(page.locator(".legend")).to_contain_text("cache marker")

    link(page, "Open the checkpoint with the original").click()
    with page.expect_download() as download:
        page.get_by_role("button", name="Download the original").click()
    original = json.loads(download.value.path().read_text())["messages"]
    assert len(original) > 3 and original == sent.history[: len(original)]
    link(page, "Open the fuller one").click()
    expect(page.get_by_text("Previous")).to_be_visible()
    expect(page.get_by_text("A fuller checkpoint exists")).to_have_count(0)


@pytest.mark.parametrize("screen", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_the_chosen_turn_is_explained_on_screen(sent, visit, page, screen):
    page.set_viewport_size(screen)
    visit(f"conversation/{sent.turns[0].conversation}")

    page.locator(".call", has_text="Turn 2").press("Enter")
    expect(heading(page, "The prefix held.")).to_be_in_viewport()
    assert page.evaluate("Boolean(document.activeElement.closest('.split'))")

    lanes = page.locator("canvas").last
    first_bar = lanes.evaluate("canvas => Chart.getChart(canvas).getDatasetMeta(0).data[0].getCenterPoint()")
    lanes.click(position=first_bar)
    expect(heading(page, "First request of a conversation")).to_be_in_viewport()


def test_a_long_conversation_counts_the_calls_that_were_dropped(visit, page):
    visit("conversation/long")

    expect(tile(page, "Spent")).to_have_text(re.compile(r"\$5\.20.*520 calls"))
    expect(page.get_by_text("20 earlier calls are no longer kept")).to_be_visible()
    expect(page.locator(".call b").first).to_have_text("Turn 520")
    expect(page.locator(".call b").last).to_have_text("Turn 21")


def test_a_day_is_whole_its_pauses_are_apart_and_lifetime_totals_say_so(visit, page):
    visit("?tenant=old&hours=24")

    expect(tile(page, "Spent")).to_contain_text("$15.00")
    expect(tile(page, "Saved, estimated")).to_contain_text("$7.00")
    expect(tile(page, "over pauses")).to_have_text(re.compile(r"\$2\.00.*All else: \$5\.00"))
    charted = page.evaluate(CHARTED, "Savings over time")
    assert (charted["Running total"][-1], charted["Of that, over pauses"][-1]) == (7, 2)
    listed = page.locator(".card", has_text="Costliest conversations")
    expect(listed).to_have_text(re.compile(r"lifetime totals.*\$115\.00"))


def test_an_admin_adds_corrects_and_deletes_a_memory(sent, visit, page):
    def stored():
        found = sent.proxy.http.get("/prefixd/v1/memories?tenant=notes&status=active").json()["data"]
        return [(each["body"], each["project"], each["tags"]) for each in found]

    visit("memory?tenant=notes")
    expect(page.locator(".callout")).to_have_text(re.compile("Recall is off.*--memory-recall"))
    page.get_by_role("button", name="Add a memory").click()
    typed = {
        "Title": "Deploys",
        "Text": "On Fridays.",
        "Tags": "a, b",
        "Project": "shop",
        "Tenant": "no name",
    }
    for label, text in typed.items():
        page.get_by_role("dialog").get_by_label(re.compile(f"^{label}")).fill(text)
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("A tenant id is")
    page.get_by_label("Tenant", exact=True).fill("notes")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Correct Deploys").click()
    assert stored() == [("On Fridays.", "shop", ["a", "b"])]

    page.get_by_role("dialog").get_by_label("Text").fill("On Mondays.")
    page.get_by_role("button", name="Save").click()
    expect(first_cells(page)).to_have_text(["DeploysOn Mondays."])
    assert stored() == [("On Mondays.", "shop", ["a", "b"])]

    page.get_by_role("button", name="Delete Deploys").click()
    page.get_by_role("dialog").get_by_role("button", name="Delete").click()
    expect(page.get_by_text("No active memories.")).to_be_visible()
    assert stored() == []
    link(page, "Superseded").click()
    expect(first_cells(page)).to_have_text(["DeploysOn Fridays."])


def test_markup_in_users_text_stays_text(sent, visit, page):
    memory = {"title": MARKUP, "body": MARKUP, "project": MARKUP}
    sent.proxy.http.post("/prefixd/v1/memories?tenant=hostile", json=memory).raise_for_status()

    def shown_as_text(selector):
        expect(page.locator(selector, has_text=MARKUP).first).to_be_attached()
        expect(page.locator(":is(main, dialog) :is(img, :text-is('bold'))")).to_have_count(0)

    visit("?tenant=hostile")
    shown_as_text(".opportunity")
    expect(page.locator("td", has_text=MARKUP).get_by_text("unpriced")).to_be_visible()
    link(page, "Conversations").click()
    shown_as_text("option")
    search(page, MARKUP)
    shown_as_text("pre")
    search(page, f"{MARKUP}?")
    shown_as_text("h1")
    link(page, "Memory").click()
    shown_as_text("summary")
    page.get_by_role("button", name="Delete").click()
    shown_as_text("dialog p")
    page.keyboard.press("Escape")


def test_a_refresh_keeps_focus_legends_and_unsent_text(sent, visit, page):
    chart = "Chart.getChart(document.querySelector('canvas'))"
    record(sent.proxy, [report("live", "first", sent.clock())])
    visit("?tenant=live")
    link(page, "6 hours").press("Enter")
    expect(link(page, "6 hours")).to_have_attribute("aria-current", "true")
    expect(link(page, "6 hours")).to_be_focused()
    legend = page.evaluate(f"{chart}.legend.legendHitBoxes[0]")
    page.locator("canvas").first.click(position={"x": legend["left"] + 5, "y": legend["top"] + 5})
    page.wait_for_function(f"() => !{chart}.isDatasetVisible(0)")
    link(page, "first").focus()

    record(sent.proxy, [report("live", "dearer", sent.clock(), cost=1)])
    refresh(page)
    expect(page.locator("a.id")).to_have_text(["dearer", "first"])
    expect(link(page, "first")).to_be_focused()
    assert page.evaluate(f"[0, 1].map(index => {chart}.isDatasetVisible(index))") == [False, True]

    page.keyboard.press("Enter")
    expect(page.locator(".call")).to_have_count(1)
    record(sent.proxy, [report("live", "first", sent.clock(), reset="tools_changed")])
    refresh(page)
    expect(page.locator(".call")).to_have_count(2)
    expect(page.locator(".call[aria-current]")).to_contain_text("Turn 1")

    link(page, "Memory").click()
    page.get_by_label("Search memories").fill("zebra")
    page.get_by_role("heading", name="Memory", exact=True).click()
    refresh(page)
    expect(page.get_by_label("Search memories")).to_have_value("zebra")
    page.get_by_label("Search memories").press("Enter")
    expect(page.get_by_text("No memory matches.")).to_be_visible()
    expect(page.get_by_label("Search memories")).to_be_focused()


def test_each_page_has_its_own_title_and_fits_a_phone(sent, visit, page):
    page.set_viewport_size(PHONE)
    addresses = (
        *("?hours=168", "conversations?model=large", "tenants", "memory", "opportunity/rearrange"),
        *("cause/stable_changed", "failure/auth", f"request/{sent.reworded.plan}", "conversation/unknown"),
        *(f"{name}/{sent.turns[0].conversation}" for name in ("conversation", "checkpoint")),
    )
    titles = set()
    for address in addresses:
        visit(address)
        titles.add(page.title())
        assert page.evaluate(OFF_SCREEN) == [], address
    assert len(titles) == len(addresses)


def test_the_theme_follows_the_system_until_one_is_chosen(visit, page):
    visit("memory")
    page.emulate_media(color_scheme="dark")
    expect(page.locator("html")).to_have_css("color-scheme", "dark")

    page.get_by_role("button", name="Light theme").click()
    page.reload()
    expect(page.get_by_role("button", name="Dark theme")).to_be_visible()
    expect(page.locator("html")).to_have_css("color-scheme", "light")


def test_a_new_proxy_from_its_first_request_until_it_hangs_and_stops(start_proxy, page):
    proxy = start_proxy(memory_recall=True)
    page.goto(f"{proxy.url}/prefixd")
    expect(page.get_by_text(f"OPENAI_BASE_URL={proxy.url}/v1")).to_be_visible()
    expect(page.get_by_text("keep its API key as it is")).to_be_visible()
    expect(page.locator("#viewer")).to_have_text("Local admin")

    talk = Conversation("chat", proxy, system="Be terse.", headers={"x-prefixd-session": "one"})
    talk.say("One")
    talk.system = "Be wordy."
    talk.say("Two")
    eventually(lambda: proxy.http.get("/prefixd/v1/savings").json()["totals"]["calls"] == 2)
    refresh(page)
    expect(link(page, "1 hour")).to_have_attribute("aria-current", "true")
    page.locator("a.id").click()
    expect(page.locator(".callout", has_text="To see the words")).to_contain_text("--capture-prompts")
    link(page, "Memory").click()
    expect(heading(page, "Gardener runs")).to_be_visible()
    expect(page.get_by_text("Recall is off")).to_have_count(0)

    gate = Gate()
    proxy.block_at(gate)
    try:
        page.evaluate("location.hash = '#/cause/stable_changed'")
        expect(page.get_by_role("progressbar")).to_be_visible()
        page.clock.fast_forward(5_000)
        expect(page.get_by_role("alert")).to_contain_text("not answering")
    finally:
        gate.open()
    expect(heading(page, "The system prompt changed")).to_be_visible()
    expect(page.get_by_role("alert")).to_be_hidden()
    expect(page.get_by_role("progressbar")).to_be_hidden()

    proxy.stop()
    refresh(page)
    expect(page.get_by_role("alert")).to_have_text(re.compile("not current.*cannot be reached"))
    expect(first_cells(page)).to_have_count(1)


def test_what_the_first_release_stored_opens(start_proxy, clock, tmp_path, page):
    def unpack(name):
        return gzip.decompress((Path(__file__).parents[2] / "formats" / f"format-1.{name}.gz").read_bytes())

    (tmp_path / "prefixd.db").write_bytes(unpack("db"))
    clock.advance(json.loads(unpack("json"))["time"] - clock())
    page.goto(f"{start_proxy().url}/prefixd/")

    expect(tile(page, "Spent")).to_contain_text("27 calls")
    page.locator("a.id").first.click()
    page.locator(".call", has_text="compacted").first.click()
    settle(page)  # it may have been chosen already, and the page scrolls to it once it has loaded
    expect(page.locator(".drawing .billed span").first).to_be_visible()
    expect(page.get_by_text("an earlier release made it")).to_be_visible()
    link(page, "Open the checkpoint with the original").click()
    expect(heading(page, "What it holds")).to_be_visible()


def test_the_welcome_asks_for_a_proxy_key_where_one_is_required(start_proxy, page):
    proxy = start_proxy(require_proxy_key=True, proxy_keys=SETTINGS["proxy_keys"], read_token="read-token")
    Conversation("chat", proxy).say("Hi", expect=401)
    page.goto(f"{proxy.url}/prefixd/")
    page.get_by_label("Token").fill("read-token")
    page.keyboard.press("Enter")

    expect(page.locator(".narrow")).to_contain_text("x-prefixd-key")
    expect(page.locator(".narrow")).not_to_contain_text("as it is")
    expect(page.locator(".cause", has_text="no_proxy_key")).to_contain_text("401")
