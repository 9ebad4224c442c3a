"""Looking at the console's page."""

import pytest

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=30_000)

WARNING = "Pause is not an emergency stop. Keep the robot's own stop within reach."
OWED = "Your pause has not arrived yet. It is being sent again."


def shows(page, **texts):
    for name, text in texts.items():
        expect(page.locator(f"#{name}")).to_have_text(text)


def preset(page, text):
    return page.get_by_role("button", name=text, exact=True)


def changes(page):
    """A list that gathers the page's requests for a rate."""
    sent = []
    page.on("request", lambda request: request.url.endswith("/rate") and sent.append(request))
    return sent


def settle(page):
    """Let the page go through a few views."""
    for _ in range(3):
        page.wait_for_event("response", lambda response: response.url.endswith("/view"))
