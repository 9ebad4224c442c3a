"""Chunks that are too old, in a wrong unit, or very long."""

import subprocess
import sys

import numpy as np
import pytest

import freespeed
from freespeed import load_profile
from freespeed.engine import events
from freespeed.engine.state import Hold
from freespeed.motion.chunk import Rows
from freespeed.motion.profile_files import built_in_profiles
from freespeed.motion.refusal import Reason, RefusalError
from freespeed.motion.rules.paper import Resampled
from freespeed.motion.space import Space
from tests.engine.bench import Bench, column, joint, profile_of
from tests.engine.robots import Arm
from tests.engine.test_promises import agile
from tests.engine.test_splices import onward
from tests.engine.test_stream import INCREMENTS, reason_for, steady
from tests.engine.worlds import as_sent, random_profile, random_rows, random_state


@pytest.mark.parametrize("rule", ["guarded", "vanilla"])
@pytest.mark.parametrize(("rate", "age", "runs"), [(0.2, 0, False), (1, 0, True), (1, 4, False)])
def test_a_waiting_chunk_runs_only_if_it_is_still_young_when_its_turn_comes(rule, rate, age, runs):
    bench = Bench(INCREMENTS, rate, rule)
    bench.ticks(150)
    bench.submit(steady(rows=50))
    bench.tick()
    waiting = bench.submit(steady(-0.1), age=age).chunk
    assert (bench.drain()[:, 0].min() < 0) == runs
    assert ("max-age" in waiting.why, "max-age" in bench.status.problem) == (not runs, not runs)
    assert bench.engine.position == pytest.approx(60 if runs else 50)


def test_a_chunk_that_has_begun_runs_to_its_end_and_so_does_the_rest_of_a_recording():
    bench = Bench(INCREMENTS, 0.2)
    bench.submit(steady(rows=50))
    bench.submit(steady(rows=50), continues=True)
    bench.drain()
    assert bench.engine.position == pytest.approx(100)


def test_a_reply_that_a_blocked_arm_kept_from_starting_grows_old():
    profile = load_profile("ur5", horizon=50)
    bench = Bench(profile, arm=Arm(profile, [0.0] * 7))
    bench.arm.stuck = True
    bench.submit(onward(bench.state, 0.05, 50))
    bench.actions(2)
    bench.serve(lambda _: onward(bench.state, 0.05, 50))
    bench.actions(1)
    bench.policy = None
    bench.actions(1)
    chunk = bench.reply(onward(bench.state, 0.05, 50)).chunk
    bench.handle(events.DisconnectPolicy())
    bench.actions(6)
    assert "max-age" in chunk.why


def test_a_waiting_chunk_may_grow_old_just_as_the_rows_that_bridge_end():
    bench = Bench(profile_of(joint("increment", top=1)), hz=60)
    bench.serve()
    bench.tick()
    bench.reply(np.full((30, 1), 0.01))
    bench.ticks(22)
    bench.handle(events.Submit(np.full((5, 1), 0.02), age=4.99))
    assert bench.tick().hold is Hold.STARVED


@pytest.mark.parametrize(("value", "taken"), [(4.9, True), (5.1, False), (57.3, False)])
def test_a_step_above_five_times_the_limits_is_a_wrong_unit(value, taken):
    rows = np.tile([0, 0, 0, value, 0, 0, 1], (10, 1))
    if taken:
        assert len(freespeed.retime(rows, 1, "libero").actions) == 10
    else:
        with pytest.raises(RefusalError, match=r"row 0: rotation .* wrong unit"):
            freespeed.retime(rows, 1, "libero")


def test_the_larger_of_max_step_and_top_step_counts():
    for top, most in ((1, 0.1), (0.1, 1)):
        profile = profile_of(joint("increment", top=top, max_step={"length": most}))
        assert freespeed.retime([[4.9]], 1, profile).actions.sum() == pytest.approx(4.9)
        assert reason_for(freespeed.retime, [[5.1]], 1, profile) is Reason.JUMP


@pytest.mark.parametrize("name", [name for name in built_in_profiles() if name != "pusht"])
def test_every_built_in_gripper_has_bounds_with_room_for_an_overshoot(name):
    profile = load_profile(name)
    for group in (group for group in profile.groups if group.kind == "gripper"):
        rows, travel = np.zeros((2, profile.width)), 100 if name == "so101" else 1
        rows[:, group.columns[0]] = -0.2 * travel, 1.2 * travel
        assert (freespeed.retime(rows, 1, profile).actions == rows).all()
        for wrong in (-255, 255, 4095, 1e9):
            rows[1, group.columns[0]] = wrong
            assert reason_for(freespeed.retime, rows, 1, profile) is Reason.OUT_OF_BOUNDS


@pytest.mark.parametrize("thresholds", [(10, 20), (40, 50), (5, 95), (90, 99)])
@pytest.mark.parametrize("first", range(10, 14))
def test_a_stroke_arrives_at_full_depth_and_guarded_whatever_the_thresholds(thresholds, first):
    fingers = {"kind": "gripper", "width": 1, "gripper": "continuous", "thresholds": thresholds}
    rows = column([0.01] * (first + 33), [60] * first + [45, 25, 45] + [60] * 30)
    actions = freespeed.retime(rows, 4, profile_of(joint("increment", top=1), fingers)).actions
    deepest = actions[:, 1].argmin()
    assert actions[deepest, 1] == 25
    assert actions[deepest - 3 : deepest + 8, 0].max() <= 0.01 + 1e-9
    assert actions[:, 0].max() > 0.035


def test_a_grasp_that_reaches_no_threshold_is_guarded_into_the_next_chunk_and_noise_is_not():
    def strides(gripper):
        bench = Bench(load_profile("so101", horizon=10), 4, "guarded:calm=0", state=[0] * 5 + [60])
        for values in (gripper, gripper[-1]):
            rows = onward(bench.state, 0.1, 10)
            rows[:, 5] = values
            bench.submit(rows)
            last = bench.drain()
        return 10 / len(last)

    assert strides([60] * 8 + [45, 25]) < 1.5
    assert strides([60, 61, 59] * 3 + [60]) > 3


def test_offsets_that_leave_the_bounds_are_refused_whole_wherever_that_is():
    profile = profile_of(joint("offset", bounds={"min": -1, "max": 1}), horizon=1000)
    bench = Bench(profile, state=[0.5])
    bench.tick()
    with pytest.raises(RefusalError, match="row 500, column 0"):
        bench.submit(column(np.arange(1, 1001) / 1000))


@pytest.mark.parametrize("answers", [True, False])
@pytest.mark.parametrize("rule", ["guarded", "vanilla"])
def test_the_work_of_one_event_does_not_grow_with_a_chunk(monkeypatch, rule, answers):
    taken, turns = [], []
    for kind in (Rows, Resampled):

        def take(self, start, stop, before, real=kind.take):
            taken.append(stop - start)
            return real(self, start, stop, before)

        monkeypatch.setattr(kind, "take", take)
    bench = Bench(load_profile("droid-pose", horizon=10_000), 4, rule, state=[0.0] * 7)
    if answers:
        bench.serve()
    bench.tick()
    event = events.Submit(onward(bench.state, 1e-4, 10_000), 1 if answers else None)
    bench.handle(bench.engine.check(event, lambda: turns.append(None)))
    bench.tick()
    bench.submit(onward([1.0, *[0] * 6], 1e-4, 10_000), continues=True)
    bench.actions(30)
    assert bench.engine.position == pytest.approx(4 * 451, rel=0.01)
    assert max(taken) < 500
    assert len(turns) > 100


@pytest.mark.parametrize("rule", ["guarded", "vanilla"])
def test_a_long_chunk_gives_the_same_path_as_if_it_were_laid_out_whole(rule):
    for seed in range(12):
        rng = np.random.default_rng(seed)
        profile = load_profile(agile(random_profile(rng)), horizon=400)
        state = random_state(rng, profile)
        rows, sent = as_sent(profile, random_rows(rng, profile, 400, state, 0.02), state), []
        rows[:, list(Space(profile).grippers)] = 0  # A guard may last a row longer.
        for lockstep in (True, False):
            bench = Bench(profile, 2.5, rule, state=state, lockstep=lockstep)
            bench.submit(rows, origin=state, continues=True)
            # Another chunk waits, or the whole one would be stretched to end with a tick.
            bench.submit(rows[-1:], origin=state, continues=True)
            sent.append(bench.actions(120 / profile.hz))
        assert sent[0] == pytest.approx(sent[1], abs=1e-9), seed


def test_a_wide_profile_takes_fewer_rows():
    bench = Bench(profile_of(joint("increment", width=500)))
    assert not bench.submit(np.zeros((1000, 500))).replaced
    assert reason_for(bench.submit, np.zeros((1001, 500))) is Reason.TOO_LARGE


@pytest.mark.parametrize("event", [events.Reset(), events.SetRate(0)])
def test_a_reply_that_an_interruption_overtook_is_refused_and_is_no_problem(event):
    bench = Bench("libero")
    bench.serve()
    bench.tick()
    bench.handle(event)
    assert reason_for(bench.reply, np.zeros((10, 7))) is Reason.STALE
    bench.resume()
    assert reason_for(lambda: bench.submit(np.zeros((10, 7)), epoch=1)) is Reason.STALE
    assert not bench.status.problem


def test_no_tick_waits_for_a_module_to_be_imported():
    program = """
import sys
from freespeed import load_profile, retime
from freespeed.motion.profile_files import validate_profile
fields = load_profile("droid-joints").fields()
fields["groups"][0]["lag"] = 0.1
profile, known = validate_profile(fields, "led"), set(sys.modules)
retime([[row / 300] * 8 for row in range(30)], 3, profile)
print(*sys.modules.keys() - known)
"""
    assert not subprocess.check_output([sys.executable, "-c", program]).strip()
