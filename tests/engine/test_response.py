"""With a lag or a response, it is the robot that keeps to the path."""

import numpy as np
import pytest

import freespeed
from freespeed.engine import events
from freespeed.engine.learnt import ResponseUse
from freespeed.engine.offline import retime_recording
from freespeed.engine.state import Hold
from freespeed.motion.profile_files import validate_profile
from freespeed.motion.refusal import Reason, RefusalError
from freespeed.motion.response import servo
from freespeed.motion.rules.envelope import LimitedBy
from tests.engine import promises
from tests.engine.bench import GRIPPER, Bench, column, joint, profile_of
from tests.engine.robots import Servo
from tests.engine.test_promises import agile, play, world
from tests.engine.worlds import pick, with_response

HZ, LAG = 20, 0.25
BOLD = "guarded:lambda=0:reach=4:change=1:calm=0"
COUPLING = [[1.0, 0.4], [-0.3, 0.8]]


def plane(mode="absolute", **more):
    limits = {"max_step": {"length": 0.5}, "max_jump": {"length": 2.0}} | more
    if mode == "increment":
        del limits["max_jump"]
    return profile_of(joint(mode, **limits) | {"width": 2}, hz=HZ, horizon=12)


def tuned(profile, **sides):
    return validate_profile(profile.fields() | {"tuning": sides}, "tuned")


def loops(count=160, radius=0.5):
    """A figure of eight that begins and ends at rest, at the origin."""
    angle = 2 * np.pi * (1 - np.cos(np.linspace(0, np.pi, count)))
    return radius * column(np.sin(angle / 2), np.sin(angle) / 2)


def coupled():
    """A profile of increments, with the response of `Servo(…, 0.15, True, COUPLING)`."""
    (a, b0, b1), coupling = servo(0.15, HZ), np.array(COUPLING)
    matrices = {"a": a * np.eye(2), "b0": b0 * coupling, "b1": b1 * coupling}
    response = {"hz": HZ, "groups": ["g0"]} | {k: m.tolist() for k, m in matrices.items()}
    return validate_profile(plane("increment").fields() | {"response": response}, "coupled")


def run(profile, rate, arm, rows, rule=BOLD, **terms):
    """Play `rows` as a recording, and let the arm come to rest. Returns the commands."""
    bench, commands = Bench(profile, rate, rule, arm=arm, **terms), []
    starts = list(range(0, len(rows), 12))
    while not (commands and commands[-1].hold and not starts):
        while starts and bench.engine.has_room:
            bench.submit(rows[(start := starts.pop(0)) : start + 24], continues=True)
        commands.append(bench.tick())
    bench.ticks(2 * int(bench.driver.hz))
    return bench, commands


def strays(arm, reference):
    """How far `arm` got from the way that `reference` took."""
    way = np.array(reference.poses)
    fine = np.concatenate([way[:-1] + share * np.diff(way, axis=0) for share in np.arange(10) / 10])
    return max(np.linalg.norm(fine - pose, axis=1).min() for pose in arm.poses)


@pytest.mark.parametrize("rate", [0.3, 3])
@pytest.mark.parametrize("hz", [10, 20, 60, 200])
def test_an_arm_with_a_lag_takes_its_own_path_at_any_rate_and_with_any_driver(rate, hz):
    meant, plain, led = (Servo([0, 0], LAG) for _ in range(3))
    run(plane(), 1, meant, loops(), hz=hz)
    _, before = run(plane(), rate, plain, loops(), hz=hz)
    bench, after = run(plane(lag=LAG), rate, led, loops(), hz=hz)
    assert strays(led, meant) < strays(plain, meant) / 2.5
    assert led.pose == pytest.approx(loops()[-1], abs=1e-4)
    assert len(after) <= 1.03 * len(before)
    assert bench.status.response is ResponseUse.AGREES


@pytest.mark.parametrize("rate", [0.3, 3])
def test_so_does_one_with_coupled_increments_which_still_add_up(rate):
    rows = np.diff(loops(radius=1.0), axis=0)
    meant, plain, led = (Servo([0, 0], 0.15, True, COUPLING) for _ in range(3))
    run(plane("increment"), 1, meant, rows)
    run(plane("increment"), rate, plain, rows)
    bench, commands = run(coupled(), rate, led, rows)
    assert strays(led, meant) < strays(plain, meant) / 2.5
    assert np.sum([c.action for c in commands], axis=0) == pytest.approx(rows.sum(0), abs=1e-9)
    assert bench.status.response is ResponseUse.AGREES


@pytest.mark.parametrize("rate", [0.2, 4])
def test_retime_leads_the_path_and_ends_where_it_does(rate):
    rows, profile = loops()[:60], plane(lag=LAG)
    for actions in (
        freespeed.retime(rows, rate, profile).actions,
        retime_recording(rows, rate, profile).actions,
    ):
        assert actions[-1] == pytest.approx(rows[-1])
        plain = freespeed.retime(rows, rate, plane()).actions
        middle = len(plain) * 2 // 3
        assert (actions[middle, 0] - plain[middle, 0]) * np.sign(rate - 1) > 0.02


def test_at_1x_any_chunk_comes_out_unchanged():
    for seed in range(60):
        rng, profile, state, rows = world(seed, size=0.9)
        plain = agile(profile)
        runs = [
            play(np.random.default_rng(0), each, profile.hz, state, rows, lambda _: 1)
            for each in (plain, with_response(rng, plain))
        ]
        assert np.array_equal(runs[0].actions, runs[1].actions)


def test_the_limits_bind_every_command_of_any_profile():
    for seed in range(80):
        rng, profile, state, rows = world(seed)
        profile, rates = with_response(rng, profile), rng.choice([0.2, 0.5, 1, 2, 4], 64)
        hz, every = profile.hz * pick(rng, [1, 1, 0.5, 10 / 3, 8]), pick(rng, [3, 11, 10_000])
        played = play(rng, profile, hz, state, rows, lambda t: rates[t // every % 64])  # noqa: B023
        for promise in promises.ALL:
            promise(played)


@pytest.mark.parametrize(
    ("limit", "reached"),
    [
        (
            {"max_step": {"length": 0.1}},
            lambda a, _: np.linalg.norm(np.diff(a, axis=0), axis=1) / 0.1,
        ),
        ({"max_jump": {"length": 0.3}}, lambda a, poses: np.linalg.norm(a - poses, axis=1) / 0.3),
        ({"bounds": {"min": -0.5, "max": 0.5}}, lambda a, _: np.abs(a) / 0.5),
    ],
)
def test_a_lead_is_cut_short_at_each_limit(limit, reached):
    sizes = []
    for limits in ({}, limit):
        arm = Servo([0, 0], LAG)
        _, commands = run(plane(lag=LAG, **limits), 4, arm, loops())
        actions = np.array([command.action for command in commands])
        sizes.append(reached(actions, np.array(arm.poses[: len(actions)])).max())
    assert sizes[0] > 1.05
    assert 0.95 < sizes[1] <= 1 + 1e-6


def test_an_increment_stays_in_the_range_of_its_controller():
    rows, free = np.diff(loops(radius=1.0), axis=0), coupled()
    fields = free.fields()
    fields["groups"][0]["range"] = {"per_axis": 0.15}
    assert np.abs(freespeed.retime(rows, 4, free, BOLD).actions).max() > 0.2
    bound = freespeed.retime(rows, 4, validate_profile(fields, "range"), BOLD).actions
    assert np.abs(bound).max() <= 0.15 + 1e-9


def test_speeding_up_adds_at_most_max_change_to_the_robots_own():
    def change(rate, limit):
        arm = Servo([0, 0], LAG)
        run(plane(lag=LAG, max_change={"length": limit}), rate, arm, loops())
        return np.linalg.norm(np.diff(arm.poses, 2, axis=0), axis=1).max()

    # Where the path bends most, a tick covers a little over two of its rows.
    assert change(4, 0.01) < 0.01 + 2.3 * change(1, 0.01) < change(4, 1) / 2


@pytest.mark.parametrize("lag", [{}, {"lag": LAG}])
def test_braking_can_be_gentler_than_gathering_speed(lag):
    def ramps(rule):
        profile = profile_of(joint(max_step={"length": 1}, **lag), GRIPPER, hz=HZ, horizon=200)
        bench = Bench(profile, 4, f"{BOLD}:change=0.3:{rule}", arm=None, state=[0, 0])
        bench.submit(column(0.05 * np.arange(1, 201), np.arange(200) >= 150))
        causes = [command.limited_by for command in bench.ticks(200) if command.position < 150]
        return causes.count(LimitedBy.CHANGE), causes.count(LimitedBy.GRIPPER)

    (up, down), (gently_up, gently_down) = ramps("brake=1"), ramps("brake=0.5")
    assert gently_up == up > 3
    assert gently_down > 1.4 * down


# When the model is wrong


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

    fast = {"reach": 4, "change": 1, "lambda": 0}
    wrong, bold = tuned(plane(lag=3 * LAG), fast=fast), tuned(plane(), fast=fast)
    assert ticks(bold) < 0.9 * ticks(plane())
    assert ticks(wrong) == pytest.approx(ticks(plane()), rel=0.04)


def test_a_blocked_arm_disagrees_until_it_follows_again():
    rows, arm = np.diff(np.concatenate([loops(radius=1.0)] * 2), axis=0), None
    arm = Servo([0, 0], 0.15, True, COUPLING)
    bench = Bench(validate_profile(coupled().fields() | {"horizon": 400}, "long"), 2, arm=arm)
    bench.submit(rows)
    seen = [bench.status.response]
    for arm.stuck in (False, True, False):
        bench.ticks(45)
        seen.append(bench.status.response)
    assert seen == ["unchecked", "agrees", "disagrees", "agrees"]


def test_a_state_that_cannot_be_read_is_refused_and_no_state_leaves_it_unchecked():
    bench = Bench(coupled(), 3)
    bench.submit(np.full((12, 2), 0.05))
    assert len(bench.drain()) < 12
    assert bench.status.response is ResponseUse.UNCHECKED
    with pytest.raises(RefusalError, match="bad measured state") as refusal:
        bench.handle(events.Report(state=[0.0, 0.0, 0.0]))
    assert refusal.value.reason is Reason.BAD_STATE
    assert bench.status.response is ResponseUse.DISAGREES
    assert Bench(plane()).status.response is ResponseUse.NONE


# Stops


def ramping(rate, hz=HZ, **terms):
    arm = Servo([0, 0], LAG)
    profile = validate_profile(plane(lag=LAG).fields() | {"horizon": 400}, "long")
    bench = Bench(profile, rate, BOLD, hz=hz, arm=arm, **terms)
    bench.submit(column(0.04 * np.arange(1, 401), np.zeros(400)))
    return bench, arm, bench.ticks(2 * hz)[-1]


@pytest.mark.parametrize("hz", [5, 20, 100])
def test_a_pause_takes_back_the_lead_of_a_speed_up(hz):
    bench, arm, last = ramping(3, hz)
    assert last.action[0] - 0.04 * last.position > 0.25
    bench.set_rate(0)
    moves = [command for command in bench.ticks(2 * hz) if not command.hold]
    assert len(moves) <= max(1, 0.2 * hz)
    assert arm.pose[0] == pytest.approx(0.04 * moves[-1].position, abs=1e-4)


def test_a_pause_below_1x_does_not_catch_up():
    bench, arm, last = ramping(0.3)
    bench.set_rate(0)
    assert bench.ticks(2 * HZ)[3].hold is Hold.PAUSED
    assert 0 <= arm.pose[0] - last.action[0] < 0.04
    assert 0.04 * last.position - arm.pose[0] > 0.1


def test_nor_does_one_above_1x_while_a_limit_holds_the_commands_back():
    fields = coupled().fields()
    fields["groups"][0]["max_step"] = {"length": 0.05}
    bench = Bench(validate_profile(fields, "tight"), 1.5, hz=4)
    bench.submit(np.full((12, 2), 0.1))
    bench.ticks(2)
    bench.set_rate(0)
    assert bench.tick().hold is Hold.PAUSED


def test_a_sudden_low_limit_is_not_taken_for_a_fast_policy():
    arm = Servo([0, 0], 0.15, True, COUPLING)
    bench = Bench(coupled(), 4, BOLD, arm=arm, lockstep=True)
    bench.submit(np.full((12, 2), 0.08))
    bench.ticks(2)
    bench.limit("zone", 0.05)
    bench.ticks(4)
    lead = bench.engine._player.leader.lead
    lead.robot.now = lead.robot.now + np.r_[0.01, 0.01, np.zeros(10)]  # It has yet to slow down.
    lead.set_out(0, anew=True)
    assert lead.offset_size < 1.5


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


def test_a_change_of_speed_is_gentler_by_default_with_a_response():
    rows, profile = loops(radius=1.5), plane(lag=LAG, max_change={"length": 0.02})
    default, gentle, usual = (
        len(freespeed.retime(rows, 4, profile, f"guarded{option}").actions)
        for option in ("", ":change=0.3", ":change=0.8")
    )
    assert default == gentle > usual


def test_a_slow_driver_does_not_make_the_robot_seem_early():
    bench, _ = run(plane(lag=LAG), 2, Servo([0, 0], LAG), loops(), hz=4)
    assert bench.engine.totals.fallbacks == 0


@pytest.mark.parametrize(("rate", "left"), [(3, 0), (1, 1), (0.3, 1)])
def test_a_robot_that_ran_on_while_its_driver_was_away_is_not_taken_back(rate, left):
    bench, arm, last = ramping(rate)
    bench.now += 0.5
    arm.run(0.5)
    assert (
        np.diff([last.action[0], *(c.action[0] for c in bench.ticks(HZ) if c.action), 99]).min()
        > -0.04
    )
    assert bench.status.queued_chunks == left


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
@pytest.mark.parametrize(("first", "second"), [(3, 2), (2, 3), (1.01, 0.5), (3, 0.5)])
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


# A policy in the loop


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
    for profile in (plane(), plane(lag=LAG)):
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


def test_from_the_measured_state_an_arm_that_is_slower_than_its_model_keeps_its_pace():
    def covered(lag, rate, rule):
        arm = Servo([0, 0], lag)
        bench = Bench(plane(lag=LAG), rate, rule, arm=arm, lockstep=True)
        bench.serve(onward(arm, [99, 0]))
        bench.ticks(round(12 * HZ / rate))
        return arm.pose[0]

    slow, corrected = 1.4 * LAG, f"{BOLD}:measured=1"
    meant = covered(slow, 1, BOLD)
    assert covered(slow, 1, corrected) == meant
    assert covered(slow, 3, BOLD) < 0.8 * meant < 0.86 * meant < covered(slow, 3, corrected)
    assert covered(LAG, 3, corrected) == pytest.approx(covered(LAG, 3, BOLD), rel=1e-3)


def test_with_overlap_the_measured_state_is_too_old_to_plan_from():
    def poses(rule):
        arm = Servo([0, 0], 1.2 * LAG)
        bench = Bench(plane(lag=LAG), 3, rule, arm=arm)
        bench.serve(onward(arm, [99, 0]), 0.06)
        bench.ticks(2 * HZ)
        return arm.poses

    assert np.array_equal(poses(f"{BOLD}:measured=1"), poses(BOLD))


@pytest.mark.parametrize(("latency", "rows"), [(0.04, 8), (0.14, 17)])
def test_the_later_a_policy_is_the_longer_the_approach_to_a_grasp_at_1x(latency, rows):
    def policy(request):
        ahead = request.source_position + np.arange(1, 61)
        return column(0.01 * ahead, ahead > 150)

    profile = profile_of(joint(lag=LAG), GRIPPER, hz=HZ, horizon=12)
    bench = Bench(profile, 4, f"{BOLD}:before=0", state=[0, 0])
    bench.handle(events.Report(None, bench.state))
    bench.state = None
    bench.serve(policy, latency)
    moving = [c for c in bench.ticks(120) if 100 < c.position < 150]
    assert 150 - max(c.position for c in moving if c.stride > 1.01) == pytest.approx(rows, abs=2)


def test_the_measured_state_does_not_hide_a_wrong_model():
    arm = Servo([0, 0], LAG)
    bench = Bench(plane(lag=1.6 * LAG), 3, f"{BOLD}:measured=1:horizon=3", arm=arm, lockstep=True)
    for goal in ([2, 0], [0, 0], [2, 0]):
        bench.handle(events.DisconnectPolicy())
        bench.serve(onward(arm, goal))
        bench.ticks(HZ)
    assert bench.status.response is ResponseUse.DISAGREES


@pytest.mark.parametrize("rate", [0.2, 1, 4])
@pytest.mark.parametrize("latency", [0.02, 0.2, 1.0])
@pytest.mark.parametrize("kind", ["targets", "measured", "increments"])
def test_a_policy_that_says_stay_brings_the_robot_to_rest(rate, latency, kind):
    increments, rule = kind == "increments", f"{BOLD}:measured={int(kind == 'measured')}"
    arm = Servo([0, 0], 0.15, True, COUPLING) if increments else Servo([0, 0], LAG)
    bench = Bench(coupled() if increments else plane(lag=LAG), rate, rule, arm=arm)
    bench.serve((lambda _: np.full((24, 2), 0.05)) if increments else onward(arm, [99, 0]), latency)
    bench.ticks(3 * HZ)
    bench.policy = lambda _: np.tile(arm.pose * (not increments), (24, 1))
    bench.ticks(20 * HZ)
    assert np.ptp(arm.poses[-2 * HZ :], axis=0).max() < 1e-3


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
    assert 0.95 < radii.min() < radii.max() < 1
    assert bench.engine.position > 240


# Tuned options


def asked_after(profile, rate, rule="guarded"):
    bench = Bench(profile, rate, rule, lockstep=True)
    bench.serve(lambda _: np.full((24, 2), 0.001))
    bench.ticks(60)
    return np.diff([request.source_position for request in bench.requests]).max()


def test_each_side_of_1x_has_its_own_horizon_and_an_option_replaces_it():
    profile = tuned(plane("increment"), fast={"horizon": 7, "calm": 0}, slow={"horizon": 4})
    assert [asked_after(profile, rate) for rate in (0.5, 1, 3)] == pytest.approx([4, 12, 6])
    assert asked_after(profile, 3, "guarded:horizon=9") == pytest.approx(9)
    assert asked_after(profile, 3, "vanilla") == pytest.approx(12)
    assert asked_after(freespeed.load_profile(profile, horizon=10), 0.5) == pytest.approx(10)


@pytest.mark.parametrize("rate", [0.6, 0.75, 0.9])
def test_a_tuned_horizon_drops_no_gripper_change(rate):
    profile = tuned(profile_of(joint("increment"), GRIPPER, hz=HZ, horizon=12), slow={"horizon": 6})
    bench = Bench(profile, rate, hz=5, lockstep=True)
    bench.submit(column(np.full(12, 0.01), np.arange(12) >= 5))
    assert bench.drain()[-1, 1] == 1


def test_a_tuned_horizon_takes_no_row_from_a_recording():
    rows, profile = np.full((40, 2), 0.05), tuned(plane("increment"), fast={"horizon": 5})
    _, commands = run(profile, 3, Servo([0, 0], 0.15, True), rows)
    assert np.sum([c.action for c in commands], axis=0) == pytest.approx(rows.sum(0))


def test_a_side_can_leave_the_response_unused():
    rows, plain = loops(), plane()
    profile = tuned(plane(lag=LAG), slow={"response": False})
    for rate, rule, same in ((0.5, "guarded", 1), (3, "guarded", 0), (3, "guarded:response=0", 1)):
        ours, theirs = (freespeed.retime(rows, rate, p, rule).actions for p in (profile, plain))
        assert np.array_equal(ours, theirs) == same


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
