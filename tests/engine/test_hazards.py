"""Ways in which another rate, or a lead, has spoilt a task. All run under default settings."""

import numpy as np
import pytest

import freespeed
from freespeed import load_profile
from freespeed.engine import events
from freespeed.motion.rules.envelope import LimitedBy
from tests.engine.bench import Bench, column, joint, profile_of
from tests.engine.robots import Plant
from tests.engine.tasks import (
    HZ,
    amended,
    arm_profile,
    imitator,
    played,
    reach,
    replay,
    retreat,
    staying_on,
    strays,
    to_and_fro,
    tuned_profile,
)

REACHES = pytest.mark.parametrize("count", [25, 40])


def touch(arm):
    """Where the arm is when its fingers are 0.6 of their way shut."""
    return np.interp(0.6, *arm.poses[: (arm.poses[:, -1] > 0.6).argmax() + 1, ::-1].T)


@pytest.mark.parametrize("latency", [None, 0.1])
def test_fingers_that_close_during_the_approach_touch_where_they_would_at_1x(latency):
    rows = column(staying_on(reach(40), 20)[:, 0], np.arange(60) >= 18)

    def place(profile, rate, learnt=()):
        arm = Plant([0, 0], 0.1, fingers=0.75)
        if latency is None or rate == 1:
            return played(profile, rate, arm, rows, learnt)[0], touch(arm)
        bench = Bench(profile, rate, arm=arm)
        bench.handle(events.Remember(learnt))
        bench.serve(lambda asked: staying_on(rows, 99)[round(asked.source_position) :], latency)
        bench.ticks(8 * HZ)
        return bench, touch(arm)

    profile = arm_profile(gripper={})
    first, meant = place(profile, 1)
    assert meant - place(amended(profile, learn=False), 0.3)[1] > 0.2
    assert place(profile, 0.3, first.engine.learnt)[1] == pytest.approx(meant, abs=0.05)


@pytest.mark.parametrize("rate", [2, 4])
def test_no_row_is_skipped_for_an_arm_that_pushes(rate):
    """The dial turns only while the hand stays down, and it lifts at the end of the push."""
    rows = np.vstack(
        [
            np.tile(to_and_fro(1, 20), 2) * [-0.6, 0.6],
            reach(20, 0.0, [0.3, 0]),
            column(np.linspace(0.33, 1.5, 40), np.zeros(40)),
            reach(20, np.array([1.5, 0]), [1.5, 0.5]),
        ]
    )
    meant, arm = (Plant([0, 0], 0.1, load=0.3) for _ in range(2))
    first, _ = played(arm_profile(2), 1, meant, rows)
    bench = Bench(arm_profile(2), rate, arm=arm)
    bench.handle(events.Remember(first.engine.learnt))
    bench.serve(imitator(bench, rows, meant.poses), 0.1)
    while arm.pose[0] < 0.45:
        bench.tick()
    bench.skipped, causes = [], []
    while arm.pose[0] < 1:
        causes.append(bench.tick().limited_by)
    assert len(bench.skipped) >= 3
    assert max(bench.skipped) < 0.5
    bench.ticks(5 * HZ)

    def turned(poses):
        return poses[(poses[:, 0] > 0.3) & (poses[:, 1] < 0.1), 0].max()

    assert LimitedBy.CONTACT in causes
    assert turned(arm.poses) > 0.85 * turned(meant.poses)
    assert retreat(arm.poses[(arm.poses[:, 0] > 0.3).argmax() :, 0]) < 0.01
    assert arm.pose == pytest.approx(rows[-1], abs=0.01)


@pytest.mark.parametrize("taught", [False, True])
def test_the_arm_does_not_outrun_slow_fingers(taught):
    rows = column(0.02 * np.arange(1, 101), np.arange(100) >= 30)
    meant, arm = (Plant([0, 0], 0.1, fingers=0.75) for _ in range(2))
    first, _ = played(arm_profile(gripper={}), 1, meant, rows)
    _, moves = played(arm_profile(gripper={}), 4, arm, rows, first.engine.learnt * taught)
    shut_at = [each.poses[(each.poses[:, 1] >= 0.9).argmax(), 0] for each in (meant, arm)]
    assert shut_at[1] < shut_at[0] + 0.02
    assert len(moves) < 50


@REACHES
def test_a_pause_at_any_tick_neither_reverses_the_arm_nor_lets_go_short_of_the_place(count):
    rows = staying_on(reach(count), 12)
    rows, let_go = column(rows[:, 0], np.arange(len(rows)) < count), 0
    for ticks in range(1, count):
        arm = Plant([0, 1], 0.29, fingers=0.3)
        bench = Bench(tuned_profile(gripper={}, horizon=len(rows)), 4, arm=arm)
        bench.submit(rows)
        bench.ticks(ticks)
        bench.set_rate(0)
        bench.ticks(2 * HZ)
        assert retreat(arm.poses[:, 0]) < 1e-9
        assert arm.poses[:, 0].max() <= 1
        if arm.pose[1] < 1:
            let_go += 1
            assert arm.pose[0] == pytest.approx(1, abs=1e-3)
    assert 0 < let_go < count - 10


@REACHES
@pytest.mark.parametrize("event", [events.Reset(), events.DisconnectDriver()])
def test_the_arm_never_passes_the_goal_after_a_reset_or_a_lost_driver(count, event):
    led = 0.0
    for ticks in range(1, count // 2 + 3):
        arm = Plant([0], 0.29)
        bench = Bench(tuned_profile(horizon=count), 4, arm=arm)
        bench.submit(rows := reach(count))
        last = bench.ticks(ticks)[-1]
        led = max(led, arm.goals[-1, 0] - np.interp(last.position - 1, range(count), rows[:, 0]))
        bench.handle(event)
        bench.ticks(2 * HZ)
        assert arm.goals.max() <= 1 + 1e-9
        assert retreat(arm.poses[:, 0]) < 1e-9
    assert led > 0.2


@REACHES
def test_nor_while_a_retimer_waits_for_a_slow_predict(count):
    meant, arm = Plant([0], 0.29), Plant([0], 0.29)
    played(tuned_profile(), 1, meant, reach(count))
    policy = imitator(arm, reach(count), meant.poses)

    def predict(observation):
        rows = policy(observation)
        arm.run(0.3)
        return rows

    with freespeed.Retimer(predict, tuned_profile(), 4) as retimer:
        for _ in range(3 * HZ):
            arm.state = arm.measure()
            arm.take(retimer.step(None, arm.state).action)
            arm.run(1 / HZ)
    assert 0.99 < arm.poses.max() <= 1 + 1e-9


@REACHES
def test_a_target_lies_no_deeper_in_a_rigid_surface_than_at_1x(count):
    arm = Plant([0], 0.29, wall=0.9)
    _, moves = played(tuned_profile(), 4, arm, reach(count))
    assert arm.goals.max() == pytest.approx(1)
    assert len(moves) < 0.7 * count


@pytest.mark.parametrize("hz", [30, 50, 100, 250])
def test_a_joint_is_not_sent_past_the_stop_at_which_its_rows_end(hz):
    profile = profile_of(joint(top=6, lag=0.15, max_step={"length": 20}), horizon=50)
    arm = Plant([0], 0.15)
    played(profile, 2, arm, np.minimum(100, 4.0 * np.arange(1, 41))[:, None], hz=hz)
    assert arm.goals.max() == pytest.approx(100, abs=1e-9)


@pytest.mark.parametrize(("count", "rate"), [(300, 2), (200, 2), (200, 4)])
def test_an_arm_with_a_delay_keeps_nearer_its_path_than_with_no_response(count, rate):
    angles = 4 * np.pi * reach(count)
    rows = np.hstack([0.5 * np.sin(angles), 0.25 * np.sin(2 * angles)])
    meant, plain, led = (Plant([0, 0], 0.054, delay=0.064) for _ in range(3))
    first, _ = played(arm_profile(2), 1, meant, rows)
    figures = first.engine.learnt_profile.groups[0]
    assert (figures.delay, figures.lag) == pytest.approx((0.064, 0.054), abs=0.021)
    _, before = played(amended(arm_profile(2), learn=False), rate, plain, rows)
    _, after = played(first.engine.learnt_profile, rate, led, rows)
    assert strays(led.poses, meant.poses) < strays(plain.poses, meant.poses)
    assert len(after) <= len(before)


@REACHES
@pytest.mark.parametrize("every", [1, HZ, 10_000])
def test_a_lag_that_is_twice_the_arms_gives_no_overshoot(count, every):
    arm = Plant([0], 0.145)
    measure, reports = arm.measure, iter(range(-1, 10_000))
    arm.measure = lambda: None if max(0, next(reports)) % every else measure()
    _, moves = played(tuned_profile(), 4, arm, reach(count))
    assert 0.999 < arm.poses.max() <= 1
    assert len(moves) < 0.7 * count


def test_a_lead_does_not_amplify_the_noise_of_the_rows():
    fields = load_profile("so101").fields()
    fields["groups"][0]["lag"] = 0.11
    profile = amended(load_profile("so101"), groups=fields["groups"])
    clean = np.tile(20 * np.sin(np.arange(600) / 60)[:, None], 6) * [1, 1, 1, 1, 1, 0]
    noise = np.random.default_rng(0).normal(0, 0.3, clean.shape) * [1, 1, 1, 1, 1, 0]

    def jitter(rows, rate):
        actions = freespeed.retime(rows, rate, profile).actions[:, :5]
        assert len(actions) < 1.6 * len(rows) / rate
        return np.diff(actions, 2, axis=0).std()

    assert jitter(clean + noise, 4) <= jitter(clean + noise, 1) + jitter(clean, 4)


def test_a_jaw_that_creeps_and_wobbles_is_guarded_only_where_it_grasps_and_lets_go():
    jaw = {"gripper": "continuous", "thresholds": [0.2, 0.4], "open": "high"}
    wobble = 0.1 + 0.015 * np.sin(np.arange(200) / 1.5)
    creep = np.minimum(0.8, np.linspace(0.45, 1.0, 150))
    values = np.r_[creep, np.linspace(0.8, 0.1, 5), wobble, np.linspace(0.1, 0.8, 5), [0.8] * 60]
    rows = column(0.005 * np.arange(len(values)), values)
    moves = replay(Bench(arm_profile(gripper=jaw), 4, state=[0, 0.45]), rows)
    guarded = np.array([move.position for move in moves if move.stride <= 1])
    near = [(guarded > row - 4) & (guarded < row + 5 + 0.75 * HZ + 2) for row in (150, 355)]
    assert near[0].sum() >= 0.75 * HZ
    assert near[1].sum() >= 0.45 * HZ
    assert (~near[0] & ~near[1]).sum() <= 2


def test_a_short_grasp_of_a_hand_inside_the_skipped_rows_is_sent():
    bench = Bench("gr1", state=[0.0] * 29)
    bench.serve()
    bench.tick()
    bench.reply(rows := np.zeros((16, 29)))
    while len(bench.requests) < 2:
        bench.tick()
    bench.ticks(3)
    rows[:3, 14:20] = 1.5
    assert bench.reply(rows).chunk.skip >= 4
    sent = bench.drain()[:, 14:20]
    assert (sent.max(0) == 1.5).all()
    assert not sent[-1].any()
