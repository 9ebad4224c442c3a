"""The page in headless Chromium, against `freespeed demo --live`."""

import re
import signal
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import pytest

from freespeed.console.server import Console
from freespeed.engine.state import Settings
from freespeed.service.access import Access
from freespeed.service.config import ANY_PORT
from freespeed_client import OperatorClient, PolicyClient
from tests.console.pages import OWED, WARNING, changes, expect, preset, settle, shows
from tests.demo.processes import console, live_demo
from tests.service.common import follow_at_once, lagging, lockstep, onward

TOKEN = "the-token-of-the-console"


@pytest.fixture(scope="module")
def live(browser, tmp_path_factory):
    folder = tmp_path_factory.mktemp("live")
    with ExitStack() as stack:
        demo = live_demo(stack, folder)
        operator = stack.enter_context(OperatorClient(demo.address))
        yield SimpleNamespace(
            demo=demo, console=console(stack, folder, demo.address), operator=operator
        )


@pytest.fixture
def blank(open_page):
    return open_page(has_touch=False)


@pytest.fixture
def page(blank, live):
    live.operator.set_rate(1)
    live.operator.resume()
    blank.goto(live.console.url)
    shows(blank, state="Moving", commanded="1×")
    return blank


def slide(page, share):
    box = page.locator("#slider").bounding_box()
    page.mouse.move(box["x"] + share * box["width"], box["y"] + box["height"] / 2, steps=4)


@contextmanager
def frozen(running):
    running.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        running.process.send_signal(signal.SIGCONT)


def test_presets_keys_and_slider_set_the_rate(page, live):
    preset(page, "2×").click()
    shows(page, commanded="2×")
    page.keyboard.press("ArrowLeft")
    shows(page, commanded="1.75×")
    slide(page, 0.75)
    page.mouse.down()
    slide(page, 0.01)
    page.mouse.up()
    shows(page, commanded="0.2×")
    page.keyboard.press("End")
    page.keyboard.press("ArrowRight")
    shows(page, commanded="0.25×")
    assert live.operator.status().commanded_rate == 0.25


def test_it_follows_a_change_made_elsewhere_and_says_why_it_is_slower(page, live):
    live.operator.set_rate(3.9)
    shows(page, commanded="3.9×", driver="Connected, 20 Hz", policy=re.compile("^Connected"))
    shows(page, explanation=re.compile("^Slower than asked: (easing off|at the limit)"))
    expect(page.locator("#slider")).to_have_attribute("aria-valuetext", "3.9×")


def test_nothing_but_resume_ends_a_pause(page, live):
    sent = changes(page)
    page.keyboard.down("Space")
    shows(page, state="Paused")
    page.locator("#resume").focus()
    page.keyboard.down("Space")
    page.keyboard.up("Space")
    page.locator("#pause").dblclick()
    settle(page)
    preset(page, "3×").click()
    page.keyboard.press("ArrowLeft")
    shows(page, resume="Resume at 2.5×")
    page.locator("#slider").fill("4")
    shows(page, **{"rate-note": "Still paused. Resumes at 0.5×.", "commanded": "0×"})
    assert not any(request.post_data_json["resume"] for request in sent)
    page.keyboard.press("r")
    shows(page, state="Moving", commanded="0.5×")


def test_a_drag_ends_with_a_pause(page, live):
    slide(page, 0.5)
    page.mouse.down()
    live.operator.pause()
    shows(page, state="Paused")
    sent = changes(page)
    slide(page, 0.99)
    page.mouse.up()
    settle(page)
    shows(page, state="Paused", resume="Resume at 1×")
    assert not sent


def test_a_late_request_is_not_shown_as_confirmed_and_cannot_undo_a_pause(page, live):
    held = []
    page.route("**/api/rate", lambda route: held.append(route))
    preset(page, "4×").click()
    preset(page, "3×").click()
    shows(page, **{"rate-note": "Asking for 3×…", "commanded": "1×"})
    page.locator("#pause").click()
    shows(page, state="Paused")
    (late,) = held
    assert late.fetch().status == 409
    assert live.operator.status().commanded_rate == 0


@pytest.mark.parametrize(("part", "name"), [("demo", "sidecar"), ("console", "console")])
def test_a_frozen_peer_is_shown_and_gets_the_pause_when_it_wakes(page, live, part, name):
    with frozen(getattr(live, part)):
        shows(page, state="Connection lost", commanded="–", driver="Unknown")  # noqa: RUF001
        expect(page.locator("#slider")).to_be_disabled()
        page.locator("#pause").click()
        shows(page, explanation=re.compile(f"^The {name} does not answer"), notice=OWED)
    shows(page, state="Paused", notice=WARNING)


def test_pause_is_in_reach_at_every_size(page):
    for width, height in (1280, 800), (768, 1024), (320, 568), (740, 360):
        page.set_viewport_size({"width": width, "height": height})
        for top in (0, 10_000):
            page.evaluate("top => scrollTo(0, top)", top)
            for part in ("#pause", "#state", "#notice"):
                expect(page.locator(part)).to_be_in_viewport(ratio=0.99)
        assert page.evaluate("() => document.documentElement.scrollWidth") == width


def test_it_signs_in_respects_max_rate_and_keeps_text_as_text(stack, blank, sidecar):
    running, problem = sidecar(settings=Settings(max_rate=1.2)), "<img src=x> & <b>bold</b>"
    running.hub.report_problem(problem)
    operator = stack.enter_context(OperatorClient(running.address))
    url = stack.enter_context(Console(operator, ANY_PORT, Access({"operator": TOKEN}))).url
    blank.goto(url)
    blank.get_by_label("token").fill(TOKEN)
    blank.keyboard.press("Enter")
    shows(blank, explanation=re.compile("^No robot is connected"))
    assert blank.url == f"{url}/"
    shows(blank, problem=re.compile(rf"^{problem} \(\d+ s ago\)$"), policy="Not connected")
    expect(blank.locator("#presets button")).to_have_text(["0.25×", "0.5×", "1×", "1.2×"])
    for _ in range(4):
        blank.keyboard.press("ArrowUp")
    shows(blank, commanded="1.2×", notice=WARNING)


def test_it_says_when_the_response_disagrees(stack, blank, sidecar):
    running = sidecar(lagging(0.3))
    operator = stack.enter_context(OperatorClient(running.address))
    blank.goto(stack.enter_context(Console(operator, ANY_PORT, Access())).url)
    shows(blank, response=re.compile("^Unchecked"))
    shows(blank, figures="Lag 'joints' 0.3 s (stated)")
    follow_at_once(running.address)
    shows(blank, response=re.compile("^Disagrees with the measured state"))
    expect(blank.locator("#response")).to_have_attribute("data-good", "false")
    shows(blank, figures="None yet")


def test_it_says_following_and_then_blocked(stack, blank, sidecar):
    running = sidecar("ur5")
    operator = stack.enter_context(OperatorClient(running.address))
    blank.goto(stack.enter_context(Console(operator, ANY_PORT, Access())).url)
    driver = stack.enter_context(lockstep(running.address, state=lambda: [0] * 7))
    stack.enter_context(PolicyClient(running.address)).submit(onward(0, step=0.03))
    for reason, title, words in (
        ("following", "Holding", "^Following the arm, which is far behind"),
        ("blocked", "Blocked", "may be pressing on something"),
    ):
        assert any(driver.step().hold_reason == reason for _ in range(30))
        shows(blank, state=title, explanation=re.compile(words))
    expect(blank.locator("body")).to_have_attribute("data-state", "blocked")
    expect(blank.locator("#pause")).to_be_enabled()
