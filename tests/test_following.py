"""`calibrate` fits a lag wherever the measured state is, and says how well."""

import re

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from freespeed import load_profile
from freespeed.calibration.fit import fit
from freespeed.calibration.following import fit_following
from freespeed.calibration.inputs import read_sources
from freespeed.calibration.traces import trace
from freespeed.data.episodes import Choice
from freespeed.engine import events
from freespeed.engine.driver import Driver
from freespeed.motion.space import Space
from tests.engine.bench import Bench, joint, profile_of
from tests.engine.robots import Servo
from tests.engine.test_response import HZ, loops, plane
from tests.engine.worlds import encode
from tests.recording.sessions import recorded
from tests.support import error_of, run

INCREMENT_LAG = 0.06
"""How far a `Servo` of 0.15 s trails the sum of its increments, which count from where it is."""


def wander(count=400, width=2, size=0.02, seed=0):
    steps = np.random.default_rng(seed).normal(0, size, (count, width))
    for row in range(1, count):
        steps[row] += 0.7 * steps[row - 1]
    return steps


def followed(arm, actions):
    states = [arm.measure()]
    for action in actions:
        arm.take(action)
        arm.run(1 / HZ)
        states.append(arm.measure())
    return np.array(states)


def fitted(profile, actions, states):
    return fit_following(profile, trace(Space(profile), actions, states))


@pytest.mark.parametrize("lag", [0.06, 0.25, 0.8])
def test_a_lag_is_found_through_sag_noise_and_contact(lag):
    targets = wander().cumsum(0)
    states = followed(Servo([0, 0], lag, sag=0.05, noise=0.0005), targets)
    states[200:215] = states[200]
    profile, notes = fitted(plane(), targets, states)
    assert profile.groups[0].lag == pytest.approx(lag, rel=0.1)
    assert re.match(r"g0: lag 0\.\d+ s after a delay of 0.0 s, which predicts \d\d\.\d%", notes[0])


def test_a_joint_that_is_slower_than_the_others_gets_a_lag_of_its_own():
    targets = wander().cumsum(0)
    each = [followed(Servo([0], lag), targets[:, [i]]) for i, lag in enumerate((0.2, 0.5))]
    states = np.hstack(each)
    assert fitted(plane(), targets, states).profile.groups[0].lag == pytest.approx(
        (0.2, 0.5), rel=0.11
    )


@pytest.mark.parametrize(
    ("states", "note"),
    [
        (lambda targets: np.vstack(([0, 0], targets)), "no lag, since the robot reaches"),
        (lambda targets: wander(seed=1).cumsum(0), "does not follow the commands"),
        (lambda targets: np.degrees(targets), "does not follow the commands"),
        (lambda targets: 0 * targets, "does not follow the commands"),
        (lambda targets: targets[:20], "19 steps are too few"),
    ],
)
def test_no_lag_is_written_for_a_state_that_shows_none(states, note):
    profile, notes = fitted(plane(), targets := wander().cumsum(0), states(targets))
    assert profile == plane()
    assert note in notes[0]


def test_the_columns_that_follow_are_named_where_their_group_does_not():
    targets = wander().cumsum(0)
    states = followed(Servo([0, 0], 0.2), targets)
    states[:, 1] = 3 * wander(401, seed=1).cumsum(0)[:, 1]
    profile, notes = fitted(plane(), targets, states)
    assert profile == plane()
    assert re.search(r"only g0_0 follow their commands, by about 0\.2\d? s", notes[0])


def test_increments_get_a_lag_whatever_the_unit_of_the_state():
    steps = wander(1000)
    states = 1000 * followed(Servo([0, 0], 0.15, True, noise=0.0003), steps)
    (group,) = fitted(plane("increment"), steps, states).profile.groups
    assert group.lag + (group.delay or 0) == pytest.approx(INCREMENT_LAG, abs=0.011)
    assert "does not follow" in fitted(plane("increment"), steps[::-1], states).notes[0]


def test_the_engine_trusts_the_uneven_lags_that_were_fitted():
    arm = Servo([0, 0], 0.2)
    slow, run_quick, take_quick = Servo([0], 0.6), arm.run, arm.take
    arm.take = lambda action: (take_quick(action), slow.take(action[1:]))
    arm.run = lambda seconds: (run_quick(seconds), slow.run(seconds))
    arm.measure = lambda: [float(arm.pose[0]), float(slow.pose[0])]
    bench = Bench(load_profile(plane(lag=[0.2, 0.6]), horizon=1600), 3, arm=arm)
    bench.submit(np.concatenate([loops(radius=0.8)] * 10))
    causes = [command.limited_by for command in bench.ticks(500)]
    assert causes.count("contact") < 5
    assert bench.engine.totals.fallbacks == 0


@pytest.mark.parametrize(
    ("form", "order", "frame"),
    [("rotvec", None, "world"), ("euler", "zyx", "body"), ("quaternion", "wxyz", "world")],
)
def test_an_orientation_is_read_in_the_groups_form_and_frame(form, order, frame):
    turning = {"kind": "rotation", "width": 4 if form == "quaternion" else 3, "frame": frame}
    profile = profile_of(joint("increment") | turning | {"form": form, "order": order}, hz=HZ)
    group, vectors = profile.groups[0], wander(width=3)
    moves = np.diff(followed(Servo([0, 0, 0], 0.15, True), vectors), axis=0)
    poses = [Rotation.from_rotvec([3.1, 0.3, 0])]
    for turn in Rotation.from_rotvec(moves):
        poses.append(turn * poses[-1] if frame == "world" else poses[-1] * turn)
    actions = encode(group, Rotation.from_rotvec(vectors), HZ)
    states = encode(group, Rotation.concatenate(poses), HZ)
    found, notes = fitted(profile, actions, states)
    assert found.groups[0].lag + (found.groups[0].delay or 0) == pytest.approx(
        INCREMENT_LAG, abs=0.011
    )
    assert float(re.search(r"predicts (\S+)%", notes[0])[1]) > 98


def test_a_group_that_is_never_moved_is_left_out():
    profile = profile_of(joint("increment"), joint("increment"), hz=HZ)
    steps = wander() * [1, 0]
    profile, notes = fitted(profile, steps, followed(Servo([0, 0], 0.15, True), steps))
    assert [group.name for group in profile.modelled] == ["g0"]
    assert "g1: no lag is fitted, since it is hardly told to move" in notes


@pytest.mark.parametrize(("hz", "paced"), [(20, False), (100, False), (100, True)])
def test_a_flight_recording_serves_at_any_rate_with_any_driver(tmp_path, hz, paced):
    path, profile, now = tmp_path / "flight.mcap", load_profile(plane(), horizon=160), 100.0
    with recorded(path, profile, rate=1.5) as engine:
        engine.handle(now, events.ConnectDriver(Driver(hz, paced)))
        for start in (0.0, 5.0):  # The arm is carried elsewhere between the episodes.
            arm, command = Servo([start, 0], 0.25), None
            engine.handle(now, events.Reset())
            engine.handle(now, events.Submit(loops() + arm.pose))
            for _ in range(7 * hz):
                now += 1 / hz
                engine.handle(now, events.Report(command and command.sequence, arm.measure()))
                command = engine.handle(now, events.Tick())
                arm.take(command.action)
                arm.run(1 / hz)
    # A fast driver's smooth commands do not lead by the half period that a held one does.
    lag = 0.25 - (0.5 / HZ - 0.5 / hz)
    found = fit(*read_sources([path], profile, Choice())).profile
    assert found.groups[0].lag == pytest.approx(lag, abs=0.045)


def test_eval_records_what_calibrate_fits_and_replay_confirms(tmp_path):
    pytest.importorskip("mujoco")
    command = ["eval", "--rules=guarded", "--rates=1", "--episodes=4", "--record=arm.mcap"]
    assert run(*command, "--processes=1", cwd=tmp_path).returncode == 0
    assert "arm.mcap: it exists already" in error_of(run(*command, cwd=tmp_path))
    assert run("replay", "arm.mcap", cwd=tmp_path).returncode == 0
    result = run("calibrate", "arm.mcap", "--profile=libero-wide", "-o", "mine.toml", cwd=tmp_path)
    shares = re.search(r"position: lag .*, which predicts (.*)% .*\((.*)% with", result.stderr)
    assert float(shares[1]) > float(shares[2]) > 90
    assert load_profile(tmp_path / "mine.toml").groups[0].lag == pytest.approx(0.06, abs=0.021)


def test_a_group_whose_state_is_noise_gets_no_lag_beside_those_that_follow():
    profile, steps = profile_of(*[joint("increment")] * 3, hz=HZ), wander(width=3)
    states = followed(Servo([0, 0, 0], 0.15, True), steps)
    states[:, 1] = wander(401, 1, seed=5)[:, 0]
    assert [g.name for g in fitted(profile, steps, states).profile.modelled] == ["g0", "g2"]
