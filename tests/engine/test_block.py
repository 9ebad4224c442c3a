"""An arm in its own emergency stop, of which the sidecar is not told."""

import numpy as np
import pytest

from freespeed import load_profile
from freespeed.engine import events
from freespeed.motion.rules.envelope import LimitedBy
from tests.engine.bench import Bench, joint, profile_of
from tests.engine.robots import Arm, Plant
from tests.engine.test_splices import onward

UR5 = load_profile("ur5")
UR_IGNORES = 0.04
"""Radians. A UR takes no target that is further than this from where it stands."""


def stopped(rate=1, seconds=8, profile=UR5, step=0.02, flaws=None, **terms):
    """Fresh chunks go on from an arm that stopped in mid-motion that long ago."""
    arm = Arm(profile, [0.0] * profile.width, **({"lag": 0.05} | (flaws or {})))
    bench = Bench(profile, rate, arm=arm, **terms)
    bench.serve(lambda _: onward(bench.state, step, 50), 0.1 * (not terms.get("lockstep")))
    bench.actions(0.5)
    arm.stuck = True
    bench.actions(seconds)
    return bench


def lead(bench, column=0):
    return bench.actions(1 / bench.driver.hz)[-1, column] - bench.arm.pose[column]


def jog(bench, radians, seconds, column=0):
    """The lead at each tick of it."""
    leads, ticks = [], max(1, round(seconds * bench.driver.hz))
    for _ in range(ticks):
        bench.arm.pose = np.add(bench.arm.pose, np.eye(7)[column] * radians / ticks).tolist()
        leads.append(lead(bench, column))
    return np.abs(leads)


@pytest.mark.parametrize("terms", [{}, {"hz": 125}, {"hz": 50}, {"lockstep": True}])
@pytest.mark.parametrize("rate", [0.3, 1, 4])
def test_row_61_the_targets_come_back_and_the_arm_sets_out_gently(rate, terms):
    bench = stopped(rate, **terms)
    for _ in range(int(bench.driver.hz)):
        assert abs(lead(bench)) < UR_IGNORES
        assert bench.status.limited_by is LimitedBy.BLOCKED
    bench.arm.stuck, stood = False, bench.arm.pose[0]
    assert np.abs(bench.actions(0.1)[:, 0] - stood).max() < 0.08
    bench.actions(3)
    assert bench.status.limited_by not in (LimitedBy.BLOCKED, LimitedBy.FOLLOWING)
    assert bench.status.realized_rate > 0.9 * min(1, rate)
    assert len(bench.refusals) <= 1  # A reply that was on its way when the targets came back.


def test_the_targets_come_back_within_max_step_and_never_in_a_hold():
    bench = stopped(seconds=0, hz=50)
    commands = bench.ticks(200)
    steps = np.diff([command.action[0] for command in commands])
    assert steps.min() == pytest.approx(-0.157 * 20 / 50)
    assert not any(step for step, c in zip(steps, commands[1:], strict=True) if c.hold)


@pytest.mark.parametrize("seconds", [0, 0.5, 2, 15])
@pytest.mark.parametrize(("radians", "column"), [(0.8, 0), (-0.8, 0), (0.8, 3), (-0.06, 0)])
def test_row_62_they_follow_an_arm_that_is_jogged(radians, column, seconds):
    bench = stopped(seconds=3)
    leads = jog(bench, radians, seconds, column)
    if seconds and (radians, column) != (0.8, 0):  # That one passes for an arm that is free.
        assert leads.max() < 0.23
    bench.actions(2)
    assert abs(lead(bench, column)) < UR_IGNORES


def test_an_arm_that_presses_or_sags_keeps_its_targets():
    arm = Arm(UR5, [0.0] * 7, lag=0.05, sag=0.15 * np.eye(7)[1])
    bench, arm.wall = Bench(UR5, arm=arm), 0.2
    bench.submit(rows := onward([0.0] * 7, 0.02, 25))
    assert bench.actions(8)[-1].tolist() == rows[-1].tolist()


@pytest.mark.parametrize("sag", [0.05, 0.15, 0.3])
def test_a_blocked_arm_that_sags_does_not_sink_with_its_targets_and_can_go_on(sag):
    arm = Arm(UR5, [0.0] * 7, lag=0.1, sag=sag * np.eye(7)[1])
    bench, arm.wall = Bench(UR5, arm=arm), 0.2
    bench.submit(onward([0.0] * 7, 0.03, 25))
    held = bench.actions(10)[-1]
    assert held[0] == pytest.approx(0.2)
    assert arm.pose[1] >= -2 * sag - 1e-6
    arm.wall = np.inf
    bench.submit(rows := onward(held, 0.03, 25))
    assert bench.actions(5)[-1].tolist() == rows[-1].tolist()


@pytest.mark.parametrize("latency", [0.1, 0.7])
@pytest.mark.parametrize("sag", [0.02, 0.03, 0.035, 0.04, 0.05, 0.13])
def test_nor_does_one_that_sags_only_once_its_brakes_are_off(sag, latency):
    bench = stopped(seconds=3)
    bench.policy, bench.latency = lambda _: onward(bench.state, 0, 50), latency
    bench.actions(5)
    bench.arm.stuck, bench.arm.sag = False, sag * np.eye(7)[1]
    bench.actions(10)
    assert np.ptp(bench.actions(10)[:, 1]) < 1e-6
    assert (low := bench.arm.pose[1]) > -0.6
    bench.policy = lambda _: bench.state + np.outer(0.01 * np.arange(1, 51), np.eye(7)[1])
    bench.actions(10)
    assert bench.arm.pose[1] > low + 0.3


@pytest.mark.parametrize(
    "other", [joint(kind="hand", stroke=1.0), joint(arm="left")], ids=["fingers", "another arm"]
)
@pytest.mark.parametrize("blocked", [False, True])
def test_what_is_held_back_beside_a_blocked_arm_keeps_its_targets(other, blocked):
    profile = profile_of(joint(), other, hz=20, horizon=30)
    bench = Bench(profile, arm=Arm(profile, [0.0, 0.0]))
    squeeze = 0.48 if other["kind"] == "hand" else 0.3
    bench.arm.stuck = True
    bench.submit(np.linspace([0, 0], [0.49 * blocked, squeeze], 10))
    assert bench.actions(5)[-1] == pytest.approx([0, squeeze])


def test_fingers_that_are_held_back_do_not_take_the_pressure_off_their_arm():
    profile = profile_of(joint(), joint(kind="hand", stroke=1.0), hz=20, horizon=30)
    bench = Bench(profile, arm=Arm(profile, [0.0, 0.0]))
    bench.arm.stuck = True
    bench.submit(np.linspace([0, 0], [0.3, 0.48], 10))
    assert bench.actions(5)[-1] == pytest.approx([0.3, 0.48])


def test_no_chunk_is_wanted_or_started_until_the_targets_have_come_to_an_arm_that_rests():
    bench = stopped(seconds=3)
    jog(bench, 0.4, 0.5, column=3)
    asked, position = len(bench.requests), bench.engine.position
    jog(bench, 0.8, 1, column=3)
    assert (len(bench.requests), bench.engine.wants_chunk) == (asked, False)
    bench.ticks(3)
    assert not bench.engine.wants_chunk
    bench.submit(onward(bench.state, 0.001, 25))
    bench.ticks(3)
    assert bench.engine.position == position
    bench.actions(1)
    assert bench.engine.position > position


def test_a_freed_arm_that_follows_late_is_not_taken_for_moved_when_its_targets_turn():
    bench = Bench(
        profile := profile_of(joint(), hz=20, horizon=60), arm=Plant([0], 0.05, delay=0.2)
    )
    bench.arm.wall = 0.0
    bench.submit(np.linspace([0], [1], profile.horizon))
    bench.actions(4)
    bench.arm.wall = np.inf
    chunk = bench.submit(np.array([[0.035]] * 3 + [[-0.035]] * 20)).chunk
    bench.actions(3)
    assert (chunk.covered, chunk.why) == (23, "")


def test_an_arm_with_a_long_lag_is_not_blocked_for_ever():
    bench = stopped(flaws={"lag": 0.9})
    bench.arm.stuck = False
    bench.actions(10)
    assert bench.status.limited_by is not LimitedBy.BLOCKED


@pytest.mark.parametrize("dropped", [False, True])
def test_row_63_after_a_controller_dropped_its_targets_the_arm_goes_on_from_where_it_is(dropped):
    profile = profile_of(joint(), joint(kind="hand", stroke=1.0), hz=20, horizon=30)
    bench = Bench(profile, arm=Arm(profile, [0.0, 0.0]))
    bench.arm.stuck = True
    bench.submit(np.linspace([0, 0], [0.1, 0.3], 10))
    bench.drain()
    bench.handle(events.DisconnectDriver())
    bench.handle(events.ConnectDriver(bench.driver, targets_dropped=dropped))
    bench.tick()
    bench.submit([[0.01, 0.3]] * 3)
    bench.set_rate(0.2)
    assert bench.tick().action == pytest.approx([0.002 if dropped else 0.082, 0.3])


def test_a_reset_ends_a_block():
    bench = stopped(seconds=3)
    bench.handle(events.Reset())
    assert bench.actions(0.5)[-1, 0] - bench.arm.pose[0] > 0.1


def test_a_driver_that_takes_batches_has_its_whole_lead_again_once_the_arm_follows():
    arm = Arm(UR5, [0.0] * 7)
    bench, arm.stuck, leads = Bench(UR5, arm=arm, lockstep=True, batch=25), True, []
    bench.serve(lambda _: onward(bench.state, 0.035, 50))
    for batch in range(12):
        arm.stuck = batch < 6
        commands = [bench.tick(), *(bench.handle(events.Tick()) for _ in range(24))]
        last = [command.action for command in commands if command][-1]
        leads.append(last[0] - arm.pose[0])
        arm.take(last)
    assert max(leads[3:6]) < UR_IGNORES
    assert leads[-1] > 0.8
