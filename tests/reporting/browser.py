"""Pages in headless Chromium."""

import shutil

import pytest

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
PHONE, DESKTOP = 400, 1280


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)


def opened(browser, path, width=DESKTOP):
    """The page once it is drawn: without a console error or a request, and no wider than its window.

    Later errors gather in `page.trouble`.
    """
    page, address = browser.new_page(viewport={"width": width, "height": 900}), path.as_uri()
    page.trouble = []
    page.on("console", lambda message: message.type == "error" and page.trouble.append(message.text))
    page.on("pageerror", lambda error: page.trouble.append(error))
    page.on("request", lambda request: request.url != address and page.trouble.append(request.url))
    page.goto(address)
    assert page.trouble == []
    page.wait_for_selector("body[data-drawn]")
    assert page.trouble == []
    assert page.locator(".plot > .marks").count() == page.locator(".plot").count()
    assert not scrolls_sideways(page)
    return page


def scrolls_sideways(page):
    """The page itself, or any box in it."""
    return page.evaluate(
        """[...document.querySelectorAll("html, body *")].some(box => box.scrollWidth > box.clientWidth + 1
            && (box.tagName == "HTML" || ["auto", "scroll"].includes(getComputedStyle(box).overflowX)))"""
    )
