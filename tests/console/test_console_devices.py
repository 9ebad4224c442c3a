"""The page as an operator uses it, with a finger, on a phone and a tablet."""

import re
from itertools import groupby
from types import SimpleNamespace

import pytest

from freespeed.console.server import Console
from freespeed.service.access import Access
from freespeed.service.config import ANY_PORT
from freespeed_client import OperatorClient
from tests.console.pages import changes, expect, preset, settle, shows
from tests.support import eventually

SIZES = {"phone": (360, 640), "tablet": (768, 1024)}
ALL_SIZES = [(320, 568), (740, 360), (660, 700), (768, 1024), (920, 700), (1280, 800)]
TOKEN = "a-token-of-16-or-more"
LONG = "policy server: " + "Traceback, most recent call last, " * 30 + "THE END"


@pytest.fixture
def rig(sidecar, stack, open_page):
    def start(size=SIZES["phone"], role="operator", console_token=None):
        running = sidecar(access=Access({role: TOKEN, "all": TOKEN * 2}))
        inside = stack.enter_context(OperatorClient(running.address, token=TOKEN))
        access = Access({"operator": console_token} if console_token else {})
        url = stack.enter_context(Console(inside, ANY_PORT, access)).url
        page = open_page(viewport={"width": size[0], "height": size[1]}, is_mobile=True)
        page.goto(url)
        shows(page, state="Sign in" if console_token else "No driver")
        operator = stack.enter_context(OperatorClient(running.address, token=TOKEN * 2))
        return SimpleNamespace(page=page, url=url, operator=operator, hub=running.hub)

    return start


def finger(page, share, *moves, end="touchEnd"):
    """Touch the slider at that share of its width, and go through the moves in small steps."""
    box, session = page.locator("#slider").bounding_box(), page.context.new_cdp_session(page)
    x, y = box["x"] + 24 + share * (box["width"] - 48), box["y"] + box["height"] / 2

    def send(kind, *points):
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": list(points)})

    def go_on(*moves, end="touchEnd"):
        nonlocal x, y
        for across, down in moves:
            for _ in range(5):
                x, y = x + across * (box["width"] - 48) / 5, y + down / 5
                send("touchMove", {"x": x, "y": y})
        return send(end) if end else go_on

    send("touchStart", {"x": x, "y": y})
    return go_on(*moves, end=end)


@pytest.mark.parametrize("size", SIZES.values(), ids=SIZES)
def test_only_a_deliberate_gesture_speeds_the_robot_up(rig, size):
    r = rig(size)
    r.hub.report_problem(LONG * 3)  # So that there is something to scroll.
    shows(r.page, problem=re.compile("THE END$"))
    sent = changes(r.page)
    finger(r.page, 0.95)
    shows(r.page, notice="Drag the handle sideways, or tap a rate.")
    finger(r.page, 0.7, (0.25, 0))
    for moves, end in (([(0, 0)], "touchCancel"), ([(0, -150)], "touchEnd")):
        settle(r.page)
        go_on = finger(r.page, 0.5, (5 / 18, 0), end=None)
        shows(r.page, **{"slider-note": "Let go for 2×."})
        go_on(*moves, end=end)
    settle(r.page)
    finger(r.page, 0.5, (0.25, -0.17 * size[0]))
    for share in (0.95, 0.5, 0.05):
        r.page.evaluate("() => scrollTo(0, 0)")
        finger(r.page, share, (0.03, -120), (0, 0))
        r.page.wait_for_function("() => scrollY > 50")
        settle(r.page)
    assert not sent
    r.page.reload()
    r.page.evaluate("() => scrollTo(0, 0)")
    shows(r.page, commanded="1×")
    let_go = finger(r.page, 0.5, (5 / 18, 0), end=None)
    shows(r.page, **{"slider-note": "Let go for 2×."})
    assert not sent
    let_go()
    shows(r.page, commanded="2×")
    finger(r.page, 14 / 18, (-10 / 18, 0), end=None)
    shows(r.page, commanded="0.5×")


def test_the_rate_to_resume_at_is_the_sidecars(rig, open_page):
    r = rig()
    r.page.locator("#pause").tap()
    shows(r.page, state="Paused")
    preset(r.page, "0.5×").tap()
    eventually(lambda: settle(r.page) or r.operator.status().resume_rate == 0.5)
    r.page.reload()
    (second := open_page()).goto(r.url)
    for page in (r.page, second):
        note = {"slider-note": "Still paused. Resumes at 0.5×."}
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
        shows(r.page, notice=notice)
    eventually(lambda: r.page.evaluate("() => 0") or len(held) == 2)
    held[1].continue_()
    shows(r.page, state="Paused")
    held[0].continue_()
    shows(r.page, notice=re.compile("^The rate is not confirmed"), resume="Resume at 1×")


@pytest.mark.parametrize("size", SIZES.values(), ids=SIZES)
def test_a_viewer_is_told_at_once_that_it_cannot_pause(rig, size):
    r = rig(size, role="viewer")
    r.operator.pause()
    note = {"slider-note": "This console can only look."}
    shows(r.page, state="Paused", pause="View only: cannot pause", **note)
    for control in ("#pause", "#resume", "#slider", "#presets button >> nth=0"):
        expect(r.page.locator(control)).to_be_disabled()
    r.page.keyboard.press("Space")
    shows(r.page, notice="This page cannot pause. Use the robot's own stop.")


@pytest.mark.parametrize("size", SIZES.values(), ids=SIZES)
def test_signing_in_says_that_it_cannot_pause(rig, size):
    page = rig(size, console_token=TOKEN * 3).page
    words = re.compile("cannot pause, and the robot may be moving")
    shows(page, explanation=words, pause="Sign in to pause")
    expect(page.locator("#pause")).to_be_in_viewport()
    assert not clipped(page)
    page.get_by_label("token").fill(TOKEN * 3)
    page.get_by_role("button", name="Sign in", exact=True).tap()
    shows(page, pause="Pause")


def clipped(page):
    return page.evaluate(
        """() => [...document.querySelectorAll("#banner, dd, #slider-note, footer button")]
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
            controls = ("#pause", "#resume", "#slider", "#presets")
            found += [r.page.locator(control).bounding_box() for control in controls]
        return found

    r, name = rig(), "<b>" + "W" * 61
    before = places()
    r.hub.report_problem(LONG)
    r.operator.limit(name, 1, lease=0.01)
    shows(r.page, state="Held by a limit", problem=re.compile(rf"^\d+ s ago: {LONG}$"))
    shows(r.page, limits=f"“{name}” 0×, its lease of 0.01 s has lapsed (binds)")
    assert places() == before
    r.hub.report_problem("")
    r.operator.pause()
    over = re.compile(rf"^None now. The last was \d+ s ago: {LONG}$")
    shows(r.page, state="Paused", problem=over)
    assert places() == before


def banners(page, operator, changes):
    """The banner's [title, explanation] for each of these samples, ten a second."""
    moving = {"state": "moving", "driver_connected": True, "driver_hz": 30, "realized_rate": 0.5}
    base = operator.status().as_dict() | moving
    return page.evaluate(
        """async (samples) => {
            const banner = new (await import("./words.js")).Banner();
            return samples.map((_, index) => banner.describe(samples.slice(0, index + 1)).slice(1));
        }""",
        [base | {"time": index / 10} | change for index, change in enumerate(changes)],
    )


def test_the_banner_stays_long_enough_to_read_but_shows_a_pause_at_once(rig):
    r = rig()
    causes = [{"limited_by": cause} for cause in ("turn", "gripper") for _ in range(3)] * 50
    said = banners(r.page, r.operator, [*causes, {"commanded_rate": 0, "state": "paused"}])
    lengths = [len(list(same)) for _, same in groupby(said)]
    assert min(lengths[:-2], default=40) >= 40
    assert said[-1][0] == "Paused"


def test_the_banner_names_a_slow_driver_and_a_slow_policy_with_the_figure(rig):
    r = rig()
    waits = {"limited_by": "policy_latency", "policy_connected": True, "policy_wait": 1.2}
    stop_and_go = [waits] * 8 + [waits | {"state": "holding", "hold_reason": "starved"}] * 12
    for samples, words in (
        (
            [{"limited_by": "slow_driver", "driver_measured_hz": 15.04}] * 60,
            "the driver takes only 15 of 30 commands a second",
        ),
        (
            [waits | {"policy_latency": 0.3}] * 60,
            "waiting for the policy, whose replies take 300 ms",
        ),
        (stop_and_go * 3, "waiting for the policy, up to 1200 ms for a chunk"),
    ):
        said = banners(r.page, r.operator, samples)
        assert said == [["Moving", f"Slower than asked: {words}."]] * 60
