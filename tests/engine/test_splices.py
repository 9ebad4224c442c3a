"""A late policy must not shake the robot."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from freespeed import load_profile
from freespeed.motion.space import Space
from tests.engine.bench import GRIPPER, Bench, column, joint, profile_of
from tests.engine.robots import Arm, Plant
from tests.engine.test_overlap import asked_again
from tests.engine.worlds import as_sent, pick, random_profile, random_rows, random_state, staying

FINGERS = GRIPPER | {"gripper": "continuous", "thresholds": [10, 20]}


def libero(x=0.0, y=0.0):
    return np.tile([x, y, 0, 0, 0, 0, -1.0], (16, 1))


def onward(state, step, count, at=0):
    """Targets that go on from `state` in one column."""
    rows = np.tile(state, (count, 1)).astype(float)
    rows[:, at] += step * np.arange(1, count + 1)
    return rows


def test_increments_come_to_rest_when_the_policy_stops():
    bench = Bench("libero")
    bench.serve(lambda _: libero(0.5 * (bench.now < 2.5)), latency=0.275)
    assert np.abs(bench.actions(3.2)[:, 0]).max() <= 0.5
    assert not bench.actions(5)[:, :6].any()


def test_a_correction_dies_out_while_the_robot_goes_on():
    bench = Bench("libero")
    bench.serve(lambda _: libero(0.5, 0.5 if bench.now < 2.5 else 0.3), latency=0.275)
    bench.actions(3)
    swings = np.abs(bench.actions(4)[:, 1] - 0.3).reshape(4, -1).max(1)
    assert (swings[1:] < swings[:-1] / 3).all()
    assert swings[-1] < 0.002


def test_targets_settle_when_the_policy_says_stay_where_you_saw_me():
    bench = Bench("droid-joints", state=[0.0] * 8)
    bench.serve(lambda _: onward(bench.state, 0.05 * (bench.now < 2), 15), latency=0.3)
    steps = np.diff(bench.actions(8)[:, 0])
    assert steps.sum() > 1
    assert steps.min() >= 0
    assert not steps[-70:].any()


def test_a_joint_that_stays_does_not_swing_while_another_moves():
    def plan(_):
        return onward(bench.state, 0.05 * (bench.now < 2), 15) + onward([0] * 8, 0.05, 15, at=1)

    bench = Bench("droid-joints", state=[0.0] * 8)
    bench.serve(plan, latency=0.3)
    assert np.ptp(bench.actions(8)[-60:, 0]) < 1e-9


@pytest.mark.parametrize("kind", ["joints", "rotation"])
def test_a_gap_that_fades_slowly_takes_no_target_past_the_replys_stop(kind):
    def plan(_):
        if bench.now < 2:
            return onward(bench.state, 0.05, 15) + onward([0] * 4, 0.011, 15, at=1)
        stops.append(stops[0] if stops else bench.state[1] + 0.06)
        rows = onward(bench.state, 0.05, 15) + onward([0] * 4, 0.004, 15, at=1)
        rows[:, 1] = rows[:, 1].clip(max=stops[0])
        return rows

    spelt = {"form": "rotvec", "frame": "world"} if kind == "rotation" else {}
    profile = profile_of(joint(), joint(kind=kind, width=3, **spelt), hz=15, horizon=8)
    bench, stops = Bench(profile, state=[0.0] * 4), []
    bench.serve(plan, latency=0.3)
    assert bench.actions(5)[:, 1].max() == pytest.approx(stops[0])


def test_nor_does_it_take_the_sum_of_increments_past_it():
    def plan(_):
        if bench.now < 2:
            return np.tile([0.05, 0.011], (15, 1))
        stops.append(stops[0] if stops else arm.goal[1] + 0.06)
        places = (arm.goal[1] + 0.004 * np.arange(16)).clip(max=stops[0])
        return column(np.full(15, 0.05), np.diff(places))

    profile = profile_of(joint("increment", width=2), hz=15, horizon=8)
    arm, stops = Plant([0, 0], 0.01, increments=True), []
    bench = Bench(profile, arm=arm)
    bench.serve(plan, latency=0.3)
    bench.actions(5)
    assert arm.goals[:, 1].max() == pytest.approx(stops[0])


@pytest.mark.parametrize("rate", [0.999, 0.9999, 0.99999])
def test_a_reply_that_is_entered_at_the_very_end_of_a_row_keeps_a_rotation_within_max_step(rate):
    def plan(_):
        aside = Rotation.from_rotvec([0, 0.3, 0]) * Rotation.from_rotvec(bench.state)
        return (Rotation.from_rotvec(onward([0] * 3, 0.1, 15)) * aside).as_rotvec()

    turn = joint(kind="rotation", width=3, form="rotvec", frame="world", max_step={"length": 0.1})
    bench = Bench(profile_of(turn, hz=15, horizon=8), rate, state=[0.0] * 3)
    bench.serve(plan, latency=0.2)
    sent = Rotation.from_rotvec(bench.actions(10))
    assert (sent[1:] * sent[:-1].inv()).magnitude().max() == pytest.approx(0.1 * rate, rel=1e-4)


def test_a_fixed_target_is_reached_after_an_overshoot():
    bench = Bench("droid-joints", state=[0.0] * 8)
    goal = [1.0, *[0] * 7]
    bench.serve(
        lambda _: onward(*((goal, 0) if bench.state[0] > 0.97 else (bench.state, 0.05)), 15)
    )
    bench.latency = 0.3
    targets = bench.actions(8)[:, 0]
    assert targets.max() > 1.15
    assert targets[-1] == 1


def test_one_very_late_reply_goes_no_faster_than_its_rows_and_half_again():
    bench = Bench("libero")
    bench.serve(lambda _: libero(0.3), latency=0.2)
    bench.actions(3)
    bench.policy, bench.latency = lambda _: libero(0, 0.3), 2.0
    actions = bench.actions(4)
    assert actions[:, 1].sum() > 1
    assert np.linalg.norm(actions[:, :3], axis=1).max() == pytest.approx(0.45)


def test_a_sag_in_one_column_skips_no_rows_of_another():
    profile = load_profile("droid-pose")
    bench = Bench(profile, 0.2, arm=Arm(profile, [0.0] * 7, sag=np.eye(7)[2] * 0.003))
    rise = onward([0] * 7, 0.0005, 16, at=2)
    bench.serve(lambda _: onward(bench.state, 0.1, 16, at=5) + rise, latency=0.1)
    steps = np.diff(np.unwrap(bench.actions(12), axis=0), axis=0)
    assert steps[:, 5] == pytest.approx(0.2 * 0.1, rel=0.01)
    assert np.abs(steps[:, 2]).max() <= 0.2 * 0.0005 * 1.001


def test_a_lagging_arm_skips_no_rows_of_a_base():
    profile = profile_of(joint(), joint("increment", arm="base"), horizon=20)
    bench = Bench(profile, arm=Arm(profile, [0, 0], sag=np.array([0.01, 0])))
    bench.serve(lambda _: onward([bench.state[0], 0.05], 0.001, 40), latency=0.1)
    assert bench.actions(6)[:, 1].max() < 0.051


@pytest.mark.parametrize("lag", [0, 0.05, 0.3])
@pytest.mark.parametrize("rate", [0.2, 1])
def test_rows_from_the_measured_state_keep_a_steady_speed(rate, lag):
    profile = load_profile("ur5")
    bench = Bench(profile, rate, arm=Arm(profile, [0.0] * 7, lag=lag))
    bench.serve(lambda _: onward(bench.state, 0.02, 50), latency=0.15)
    assert np.diff(bench.actions(min(20, 12 / rate))[:, 0]) == pytest.approx(rate * 0.02, rel=1e-3)
    assert len(bench.requests) > 3


@pytest.mark.parametrize("seeds", [range(start, start + 20) for start in (0, 20, 40)])
def test_a_policy_that_says_stay_brings_any_robot_to_rest(seeds):
    for seed in seeds:
        rng = np.random.default_rng(seed)
        profile = random_profile(rng)
        count, latency = pick(rng, [1, 2, 7, 16, 60]), pick(rng, [0, 0.05, 0.3, 1, 4.9])
        arm, space = Arm.random(rng, profile, random_state(rng, profile)), Space(profile)
        bench = Bench(profile, pick(rng, [0.2, 1, 2, 4]), arm=arm)

        def plan(_, bench=bench, rng=rng, profile=profile, count=count):
            state = np.array(bench.state)
            moves = len(bench.requests) <= 3
            rows = random_rows(rng, profile, count, state, 0.9) if moves else None
            return as_sent(profile, rows if moves else staying(profile, count, state), state)

        bench.serve(plan, latency, jitter=0.4)
        # Two replies say so; then a base may still be braking.
        while len(bench.requests) < 6 or any(bench.tick().action[c] for c in space.velocities):
            bench.tick()
        actions = bench.actions(2 * latency + 1)
        assert space.top_step.sizes(space.steps(actions)).max() < 1e-9, seed


def test_a_latency_uses_half_of_the_rows_up_to_one_and_a_half_and_a_third_above():
    def stride(rows):
        bench = Bench(profile_of(joint("increment", top=1), horizon=rows), rate=4)
        bench.serve(lambda _: np.full((rows, 1), 0.01), latency=0.29)
        return max(command.stride for command in bench.ticks(90))

    assert [stride(rows) for rows in (25, 35, 58)] == pytest.approx([1.289, 1.5, 1.993], abs=0.001)


@pytest.mark.parametrize("after", [0.25, 0.4])
def test_the_option_after_reaches_the_splice(after):
    bench = Bench(profile_of(joint("increment", top=1), GRIPPER), rule=f"guarded:after={after}")
    asked_again(bench, column([0.01] * 30, [0] * 10 + [1] * 20))
    while bench.tick().action[1] == 0:
        pass
    skip = round(bench.engine.position - bench.requests[-1].source_position)
    bench.reply(column([0.01] * 30, np.arange(30) == skip))
    closed = [command.action[1] for command in bench.ticks(16)]
    assert after <= (1 + closed.index(0)) / 30 < after + 0.07


def test_a_stroke_in_the_skipped_rows_is_sent_first():
    bench = Bench(profile_of(joint("increment", top=1), FINGERS))
    asked_again(bench, column([0.01] * 30, [60] * 30))
    bench.ticks(3)
    bench.reply(column([0.01] * 7, [45, 25, 45, 60, 60, 60, 60]))
    assert bench.drain()[:, 1].tolist() == [25, 60, 60, 60]


def test_catching_up_stops_where_a_gripper_acts():
    bench = Bench(profile_of(joint(), GRIPPER), state=[0.0, 0])
    bench.submit(column([0.05, 0.1], [0, 0]))
    bench.drain()
    bench.serve()
    bench.tick()
    rows = column(np.arange(1, 16) / 100, [0] * 4 + [1] * 11)
    assert bench.reply(rows).chunk.skip == 4


def test_a_reply_from_the_observed_state_is_no_jump_however_far_the_robot_has_come():
    bench = Bench(profile_of(joint(), horizon=20), state=[0.0])
    asked_again(bench, column(np.arange(1, 41) * 0.09))
    seen = bench.state[0] - 0.09
    bench.ticks(7)
    bench.reply(column(seen - np.arange(1, 41) * 0.09))
    assert np.diff(bench.drain()[:, 0]).min() == pytest.approx(-0.1)
