"""Headless Chromium, for the dashboard and replay's report."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'
CHARTED = """label => Object.fromEntries(
    Chart.getChart(document.querySelector(`canvas[aria-label="${label}"]`))
        .data.datasets.map(set => [set.label, set.data]))"""
OFF_SCREEN = """() => [...document.querySelectorAll("body *")]
    .filter(node => node.checkVisibility() && node.getBoundingClientRect().right > innerWidth + 1)
    .map(node => node.outerHTML.slice(0, 100))"""


@pytest.fixture(scope="module")
def browser():
    """One for a module, since its event loop would stand in the way of other tests."""
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("The dashboard's tests need `chromium` on the PATH.")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=chromium, args=["--no-proxy-server", "--disable-gpu"]
        )
