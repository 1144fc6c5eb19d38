import shutil

import pytest

from support.loopback import unavailable
from support.waiting import PATIENCE_SECONDS
from support.web import receiving

PHONE, DESKTOP = {"width": 375, "height": 740}, {"width": 1280, "height": 800}


@pytest.fixture
def receiver():
    with receiving() as receiver:
        yield receiver


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import expect, sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        unavailable("There is no chromium on PATH.")
    expect.set_options(timeout=PATIENCE_SECONDS * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    """At a desktop's width. A script's error, or a request to another host, fails the test."""
    faults = []
    with browser.new_context(viewport=DESKTOP) as context:
        page = context.new_page()
        page.set_default_timeout(PATIENCE_SECONDS * 1000)
        page.on("pageerror", faults.append)
        page.on("request", lambda r: r.url.startswith("http://127.0.0.1:") or faults.append(r.url))
        yield page
    assert faults == []


@pytest.fixture
def phone(page):
    """What it ends on must not scroll sideways, there or on a desktop."""
    page.set_viewport_size(PHONE)
    yield page
    for size in (PHONE, DESKTOP):
        page.set_viewport_size(size)
        assert page.evaluate("document.documentElement.scrollWidth") <= size["width"]


@pytest.fixture(params=[PHONE, DESKTOP], ids=["phone", "desktop"])
def screen(request, page):
    """A page at each width, which must never scroll sideways."""
    page.set_viewport_size(request.param)
    yield page
    assert page.evaluate("document.documentElement.scrollWidth") <= request.param["width"]
