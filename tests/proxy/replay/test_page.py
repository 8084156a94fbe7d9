"""The HTML report in headless Chromium."""

import pytest
from playwright.sync_api import expect

from proxy.cli import main
from tests.proxy.replay.samples import conversation, encoded
from tests.support.browser import CHARTED, MARKUP, OFF_SCREEN, browser  # noqa: F401

NAME = f"</script><!--$data{MARKUP}"


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """Made before the browser starts, whose event loop would stand in the command's way."""
    folder = tmp_path_factory.mktemp("report")
    (folder / "in.jsonl").write_bytes(
        b"\n".join(encoded([conversation(5), conversation(2, name="b", id=NAME)]))
    )
    assert main(["replay", str(folder / "in.jsonl"), "--no-markers", "--html", str(folder / "out.html")]) == 0
    return folder / "out.html"


@pytest.mark.slow
def test_the_report_stands_alone_and_shows_names_as_text(report, browser):  # noqa: F811
    page, problems = browser.new_page(), []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda line: problems.append(line.text))
    page.on("request", lambda request: request.url == report.as_uri() or problems.append(request.url))
    page.goto(report.as_uri())

    expect(page.get_by_role("cell", name=NAME)).to_be_visible()
    running = page.evaluate(CHARTED, "Running bill")
    assert len(running["direct"]) == 9 and running["plan"][-1] < running["direct"][-1]
    assert len(page.evaluate(CHARTED, "Input tokens of each call, plan")["Cached"]) == 6
    page.get_by_label("Conversation").select_option(NAME)
    assert page.evaluate(CHARTED, "Input tokens of each call, direct")["Cached"] == [0, 0, 0]
    assert (page.title(), problems) == ("prefixd replay", [])
    assert "Read all of" not in report.read_text()


@pytest.mark.slow
def test_on_a_phone_no_advice_is_off_the_side_of_the_screen(report, browser):  # noqa: F811
    page = browser.new_page(viewport={"width": 360, "height": 740})
    page.goto(report.as_uri())
    page.get_by_role("link", name="What to run").click()

    expect(page.get_by_text("prefixd serve", exact=True).first).to_be_in_viewport()
    boxes = [each.bounding_box() for each in page.locator(".advice > *, td.prose").all()]
    assert len(boxes) > 6 * 4 and all(0 <= box["x"] <= 360 - box["width"] for box in boxes)
    assert page.evaluate(OFF_SCREEN) == []
