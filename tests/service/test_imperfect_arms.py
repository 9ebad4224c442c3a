"""Both clients, with arms that lag, sag or are blocked, and policies that answer late."""

import contextlib
import json
import threading

import numpy as np
import pytest

from freespeed.service.config import ANY_PORT
from freespeed.words import CAUSES
from freespeed_client import ClientError, DriverClient
from tests.arms import Arm, Onward
from tests.service.common import straight
from tests.support import eventually, in_background, run, scrape


class Robot:
    """A driver's loop on the test's clock, in which a reply takes `latency` seconds exactly."""

    def __init__(self, stack, c, clock, arm):
        self.arm, self._c, self._clock, self._due = arm, c, clock, None
        self._driver = stack.enter_context(
            DriverClient(
                c.address, clock="driver", hz=arm.hz, state=arm.state, observation=arm.observe
            )
        )
        self._let_policy_act = lambda: None

    def serve(self, infer, latency):
        hub, answer = self._c.hub, threading.Semaphore(0)

        def late(observation):
            assert answer.acquire(timeout=60) or hub.closed.is_set()
            return infer(observation)

        def post(mail):
            if isinstance(mail, tuple):
                self._due = self._clock.now + latency
            deliver(mail)

        def counted(event, submit=hub.submit):
            try:
                return submit(event)
            finally:
                handled.release()

        def reply_if_due():
            if self._due and self._clock.now >= self._due - 1e-6:
                self._due = None
                answer.release()
                assert handled.acquire(timeout=30)

        hub.submit, handled = counted, threading.Semaphore(0)
        in_background(self._c.policy.serve, late)
        line = eventually(lambda: hub.policy)
        deliver, line.post, self._let_policy_act = line.post, post, reply_if_due

    def submit(self, infer):
        hub, waiting = self._c.hub, []
        wait_until = hub.wait_until

        def keep_submitting():
            with contextlib.suppress(ClientError):
                while True:
                    self._c.policy.submit(infer(self.arm.observe()), wait=True, timeout=60)

        def noted(ready, woken=None, **options):
            waiting[:] = [(ready, woken or threading.Event())]
            wait_until(*waiting[0], **options)

        def waits():
            with hub.lock:
                return any(not (ready() or woken.is_set()) for ready, woken in waiting)

        hub.wait_until, self._let_policy_act = noted, lambda: eventually(waits)
        in_background(keep_submitting)

    def run(self, seconds):
        """The commands."""
        commands = []
        for _ in range(round(seconds * self.arm.hz)):
            self._clock.now += 1 / self.arm.hz
            self._let_policy_act()
            commands.append(self._driver.step())
            self.arm.send(commands[-1].action)
        return commands


@pytest.fixture
def robot(stack, still_cell, clock):
    def start(profile, **flaws):
        c = still_cell(profile, metrics=ANY_PORT)
        columns = c.hub.engine.space.profile
        return c, Robot(stack, c, clock, Arm(columns.width, columns.hz, **flaws))

    return start


def test_increments_come_to_rest_when_a_late_policy_says_stay(robot):
    (_, loop), step = robot("libero"), 0.5
    loop.serve(lambda _: straight(16, step), latency=0.275)
    loop.run(2.5)
    assert max(loop.arm.targets) >= 0.5
    step = 0.0
    loop.run(4)
    assert np.abs(loop.arm.targets[-40:]).max() < 1e-3


@pytest.mark.parametrize("lag", [0, 0.1])
def test_targets_settle_when_a_late_policy_says_stay_where_it_saw_the_arm(robot, lag):
    (_, loop), policy = robot("droid-joints", lag=lag), Onward(0.05, 15)
    loop.serve(policy, latency=0.3)
    loop.run(3)
    policy.step, moving = 0.0, len(loop.arm.targets)
    loop.run(5)
    targets = np.array(loop.arm.targets[moving:])
    assert targets[0] > 1
    assert -np.diff(targets).clip(max=0).sum() < 0.3 * 15 * 0.05
    assert np.ptp(targets[-30:]) < 1e-3


@pytest.fixture(params=["serve", "submit"])
def blocked(request, robot):
    """An arm at an obstacle, and a policy of either kind that goes on into it."""
    (c, loop), policy = robot("ur5", lag=0.05, wall=0.2), Onward(0.03)
    if request.param == "serve":
        loop.serve(policy, latency=0.1)
    else:
        loop.submit(policy)
    assert {"following", "blocked"} <= {command.hold_reason for command in loop.run(4)}
    return c, loop, policy


def test_an_arm_stays_blocked_while_its_policy_goes_on_into_the_obstacle(blocked):
    c, loop, _ = blocked
    for _ in range(10):
        loop.run(0.2)
        assert c.operator.status().limited_by == "blocked"


def test_targets_wait_for_a_blocked_arm_and_its_retreat_runs(blocked):
    c, loop, policy = blocked
    asked = policy.asked
    loop.run(5)
    assert policy.asked - asked <= 11
    assert max(loop.arm.targets) <= 0.2 + 0.4 + 0.03
    policy.step = -0.02
    loop.run(2)
    assert loop.arm.joint < 0
    assert loop.arm.largest_step <= 0.157 + 1e-9
    assert not c.hub.engine.totals.refusals


def test_the_status_and_the_metrics_say_following_and_then_blocked(robot):
    c, loop = robot("ur5", wall=0.2)
    loop.serve(Onward(0.03), latency=0.1)
    eventually(lambda: loop.run(0.05)[0].hold_reason == "following")
    status = json.loads(run("status", "--json", "--address", c.address).stdout)
    assert (status["hold_reason"], status["limited_by"]) == ("following", "following")
    assert scrape(c.sidecar.metrics_address)["freespeed_blocked"] == 0
    loop.run(1)
    lines = [" ".join(x.split()) for x in run("status", "--address", c.address).stdout.split("\n")]
    blocked = f"limited by blocked ({CAUSES['blocked'].phrase})"
    assert {"state holding (blocked)", blocked} <= set(lines)
    metrics = scrape(c.sidecar.metrics_address)
    assert metrics["freespeed_blocked"] == 1
    for family in ("freespeed_holds_total", "freespeed_limited_steps_total"):
        assert min(metrics[f"{family}{{following}}"], metrics[f"{family}{{blocked}}"]) > 0
    loop.arm.wall = np.inf
    loop.run(0.5)
    assert scrape(c.sidecar.metrics_address)["freespeed_blocked"] == 0


def test_a_pause_and_a_resume_do_not_step_down_to_a_sagging_arm(robot):
    c, loop = robot("aloha", lag=0.05, sag=0.2)
    loop.serve(Onward(0.01, 50), latency=0.1)
    loop.run(0.6)
    del loop.arm.targets[:-1]  # The first chunk sets out from the arm, wherever it hangs.
    c.hub.set_rate(0, {})
    loop.run(0.4)
    held = loop.arm.targets[-1]
    loop.run(1)
    assert loop.arm.targets[-1] == held
    c.hub.resume({})
    assert not all(command.hold for command in loop.run(0.6))
    assert loop.arm.largest_step <= 0.1 + 1e-9
