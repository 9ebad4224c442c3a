"""The page as an operator uses it, with a finger, on a phone and a tablet."""

import re
from types import SimpleNamespace

import pytest

from freespeed.console.server import Console
from freespeed.service.access import Access
from freespeed.service.config import ANY_PORT
from freespeed_client import OperatorClient
from tests.console.pages import changes, expect, preset, settle, shows
from tests.support import eventually

SIZES = {"phone": (360, 640), "tablet": (768, 1024)}
ALL_SIZES = [(320, 568), (375, 553), (568, 320), (740, 360), (768, 1024), (920, 700), (1280, 800)]
TOKEN = "a-token-of-16-or-more"
LONG = "policy server: " + "Traceback, most recent call last, " * 30 + "THE END"
SMALL = """() => [...document.querySelectorAll("button")].filter((e) => e.offsetWidth)
    .filter((e) => Math.min(e.offsetWidth, e.offsetHeight) < 44).map((e) => e.textContent)"""


@pytest.fixture
def rig(sidecar, stack, open_page):
    def start(size=SIZES["phone"], role="operator", console_token=None, **device):
        running = sidecar(access=Access({role: TOKEN, "all": TOKEN * 2}))
        inside = stack.enter_context(OperatorClient(running.address, token=TOKEN))
        access = Access({"operator": console_token} if console_token else {})
        url = stack.enter_context(Console(inside, ANY_PORT, access)).url
        page = open_page(
            viewport={"width": size[0], "height": size[1]}, **{"is_mobile": True} | device
        )
        page.goto(url)
        shows(page, state="Sign in" if console_token else "No driver")
        operator = stack.enter_context(OperatorClient(running.address, token=TOKEN * 2))
        return SimpleNamespace(page=page, url=url, operator=operator, hub=running.hub)

    return start


def middle(page, selector):
    box = page.locator(selector).bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def touch(page, *fingers):
    """Each finger is (x, y, across, down): it lands there, moves so far, and lifts."""
    session = page.context.new_cdp_session(page)
    for step in range(6):
        points = [
            {"x": x + across * step / 5, "y": y + down * step / 5, "id": index}
            for index, (x, y, across, down) in enumerate(fingers)
        ]
        kind = "touchMove" if step else "touchStart"
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})


@pytest.mark.parametrize("mouse", [False, True], ids=["tablet", "laptop"])
def test_no_drag_scroll_or_pinch_changes_the_rate(rig, mouse):
    page = rig((768, 600), is_mobile=not mouse, has_touch=not mouse).page
    expect(page.locator("#slider")).to_be_visible(visible=mouse)
    sent, far = changes(page), (100, 250, 0, 0)
    for control in ("#slider" if mouse else "#faster", "#presets [value='4']"):
        for move, *others in [[(13, 0)], [(-200, 0)], [(14, 60)], [(0, 0), far]]:
            touch(page, (*middle(page, control), *move), *others)
    touch(page, (*middle(page, "#faster"), 14, -120))
    page.wait_for_function("() => scrollY > 50")
    settle(page)
    assert not sent
    shows(page, commanded="1×")


@pytest.mark.parametrize("mouse", [False, True], ids=["tablet", "laptop"])
def test_a_tap_that_slips_a_little_changes_the_rate(rig, mouse):
    page = rig((768, 600), is_mobile=not mouse, has_touch=not mouse).page
    for control, rate in ("#presets [value='2']", "2×"), ("#faster", "2.5×"), ("#slower", "2×"):
        touch(page, (*middle(page, control), 2, 2))
        shows(page, commanded=rate)


def test_nothing_that_is_out_of_sight_can_be_pressed(rig):
    page = rig((375, 400)).page
    page.keyboard.press("r")
    shows(page, notice=re.compile("^Resume was not sent"))
    sent, box = changes(page), page.locator("#presets [value='4']").bounding_box()
    edge = page.locator("footer").bounding_box()["y"]
    page.evaluate("top => scrollTo(0, top)", box["y"] - edge + 6)
    for below in (-4, 4, 20):  # On the strip of it that shows, and on the notice over the rest.
        touch(page, (box["x"] + box["width"] / 2, edge + below, 0, 0))
    settle(page)
    assert not sent


def test_pause_stays_in_reach_under_a_pinch(rig):
    page = rig((320, 568)).page
    session, place = page.context.new_cdp_session(page), middle(page, "#pause")
    session.send("Input.synthesizePinchGesture", {"x": 250, "y": 200, "scaleFactor": 3})
    page.wait_for_function("() => visualViewport.scale > 2.5 && visualViewport.offsetLeft > 100")
    settle(page)
    scale = page.evaluate("() => visualViewport.scale")
    touch(page, (place[0] / scale, place[1] / scale, 0, 0))  # The same spot of the glass.
    shows(page, state="Paused", resume="Resume at 1×")


def test_the_keys_work_on_any_layout(rig):
    page = rig().page
    session = page.context.new_cdp_session(page)
    for key, code, modifiers, shown in (
        ("\N{NO-BREAK SPACE}", "Space", 3, {"state": "Paused"}),  # With AltGr.
        ("\N{CYRILLIC SMALL LETTER KA}", "KeyR", 0, {"commanded": "1×"}),
        ("ArrowUp", "ArrowUp", 0, {"commanded": "1.1×"}),
        ("&", "Digit1", 0, {"commanded": "1×"}),  # AZERTY.
        ("Process", "Space", 0, {"state": "Paused"}),  # An input method.
        ("r", "KeyO", 0, {"commanded": "1×"}),  # Dvorak.
    ):
        event = {"type": "keyDown", "key": key, "code": code, "modifiers": modifiers}
        session.send("Input.dispatchKeyEvent", event)
        shows(page, **shown)
        settle(page)


def test_the_rate_to_resume_at_is_the_sidecars(rig, open_page):
    r = rig()
    r.page.locator("#pause").tap()
    shows(r.page, state="Paused")
    preset(r.page, "0.5×").tap()
    eventually(lambda: settle(r.page) or r.operator.status().resume_rate == 0.5)
    r.page.reload()
    (second := open_page()).goto(r.url)
    for page in (r.page, second):
        note = {"rate-note": "Still paused. Resumes at 0.5×."}
        shows(page, state="Paused", resume="Resume at 0.5×", **note)


def test_keys_that_come_before_an_answer_are_applied_in_order(rig, monkeypatch):
    monkeypatch.setattr("freespeed.console.relay.STAMP_SECONDS", 60)
    r, held = rig(), []
    r.operator.pause()
    shows(r.page, state="Paused")
    r.page.route("**/api/rate", lambda route: held.append(route))
    settle(r.page)
    for key in ("ArrowLeft", "r", "ArrowLeft", "ArrowLeft"):
        r.page.keyboard.press(key)
    for count in (1, 2, 3):
        eventually(lambda count=count: r.page.evaluate("() => 0") or len(held) >= count)
        assert len(held) == count
        held[-1].continue_()
    shows(r.page, commanded="0.7×")
    bodies = [tuple(each.request.post_data_json[k] for k in ("rate", "resume")) for each in held]
    assert bodies == [(0.9, False), (0.9, True), (0.7, False)]


def test_the_page_says_which_key_a_pause_has_beaten(rig):
    r, held = rig(), []
    r.page.route(re.compile("/api/(rate|pause)"), lambda route: held.append(route))
    for keys, notice in (
        (["ArrowUp", "ArrowUp", "Space"], "Your last change was not sent: the pause came first."),
        (["ArrowUp"], "The rate was not sent: the pause comes first."),
        (["r"], "Resume was not sent: the page did not show a pause."),
    ):
        for key in keys:
            r.page.keyboard.press(key)
        shows(r.page, notice=re.compile(f"^{notice}"))
    eventually(lambda: r.page.evaluate("() => 0") or len(held) == 2)
    held[1].continue_()
    shows(r.page, state="Paused")
    held[0].continue_()
    shows(r.page, notice=re.compile("^The rate is not confirmed"), resume="Resume at 1×")


@pytest.mark.parametrize("size", SIZES.values(), ids=SIZES)
def test_a_viewer_is_told_at_once_that_it_cannot_pause(rig, size):
    r = rig(size, role="viewer")
    r.operator.pause()
    note = {"rate-note": "This console can only look."}
    shows(r.page, state="Paused", pause="View only: cannot pause", **note)
    for control in ("#pause", "#resume", "#faster", "#presets [value='1']", "#start-trial"):
        expect(r.page.locator(control)).to_be_disabled()
    r.page.keyboard.press("Space")
    shows(r.page, notice="This page cannot pause. Use the robot's own stop.")


def test_signing_in_says_what_is_wrong_each_time_and_can_be_undone(rig):
    page = rig((320, 568), console_token=TOKEN * 3).page
    words = re.compile("cannot pause, and the robot may be moving")
    shows(page, explanation=words, pause="Sign in to pause")
    expect(page.locator("#pause")).to_be_in_viewport()
    assert not clipped(page)
    for typed, error in (
        ("", "Type the token first."),
        ("wrong", "That token is wrong (try 1)."),
        ("wrong", "That token is wrong (try 2)."),
        ("жетон", re.compile("Check the keyboard's layout.$")),
    ):
        expect(page.locator("#token")).to_be_focused()
        page.keyboard.insert_text(typed)
        page.get_by_role("button", name="Sign in", exact=True).tap()
        shows(page, **{"sign-in-error": error})
    page.keyboard.type(f"{TOKEN * 3}\n")
    shows(page, pause="Pause")
    page.keyboard.press("Space")
    shows(page, state="Paused")
    page.locator("#sign-out").tap()
    shows(page, state="Sign in", **{"sign-in-error": ""})
    assert page.evaluate("() => sessionStorage.length") == 0


def clipped(page):
    return page.evaluate(
        """() => [...document.querySelectorAll("#banner, dd, #rate-note, #last, table, button")]
            .filter((e) => e.scrollHeight > e.clientHeight + 1 || e.scrollWidth > e.clientWidth + 1)
            .map((e) => e.id)"""
    )


def test_long_text_is_whole_and_moves_no_control(rig):
    def places():
        found = []
        for width, height in ALL_SIZES:
            r.page.set_viewport_size({"width": width, "height": height})
            r.page.wait_for_function("width => innerWidth === width", arg=width)
            assert not clipped(r.page), (width, height)
            expect(r.page.locator("#pause")).to_be_in_viewport(ratio=0.99)
            assert not r.page.evaluate(SMALL), (width, height)
            controls = ("#pause", "#resume", "#faster", "#presets", "#outcomes", "#take-step")
            found += [r.page.locator(control).bounding_box() for control in controls]
        return found

    r, name = rig(), "<b>" + "W" * 61
    before = places()
    r.hub.report_problem(LONG)
    r.operator.limit(name, 1, lease=0.01)
    shows(r.page, state="Held by a limit", problem=re.compile(rf"^{LONG} \(\d+ s ago\)$"))
    shows(r.page, limits=f"{name!r} 0x, its lease of 0.01 s has lapsed (binds)")
    assert places() == before
    r.hub.report_problem("")
    r.operator.pause()
    over = re.compile(rf"^None now. The last was: {LONG} \(\d+ s ago\)$")
    shows(r.page, state="Paused", problem=over)
    assert places() == before
