"""`freespeed calibrate` fits what a policy does, and leaves the robot's limits alone."""

import numpy as np
import pytest
import tomli
from msgspec.structs import replace

from freespeed.calibration import inputs
from freespeed.calibration.findings import amount, findings
from freespeed.calibration.fit import fit
from freespeed.calibration.forecast import speed_ups
from freespeed.calibration.gains import keep_gains
from freespeed.data.episodes import Choice
from freespeed.engine import events
from freespeed.errors import FreeSpeedError
from freespeed.motion.profile import Limit
from freespeed.motion.profile_files import built_in_profiles, load_profile, validate_profile
from freespeed.motion.space import Space
from tests.recording.sessions import play_arc, recorded
from tests.support import error_of, recording, run


def read_sources(paths, space):
    return inputs.read_sources(paths, space.profile, Choice())[1]


def joints(step=0.02, closed=0.8, count=200):
    """Rows of droid-joints on a circle, with one grasp."""
    rows = np.zeros((count, 8))
    angles = 0.05 * np.arange(count)
    rows[:, 0], rows[:, 1] = 20 * step * np.cos(angles), 20 * step * np.sin(angles)
    rows[80:120, 7] = closed
    return rows


def changed(name, **fields):
    profile = load_profile(name).fields()
    profile["groups"][0].update(fields)
    return validate_profile(profile, name)


@pytest.fixture
def sources(tmp_path):
    def read(profile, *arrays):
        paths = [tmp_path / f"{index}.npy" for index in range(len(arrays))]
        for path, array in zip(paths, arrays, strict=True):
            np.save(path, array)
        return read_sources(paths, Space(load_profile(profile)))

    return read


@pytest.fixture
def fitted(sources):
    return lambda profile, *arrays: fit(load_profile(profile), sources(profile, *arrays)).profile


def test_the_command_writes_a_profile_that_loads_and_reports_the_speed_up(tmp_path):
    file, output = tmp_path / 'λ "\nhz = 1.csv', tmp_path / "fitted.toml"
    np.savetxt(file, joints(), delimiter=",")
    result = run("calibrate", file, "--profile", "droid-joints")
    assert result.stdout.startswith("# top_step, the lambdas and the gripper thresholds: fitted")
    output.write_text(result.stdout)
    arm, gripper = load_profile(output).groups
    assert (arm.top_step, gripper.thresholds) == (Limit(per_axis=0.2), (0.32, 0.48))
    lines = {line.split()[0]: line.split()[1:] for line in result.stderr.splitlines() if line}
    speeds = dict(zip(lines["rate"], map(float, lines["fitted"]), strict=True))
    assert speeds["0.5"] == pytest.approx(0.5, abs=0.02)
    assert speeds["1"] == 1 < speeds["2"] <= speeds["4"] < 4

    again = ("calibrate", file, "--profile", output, "--output")
    assert "File exists" in error_of(run(*again, output))
    assert run(*again, tmp_path / "second.toml").stdout == ""
    assert load_profile(tmp_path / "second.toml") == load_profile(output)


@pytest.mark.parametrize("name", built_in_profiles())
@pytest.mark.parametrize("size", [0.3, 1.3])
def test_the_limits_of_the_robot_never_move(fitted, name, size):
    profile = changed(name, max_step=None, max_change=None)
    space, first = Space(profile), profile.groups[0]
    step = np.eye(space.width)[first.columns[0]]
    steps = np.outer(np.sin(np.arange(60)), size * step / space.top_step.sizes(step[None]))
    bounded = np.isfinite(space.low) & np.isfinite(space.high)
    start = np.array(space.neutral, float)
    start[bounded] = (space.low[bounded] + space.high[bounded]) / 2
    result = Space(fitted(profile, start + (steps.cumsum(0) if first.targets else steps)))
    for gauge in ("max_step", "max_change", "max_jump"):
        assert getattr(result, gauge).constraints == getattr(space, gauge).constraints
    assert result.top_step.sizes(steps).max() == pytest.approx(1, abs=0.011)
    assert result.profile.groups[1:] == tuple(
        replace(g, max_change=g.max_change or g.top_step) if g.moves else g
        for g in profile.groups[1:]
    ), "a group or gripper that never moves stays as it was"


@pytest.mark.parametrize("glitch", [0.15, 3.0, 1e8])
def test_a_glitch_row_changes_nothing(fitted, sources, glitch):
    rows = joints()
    rows[50] += glitch
    assert fitted("droid-joints", rows).groups == fitted("droid-joints", joints()).groups
    assert speed_ups(load_profile("droid-joints"), sources("droid-joints", rows))[1.0] == 1


def test_a_glitch_in_a_group_that_otherwise_never_moves_is_not_its_top_step(fitted):
    rows = np.tile([0.5, 0, 0, 0, 0, 0, -1.0], (50, 1))
    rows[20, 4] = 0.3
    assert [g.top_step.per_axis for g in fitted("libero", rows).groups[:2]] == [0.5, 1.0]


def test_fingers_that_close_in_one_step_are_no_glitch(sources):
    rows = np.zeros((200, 29))
    rows[:, :8], rows[80:120, 14] = joints(closed=0), 1.5
    assert sources("gr1", rows)[0].glitches == 0


def test_no_step_is_taken_between_files_or_logged_chunks(fitted):
    rows = joints()
    top = Limit(per_axis=0.02)
    assert fitted("droid-joints", rows[:100], rows[102:]).groups[0].top_step == top
    chunks = np.array([rows[first : first + 16] for first in range(0, 180, 9)])
    chunks[:, 8:] *= 2  # Past the horizon, and so never executed.
    assert fitted("droid-joints", chunks).groups[0].top_step == top


def test_offsets_are_fitted_and_forecast_a_chunk_at_a_time(sources):
    profile = changed("droid-joints", mode="offset", bounds={"min": 1.0, "max": 2.0})
    found = sources(profile, np.tile(np.outer(np.arange(1, 9), [0.03] * 7 + [0]), (10, 1)))
    result = fit(profile, found).profile
    assert result.groups[0].top_step == Limit(per_axis=0.03)
    assert speed_ups(result, found)[0.5] == pytest.approx(0.5, abs=0.07)


def test_thresholds_catch_the_shallowest_grasp_and_ignore_noise(fitted):
    grasps = joints(closed=1.0), joints(closed=0.35), joints(closed=0)
    assert fitted("droid-joints", *grasps).groups[1].thresholds == (0.14, 0.21)
    rows = joints(closed=0)
    rows[:, 7] = np.random.default_rng(0).normal(0.2, 0.02, len(rows))
    assert fitted("droid-joints", rows).groups[1].thresholds == (0.4, 0.6)


def grasp(*levels):
    """An so101 episode whose gripper visits these values."""
    rows = np.zeros((30 * len(levels), 6))
    rows[:, 0] = 40 * np.sin(np.arange(len(rows)) / 20)
    rows[:, 5] = np.interp(range(len(rows)), 30 * np.arange(len(levels)), levels)
    return rows


def test_thresholds_lie_in_the_usual_grasp_whatever_a_few_episodes_do(sources):
    usual = [grasp(1, 25 + i % 5, 12 - i % 3, 12, 26, 1) for i in range(34)]
    wide, open_, idle = [grasp(1, 100, 10, 100)] * 3, [grasp(45, 100, 50)] * 2, [grasp(1, 1)]
    profile, notes = fit(load_profile("so101"), sources("so101", *usual, *wide, *open_, *idle))
    low, high = profile.groups[1].thresholds
    assert 12 < low < high < 25
    assert any(note.endswith("crossed in 37 of 40 episodes") for note in notes)


def test_one_far_wider_episode_does_not_push_the_thresholds_to_the_edge(fitted):
    episodes = [grasp(1, 30, 30, 8, 8, 30)] * 5 + [grasp(3, 90, 90, 24, 24, 90)]
    assert fitted("so101", *episodes).groups[1].thresholds == (16.8, 21.2)


@pytest.mark.parametrize(("levels", "threshold"), [((-1, 0.5), 0.0), ((0, 1), 0.5)])
def test_a_binary_threshold_moves_only_if_it_does_not_part_the_levels(fitted, levels, threshold):
    rows = np.full((40, 7), 0.1)
    rows[:, 6] = np.repeat(levels, 20)
    assert fitted("libero", rows).groups[2].thresholds == (threshold,)


def test_noisier_motion_gets_a_lower_lambda(fitted):
    noise = np.random.default_rng(0).normal(size=(200, 8))
    smooth, rough, wild = (
        fitted("droid-joints", joints() + noise * size).tuning for size in (0, 0.004, 0.05)
    )
    assert smooth.guarded_lambda > rough.guarded_lambda > wild.guarded_lambda == 1.4
    assert smooth.freespeed_lambda > rough.freespeed_lambda


def test_a_flight_recording_is_a_source(tmp_path):
    with recorded(tmp_path / "flight.mcap", rate=0.5) as engine:
        play_arc(engine, 5)
    profile = load_profile("libero")
    result = fit(profile, read_sources([tmp_path / "flight.mcap"], Space(profile))).profile
    assert result.groups[0].top_step == Limit(per_axis=0.2)
    with pytest.raises(FreeSpeedError, match="recorded with 7 columns, but profile pusht has 2"):
        read_sources([tmp_path / "flight.mcap"], Space(load_profile("pusht")))


@pytest.mark.parametrize(
    ("profile", "cause"),
    [
        ("droid-pose", "with the mode increment, but profile droid-pose has the mode absolute"),
        ("calvin", "with hz = 20, but profile calvin has hz = 30"),
    ],
)
def test_a_flight_recording_of_another_kind_of_profile_is_refused(tmp_path, profile, cause):
    with recorded(tmp_path / "flight.mcap") as engine:
        play_arc(engine, 5)
    with pytest.raises(FreeSpeedError, match=cause):
        read_sources([tmp_path / "flight.mcap"], Space(load_profile(profile)))


def test_a_change_that_would_slow_the_forecast_is_not_written(tmp_path):
    np.save(tmp_path / "a.npy", joints(closed=0))
    result = run("calibrate", tmp_path / "a.npy", "--profile", "droid-joints")
    assert "top_step 0.2 per axis -> 0.02 per axis" in result.stderr
    assert "not written: top_step, which would lower the speed-up at 4x" in result.stderr
    assert tomli.loads(result.stdout)["groups"][0]["top_step"] == {"per_axis": 0.2}
    given, fitted = (line.split()[-4:] for line in result.stderr.splitlines()[-2:])
    assert all(float(a) <= float(b) for a, b in zip(given, fitted, strict=True))


def test_a_change_that_gains_is_kept_and_so_is_a_guard_that_costs(sources):
    given = changed("droid-joints", top_step={"per_axis": 0.01})
    found = sources(given, joints(closed=0.3))
    profile, notes = keep_gains(given, fit(given, found).profile, found)
    arm, gripper = profile.groups
    assert (arm.top_step, gripper.thresholds) == (Limit(per_axis=0.02), (0.12, 0.18))
    assert not any("top_step" in note for note in notes)


def test_each_episode_of_a_flight_recording_counts(tmp_path):
    with recorded(tmp_path / "flight.mcap") as engine:
        play_arc(engine, 3)
        engine.handle(200.0, events.DisconnectDriver())
        engine.handle(200.0, events.Reset())
        play_arc(engine, 2, start=200.0)
    found = read_sources([tmp_path / "flight.mcap"], Space(load_profile("libero")))
    assert amount(found) == "50 source steps in 2 episodes"
    assert findings(found) == ["measured state: the driver did not send one in every policy period"]
    assert [source.name.rpartition(", ")[2] for source in found] == ["episode 1", "episode 2"]
    given = [tmp_path / "flight.mcap"], load_profile("libero")
    _, second = inputs.read_sources(*given, Choice(episode=2))
    assert amount(second) == "20 source steps in 1 episode"
    with pytest.raises(FreeSpeedError, match="no chunks of episode 3"):
        inputs.read_sources(*given, Choice(episode=3))


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (np.degrees(joints()), "check the profile and the units"),
        (np.zeros((100, 8)), "0 source steps that move"),
        (joints(count=1), "a fit needs at least 20"),
        (joints()[:, :7], "width 7"),
        (np.zeros((0, 16, 8)), "it is empty"),
        (np.array([joints(count=8), np.full((8, 8), np.nan)]), "chunk 1: row 0, column 0 .* NaN"),
    ],
)
def test_what_cannot_be_fitted_names_its_cause(fitted, rows, cause):
    with pytest.raises(FreeSpeedError, match=cause):
        fitted("droid-joints", rows)


@pytest.mark.parametrize("name", ["aloha", "droid-joints-1", "droid-pose-2", "libero", "pusht-1"])
def test_a_real_recording_fits_without_glitches_and_speeds_up(name):
    profile = load_profile(name.rstrip("-123"))
    (source,) = found = read_sources([recording(name)], Space(profile))
    result = fit(profile, found).profile
    assert source.glitches == 0
    assert 0.99 < Space(result).top_step.sizes(source.stretches[0].steps).max() <= 1 + 1e-9
    assert speed_ups(result, found)[2.0] > 1.1
