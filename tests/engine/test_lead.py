"""What becomes of a lead when the motion stops or changes, or a policy plans anew."""

import numpy as np
import pytest

import freespeed
from freespeed.engine import events
from freespeed.engine.state import Hold
from freespeed.motion.profile_files import validate_profile
from freespeed.motion.rules.envelope import LimitedBy
from tests.engine.bench import Bench, column, joint, profile_of
from tests.engine.robots import Plant, Servo
from tests.engine.tasks import amended, played, reach, replay, retreat, strays, tuned_profile
from tests.engine.test_response import BOLD, COUPLING, HZ, LAG, coupled, loops, plane, tuned


def ramping(rate, hz=HZ, **terms):
    arm = Servo([0, 0], LAG)
    profile = validate_profile(plane(lag=LAG).fields() | {"horizon": 400}, "long")
    bench = Bench(profile, rate, BOLD, hz=hz, arm=arm, **terms)
    bench.submit(column(0.04 * np.arange(1, 401), np.zeros(400)))
    return bench, arm, bench.ticks(2 * hz)[-1]


def test_a_pause_does_not_catch_up_while_a_limit_holds_the_commands_back():
    fields = coupled().fields()
    fields["groups"][0]["max_step"] = {"length": 0.05}
    bench = Bench(validate_profile(fields, "tight"), 1.5, hz=4)
    bench.submit(np.full((12, 2), 0.1))
    bench.ticks(2)
    bench.set_rate(0)
    assert bench.tick().hold is Hold.PAUSED


def test_rows_that_run_out_above_1x_leave_no_lead():
    bench = Bench(plane(lag=LAG), 4, BOLD, arm=Servo([0, 0], LAG))
    bench.submit(rows := column(0.04 * np.arange(1, 13), np.zeros(12)))
    assert bench.drain()[-1] == pytest.approx(rows[-1])


@pytest.mark.parametrize("paused", [False, True])
def test_increments_that_a_path_was_owed_do_not_outlast_it(paused):
    bench = Bench(coupled(), 0.3, lockstep=True)
    bench.submit(np.full((12, 2), 0.05))
    bench.ticks(20 if paused else 45)
    if paused:
        bench.set_rate(0)
        bench.ticks(5)
    bench.set_rate(1)
    bench.resume()
    bench.submit(np.zeros((12, 2)), continues=paused)
    assert not bench.drain().any()


@pytest.mark.parametrize("lockstep", [False, True])
@pytest.mark.parametrize("rate", [0.2, 4])
def test_a_recording_ends_on_its_last_row_and_the_arm_does_not_surge(rate, lockstep):
    arm, rows = Servo([0, 0], LAG), column(0.03 * np.arange(1, 13), np.zeros(12))
    bench = Bench(plane(lag=LAG), rate, arm=arm, lockstep=lockstep)
    bench.submit(rows, continues=True)
    assert bench.drain()[-1] == pytest.approx(rows[-1])
    assert np.diff(arm.poses, axis=0).max() <= 1.1 * rate * 0.03
    bench.tick()
    assert bench.engine.wants_chunk


def test_below_1x_a_policy_that_is_waited_for_gets_even_motion():
    arm = Servo([0, 0], LAG)
    bench = Bench(plane(lag=LAG), 0.2, arm=arm)
    for chunk in range(5):
        bench.submit(column(0.02 * (12 * chunk + np.arange(1, 13)), np.zeros(12)))
        bench.drain()
    speeds = np.diff(arm.poses, axis=0)[100:, 0] / 0.02
    assert 0.1 < speeds.min() < speeds.max() < 0.3


@pytest.mark.parametrize("hz", [20, 200])
@pytest.mark.parametrize(("first", "second"), [(3, 2), (2, 3), (1.01, 0.5)])
def test_the_arm_follows_the_ramp_of_a_new_rate(first, second, hz):
    bench, arm, _ = ramping(first, hz)
    bench.set_rate(second)
    targets = bench.actions(1)[:: hz // HZ, 0]
    assert np.ptp(np.diff(targets)[:3]) < 0.04 * abs(second - first), "the targets ring"
    strides = np.diff(np.array(arm.poses)[-hz - 1 :: hz // HZ, 0]) / 0.04
    assert np.abs(strides - (first + second) / 2).max() < 0.6 * abs(second - first)
    assert abs(strides[0] - first) < 0.3 * abs(second - first)
    assert strides[-1] == pytest.approx(second, rel=0.02)


def test_a_blocked_arm_does_not_keep_it_trying_for_ever():
    arm, profile = Servo([0, 0], LAG), plane(lag=LAG, max_jump={"length": 0.6})
    bench = Bench(profile, 0.2, arm=arm)
    bench.submit(column(0.09 * np.arange(1, 13), np.zeros(12)), continues=True)
    while bench.tick() and bench.status.queued_chunks:
        pass
    arm.pose, arm.stuck = arm.pose - [0.4, 0], True
    assert bench.ticks(HZ)[-1].hold in (Hold.STARVED, Hold.BLOCKED, Hold.FOLLOWING)


def onward(arm, to):
    """Targets that lead the arm toward a goal, as a policy has learnt to."""

    def policy(_):
        way = np.array(to) - arm.pose
        length = np.linalg.norm(way)
        return arm.pose + np.minimum(0.04 * (5.5 + np.arange(24)), length)[:, None] * way / length

    return policy


@pytest.mark.parametrize("latency", [0.0, 0.06])
def test_a_policy_that_plans_from_the_arm_gets_its_rate_and_its_goal(latency):
    seconds = []
    for profile in (amended(plane(), learn=False), plane(lag=LAG)):
        arm = Servo([0, 0], LAG)
        bench = Bench(profile, 3, BOLD, arm=arm, lockstep=not latency)
        bench.serve(onward(arm, [6, 0]), latency)
        bench.ticks(12 * HZ)
        way = np.array(arm.poses)[:, 0]
        seconds.append((way < 5.9).sum() / HZ)
    assert seconds[1] < 6 / 0.04 / HZ / 2.2
    assert seconds[1] <= seconds[0]
    assert way.max() < 6.05
    assert way[-1] == pytest.approx(6, abs=0.01)


@pytest.mark.parametrize("rate", [0.2, 1, 4])
@pytest.mark.parametrize("latency", [0.02, 0.2, 1.0])
@pytest.mark.parametrize("kind", ["targets", "increments"])
def test_a_policy_that_says_stay_brings_the_robot_to_rest(rate, latency, kind):
    increments = kind == "increments"
    arm = Servo([0, 0], 0.15, True, COUPLING) if increments else Servo([0, 0], LAG)
    bench = Bench(coupled() if increments else plane(lag=LAG), rate, BOLD, arm=arm)
    bench.serve((lambda _: np.full((24, 2), 0.05)) if increments else onward(arm, [99, 0]), latency)
    bench.ticks(3 * HZ)
    bench.policy = lambda _: np.tile(arm.pose * (not increments), (24, 1))
    bench.ticks(20 * HZ)
    assert np.ptp(arm.poses[-2 * HZ :], axis=0).max() < 1e-3


@pytest.mark.parametrize("latency", [0, 0.06])
def test_a_lag_that_is_too_long_takes_no_target_back_from_where_the_policy_stays(latency):
    def policy(_):
        stays.append(stays[-1] if stays and stays[-1] > 1 else arm.pose[0])
        return column(stays[-1] + 0.04 * np.arange(1, 25) * (stays[-1] <= 1), np.zeros(24))

    arm, stays = Servo([0, 0], 0.01), []
    bench = Bench(plane(lag=0.5), 4, BOLD, arm=arm)
    bench.serve(policy, latency)
    targets = bench.actions(5)[:, 0]
    assert stays[-1] > 1
    assert targets[np.argmax(targets > 1) :].min() >= stays[-1] - 0.1


@pytest.mark.parametrize("steps", [5, 10])
@pytest.mark.parametrize("wait", [0.0, 0.2])
def test_a_robot_that_waits_between_batches_is_not_led_off_its_path(steps, wait):
    arm = Servo([1, 0], LAG)
    profile = freespeed.load_profile(plane(lag=LAG), horizon=3 * steps)
    bench = Bench(profile, 3, BOLD, arm=arm, lockstep=True, batch=steps)
    bench.serve()
    for _ in range(100 // steps):
        bench.handle(events.Report(None, arm.measure(), True))
        if request := bench.handle(events.Ask()):
            angles = 0.04 * (5.5 + np.arange(50)) + np.arctan2(*arm.pose[::-1])
            bench.reply(column(np.cos(angles), np.sin(angles)), request)
            arm.run(wait)
        for _ in range(steps):
            arm.take(bench.handle(events.Tick()).action)
            arm.run(1 / HZ)
    # At 1× it keeps 0.01 inside the circle; with no lag in the profile, up to 0.08 at this rate.
    radii = np.linalg.norm(arm.poses, axis=1)[20:]
    led = steps >= 1.5 * LAG * HZ  # A shorter batch is retimed plainly, and so cuts the corner.
    assert (0.95 if led else 0.91) < radii.min() < radii.max() < (1.01 if led else 1)
    assert bench.engine.position > 210


@pytest.mark.parametrize("hz", [5, 20, 100])
def test_a_pause_leaves_the_last_target_where_the_lead_had_put_it(hz):
    bench, arm, last = ramping(3, hz)
    assert last.action[0] - 0.04 * last.position > 0.25
    bench.set_rate(0)
    moves = [command for command in bench.ticks(2 * hz) if not command.hold]
    assert len(moves) <= max(1, 0.2 * hz)
    assert retreat(np.array(arm.poses)[:, 0]) < 1e-9
    assert 0 <= arm.pose[0] - last.action[0] + 1e-4 < 0.04


@pytest.mark.parametrize("rate", [3, 1, 0.3])
def test_a_robot_that_ran_on_while_its_driver_was_away_is_not_taken_back(rate):
    bench, arm, last = ramping(rate)
    bench.now += 0.5
    arm.run(0.5)
    targets = np.append(last.action[0], bench.actions(1)[:, 0])
    assert retreat(targets) < 1e-9
    assert targets[-1] > targets[0] + 0.1


@pytest.mark.parametrize("rate", [1, 0.3])
def test_a_lead_is_used_up_and_not_taken_back_when_the_rate_falls(rate):
    bench, _, last = ramping(3)
    bench.set_rate(rate)
    commands = [last, *bench.ticks(3 * HZ)]
    assert retreat([command.action[0] for command in commands]) < 1e-9
    assert commands[-1].action[0] == pytest.approx(0.04 * commands[-1].position)


def test_a_group_that_is_not_led_keeps_to_the_path_through_its_turns():
    profile = profile_of(joint(lag=LAG), joint(), hz=HZ, horizon=60)
    rows = column(0.02 * np.arange(1, 61), 0.05 * np.where(np.arange(60) % 7 < 5, 1, -1).cumsum())
    bench = Bench(amended(profile, learn=False), 2, state=[0, 0])
    for move in replay(bench, rows):
        on_path = np.interp(move.position, range(61), np.append(0, rows[:, 1]))
        assert move.action[1] == pytest.approx(on_path)


@pytest.mark.parametrize("hz", [30, 50, 70])
def test_a_rounded_corner_adds_nothing_to_a_lead_that_has_no_room(hz):
    arm = Plant([0], 0.5)
    rows = np.cumsum([0.1] * 8 + [0.001, 0.001, 0.05])[:, None]
    bench = Bench(tuned_profile(0.5, horizon=24), 4, "guarded:lambda=0", hz=hz, arm=arm)
    replay(bench, rows)
    assert arm.goals.max() == pytest.approx(rows.max(), abs=1e-9)


def test_a_policy_that_sees_an_arm_with_a_delay_does_not_hold_it_back():
    def covered(rate, **told):
        arm = Plant([0, 0], LAG, delay=0.15)
        bench = Bench(amended(plane(lag=LAG, **told), learn=False), rate, BOLD, arm=arm)
        bench.serve(onward(arm, [99, 0]), 0.06)
        bench.ticks(5 * HZ)
        return arm.pose[0]

    assert covered(3, delay=0.15) > 2.3 * covered(1, delay=0.15)


def test_the_stride_falls_where_its_lead_would_not_fit_and_status_says_so():
    meant, arm = Plant([0, 0], 0.29), Plant([0, 0], 0.29)
    rows = np.vstack([reach(20, 0.0, [1, 0]), reach(20, np.array([1, 0]), [1, 1])])
    played(tuned_profile(width=2, horizon=40), 1, meant, rows)
    bench = Bench(tuned_profile(width=2, horizon=40), 4, "guarded:top=4:lambda=0", arm=arm)
    assert LimitedBy.LEAD in [move.limited_by for move in replay(bench, rows)]
    assert strays(arm.poses, meant.poses) < 0.1


@pytest.mark.parametrize("limit", [0.3, 1, 1.5, 2.5])
def test_under_a_named_limit_the_stride_never_exceeds_it(limit):
    arm = Servo([0, 0], LAG)
    bench = Bench(plane(lag=LAG), 4, BOLD, arm=arm)
    bench.limit("zone", limit)
    bench.serve(onward(arm, [99, 0]), 0.06)
    strides = [command.stride for command in bench.ticks(4 * HZ)]
    assert 0.95 * limit < max(strides) <= limit + 1e-9


@pytest.mark.parametrize("option", ["early", "before", "measured", "window"])
def test_a_retired_option_changes_nothing_and_a_warning_says_why(option, caplog):
    profile = tuned(plane(lag=LAG), fast={option: 1})
    actions = freespeed.retime(loops(), 3, profile, f"guarded:{option}=0.125").actions
    assert np.array_equal(actions, freespeed.retime(loops(), 3, plane(lag=LAG)).actions)
    assert caplog.text.count(f"the option {option} is no longer used") == 2


@pytest.mark.parametrize(
    ("mode", "highest"), [("absolute", 24 / 2 / 5), ("increment", 24 / 3 / 5.2)]
)
def test_a_latency_uses_half_of_the_rows_of_led_targets_and_a_third_of_increments(mode, highest):
    bench = Bench(plane(mode, lag=0.1), 4, BOLD, state=[0.0, 0.0])
    bench.handle(events.Report(None, bench.state))
    bench.state, targets = None, mode == "absolute"

    def policy(request):
        rows = request.source_position + np.arange(1, 25) if targets else np.ones(24)
        return 0.005 * column(rows, rows)

    bench.serve(policy, 0.21)
    assert max(command.stride for command in bench.ticks(80)) == pytest.approx(highest, rel=0.01)


def test_an_arm_that_was_moved_during_a_short_pause_is_set_out_from_without_a_step():
    arm, profile = Servo([0, 0], LAG), plane(lag=LAG, max_step={"length": 0.2})
    bench = Bench(profile, 4, BOLD, hz=200, arm=arm)
    bench.serve(lambda _: arm.pose + column(0.04 * np.arange(1, 25), np.zeros(24)))
    bench.ticks(300)
    bench.set_rate(0)
    bench.ticks(5)
    arm.pose, arm.goal, arm.speed = np.array([-9.0, 9]), np.array([-9.0, 9]), np.zeros(2)
    bench.resume()
    first = bench.actions(0.1)[0]
    assert np.linalg.norm(first - [-9, 9]) <= 0.2 * HZ / 200
