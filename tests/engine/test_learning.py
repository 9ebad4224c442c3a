"""What the engine learns from the measured state, and when it stops trusting a response."""

import math

import numpy as np
import pytest

import freespeed
from freespeed.engine import events
from freespeed.engine.learnt import Evidence, ResponseUse
from freespeed.motion.profile_files import validate_profile
from freespeed.motion.rules.envelope import LimitedBy
from tests.engine.bench import GRIPPER, Bench, column, joint, profile_of
from tests.engine.robots import Plant, Servo
from tests.engine.tasks import amended, arm_profile, played, reach, replay, staying_on, to_and_fro
from tests.engine.test_response import COUPLING, HZ, LAG, coupled, loops, plane, run, tuned


def taught(arm, profile=None, rate=1, rows=None, **terms):
    rows = to_and_fro(3) if rows is None else rows
    return played(profile or arm_profile(), rate, arm, rows, **terms)[0]


def figures(bench):
    return bench.engine.learnt_profile.groups[0]


def certain(lag, delay=0.0, **more):
    return (Evidence("g0", (lag,) * 4, (delay,) * 4, (1.0,) * 4, **more),)


def commands(profile, rate, learnt=()):
    arm = Plant([0], 0.2)
    played(profile, rate, arm, reach(), learnt)
    return arm.goals.tolist()


@pytest.mark.parametrize(("rate", "hz"), [(1, 20), (3, 20), (1, 100)])
@pytest.mark.parametrize(("lag", "delay"), [(0.1, 0), (0.3, 0), (0.15, 0.1)])
@pytest.mark.parametrize("mode", ["absolute", "increment"])
def test_the_lag_and_the_delay_are_learnt(mode, lag, delay, rate, hz):
    arm, rows = Plant([0], lag, delay=delay, noise=2e-4), to_and_fro(4)
    if mode == "increment":
        arm.increments, rows = True, np.diff(rows, axis=0, prepend=0)
    bench = taught(arm, arm_profile(mode=mode), rate, rows, hz=hz)
    found = figures(bench)
    assert found.lag + found.delay == pytest.approx(lag + delay, rel=0.15)
    assert found.lag == pytest.approx(lag, abs=0.05)
    assert bench.status.response is ResponseUse.AGREES


@pytest.mark.parametrize("flaw", [{"wall": 0.6}, {"load": 0.7}, {"friction": 0.02}])
def test_contact_and_friction_do_not_make_the_arm_seem_much_slower(flaw):
    rows = np.vstack([to_and_fro(1), 0.55 * to_and_fro(1, 16)] * 4)
    found = figures(taught(Plant([0], 0.15, **flaw), rows=rows))
    assert 0.1 < found.lag + found.delay < 0.25
    assert found.lag < 0.19
    assert found.top_speed is None


def test_an_arm_that_shows_nothing_teaches_nothing():
    creeping, ramp = 0.002 * np.arange(1, 121)[:, None], 0.03 * np.arange(1, 121)[:, None]
    assert not taught(Plant([0], 0.2, friction=0.01), rows=creeping).engine.learnt[0].lags
    assert len(taught(Plant([0], 0.2), rows=ramp).engine.learnt[0].lags) <= 2
    for state in (lambda: [0.0], lambda: np.random.default_rng().uniform(-0.1, 0.1, 1)):
        arm = Plant([0], 0.2)
        arm.measure = state
        assert taught(arm, rows=0.7 * to_and_fro(3)).status.response is ResponseUse.NONE


def test_an_arm_that_goes_a_quarter_as_far_as_its_targets_is_not_modelled():
    arm = Plant([0], 0.1)
    arm.measure = lambda: [arm.pose[0] / 4]
    assert figures(taught(arm)).lag is None


@pytest.mark.parametrize(
    ("lags", "lag"),
    [([0.2], None), ([0.1, 0.4], None), ([0.2, 0.2], 0.2), ([0.26, 0.2, 0.25, 0.9, 0.19], 0.2)],
)
def test_a_fit_must_prove_itself_and_a_low_one_counts(lags, lag):
    bench, count = Bench(arm_profile()), len(lags)
    bench.handle(events.Remember((Evidence("g0", tuple(lags), (0.0,) * count, (1.0,) * count),)))
    assert figures(bench).lag == lag


def test_it_leads_only_above_1x_and_by_the_lag_alone():
    plain = amended(arm_profile(), learn=False)
    for rate in (0.3, 1):
        assert commands(arm_profile(), rate, certain(0.2)) == commands(plain, rate)
    assert commands(arm_profile(), 3, certain(0.2)) != commands(plain, 3)
    leads = [
        freespeed.retime(reach(), 3, arm_profile(lag=0.2, delay=delay)).actions
        for delay in (0, 0.2)
    ]
    assert np.array_equal(*leads)


def test_with_learn_false_nothing_is_added_to_the_profile():
    rows = column(to_and_fro(3, 15)[:, 0], np.arange(90) // 30 % 2)
    for stated in ({}, {"lag": 0.1}):
        profile = amended(arm_profile(gripper={}, **stated), learn=False)
        bench = taught(Plant([0, 0], 0.1, top_speed=1.5, fingers=0.5), profile, rows=rows)
        bench.handle(events.Remember(certain(0.1, fastest=(0.5,), top_speeds=(0.5,))))
        assert bench.engine.learnt_profile == profile


def test_stated_values_come_first():
    profile = arm_profile(gripper={"travel_time": 0.2}, delay=0.01, top_speed=9.0)
    rows = column(to_and_fro(3)[:, 0], np.arange(180) // 30 % 2)
    bench = taught(Plant([0, 0], 0.2, delay=0.1, fingers=0.5), profile, rows=rows)
    arm, gripper = bench.engine.learnt_profile.groups
    assert (arm.delay, arm.top_speed, gripper.travel_time) == (0.01, 9, 0.2)
    assert arm.lag
    for lag in (0, 0.1):
        found = figures(taught(Plant([0], 0.2), arm_profile(lag=lag)))
        assert (found.lag, found.delay) == (lag, None)


def test_what_is_learnt_outlasts_a_reset_and_can_be_handed_on():
    bench, heir = taught(Plant([0], 0.2)), Bench(arm_profile())
    profile = bench.engine.learnt_profile
    bench.handle(events.Reset())
    heir.handle(events.Remember((Evidence("another"), *bench.engine.learnt)))
    assert bench.engine.learnt_profile is profile
    assert heir.engine.learnt_profile == profile != arm_profile()


def test_a_changed_arm_is_learnt_anew():
    bench = taught(arm := Plant([0], 0.3))
    arm.lag = 0.1
    replay(bench, to_and_fro(6))
    assert figures(bench).lag == pytest.approx(0.1, abs=0.025)


@pytest.mark.parametrize("stated", [{}, {"lag": 0.2}])
def test_a_response_that_stops_predicting_gives_plain_retiming_until_it_does_again(stated):
    bench = taught(arm := Plant([0], 0.2), arm_profile(**stated), 3)
    seen, rows = [bench.status.response], 0.5 * to_and_fro(10, 20)
    for arm.noise in (0.1, 0.0):
        replay(bench, rows)
        replay(bench, rows)
        seen.append(bench.status.response)
        moves = replay(bench, rows[:40])
        on_path = np.interp(
            [m.position - moves[0].position + moves[0].stride - 1 for m in moves],
            range(40),
            rows[:40, 0],
        )
        assert (np.abs([m.action[0] for m in moves] - on_path).max() < 1e-9) == bool(arm.noise)
    assert seen == ["agrees", "disagrees", "agrees"]
    assert bench.engine.totals.fallbacks == 1


def test_a_stated_response_with_coupled_columns_agrees_with_its_robot():
    rows = np.random.default_rng(0).normal(0, 0.03, (120, 2)).repeat(6, axis=0)
    for turn, use in ((np.eye(2), "agrees"), ([[0, -1], [1, 0]], "disagrees")):
        bench, moves = run(coupled(), 2, Servo([0, 0], 0.15, True, np.dot(turn, COUPLING)), rows)
        assert bench.status.response == use
        assert LimitedBy.CONTACT not in [move.limited_by for move in moves]


@pytest.mark.parametrize("state", [None, [0.0, 0.0, 0.0], [math.nan, 0.0]])
def test_increments_go_on_unchecked_without_a_state_that_can_be_read(state):
    bench = Bench(coupled(), 3)
    bench.submit(np.full((12, 2), 0.05))
    bench.handle(events.Report(state=state))
    assert len(bench.drain()) < 12
    assert bench.status.response is ResponseUse.UNCHECKED
    assert Bench(plane()).status.response is ResponseUse.NONE


def test_an_arm_that_is_moved_by_hand_between_episodes_is_not_taken_to_touch_anything():
    bench = taught(arm := Plant([0], 0.2), rate=3)
    bench.handle(events.Reset())
    arm.put([2.0])
    bench.tick()
    assert LimitedBy.CONTACT not in [move.limited_by for move in replay(bench, 2 + reach())]


def test_nor_is_one_that_is_moved_during_a_pause():
    bench = taught(arm := Plant([0], 0.2), rate=3)
    bench.set_rate(0)
    bench.ticks(HZ)
    arm.put([2.0])
    bench.tick()
    bench.set_rate(3)
    bench.resume()
    bench.tick()
    assert LimitedBy.CONTACT not in [move.limited_by for move in replay(bench, 2 + reach())]


def test_states_that_are_far_apart_are_no_evidence():
    arm, reports = Plant([0], 0.2), iter(range(10_000))
    arm.measure = lambda: arm.pose if next(reports) % 25 < 1 else None
    assert taught(arm, rows=to_and_fro(8, 22)).engine.learnt == (Evidence("g0"),)


def test_nor_is_a_speed_that_a_lagging_arm_has_yet_to_leave():
    steps = np.tile([0.04] * 17 + [0.056] * 4 + [0.04 / 3] * 9, 3)
    bench = taught(Plant([0], 0.25, delay=0.1), rows=column(steps.cumsum()))
    assert figures(bench).top_speed is None


def test_a_steady_load_is_no_top_speed_for_an_arm_that_has_gone_faster():
    bench = taught(arm := Plant([0], 0.1), rows=to_and_fro(3, 20))
    arm.top_speed = 0.6
    replay(bench, to_and_fro(3))
    assert figures(bench).top_speed is None


def test_more_columns_than_can_be_modelled_are_retimed_plainly():
    bench = taught(Plant([0] * 33, 0.2), arm_profile(33), 2, np.tile(to_and_fro(2), 33))
    assert bench.status.response is ResponseUse.NONE


@pytest.mark.parametrize("mode", ["absolute", "increment"])
def test_contact_lowers_the_stride_to_1_until_the_arm_is_free(mode):
    arm, rows = (
        Plant([0, 0], 0.15, increments=mode == "increment"),
        np.tile(np.vstack([to_and_fro(1, 60), -0.8 * to_and_fro(1, 60)]), 2),
    )
    rows = np.diff(rows, axis=0, prepend=0) if arm.increments else rows
    strides = []
    for arm.wall in (math.inf, 0.3):
        _, moves = played(arm_profile(2, mode=mode), 3, arm, rows, certain(0.15))
        strides.append([m.stride for m in moves if m.limited_by is LimitedBy.CONTACT])
    assert not strides[0]
    assert sum(stride < (1.6 if arm.increments else 1.01) for stride in strides[1]) >= 3
    assert max(move.stride for move in moves if move.position > 180) > 2


def test_an_arm_that_slides_along_what_it_presses_on_gathers_speed_again_and_a_held_one_does_not():
    held = {}
    for step in (0.0, 0.08):
        press = staying_on(reach(12, end=0.6), 60)
        rows = np.hstack([press, step * np.arange(-11, 61).clip(0)[:, None]])
        _, moves = played(arm_profile(2), 3, Plant([0, 0], 0.15, wall=0.3), rows, certain(0.15))
        held[step] = sum(m.limited_by is LimitedBy.CONTACT and m.stride < 1.6 for m in moves)
    assert held[0.0] >= 20
    assert 2 <= held[0.08] <= 10


def test_a_top_speed_is_learnt_and_then_caps_the_stride():
    arm, rows = Plant([0], 0.1, top_speed=1.5), 2 * to_and_fro(2, 70)
    bench = taught(arm, rate=3, rows=rows)
    replay(bench, rows)
    assert figures(bench).top_speed == pytest.approx((1.5,), rel=0.05)
    moves = replay(bench, rows)
    speeds = [m.stride for m in moves if m.limited_by is LimitedBy.TOP_SPEED]
    assert min(speeds) == pytest.approx(1.1 * 1.5 / (HZ * np.diff(rows[:, 0]).max()), rel=0.05)
    arm.top_speed = math.inf
    replay(bench, rows)
    assert figures(bench).top_speed is None


@pytest.mark.parametrize("rate", [1, 3])
@pytest.mark.parametrize(
    ("told", "use"),
    [(0.6, "agrees"), (0.85, "agrees"), (1.1, "agrees"), (1.45, "disagrees"), (3, "disagrees")],
)
def test_too_high_a_lag_is_found_out_and_a_cautious_one_is_not(told, use, rate):
    arm = Servo([0, 0], LAG, sag=0.05, noise=0.001)
    bench, _ = run(plane(lag=told * LAG), rate, arm, loops())
    assert bench.status.response == use
    assert bench.engine.totals.fallbacks == (use == "disagrees")


def test_a_group_that_is_dragged_along_is_not_taken_for_early():
    fields = profile_of(joint(lag=LAG), joint(lag=LAG), hz=HZ, horizon=40).fields()
    arm = Servo([0, 0], LAG)
    arm.measure = lambda: [arm.pose[0], arm.pose[1] + 0.15 * arm.pose[0]]
    bench = Bench(validate_profile(fields, "two"), 1, arm=arm)
    bench.submit(column(0.08 * np.arange(40), 0.02 * np.arange(40)))
    bench.ticks(30)
    assert bench.engine.totals.fallbacks == 0


def test_the_fallback_is_plain_retiming_and_outlasts_a_reset():
    rows = np.concatenate([loops()] * 2)
    bench, commands = run(plane(lag=2 * LAG), 3, Servo([0, 0], LAG), rows)
    places = np.array([command.position for command in commands])
    on_path = column(*(np.interp(places - 1, np.arange(len(rows)), each) for each in rows.T))
    off = np.linalg.norm([command.action for command in commands] - on_path, axis=1)
    assert off.max() > 0.1
    assert off[int(1.5 * HZ) :].max() < 1e-9
    bench.handle(events.Reset())
    assert bench.status.response is ResponseUse.DISAGREES


def test_the_fallback_gives_up_the_bold_caps_that_were_found_with_the_response():
    def ticks(profile):
        return len(
            run(profile, 4, Servo([0, 0], LAG), np.concatenate([loops(radius=1.5)] * 4), "guarded")[
                1
            ]
        )

    plain = amended(plane(), learn=False)
    fast = {"reach": 4, "change": 1, "lambda": 0}
    wrong, bold = tuned(plane(lag=3 * LAG), fast=fast), tuned(plain, fast=fast)
    assert ticks(bold) < 0.9 * ticks(plain)
    assert ticks(wrong) == pytest.approx(ticks(plain), rel=0.04)


def test_a_slow_driver_does_not_make_the_robot_seem_early():
    bench, _ = run(plane(lag=LAG), 2, Servo([0, 0], LAG), loops(), hz=4)
    assert bench.engine.totals.fallbacks == 0


def test_fingers_that_read_nan_do_not_keep_the_arm_from_being_learnt():
    arm, rows = Servo([0, 0], LAG), loops()
    arm.measure = lambda: [float(arm.pose[0]), math.nan]
    bench = Bench(profile_of(joint(), GRIPPER, hz=HZ, horizon=160), 2, arm=arm)
    bench.submit(column(rows[:, 0], np.ones(160)))
    assert bench.tick().limited_by is not LimitedBy.GRIPPER
    bench.ticks(80)
    assert figures(bench).lag == pytest.approx(LAG, rel=0.15)


def test_a_state_that_all_but_stands_still_shows_no_gain():
    arm = Servo([0, 0], 0.15, True)
    arm.measure = lambda: (1e-14 * arm.pose).tolist()
    bench, _ = run(plane("increment"), 1, arm, np.diff(loops(radius=1.0), axis=0))
    assert not bench.engine.learnt[0].gains
