"""With a lag or a response, it is the robot that keeps to the path."""

import numpy as np
import pytest

import freespeed
from freespeed.engine.learnt import ResponseUse
from freespeed.engine.offline import retime_recording
from freespeed.motion.profile_files import validate_profile
from freespeed.motion.response import servo
from freespeed.motion.rules.envelope import LimitedBy
from tests.engine import promises
from tests.engine.bench import GRIPPER, Bench, column, joint, profile_of
from tests.engine.robots import Servo
from tests.engine.tasks import amended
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


@pytest.mark.parametrize("hz", [10, 20, 60, 200])
def test_an_arm_with_a_lag_takes_its_own_path_at_speed_with_any_driver(hz):
    meant, plain, led = (Servo([0, 0], LAG) for _ in range(3))
    run(plane(), 1, meant, loops(), hz=hz)
    _, before = run(amended(plane(), learn=False), 3, plain, loops(), hz=hz)
    bench, after = run(plane(lag=LAG), 3, led, loops(), hz=hz)
    assert strays(led, meant) < strays(plain, meant) / 2.5
    assert led.pose == pytest.approx(loops()[-1], abs=1e-4)
    assert len(after) <= 1.08 * len(before)
    assert bench.status.response is ResponseUse.AGREES


def test_so_does_one_with_coupled_increments_which_still_add_up():
    rows = np.diff(loops(radius=1.0), axis=0)
    meant, plain, led = (Servo([0, 0], 0.15, True, COUPLING) for _ in range(3))
    run(plane("increment"), 1, meant, rows)
    run(amended(plane("increment"), learn=False), 3, plain, rows)
    bench, commands = run(coupled(), 3, led, rows)
    assert strays(led, meant) < strays(plain, meant) / 2.5
    assert np.sum([c.action for c in commands], axis=0) == pytest.approx(rows.sum(0), abs=1e-9)
    assert bench.status.response is ResponseUse.AGREES


def test_retime_leads_the_path_and_ends_where_it_does():
    rows, profile = loops()[:60], plane(lag=LAG)
    for actions in (
        freespeed.retime(rows, 4, profile).actions,
        retime_recording(rows, 4, profile).actions,
    ):
        assert actions[-1] == pytest.approx(rows[-1])
        plain = freespeed.retime(rows, 4, plane()).actions
        middle = len(plain) * 2 // 3
        assert actions[middle, 0] - plain[middle, 0] > 0.02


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
    promises.CHECKED.clear()
    for seed in range(80):
        rng, profile, state, rows = world(seed)
        profile, rates = with_response(rng, profile), rng.choice([0.2, 0.5, 1, 2, 4], 64)
        hz, every = profile.hz * pick(rng, [1, 1, 0.5, 10 / 3, 8]), pick(rng, [3, 11, 10_000])
        played = play(rng, profile, hz, state, rows, lambda t: rates[t // every % 64])  # noqa: B023
        for promise in promises.ALL:
            promise(played)
    assert min(promises.CHECKED[each] for each in ("path", "slow", "stop")) > 1000
    assert min(promises.CHECKED[each] for each in ("gripper", "onward")) > 50


@pytest.mark.parametrize(
    ("limit", "reached"),
    [
        (
            {"max_step": {"length": 0.1}},
            lambda a, _: np.linalg.norm(np.diff(a, axis=0), axis=1) / 0.1,
        ),
        ({"max_jump": {"length": 0.3}}, lambda a, poses: np.linalg.norm(a - poses, axis=1) / 0.3),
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
        roomy = joint(max_step={"length": 1}, max_jump={"length": 2}, **lag)
        profile = profile_of(roomy, GRIPPER, hz=HZ, horizon=200)
        arm = Servo([0, 0], LAG) if lag else None
        bench = Bench(profile, 4, f"{BOLD}:change=0.3:{rule}", arm=arm, state=[0, 0])
        bench.submit(column(0.05 * np.arange(1, 201), np.arange(200) >= 150))
        causes = [command.limited_by for command in bench.ticks(200) if command.position < 150]
        return causes.count(LimitedBy.CHANGE), causes.count(LimitedBy.GRIPPER)

    (up, down), (gently_up, gently_down) = ramps("brake=1"), ramps("brake=0.5")
    assert gently_up == up > 3
    assert gently_down > 1.4 * down


def test_speed_is_gathered_gently_while_the_fingers_hold_something():
    def ticks_to_gather(fingers):
        gripper = GRIPPER | {"open": "low"}
        profile = profile_of(joint(max_step={"length": 1}), gripper, hz=HZ, horizon=200)
        bench = Bench(profile, 4, f"{BOLD}:change=0.3:after=0", arm=None, state=[0, fingers])
        bench.submit(column(0.05 * np.arange(1, 201), np.full(200, fingers)))
        return next(i for i, command in enumerate(bench.ticks(90)) if command.stride > 2)

    assert ticks_to_gather(1) > 2.5 * ticks_to_gather(0) > 0


def test_only_the_end_of_rows_that_a_late_reply_should_follow_is_braked_for_harder():
    def rows_of_braking(latency, brake):
        profile = profile_of(joint(max_step={"length": 1}), hz=HZ, horizon=200)
        bench = Bench(profile, 4, f"{BOLD}:change=0.3:brake={brake}", arm=None, state=[0])
        rows = column(0.05 * np.arange(1, 201))
        bench.serve(lambda _: rows, latency) if latency else bench.submit(rows)
        bench.ticks(10)
        bench.policy = None
        return sum(each.stride for each in bench.ticks(90) if each.limited_by is LimitedBy.QUEUE)

    assert rows_of_braking(0.1, 0.25) == pytest.approx(rows_of_braking(0, 0.5), 0.15)
    assert rows_of_braking(0, 0.25) > 1.5 * rows_of_braking(0, 0.5)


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
