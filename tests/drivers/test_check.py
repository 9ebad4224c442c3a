"""Drivers that keep the rules pass, and each planted fault is found."""

import threading
import time

import grpc
import numpy as np
import pytest

from freespeed.driver_check.checks import CHECKS
from freespeed.driver_check.stand_in import StandIn
from freespeed.driver_check.strokes import Strokes
from freespeed.driver_check.verdicts import check
from freespeed.motion.profile_files import built_in_profiles, load_profile
from freespeed.motion.space import Space
from freespeed.service.config import ANY_PORT
from freespeed_client import BusyError, DriverClient, OperatorClient
from freespeed_client.v1 import speed_control_pb2 as pb
from tests.drivers.checking import client, findings, not_kept, side_by_side
from tests.drivers.planted import Planted
from tests.drivers.robots import INCREMENTS, MIXED, TARGETS, VELOCITIES, Robot
from tests.service.common import BareDriver
from tests.support import in_background

# For each rule: the robot, the fault, words of the finding, and the clock if it is the driver's.
FAULTS = {
    "hello": [
        (TARGETS, "names no clock", "a hello with a clock"),
        (TARGETS, "says no hello", "no hello within 2 s"),
        (TARGETS, "has no id", "no driver_id"),
    ],
    "acknowledgements": [
        (TARGETS, "counts by itself", "1 unacknowledged"),
        (TARGETS, "acknowledges ahead", "when the last command was"),
        (TARGETS, "acknowledges one behind", "1 unacknowledged"),
    ],
    "hold": [
        (VELOCITIES, "skips holds", "kept moving under holds"),
        (TARGETS, "sends zeros for no action", "under holds with no action"),
        (INCREMENTS, "repeats for no action", "under holds with no action"),
        (TARGETS, "quits when empty", "after a hold with no action"),
    ],
    "old-episode": [
        (TARGETS, "runs an old episode", "shoulder_pan_joint went from"),
        (INCREMENTS, "runs an old episode", "an earlier episode"),
        (VELOCITIES, "runs an old episode", "wheels went from"),
        (TARGETS, "acknowledges no dropped command", "unacknowledged"),
    ],
    "expiry": [
        (TARGETS, "waits for ever", "it waited 1.5 s"),
        (TARGETS, "waits a second", "it took a command"),
        (TARGETS, "waits a second", "it took a command", pb.CLOCK_DRIVER),
        (TARGETS, "times each read alone", "it took a command"),
        (TARGETS, "runs a late command, then leaves", "on an expired command"),
        (VELOCITIES, "runs on when expired", "while the link was silent"),
        (TARGETS, "quits when expired", "opened no other"),
    ],
    "lost-link": [
        (VELOCITIES, "runs on when cut", "wheels went from"),
        (INCREMENTS, "holds with zeros", "gripper went from"),
        (TARGETS, "holds with zeros", "shoulder_pan_joint went from"),
        (TARGETS, "quits when cut", "opened no other"),
        (TARGETS, "changes its id", "another driver_id"),
    ],
    "braking": [
        (VELOCITIES, "stops at once", "of its braking distance"),
        (MIXED, "comes back while it brakes", "of its braking distance"),
        (VELOCITIES, "brakes too gently", "when it was to brake"),
    ],
    "memory": [
        (TARGETS, "has no memory", "lacks the session's instance"),
        (TARGETS, "remembers the session's rate", "came back with 1 and 1"),
        (TARGETS, "forgets a pause", "it last heard rate 0 "),
    ],
    "restart": [(TARGETS, "keeps its episode", "ignored the new sidecar")],
    "reports": [
        (TARGETS, "sends no state", "no measured state"),
        (TARGETS, "sends a short state", "bad measured state"),
        (INCREMENTS, "sends a torn image", "image"),
    ],
}


@pytest.mark.parametrize("rule", CHECKS)
def test_each_planted_fault_is_found(rule):
    cases = [
        (profile, Planted(Robot(profile), fault, *clock), [rule], 9 if rule == "braking" else 3)
        for profile, fault, _, *clock in FAULTS[rule]
    ]
    for (_, fault, words, *_), found in zip(FAULTS[rule], side_by_side(*cases), strict=True):
        assert not_kept(found) == {rule: "broken"}, fault
        assert words in found[rule].detail, fault


class Stalling(Robot):
    """It holds its driver up once, past the expiry, as a busy machine does."""

    def send(self, action):
        if len(self.actions) == 3:
            time.sleep(0.5)
        super().send(action)


def test_drivers_that_keep_the_rules_pass():
    poor_arm = Robot(TARGETS, lag=0.2, sag=0.02, noise=0.0003)
    *paced, own_clock, unmeasured = side_by_side(
        (TARGETS, client(poor_arm)),
        (MIXED, client(Robot(MIXED), hz=60)),
        (VELOCITIES, Planted(Robot(VELOCITIES))),
        (TARGETS, Planted(Stalling(TARGETS), hz=20)),
        (INCREMENTS, client(Robot(INCREMENTS), clock="driver")),
        (INCREMENTS, client(Robot(INCREMENTS), measures=False)),
    )
    for found in paced:
        assert list(found) == list(CHECKS)
        assert not_kept(found) == {}
    assert not_kept(own_clock) == {"acknowledgements": "not visible"}
    of_the_robot = ("hold", "old-episode", "expiry", "lost-link", "restart")
    assert not_kept(unmeasured) == dict.fromkeys(of_the_robot, "not visible")


def test_what_cannot_be_seen_is_not_called_kept():
    old = "runs an old episode"
    stuck, noisy, lockstep = side_by_side(
        (TARGETS, Planted(Robot(TARGETS, lag=np.inf), old), ["old-episode"]),
        (TARGETS, Planted(Robot(TARGETS, noise=0.05), old), ["old-episode"]),
        (TARGETS, _in_lockstep(Planted(Robot(TARGETS), "waits for ever", pb.CLOCK_DRIVER))),
    )
    assert not_kept(stuck) == not_kept(noisy) == {"old-episode": "not visible"}
    timed = ("acknowledgements", "expiry", "lost-link", "memory", "restart")
    assert not_kept(lockstep) == dict.fromkeys(timed, "not visible")


def _in_lockstep(driver):
    driver.hello.lockstep = True
    return driver


def test_rules_after_a_driver_has_gone_are_not_tried():
    found = findings(TARGETS, Planted(Robot(TARGETS), "quits when empty"), timeout=1)
    assert [x.verdict.value for x in found.values()] == ["kept", "broken", *["not visible"] * 8]
    assert found["expiry"].detail == "not tried, since the driver is gone"


def test_only_the_first_driver_is_served(stack):
    address = str(stack.enter_context(StandIn(INCREMENTS, None, 30).serving(ANY_PORT)))
    BareDriver(stack, address)
    with pytest.raises(BusyError, match="another driver_id"):
        DriverClient(address, timeout=30)
    with pytest.raises(grpc.RpcError, match="another driver is connected"):
        BareDriver(stack, address)  # Neither has an id.


def test_a_reset_is_refused_once_the_robot_has_moved(stack):
    stand_in, stop = StandIn(INCREMENTS, None, 30), threading.Event()
    address = str(stack.enter_context(stand_in.serving(ANY_PORT)))
    operator = stack.enter_context(OperatorClient(address, timeout=30))
    assert operator.reset() == operator.status().episode == 2
    stack.callback(stop.set)
    in_background(Planted(Robot(INCREMENTS), "sends no state"), address, stop)
    list(check(stand_in, ["hold"]))
    with pytest.raises(BusyError, match="no reset"):
        operator.reset()


@pytest.mark.parametrize("hz", [0.5, 30, 1000])
@pytest.mark.parametrize("profile", [*built_in_profiles(), MIXED])
def test_the_motion_keeps_the_profile_s_limits(profile, hz):
    space = Space(load_profile(profile))
    start = np.where(np.isfinite(space.high), space.high, space.neutral).tolist()
    strokes = Strokes(space, hz, start)
    for _ in range(6):
        rest, direction, leap = strokes.hold, strokes.direction, strokes.leap()
        assert space.max_jump.size(space.gap(rest, leap)) <= 0.5 + 1e-9
        assert space.range.size(leap) <= 1 + 1e-9
        for _ in range(strokes.ticks):
            before, action = strokes.hold, strokes.advance(direction)
            assert 0 < space.top_step.size(space.step(before, action)) < 0.18
            assert (space.low <= action).all()
            assert (action <= space.high).all()
    assert space.max_jump.size(space.gap(start, strokes.hold)) <= 1 + 1e-9
