"""Joints that wrap, accelerations and hands."""

import math
import time

import numpy as np
import pytest

import freespeed
from freespeed import load_profile
from freespeed.engine import events
from freespeed.engine.offline import retime_recording
from freespeed.motion.space import Space
from freespeed.service.holds import Holds
from freespeed_client import DriverClient
from tests.engine.bench import Bench, column, joint, profile_of
from tests.engine.test_overlap import asked_again
from tests.support import eventually

LINE = 0.02 * np.arange(60)
FORWARD = {"kind": "joints", "width": 1, "mode": "acceleration", "max_acceleration": {"length": 9}}
HAND = {**joint(top=0.2), "kind": "hand", "width": 2, "stroke": 0.1}


def wrapped(angles, turn=math.tau, low=-0.5):
    return (angles - low * turn) % turn + low * turn


@pytest.mark.parametrize("rule", ["guarded", "vanilla"])
@pytest.mark.parametrize("rate", [0.3, 1, 2.5])
@pytest.mark.parametrize(("turn", "low"), [(math.tau, -0.5), (math.tau, 0), (360, -0.5)])
def test_a_joint_that_wraps_moves_as_one_that_does_not(rule, rate, turn, low):
    angles = column((low + 0.9) * turn + LINE * turn / 6, LINE * turn / 6)
    plain = joint(top=turn / 30, width=2)
    rows = column(wrapped(angles[:, 0], turn, low), angles[:, 1])
    actions = freespeed.retime(rows, rate, profile_of({**plain, "wrap": [turn, 0]}), rule).actions
    expected = freespeed.retime(angles, rate, profile_of(plain), rule).actions
    assert wrapped(actions - expected, turn) == pytest.approx(0, abs=1e-6)
    assert low * turn - 1e-9 <= actions[:, 0].min() < actions[:, 0].max() <= (low + 1) * turn + 1e-9
    with pytest.raises(ValueError, match="jumps by"):
        freespeed.retime(rows, rate, profile_of(plain), rule)


@pytest.mark.parametrize("hz", [30, 60, 250])
def test_a_lone_yaw_goes_round_with_a_late_policy_and_a_state_that_counts_turns(hz):
    bench = Bench(profile_of(joint(wrap=math.tau)), 2, hz=hz, state=[3 + 2 * math.tau])
    bench.serve(lambda _: column(wrapped(bench.state[0] + 0.05 * np.arange(1, 31))), latency=0.1)
    steps = wrapped(np.diff(bench.actions(5)[:, 0]))
    assert not bench.refusals
    assert -1e-9 <= steps.min() <= steps.max() <= 0.1 * 30 / hz + 1e-9
    assert steps.sum() > math.tau


@pytest.mark.parametrize(
    ("rule", "mode"), [("guarded", "absolute"), ("vanilla", "absolute"), ("ungated", "increment")]
)
@pytest.mark.parametrize("rate", [0.5, 1, 2])
def test_an_acceleration_is_scaled_by_the_square_of_the_stride(rule, mode, rate):
    rows = column(LINE if mode == "absolute" else [0.02] * 60, [1.5] * 60)
    actions = freespeed.retime(rows, rate, profile_of(joint(mode), FORWARD), rule).actions
    assert actions[8:-8, 1] == pytest.approx(1.5 * rate**2, rel=0.05)


def test_it_is_the_second_derivative_of_the_targets_at_any_driver_rate_and_zero_on_a_hold():
    seconds = np.arange(1, 61) / 30
    bench = Bench(profile_of(joint(), FORWARD, horizon=60), 0.5, hz=90, state=[0, 0])
    bench.tick()
    bench.submit(column(0.4 * seconds**2, [0.8] * 60))
    actions = bench.drain()[30:-30]
    assert actions[:, 1] == pytest.approx(0.2)
    assert np.diff(actions[:, 0], 2).mean() * 90**2 == pytest.approx(0.2, rel=0.02)
    assert bench.tick().action == pytest.approx([1.6, 0])


def test_its_limit_costs_time_and_a_wrong_unit_is_refused():
    profile = profile_of(joint(), FORWARD)
    steady = retime_recording(column(LINE, [4] * 60), 4, profile)
    assert steady.strides.max() == pytest.approx(1.5)
    lone = retime_recording(column(LINE, np.arange(60) % 7 // 6 * 9), 4, profile)
    assert lone.actions[:, 1].max() == pytest.approx(9)
    with pytest.raises(ValueError, match="wrong unit"):
        freespeed.retime(column(LINE, [57.3] * 60), 1, profile)


@pytest.mark.parametrize(
    ("groups", "cause"),
    [
        ([FORWARD], "zero acceleration is no stop"),
        ([joint(), {**FORWARD, "arm": "base"}], "zero acceleration is no stop"),
        ([joint(), {**FORWARD, "max_acceleration": None}], "max_acceleration is required"),
        ([joint(), {**FORWARD, "top_step": {"length": 1}}], "top_step does not apply"),
        ([joint("increment", wrap=360)], "wrap applies only to the modes"),
        ([joint(wrap=[360, 360])], "wrap has 2 values for 1 columns"),
        ([{**HAND, "stroke": None}], "a hand needs its stroke"),
    ],
)
def test_what_cannot_work_is_refused(groups, cause):
    with pytest.raises(ValueError, match=cause):
        profile_of(*groups)


@pytest.mark.parametrize("rows_to_close", [2, 20])
def test_a_hand_has_limits_and_a_grasp_guard(rows_to_close):
    closing = np.interp(range(120), [50, 50 + rows_to_close], [0, 0.9])
    noise = np.random.default_rng(0).normal(0, 0.01, 120)
    rows = column(0.02 * np.arange(120), closing, noise)
    result = retime_recording(rows, 3, profile_of(joint(), HAND))
    reached = result.strides.cumsum()
    assert result.strides[(reached > 53) & (reached < 55 + rows_to_close)].max() <= 1 + 1e-9
    assert min(result.strides[reached < 40].max(), result.strides[reached > 90].max()) > 2.5
    assert np.linalg.norm(np.diff(result.actions[:, 1:], axis=0), axis=1).max() <= 0.2 + 1e-9


@pytest.mark.parametrize(("fingers", "first"), [(0.4, 0.7), (0.0, 0.1)])
def test_a_hand_keeps_its_grip_when_the_arm_is_moved_unless_it_was_opened_too(fingers, first):
    profile, grip = profile_of(joint(), HAND), [0, 0.7, 0]
    bench = Bench(profile, 0.5, state=grip)
    bench.tick()
    bench.submit([grip] * 3)
    bench.drain()
    bench.handle(events.Report(None, [0, 0.4, 0]))  # An object holds the fingers back.
    bench.set_rate(0)
    bench.set_rate(0.5)
    bench.resume()
    for _ in range(3):
        bench.state = moved = [1, fingers, 0]
        bench.tick()
    bench.submit([[1, 0.7, 0]] * 3)
    assert bench.drain()[0] == pytest.approx([1, first, 0], abs=0.02)

    holds = Holds(Space(profile), 0.0, grip, [0, 0.4, 0])
    assert holds.follow(0.1, moved)
    assert holds.action == [1, fingers and 0.7, 0]


def test_a_hold_that_stops_a_base_leaves_the_fingers_closed(sidecar):
    profile = profile_of(joint(), HAND, joint("velocity", top=1))
    running = sidecar(profile)
    with DriverClient(running.address, clock="driver", state=lambda: state) as driver:
        state = [0, 0.7, 0, 0]
        driver.step()
        running.hub.submit(events.Submit([[0, 0.7, 0, 0.1]] * 10))
        command = driver.step()
        state = [0.2, 0.4, 0, 0]
        running.stop()
        time.sleep(command.valid_for + 0.1)
        held = eventually(
            lambda: (c := driver.step()).hold_reason in ("disconnected", "expired") and c
        )
    assert held.action.tolist() == [0.2, 0.7, 0, 0]


@pytest.mark.parametrize("hz", [30, 60, 250, 1000])
@pytest.mark.parametrize("rate", [0.2, 1])
def test_an_arm_outside_the_bounds_is_brought_back_within_max_step(rate, hz):
    bench = Bench(profile_of(joint(bounds={"min": -1, "max": 1})), rate, hz=hz, state=[1.3])
    bench.submit(column([1.0, 0.95, 0.9]))
    targets = bench.drain()[:, 0]
    assert np.abs(np.diff(targets, prepend=1.3)).max() <= rate * 0.1 * 30 / hz + 1e-9
    assert targets[-1] == 0.9


@pytest.mark.parametrize("hz", [60, 250])
def test_bounds_do_not_clamp_a_joint_that_wraps(hz):
    group = joint(wrap=2 * np.pi, bounds={"min": -np.pi, "max": np.pi})
    bench = Bench(profile_of(group), hz=hz, state=[3.0 + 2 * np.pi])
    bench.submit(column([3.05, 3.1, -3.13, -3.08]))
    steps = np.diff(np.unwrap(bench.drain()[:, 0]))
    assert 0 < steps.min() <= steps.max() < 0.06 * 30 / hz


def late_grasp(name, at, opened, closed):
    """What one column gets when a reply, observed before a grasp, has it a little later."""
    rest = np.eye(load_profile(name).width)[at] * opened
    bench = Bench(name, state=rest.tolist())

    def plan(_):
        rows = np.tile(rest, (16, 1))
        rows[:, 0] = bench.state[0] + 0.02 * np.arange(1, 17)
        seen_closed = bench.state[at] > (opened + closed) / 2
        rows[99 if len(bench.requests) < 3 else 0 if seen_closed else 6 :, at] = closed
        return rows

    bench.serve(plan, 0.16)
    return bench.actions(3)[:, at]


@pytest.mark.parametrize("grasp", [("droid-joints", 7, 0.45, 0.55), ("gr1", 14, -1.5, 1.5)])
def test_a_late_reply_neither_undoes_a_grasp_nor_tightens_it(grasp):
    sent = late_grasp(*grasp)
    assert np.diff(sent).min() >= -1e-9
    assert sent[-1] == pytest.approx(grasp[-1])


def test_fingers_that_are_a_little_early_close_no_further_than_asked():
    hand = joint(top=0.5, kind="hand", stroke=0.3)
    bench = Bench(profile_of(joint(), hand), state=[0.0, 0.0])
    asked_again(bench, column(np.arange(1, 31) / 20, [0] * 8 + [0.2] * 22))
    bench.ticks(1)
    bench.reply(column(bench.state[0] + np.arange(-1, 9) / 20, [0, 0] + [0.5] * 8))
    assert bench.drain()[:, 1].max() == pytest.approx(0.5)


def test_catching_up_stops_where_fingers_close():
    bench = Bench(profile_of(joint(), joint(top=5, kind="hand", stroke=0.1)), state=[0.0, 0])
    bench.submit(column([0.05, 0.1], [0, 0]))
    bench.drain()
    bench.serve()
    bench.tick()
    assert bench.reply(column(np.arange(1, 16) / 100, [0] * 4 + [0.2] * 11)).chunk.skip == 4


def test_a_command_that_can_never_fit_is_a_hold_and_no_endless_search():
    bench = Bench(profile_of(joint()), state=[0.0])
    bench.engine._player.tracker.excess = lambda *_: 2.0
    bench.submit(column([0.05, 0.1]))
    assert bench.tick().hold
