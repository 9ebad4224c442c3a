"""What the page says is true now, whatever restarts; and outcomes go where they are meant to."""

import re
import time
from types import SimpleNamespace

import pytest

from freespeed.console.server import Console
from freespeed.service.access import Access
from freespeed.service.addresses import Address
from freespeed.service.config import ANY_PORT
from freespeed_client import DriverClient, OperatorClient, PolicyClient
from tests.console.pages import OWED, WARNING, expect, settle, shows
from tests.demo.processes import console
from tests.service.common import BarePolicy, lockstep, straight
from tests.support import eventually, in_background


@pytest.fixture
def rig(sidecar, stack, open_page):
    running, page = sidecar(), open_page(viewport={"width": 320, "height": 568}, is_mobile=True)
    operator = stack.enter_context(OperatorClient(running.address))
    page.goto(stack.enter_context(Console(operator, ANY_PORT, Access())).url)
    shows(page, state="No driver")
    return SimpleNamespace(running=running, page=page, operator=operator)


def test_a_pause_outlasts_a_restart_of_sidecar_console_and_page(
    sidecar, stack, open_page, tmp_path
):
    running, page = sidecar(), open_page()
    first = console(stack, tmp_path, running.address)
    page.goto(first.url)
    shows(page, state="No driver")
    running.stop()
    with page.expect_response("**/api/pause"):
        page.locator("#pause").tap()
    first.process.kill()
    shows(page, explanation=re.compile("^The console does not answer"), notice=OWED)
    page.goto("about:blank")
    again = sidecar(listen=Address.parse(running.address))
    console(stack, tmp_path, running.address, listen=first.url.removeprefix("http://"))
    assert again.hub.engine.rate == 1
    page.goto(first.url)
    shows(page, state="Paused", notice=WARNING)


def test_a_pause_whose_answer_is_lost_is_not_doubted_once_it_shows(rig):
    held = []
    rig.page.route("**/api/pause", lambda route: held.append(route))
    rig.page.locator("#pause").tap()
    shows(rig.page, notice=OWED, state="No driver")
    held[0].fetch()
    shows(rig.page, state="Paused", notice=WARNING)
    held[0].abort()
    settle(rig.page)
    assert rig.page.locator("#notice").text_content() == WARNING
    rig.page.locator("#resume").tap()
    shows(rig.page, commanded="1×")


@pytest.fixture
def move(rig, stack):
    driver = stack.enter_context(lockstep(rig.running.address))
    policy = stack.enter_context(PolicyClient(rig.running.address))

    def episode():
        policy.submit(straight())
        for _ in range(5):
            driver.step()
        settle(rig.page)

    return episode


def test_outcomes_are_logged_corrected_and_lead_a_trial(rig, move):
    page = rig.page
    page.locator("#start-trial").tap()
    shows(page, step=eventually(lambda: settle(page) or rig.operator.episodes().trial).text)
    move()
    page.get_by_role("button", name="Failure", exact=True).tap()
    shows(page, last=re.compile("^#1: failure"), notice=re.compile("^Logged #1: failure"))
    page.get_by_role("button", name="Was a success").tap()
    expect(page.locator("td").nth(1)).to_have_text("1 of 1")
    assert page.evaluate("() => document.documentElement.scrollWidth") == 320
    move()
    page.wait_for_timeout(700)
    page.keyboard.press("d")
    shows(page, last=re.compile("^#2: discard"), notes="Left out: 1 discarded.")
    rig.operator.set_rate(2)
    shows(page, **{"take-step": "Set 1×"})
    page.locator("#take-step").tap()
    shows(page, commanded="1×")
    expect(page.locator("#take-step")).to_be_disabled()


def test_an_outcome_that_bounces_or_comes_late_ends_no_other_episode(rig, move):
    held = []
    rig.page.route("**/api/reset", lambda route: held.append(route))
    move()
    rig.page.evaluate("() => [1, 2].map(() => document.querySelector('#outcomes button').click())")
    shows(rig.page, notice="That second outcome was not sent.")
    rig.operator.reset()
    move()
    (late,) = held
    late.continue_()
    shows(rig.page, notice="The outcome is not confirmed: that episode had ended already.")
    assert rig.operator.status().episode == 2


def test_a_second_policy_is_not_shown_with_the_latency_of_the_first(rig, stack):
    driver = stack.enter_context(DriverClient(rig.running.address, clock="driver", hz=1))
    with PolicyClient(rig.running.address) as first:
        in_background(first.serve, lambda _: time.sleep(0.01) or straight())
        eventually(lambda: not driver.step().hold)
        shows(rig.page, policy=re.compile(r"^Connected, \d+ ms a reply$"))
    driver.close()
    shows(rig.page, policy="Not connected")
    BarePolicy(stack, rig.running.address)
    shows(rig.page, policy="Connected")
