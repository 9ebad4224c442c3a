"""Commands that suit the controller: its rate, its range and its acceleration."""

import numpy as np
import pytest
from scipy.interpolate import BSpline

import freespeed
from freespeed import load_profile
from freespeed.engine import events
from freespeed.engine.state import Hold
from tests.engine.bench import Bench, column, joint, profile_of

BASE = {"kind": "position", "width": 1, "mode": "velocity", "top_step": {"length": 0.5}}
"""It may gather and lose 1 m/s²."""


def wave(rows=120):
    """From rest to rest at 30 Hz, with at most 3 rad/s²."""
    return 3 / np.pi**2 * (1 - np.cos(np.pi * np.arange(1, rows + 1) / 30))


def accelerations(positions, hz):
    return np.abs(np.diff(np.pad(positions, 2, "edge"), 2)) * hz**2


@pytest.mark.parametrize("lockstep", [False, True])
@pytest.mark.parametrize("hz", [100, 250, 1000])
@pytest.mark.parametrize("mode", ["absolute", "increment", "velocity"])
def test_a_fast_driver_gets_at_most_twice_the_acceleration_of_the_rows(mode, hz, lockstep):
    limits = {"max_acceleration": {"length": 50}} if mode == "velocity" else {}
    profile = profile_of(joint(mode, top=2, **limits), horizon=120)
    bench = Bench(profile, hz=hz, state=[0.0] if mode == "absolute" else None, lockstep=lockstep)
    per_row = {"increment": 1, "velocity": 30}.get(mode)
    bench.submit(column(per_row * np.diff(wave(), prepend=0) if per_row else wave()))
    sent = bench.drain()[:, 0]
    positions = sent.cumsum() / (hz if mode == "velocity" else 1) if per_row else sent
    # In lockstep, the curve starts and ends within a tick.
    assert accelerations(positions, hz)[slice(2, -2) if lockstep else slice(None)].max() <= 6
    assert -1e-12 <= positions.min() <= positions.max() <= wave().max() + 1e-12
    assert positions[-1] == pytest.approx(0, abs=1e-12)


def test_the_rounded_curve_is_the_quadratic_b_spline_of_the_rows():
    rows = np.random.default_rng(0).uniform(-0.04, 0.04, 10).cumsum()
    bench = Bench(profile_of(joint()), hz=90, state=[0.0])
    bench.submit(column(rows))
    spline = BSpline(np.arange(14) - 1.5, [0, *rows], 2)
    assert bench.drain()[1:-2, 0] == pytest.approx(spline(np.arange(2, 29) / 3))


@pytest.mark.parametrize("rate", [0.3, 1, 3])
def test_starts_splices_and_a_pause_are_as_smooth_as_at_the_policys_own_rate(rate):
    def worst(hz):
        bench, rng = Bench(profile_of(joint()), rate, hz=hz, state=[0.0]), np.random.default_rng(0)
        bench.serve(
            lambda _: column(bench.state + rng.choice([-0.02, 0.02]) * np.arange(1, 31)), 0.1
        )
        moving = bench.actions(4)
        bench.set_rate(0)
        stopping = bench.drain()
        assert len(stopping) / hz < 0.2
        return accelerations(np.concatenate(([[0]], moving, stopping))[:, 0], hz).max()

    assert worst(1000) < 2.5 * worst(30)


def test_a_chunk_that_is_joined_late_bends_the_curve_without_a_jump():
    bench = Bench(profile_of(joint()), hz=900, state=[0.0], lockstep=True)
    bench.submit(column(np.arange(1, 11) * 0.02))
    early = [command.action for command in bench.ticks(298)]
    bench.submit(column(0.2 - np.arange(1, 11) * 0.02), continues=True)
    steps = np.diff(np.concatenate((early, bench.drain()))[:, 0])
    assert np.abs(steps).max() < 1.3 * 0.02 / 30


@pytest.mark.parametrize("way", [1, -1])
@pytest.mark.parametrize(("hz", "latency", "stop"), [(90, 0.154, 1.373), (100, 0.121, 0.892)])
def test_the_curve_passes_no_stop_when_a_reply_is_entered_in_its_corner(hz, latency, stop, way):
    def plan(_):
        return way * column(np.minimum(way * bench.state[0] + 0.09 * np.arange(1, 21), stop))

    bench = Bench(profile_of(joint()), hz=hz, state=[0.0])
    bench.serve(plan, latency)
    assert (way * bench.actions(1.2)).max() == pytest.approx(stop, abs=1e-9)


def test_the_curve_stays_inside_max_step_before_a_long_row():
    bench = Bench(profile_of(joint()), hz=90, state=[0.0])
    bench.submit(column([0.1, 0.2, 0.6, 0.7]))
    assert np.diff(bench.drain()[:, 0]).max() <= 0.1 / 3 + 1e-9


def test_the_policy_sees_the_robot_only_after_the_last_commands_of_a_stop():
    bench = Bench(profile_of(joint()), hz=1000, state=[0.0], rule="vanilla")
    seen = []
    bench.serve(lambda _: seen.append(bench.state[0]) or column(seen[-1] + np.arange(1, 11) * 0.02))
    bench.actions(1)
    assert seen == pytest.approx([0, 0.2, 0.4])


def speeds(bench, seconds):
    commands = bench.ticks(round(seconds * bench.driver.hz))
    assert not any(command.hold and command.action and command.action[0] for command in commands)
    return [command.action[0] if command.action else 0.0 for command in commands]


@pytest.mark.parametrize("hz", [10, 30, 200])
@pytest.mark.parametrize("rate", [0.5, 1, 4])
@pytest.mark.parametrize("rule", ["guarded", "vanilla"])
def test_a_base_gathers_speed_and_stops_on_the_path_when_the_queue_runs_dry(rule, rate, hz):
    bench = Bench(profile_of(BASE | {"max_step": {"length": 2}}, horizon=60), rate, rule, hz)
    bench.submit(np.full((60, 1), 0.4))
    commands = bench.ticks(6 * hz)
    sent = np.array([command.action[0] for command in commands])
    assert np.abs(np.diff(sent, prepend=0)).max() * hz <= 1 + 1e-9
    assert commands[-1].hold is Hold.STARVED
    covered = np.array([command.position for command in commands]) * 0.4 / 30
    assert np.abs(sent.cumsum() / hz - covered).max() < 0.4 / 30 * max(1, rate)


@pytest.mark.parametrize("event", [events.SetRate(0), events.Reset(), events.ShutDown()])
@pytest.mark.parametrize(
    ("limits", "most"), [({}, 1), ({"max_acceleration": {"length": 0.5}}, 0.5)]
)
def test_a_base_brakes_at_its_limit_into_any_hold(event, limits, most):
    bench = Bench(profile_of(BASE | limits, horizon=600))
    bench.submit(np.full((600, 1), 0.4))
    assert speeds(bench, 3)[-1] == 0.4
    bench.handle(event)
    assert bench.engine.braking_seconds == pytest.approx(0.4 / most)
    braking = np.diff(speeds(bench, 1), prepend=0.4) * 30
    assert braking.min() == pytest.approx(-most)
    assert braking.sum() == pytest.approx(-0.4 * 30)


def test_a_base_slows_down_for_a_reversal_and_so_stays_on_its_path():
    rows = column([0.4] * 40 + [-0.4] * 40)
    positions = freespeed.retime(rows, 1, profile_of(BASE)).actions.cumsum() / 30
    assert (positions.max(), positions[-1]) == pytest.approx((0.4 * 40 / 30, 0), abs=0.015)


def test_a_base_gathers_speed_again_after_its_driver_was_away():
    bench = Bench(profile_of(BASE, horizon=600))
    bench.submit(np.full((600, 1), 0.4))
    bench.ticks(60)
    bench.now += 1
    assert bench.tick().action[0] == pytest.approx(1 / 30)


def test_gentle_velocities_come_out_unchanged():
    rows = column(0.3 * np.sin(np.arange(1, 40) * np.pi / 40))
    assert (freespeed.retime(rows, 1, profile_of(BASE)).actions == rows).all()


@pytest.mark.parametrize("rule", ["guarded", "vanilla", "freespeed"])
@pytest.mark.parametrize("name", ["libero", "bridge", "droid-velocity", "libero-wide"])
def test_a_slow_driver_stays_inside_the_controllers_range_and_takes_longer(name, rule):
    profile = load_profile(name)
    most = profile.groups[0].max_step.per_axis
    rows = np.zeros((profile.horizon, profile.width))
    rows[:, 0] = most
    bench = Bench(profile, rule=rule, hz=profile.hz / 2)
    bench.submit(rows)
    assert bench.drain()[:, 0] == pytest.approx(rows[:, 0])
    assert bench.engine.totals.limited["step_limit"] == len(rows)


def test_rotations_that_compose_stay_inside_the_range():
    rows = np.tile([[0, 0, 0, 0.5, 0.5, 0.5, 1], [0, 0, 0, 0.5, -0.5, 0.5, 1]], (5, 1))
    bench = Bench("libero", hz=10)
    bench.submit(rows)
    assert np.abs(bench.drain()).max() <= 1 + 1e-9


def test_a_range_below_max_step_binds_in_retime_too():
    profile = profile_of(joint("increment", top=1, range={"length": 0.5}))
    retimed = freespeed.retime(np.full((8, 1), 0.5), 2, profile, "vanilla")
    assert retimed.actions.tolist() == [[0.5]] * 8
