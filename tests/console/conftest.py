"""Headless Chromium."""

import shutil

import pytest


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium") or pytest.skip("chromium is not on the PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)


@pytest.fixture
def open_page(browser, stack):
    """Opens a page that must raise no error and break no rule of its security policy."""
    errors = []

    def new(**device):
        page = stack.enter_context(browser.new_context(**{"has_touch": True} | device)).new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda m: "Security Policy" in m.text and errors.append(m.text))
        return page

    yield new
    assert not errors
