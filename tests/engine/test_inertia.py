"""Targets with limits on acceleration and jerk, checked as a Franka checks them."""

from itertools import pairwise

import numpy as np
import pytest

import freespeed
from freespeed import load_profile
from freespeed.engine import events
from freespeed.engine.engine import Engine
from freespeed.motion.profile_files import validate_profile
from tests.engine.bench import Bench, column, joint, profile_of
from tests.engine.promises import Run, Tick, size
from tests.engine.robots import Arm
from tests.engine.worlds import (
    as_sent,
    pick,
    random_profile,
    random_rows,
    random_state,
    with_response,
)

PANDA = load_profile("droid-joints", horizon=60)
HOME = np.array([0, -0.5, 0, -2.0, 0, 2.0, 0, 0])


def along(values):
    """Rows that move the second joint, which is the weakest, and the first by half as much."""
    return HOME + np.outer(values, [0.5, 1, 0, 0, 0, 0, 0, 0])


def panda(rate=1, hz=1000, **terms):
    return Bench(PANDA, rate, hz=hz, arm=Arm(PANDA, HOME, lag=0.02), **terms)


def worst(profile, hz, actions, start):
    """The highest acceleration and jerk from rest to rest, as shares of the limits."""
    actions, shares = np.array([start] * 3 + list(actions) + [actions[-1]] * 3), [0.0]
    run = Run(profile, 1, [Tick(start, start, 0, (), [])])
    for group in (group for group in profile.groups if group.targets):
        steps = run.steps(group, actions[1:], actions[:-1])
        for order, limit in ((1, group.max_acceleration), (2, group.max_jerk)):
            if limit:
                shares.append(size(np.diff(steps, order, 0) * hz ** (order + 1), limit).max())
    return max(shares)


def off_the_line(actions):
    moved = actions - HOME
    return np.abs(moved[:, 0] - moved[:, 1] / 2).max()


@pytest.mark.parametrize("terms", [{}, {"lockstep": True}, {"hz": 100}, {"hz": 15}, {"hz": 5}])
@pytest.mark.parametrize("rate", [0.5, 2, 4])
def test_row_66_a_cosine_keeps_to_a_pandas_limits(rate, terms):
    bench = panda(rate, **terms)
    bench.submit(rows := along(0.2 * (1 - np.cos(np.linspace(0, 4 * np.pi, 45)))))
    actions = bench.drain()
    assert worst(PANDA, bench.driver.hz, actions, HOME) <= 1 or terms.get("lockstep")
    assert len(actions) / bench.driver.hz < max(2.5, 3.1 / rate) + 0.2
    assert actions[-1] == pytest.approx(rows[-1], abs=0.01 if terms.get("lockstep") else 0)
    assert off_the_line(actions) < 0.004
    assert (actions - HOME)[:, 1].max() < 0.4 + 0.01


@pytest.mark.parametrize("hz", [15, 1000])
def test_rows_that_start_and_end_at_speed_cost_time_and_are_not_passed(hz):
    bench = panda(hz=hz)
    bench.submit(rows := along(0.1 * np.arange(1, 16)))
    actions = bench.drain()
    assert worst(PANDA, hz, actions, HOME) <= 1
    assert 1.1 < len(actions) / hz < 1.6
    assert np.diff(actions[:, 1]).min() >= -1e-9
    assert actions[-1].tolist() == rows[-1].tolist()
    assert off_the_line(actions) < 0.015


def test_rows_inside_the_limits_come_out_unchanged():
    rows = along(0.5 * (1 - np.cos(np.linspace(0, np.pi, 30))))
    assert (freespeed.retime(rows, 1, PANDA).actions == rows).all()


@pytest.mark.parametrize("hz", [15, 1000])
@pytest.mark.parametrize("how", ["pause", "limit", "slower", "reset", "pause and resume"])
def test_a_stop_keeps_to_them_and_never_reverses(how, hz):
    bench = panda(2, hz)
    bench.submit(along(0.07 * np.arange(1, 31)))
    before = bench.actions(0.65)
    assert np.diff(before[:, 1])[-1] * hz > 1.8
    if how in ("reset", "limit"):
        bench.handle(events.Reset() if how == "reset" else events.SetLimit("zone", 0))
    else:
        bench.set_rate(0.2 * (how == "slower"))
    if how == "pause and resume":
        bench.resume()
    after = bench.actions(0.8)
    actions = np.concatenate((before, after))
    assert np.diff(actions[:, 1]).min() >= -1e-9
    if how != "slower":
        assert worst(PANDA, hz, actions, HOME) <= 1
        assert after[-1, 1] - before[-1, 1] < 0.45
    if how in ("pause", "limit", "slower"):
        assert off_the_line(actions) < 0.015


def test_catching_up_keeps_to_max_step():
    bench = Bench(profile_of(joint(max_acceleration={"length": 9}), horizon=40), hz=100, state=[0])
    bench.submit(column(0.1 * np.arange(1, 41)))
    steps = np.diff(bench.drain()[:, 0])
    assert steps.max() == pytest.approx(0.1 * 30 / 100, rel=1e-6)


def test_targets_that_could_not_slow_down_for_a_reply_wait_for_it_and_do_not_go_back():
    bench = Bench(profile_of(joint(max_acceleration={"length": 5}), horizon=8), hz=100, state=[0])
    bench.serve(lambda _: bench.state[0] + column(np.arange(1, 81)) * (0.05, 0.01)[bench.now > 1])
    steps = np.diff(bench.actions(3)[:, 0])
    assert steps[-1] == pytest.approx(0.003, rel=0.1)
    assert steps.min() >= -1e-12


def test_after_a_gap_in_which_the_robot_stopped_they_gather_speed_again():
    bench = panda(2, 100)
    bench.submit(along(0.07 * np.arange(1, 31)))
    last = bench.actions(0.6)[-1]
    bench.now += 0.3
    assert worst(PANDA, 100, bench.drain(), last) <= 1


def test_a_replay_from_a_reset_brakes_as_the_engine_did():
    bench = panda(2)
    bench.submit(along(0.07 * np.arange(1, 31)))
    bench.actions(0.5)
    again, start = panda(2), bench.handle(events.Reset())
    again.engine, again.now = Engine(PANDA), bench.now
    again.engine.restore(bench.now, start)
    again.arm.put(bench.arm.pose)
    again.arm.take(bench.arm._goal)
    braked = bench.actions(1)
    assert len(braked) > 100
    assert again.actions(1).tolist() == braked.tolist()


def test_a_driver_that_is_lost_while_it_brakes_goes_on_from_its_last_command():
    bench = panda(2)
    bench.submit(along(0.07 * np.arange(1, 31)))
    bench.actions(0.6)
    bench.handle(events.Reset())
    last = bench.actions(0.05)[-1]
    for event in (events.Report(), events.DisconnectDriver(), events.ConnectDriver(bench.driver)):
        bench.handle(event)
    bench.tick()
    bench.submit([last + 0.01] * 5)
    assert worst(PANDA, 1000, bench.drain(), last) <= 1


@pytest.mark.parametrize("event", [events.Reset(), events.Stall()])
def test_targets_that_were_stopped_at_once_go_on_from_there(event):
    bench = panda(2, 15, lockstep=True)
    bench.submit(along(0.07 * np.arange(1, 31)))
    last = bench.actions(0.6)[-1]
    bench.handle(event)
    bench.tick()
    bench.submit([last] * 5)
    assert (bench.drain() == last).all()


def test_a_fast_arm_that_lags_is_not_taken_for_moved_while_it_brakes():
    bench = Bench(PANDA, 2, hz=100, arm=Arm(PANDA, HOME - [0, 1.4, 0, 0, 0, 0, 0, 0], lag=0.15))
    start = np.array(bench.state)
    bench.submit(along(0.1 * np.arange(1, 37) - 1.4) + np.eye(8)[0] * 0.7)
    before = bench.actions(0.9)
    bench.handle(events.Reset())
    assert worst(PANDA, 100, np.concatenate((before, bench.actions(2))), start) <= 1


@pytest.mark.parametrize("limits", [{"max_jerk": 30}, {"max_jerk": 300, "max_acceleration": 4}])
def test_a_low_limit_on_jerk_holds_too(limits):
    profile = profile_of(joint(**{k: {"length": x} for k, x in limits.items()}), horizon=30)
    bench = Bench(profile, 4, hz=200, state=[0.0])
    bench.submit(column(0.3 * np.sin(np.arange(30) / 4)))
    assert 0.4 < worst(profile, 200, bench.drain(), np.zeros(1)) <= 1


def limited(rng):
    """A random profile, whose targets have limits that bind."""
    profile = random_profile(rng)
    while not any(group.targets for group in profile.groups):
        profile = random_profile(rng)
    fields = profile.fields()
    for group, own in zip(profile.groups, fields["groups"], strict=True):
        if group.targets:
            kind = "length" if group.kind == "rotation" else pick(rng, ["length", "per_axis"])
            top = group.top_steps[0] * profile.hz / pick(rng, [0.1, 0.4])
            own["max_acceleration"] = {kind: top}
            own |= pick(rng, [{}, {"max_jerk": {kind: top * pick(rng, [10, 500])}}])
    return validate_profile(fields, "limited")


@pytest.mark.parametrize("seed", [*range(20), 141, 208])
def test_they_hold_through_any_replies_rates_pauses_blocks_and_resets(seed):
    rng = np.random.default_rng(seed)
    profile = with_response(rng, limited(rng)) if seed % 2 else limited(rng)
    start = random_state(rng, profile)
    hz, arm = profile.hz * pick(rng, [0.5, 1, 10 / 3, 8]), Arm(profile, start, lag=0.1)
    bench = Bench(profile, pick(rng, [1, 4]), hz=hz, arm=arm)

    def policy(_):
        state = np.array(bench.state)
        return as_sent(profile, random_rows(rng, profile, 40, state, 0.9), state)

    bench.serve(policy, pick(rng, [0, 0.1]))
    actions = []
    for _ in range(8):
        actions += list(bench.actions(rng.uniform(0.2, 1.2)))
        changes = [events.SetRate(pick(rng, [0, 0.3, 1, 4])), events.Resume(), events.Reset()]
        bench.handle(pick(rng, changes))
        arm.stuck = rng.random() < 0.3
    bench.set_rate(0)
    actions += list(bench.actions(3))
    assert 0.1 < worst(profile, hz, actions, start) <= 1
    run = Run(profile, profile.hz / hz, [Tick(b, a, 0, (), []) for a, b in pairwise(actions)])
    assert run.sizes("max_step", lambda group: group.targets).max() <= 1 + 1e-3
