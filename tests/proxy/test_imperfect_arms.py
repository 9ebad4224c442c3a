"""The stock client, on arms that lag, sag, are blocked or are moved by hand."""

import numpy as np
import pytest

from freespeed.motion.profile_files import load_profile
from tests.arms import Arm, Onward
from tests.proxy.policies import unlimited


class Robot:
    """A stock client's loop."""

    def __init__(self, rig, profile, policy, steps=10, rate=1.0, **flaws):
        columns = load_profile(profile)
        self.arm = Arm(columns.width, columns.hz, **flaws)
        self._seconds = steps / columns.hz
        self._proxy = rig(policy, profile, steps, rate=rate)
        self._client, self.operator = self._proxy.client(), self._proxy.operator()

    def run(self, requests):
        """The last target."""
        for _ in range(requests):
            # The clock moves first, so that holds are not slowed to real time.
            self._proxy.now += self._seconds
            for action in self._client.infer(self.arm.observe())["actions"]:
                self.arm.send(action)
        return self.arm.targets[-1]


@pytest.fixture
def paused(rig):
    """An `aloha` that has come to rest in a pause, and its target."""

    def start(**flaws):
        robot = Robot(rig, "aloha", Onward(0.01, 50), **flaws)
        robot.run(2)
        robot.operator.pause()
        return robot, robot.run(2)

    return start


@pytest.mark.parametrize("sag", [0.11, 0.45])
def test_holds_do_not_follow_a_sag_that_was_always_there(paused, sag):
    robot, target = paused(sag=sag)
    assert robot.run(10) == target
    robot.operator.resume()
    robot.run(2)
    assert robot.arm.largest_step <= 0.1 + 1e-9


def test_holds_do_not_follow_a_small_sag_that_sets_in(paused):
    robot, target = paused()
    robot.arm.sag = 0.11
    assert robot.run(10) == target


@pytest.mark.parametrize(("sag", "lag"), [(0.2, 0), (0.45, 0), (0.6, 0), (0.45, 0.1)])
def test_a_large_sag_that_sets_in_is_followed_only_once(paused, sag, lag):
    robot, target = paused(lag=lag)
    robot.run(4)
    robot.arm.sag = sag
    assert robot.run(20) >= target - sag - 1e-9


def test_an_arm_that_takes_a_while_to_sag_again_is_not_followed_on_its_way(paused):
    robot, target = paused(lag=0.3)
    robot.run(10)
    robot.arm.sag, robot.arm.joint = 0.45, target - 0.45
    assert robot.run(20) == pytest.approx(target - 0.45)


@pytest.mark.parametrize("sag", [0, 0.11])
@pytest.mark.parametrize("places", [[0.6], [1.5, 1.2], [-1, -1.3]])
def test_an_arm_that_is_moved_by_hand_is_followed(paused, sag, places):
    robot, _ = paused(sag=sag)
    for place in places:
        robot.arm.wall, robot.arm.sag = place, -np.inf  # The hand holds it there.
        robot.arm.joint = place
        robot.run(1)
    assert robot.run(6) == places[-1]
    robot.arm.wall, robot.arm.sag = np.inf, sag
    assert robot.run(6) == places[-1]
    robot.operator.resume()
    assert robot.run(1) == pytest.approx(places[-1] - sag + 0.1)


def test_the_same_move_by_hand_is_followed_again_later(paused):
    robot, target = paused()
    for place in (target + 0.3, target + 0.6):
        robot.arm.joint = place
        assert robot.run(8) == pytest.approx(place)


@pytest.mark.parametrize("steps", [5, 25])
def test_targets_wait_for_a_blocked_arm_and_its_retreat_runs(rig, steps):
    policy = Onward(0.03)
    robot = Robot(rig, "ur5", policy, steps, wall=0.2)
    robot.run(100 // steps)
    status = robot.operator.status()
    assert (status.limited_by, status.episode) == ("blocked", 2)
    assert max(robot.arm.targets) <= max(0.2 + 0.4 + 0.03, steps * 0.03) + 1e-9
    policy.step = -0.02
    robot.run(100 // steps)  # The first replies set out gently.
    assert robot.arm.joint < 0
    assert robot.arm.largest_step <= 0.157 + 1e-9


@pytest.mark.parametrize("rate", [1, 4])
@pytest.mark.parametrize("steps", [5, 25])
def test_a_stopped_arm_is_led_no_further_than_max_jump_or_its_policy_s_own_rows(rig, steps, rate):
    robot = Robot(rig, "ur5", Onward(0.035, 50), steps, rate, wall=0.0)
    assert robot.run(1) <= max(0.4, steps * 0.035) + 1e-9
    # The second request shows the block. The targets come back as fast as max_step allows.
    assert max(robot.run(1) for _ in range(8)) <= 0.4 + 1e-9
    assert max(robot.arm.targets) <= max(0.4, steps * 0.035) + 1e-9
    assert robot.arm.targets[-1] < 0.04


@pytest.mark.parametrize("flaws", [{}, {"lag": 0.15}, {"sag": 0.05}])
def test_an_arm_that_follows_has_the_full_rate_from_its_second_reply(rig, flaws):
    robot = Robot(rig, "ur5", Onward(0.02, 100), 25, 2, **flaws)
    ends = [robot.run(1) for _ in range(4)]
    assert np.diff(ends).min() > 1.7 * 25 * 0.02


@pytest.mark.parametrize("calls", [["reset"], ["pause", "resume"]])
def test_no_target_steps_back_to_an_arm_that_lags(rig, calls):
    robot = Robot(rig, unlimited("so101"), Onward(3.0, 50), rate=2.0, lag=0.15)
    before = robot.run(8)  # The first chunk runs at 1×.
    assert before - robot.arm.joint > 18
    for call in calls:
        getattr(robot.operator, call)()
    assert robot.run(2) > before
    assert robot.arm.largest_step <= 6 + 1e-9
