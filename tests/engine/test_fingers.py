"""How long the fingers take, and how the arm keeps in step with them."""

from itertools import pairwise

import numpy as np
import pytest

import freespeed
from freespeed.engine import events
from freespeed.engine.learnt import Evidence
from freespeed.motion.rules.envelope import LimitedBy
from tests.engine.bench import GRIPPER, Bench, column, joint, profile_of
from tests.engine.robots import Plant
from tests.engine.tasks import arm_profile, played, replay
from tests.engine.test_response import HZ, tuned

JAW = {"gripper": "continuous", "thresholds": [0.4, 0.6]}


def gripping(values, step=0.01):
    return column(step * np.arange(1, len(values) + 1), values)


def guarded_seconds(values, gripper, rule="guarded", state=None):
    """For how long the pace is 1× at 4×, from the last row in which the gripper's value changes."""
    profile = arm_profile(gripper=gripper, horizon=200)
    bench = Bench(profile, 4, rule, state=[0, values[0] if state is None else state])
    row = max([0, *(1 + np.flatnonzero(np.diff(values)))])
    moves = replay(bench, gripping([*values, *[values[-1]] * 100]))
    return sum(move.stride <= 1 + 1e-9 for move in moves[:-2] if move.position > row) / HZ


@pytest.mark.parametrize(
    ("values", "gripper", "rule", "seconds"),
    [
        ([0, 1], {}, "guarded", 0.75),
        ([0, 1], {"travel_time": 1.5}, "guarded", 1.5),
        ([1, 0], {"travel_time": 1.5}, "guarded", 0.9),
        ([1, 0], {"travel_time": 1.5, "open": None}, "guarded", 1.5),
        ([0, 1], {"travel_time": 1.5}, "guarded:after=0.25", 0.25),
        ([0, 1], {"travel_time": 0}, "guarded", 0),
        ([0, 0.2], {"travel_time": 1.5} | JAW, "guarded", 0.5),
        ([0, 0.1], {"travel_time": 1.5} | JAW, "guarded", 0),
        ([0.9, 1.3], {"travel_time": 1.5} | JAW, "guarded", 0.5),
        ([2.0, 2.3], {"travel_time": 1.5} | JAW, "guarded", 0),
    ],
)
def test_the_guard_lasts_as_long_as_the_fingers_need(values, gripper, rule, seconds):
    found = guarded_seconds(np.repeat(values, 20), gripper, rule)
    assert seconds <= found <= seconds + 1.01 / HZ


def test_a_small_stroke_that_is_taken_back_at_once_is_a_wobble():
    def ticks(count):
        values = [1.0] * 30 + [0.75] * count + [1.0] * (50 - count)
        return len(freespeed.retime(gripping(values), 4, arm_profile(gripper=JAW)).actions)

    assert ticks(2) == ticks(0) < ticks(10) - 4


@pytest.mark.parametrize(("measured", "first", "seconds"), [(0, 1, 0.75), (1, 1, 0), (1, 0, 0)])
@pytest.mark.parametrize("gripper", [{}, {"travel_time": 0.75}])
def test_a_first_command_that_closes_open_fingers_is_guarded(gripper, measured, first, seconds):
    assert guarded_seconds([first], gripper, state=measured) == pytest.approx(seconds, abs=0.06)


def timed(arm, values):
    bench, _ = played(arm_profile(gripper={}), 1, arm, gripping(np.repeat(values, 40), 0))
    return bench.engine.learnt_profile.groups[1].travel_time


@pytest.mark.parametrize("seconds", [0.3, 0.75, 1.4])
@pytest.mark.parametrize("unit", [1, -255])
def test_the_travel_time_is_learnt_from_a_grasp_in_any_unit(seconds, unit):
    arm = Plant([0, 0], 0.1, fingers=seconds)
    arm.measure = lambda: [arm.pose[0], unit * arm.pose[1]]
    assert timed(arm, [0, 1]) == pytest.approx(0.9 * seconds, abs=0.06)


def test_nothing_is_learnt_from_a_release_a_copy_of_the_command_or_noise():
    assert timed(Plant([0, 1], 0.1, fingers=0.5), [1, 0]) is None
    assert timed(Plant([0, 0], 0.1, fingers=1e-3), [0, 1]) is None
    arm, readings = Plant([0, 0], 0.1, fingers=0.5), iter([0] * 42 + [0.4, 0, 0.4, 0, 0.4, 0.7])
    arm.measure = lambda: [0, next(readings, 1)]
    assert timed(arm, [0, 1]) is None


def test_fingers_that_set_out_after_an_age_are_not_timed():
    arm, readings = Plant([0, 0], 0.1, fingers=0.5), iter([0] * 300 + [0.3, 0.6, 0.8])
    arm.measure = lambda: [0, next(readings, 1)]
    assert timed(arm, [0] + [1] * 8) is None


def test_the_slower_grasps_count():
    bench = Bench(arm_profile(gripper={}))
    bench.handle(events.Remember((Evidence("g1/1", travel_times=(0.2, 0.6, 2.0, 0.3, 0.2)),)))
    assert bench.engine.learnt_profile.groups[1].travel_time == 0.6


# Below 1×


def waiting(values, **terms):
    """At 0.3×, just inside row 10. Values wait for some 8 rows of the path."""
    profile = arm_profile(gripper={"travel_time": 1.0}, horizon=len(values))
    bench = Bench(profile, 0.3, state=[0, 0], **terms)
    bench.submit(gripping(values))
    while bench.tick().position < 10.1:
        pass
    assert bench.state[1] == 0
    return bench


def changes(commands):
    values = [0, *(command.action[1] for command in commands if command and command.action)]
    return [value for before, value in pairwise(values) if value != before]


def test_values_wait_for_some_of_the_path_only_if_the_travel_time_is_known():
    for gripper, first, last in (({"travel_time": 1.0}, 16, 20), ({}, 10, 10.4)):
        bench = Bench(arm_profile(gripper=gripper), 0.3, state=[0, 0])
        moves = replay(bench, gripping(np.arange(40) >= 10))
        assert first < next(move.position for move in moves if move.action[1]) < last


@pytest.mark.parametrize("hz", [20, 100])
@pytest.mark.parametrize("count", [14, 40])
@pytest.mark.parametrize("then", ["nothing", "pause", "limit", "faster"])
def test_a_grasp_that_waits_is_not_lost_nor_are_those_after_it(then, count, hz):
    bench = waiting([0] * 10 + [1, 0] + [1] * (count - 12), hz=hz)
    while bench.tick().position < 12.5:
        pass
    if then == "limit":
        bench.limit("zone", 0)
    elif then != "nothing":
        bench.set_rate(4 * (then == "faster"))
    assert changes(c for c in bench.ticks(5 * hz) if not c.hold) == [1, 0, 1]


def test_a_higher_rate_sends_no_waiting_grasp_with_a_hold():
    bench = Bench(arm_profile(gripper={"travel_time": 1.0}, horizon=40), 0.3, state=[0, 0])
    bench.submit(gripping(np.arange(40) >= 10, step=0.09))

    def stuck_tick():
        bench.state = [0, 0]
        return bench.tick()

    while stuck_tick().stride:
        pass
    bench.set_rate(1)
    command = stuck_tick()
    assert command.hold
    assert command.action[1] == 0
    assert changes(bench.ticks(HZ)) == [1]


def test_a_pause_that_is_lifted_at_once_leaves_no_gripper_change_to_a_hold():
    profile = arm_profile(gripper={"travel_time": 1.0}, horizon=40, mode="increment")
    bench = Bench(profile, 0.3, state=[0, 0])
    bench.submit(column([0.01] * 40, [0] * 10 + [1, 0] + [1] * 28))
    while bench.tick().position < 12.5:
        pass
    bench.set_rate(0)
    bench.resume()
    assert changes(c for c in bench.ticks(HZ) if not c.hold) == [1, 0, 1]


@pytest.mark.parametrize("lockstep", [False, True])
def test_nor_is_it_lost_to_a_splice(lockstep):
    rows = gripping([0] * 11 + [1] * 2 + [0] * 200)
    bench = Bench(arm_profile(gripper={"travel_time": 1.0}), 0.3, state=[0, 0], lockstep=lockstep)
    bench.serve(lambda asked: rows[round(asked.source_position) :][:24], 0.1 * (not lockstep))
    assert changes(bench.ticks(10 * HZ)) == [1, 0]
    assert len(bench.requests) >= 3


@pytest.mark.parametrize("lost", [False, True])
def test_a_reset_or_a_lost_driver_drops_it(lost):
    bench = waiting([0] * 10 + [1] * 30)
    for event in (
        [events.DisconnectDriver(), events.ConnectDriver(bench.driver)]
        if lost
        else [events.Reset()]
    ):
        bench.handle(event)
    bench.tick()
    bench.submit(column([bench.state[0]] * 40, [0] * 40))
    assert not changes(bench.ticks(5 * HZ))


def test_the_guard_of_a_grasp_that_waited_counts_from_its_command():
    bench = waiting([0] * 10 + [1] * 190)
    assert not changes(bench.ticks(20))
    bench.set_rate(4)
    strides = [command.stride for command in bench.ticks(2 * HZ) if command.action[1]]
    assert max(strides[:HZ]) <= 1 + 1e-9
    assert max(strides) > 3


def test_it_lasts_for_the_travel_time_that_is_known_by_then():
    def learn(seconds):
        groups = [each.group for each in bench.engine.learnt]
        bench.handle(events.Remember(tuple(Evidence(g, travel_times=(seconds,)) for g in groups)))

    bench = Bench(arm_profile(gripper={}, horizon=400), 0.3, state=[0, 0])
    learn(1.0)
    bench.submit(gripping([0] * 10 + [1] * 390))
    assert not changes(bench.ticks(40))
    learn(2.0)
    assert not changes(bench.ticks(10))
    bench.set_rate(4)
    strides = [command.stride for command in bench.ticks(3 * HZ) if command.action[1]]
    assert max(strides[: 2 * HZ]) <= 1 + 1e-9
    assert max(strides) > 3


# Tuned options


@pytest.mark.parametrize("rate", [0.6, 0.75, 0.9])
def test_a_tuned_horizon_drops_no_gripper_change(rate):
    profile = tuned(profile_of(joint("increment"), GRIPPER, hz=HZ, horizon=12), slow={"horizon": 6})
    bench = Bench(profile, rate, hz=5, lockstep=True)
    bench.submit(column(np.full(12, 0.01), np.arange(12) >= 5))
    assert bench.drain()[-1, 1] == 1


@pytest.mark.parametrize(("side", "slowed"), [(None, (20, 60)), ("low", (20,)), ("high", (60,))])
def test_the_approach_to_a_grasp_is_gentle_and_that_to_a_release_is_not(side, slowed):
    gripper = GRIPPER | ({"open": side} if side else {})
    profile = profile_of(joint("increment"), gripper, hz=HZ, horizon=80)
    bench = Bench(profile, 4, "guarded:approach=1.5:before=0")
    bench.submit(column(np.full(80, 0.001), (np.arange(80) >= 20) & (np.arange(80) < 60)))
    near = [c for c in bench.ticks(60) if c.limited_by is LimitedBy.APPROACH]
    assert {20 if c.position < 21 else 60 for c in near} == set(slowed)
    assert len(near) >= 6 * len(slowed)
    assert np.median([command.stride for command in near]) == pytest.approx(1.5, rel=0.05)


# Increments before a grasp


def led_increments(rule="guarded"):
    arm = joint("increment", lag=0.05, max_step={"length": 0.4})
    groups = arm, GRIPPER | {"open": "low", "travel_time": 0.3}
    return Bench(profile_of(*groups, hz=HZ, horizon=60), 4, rule)


@pytest.mark.parametrize(
    ("rule", "closed", "reach"), [("guarded", 0, 1), ("guarded", 1, 1.4), ("guarded:reach=2", 0, 2)]
)
def test_an_open_gripper_is_carried_no_faster_than_the_policy_ever_moves(rule, closed, reach):
    bench = led_increments(rule)
    bench.submit(column([0.06] * 60, [closed] * 60))
    assert np.median(bench.drain()[:, 0]) == pytest.approx(0.1 * reach, rel=0.06)


@pytest.mark.parametrize("ahead", [0, 3, 8])
def test_a_grasp_that_comes_too_suddenly_waits_for_another_look(ahead):
    bench, place = led_increments(), []

    def policy(request):
        rows = request.source_position + np.arange(40)
        if rows[0] > 40 and not place:  # Only now does it see where to grasp.
            place.append(rows[0] + 6 + ahead)
        return column([0.01] * 40, rows >= (place or [np.inf])[0])

    bench.serve(policy, latency=0.1)
    commands = bench.ticks(4 * HZ)
    closes = next(i for i, c in enumerate(commands) if c.action and c.action[1])
    assert max(command.stride for command in commands[:closes]) > 3
    assert commands[closes - 1].stride <= 1.3
