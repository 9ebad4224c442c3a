"""The measured state is found, or the report says why not."""

import numpy as np
import pytest

from freespeed import load_profile
from freespeed.calibration.findings import findings
from freespeed.calibration.inputs import read_sources
from freespeed.data.episodes import Choice, conformed, read_episodes
from freespeed.data.store import DataError
from freespeed.motion.space import Space
from tests.data.test_draft import drafted
from tests.data.writers import NAMES, SO101, lerobot, read, rtde, so101, table, trailing
from tests.support import run

ROWS, COUNT = so101(), np.arange(120)
STATES = trailing(ROWS)


def episode(path, profile="so101", **choice):
    (found,) = read_episodes(path, profile and load_profile(profile), Choice(**choice))
    return found


def report(path, profile="so101", **choice):
    return "\n".join(findings(read_sources([path], load_profile(profile), Choice(**choice))[1]))


def named(pattern, names=SO101):
    return [pattern.format(name) for name in names]


@pytest.mark.parametrize("profile", ["so101", None])
@pytest.mark.parametrize("pattern", ["{}.pos", "follower_{}"])
def test_a_wider_state_in_another_order_is_matched_by_name(tmp_path, pattern, profile):
    state_names = ["force", *named(pattern)[::-1]]
    wider = np.column_stack((COUNT, STATES[:, ::-1]))
    lerobot(tmp_path, "v3.0", [ROWS], state=lambda _: wider, state_names=state_names)
    assert (episode(tmp_path, profile).states == STATES).all()


def test_an_action_that_has_no_state_is_named(tmp_path):
    names = [*NAMES[:5], "finger_1", "finger_2"]
    lerobot(tmp_path, "v3.0", [ROWS], state=lambda _: STATES[:, [*range(6), 5]], state_names=names)
    found = episode(tmp_path)
    assert (found.states[:, :5] == STATES[:, :5]).all()
    assert np.isnan(found.states[:, 5]).all()
    assert found.about_states.endswith("of observation.state; none for gripper.pos")


@pytest.mark.parametrize("profile", ["so101", None])
@pytest.mark.parametrize(
    ("told", "did"),
    [("target_{}", "actual_{}"), ("{}_cmd", "{}_measured"), ("action.{}", "obs.{}")],
)
def test_a_controllers_pairs_are_commands_and_state(tmp_path, told, did, profile):
    names = ["volts", *named(did)[::-1], *named(told)]
    found = episode(table(tmp_path / "a.csv", names, COUNT, STATES[:, ::-1], ROWS), profile)
    assert (found.rows == ROWS).all()
    assert (found.states == STATES).all()


def test_an_rtde_log_drafts_and_calibrates_with_no_flag(tmp_path):
    targets = np.sin(np.arange(400)[:, None] / 30 + np.arange(6)) / 2 + [0, -1.6, 1.4, -1, 2, 0]
    path = rtde(tmp_path / "robot_data.csv", targets, trailing(targets, 10))
    (draft := tmp_path / "ur.toml").write_text(run("profiles", "--from", path).stdout)
    profile = load_profile(draft)
    assert (profile.hz, profile.column_names) == (125, named("target_q_{}", range(6)))
    result = run("calibrate", path, "--profile", draft)
    assert "measured state: actual_q_0, actual_q_1" in result.stderr
    assert "joints: lag" in result.stderr
    with pytest.raises(DataError, match="missing: gripper"):
        read(path, "ur5")


def test_no_more_lag_is_written_than_the_best_fit_has(tmp_path):
    turns = np.arange(6000)[:, None] / 150 * (1 + np.arange(6) / 7) + np.arange(6)
    targets = np.sin(turns) / 2 + [0, -1.6, 1.4, -1, 2, 0]
    path = rtde(tmp_path / "robot_data.csv", targets, trailing(targets, 30), hz=500)
    (arm,) = drafted(path)[0].groups
    assert (arm.lag or 0) <= 0.01
    assert (arm.lag or 0) + arm.delay == pytest.approx(0.06, abs=0.005)


def test_a_state_that_cannot_be_matched_is_said_and_can_be_named(tmp_path):
    wider = np.column_stack((COUNT, STATES))
    lerobot(tmp_path, "v3.0", [ROWS], state=lambda _: wider, state_names=[*"abcdefg"])
    assert episode(tmp_path).states is None
    assert "none was found among observation.state (7)" in report(tmp_path)
    assert "--state-columns" in report(tmp_path)
    for columns in ("1-6", "b,c,d,e,f,g", "observation.state:1-3,e,5,6"):
        assert (episode(tmp_path, state_columns=columns).states == STATES).all()
    assert np.isnan(episode(tmp_path, state_columns="1-5,-").states[:, 5]).all()
    for columns, message in {
        "observation.state": "gives 7 columns for 6 actions",
        "2-7": "no column '2-7'; 0 to 6 are a, b",
        "qpos:0-5": "no key 'qpos'",
    }.items():
        with pytest.raises(DataError, match=message):
            episode(tmp_path, state_columns=columns)


def test_state_columns_takes_fields_and_patterns(tmp_path):
    np.savez(tmp_path / "a.npz", action=ROWS, arm=STATES[:, :5], jaw=STATES[:, 5])
    assert (episode(tmp_path / "a.npz", state_columns="arm,jaw").states == STATES).all()
    path = table(tmp_path / "a.csv", [*NAMES, *named("enc{}", range(6))], ROWS, STATES)
    for columns in ("enc*", "enc", "6-11"):
        assert (episode(path, state_columns=columns).states == STATES).all()


def test_a_state_without_names_is_taken_only_at_the_actions_width(tmp_path):
    np.savez(tmp_path / "a.npz", action=ROWS, state=np.column_stack((COUNT, STATES)))
    assert episode(tmp_path / "a.npz").states is None


@pytest.mark.parametrize(
    ("names", "places"),
    [
        ([*named("left_{}"), *named("right_{}")], None),
        ([*"abcdef", "gripper"], None),
        ([*SO101[1:4], SO101[0], "e", "f"], [3, 0, 1, 2, 4, 5]),
        ([*SO101[1:], "f"], [None, 0, 1, 2, 3, 4]),
    ],
)
def test_names_that_leave_a_choice_match_nothing(tmp_path, names, places):
    states = np.tile(np.arange(len(names)), (120, 1))
    found = episode(lerobot(tmp_path, "v3.0", [ROWS], state=lambda _: states, state_names=names))
    first = None if found.states is None else [None if x != x else x for x in found.states[0]]
    assert first == places


def test_one_pair_does_not_make_a_table_a_controllers_log(tmp_path):
    path = table(tmp_path / "a.csv", [*SO101[:4], "target_force", "actual_force"], ROWS)
    with pytest.raises(DataError, match="actual_force: named as observations"):
        episode(path, None)


def test_a_state_that_cannot_be_read_is_said_and_spoils_no_action(tmp_path):
    states = np.where(COUNT[:, None] == 7, np.nan, STATES)
    path = table(tmp_path / "a.csv", [*NAMES, *named("state_{}")], ROWS, states)
    assert "not used, since line 9, column 7: 'nan' is not a finite number" in report(path)
    with pytest.raises(DataError, match="line 9, column 7"):
        episode(path, state_columns="state")
    np.savez(tmp_path / "a.npz", action=ROWS, state=STATES[:60])
    assert "not used, since the state has 60 rows for 120 actions" in report(tmp_path / "a.npz")


def test_the_state_is_resampled_with_the_actions(tmp_path):
    times = np.arange(600) / 150
    names = ["time", "x", "y", "state_x", "state_y"]
    path = table(tmp_path / "a.csv", names, times, times, times, times - 0.3, times - 0.3)
    space, choice = Space(load_profile("pusht")), Choice(resample=True)
    found = conformed(episode(path, "pusht"), space, choice)
    # A target that is held for 0.1 s is on average 0.05 s ahead of a smooth one.
    assert found.rows - found.states == pytest.approx(0.35, abs=0.004)


@pytest.mark.parametrize("shift", [0, 1])
def test_actions_that_copy_the_state_cannot_show_a_lag(tmp_path, shift):
    lerobot(tmp_path, "v3.0", [ROWS], state=lambda rows: np.roll(rows, shift, 0))
    assert report(tmp_path) == (
        "measured state: the actions of single_arm are a copy of it, so this data cannot show a lag"
    )


def test_increments_that_were_worked_out_from_the_state_cannot_either(tmp_path):
    steps = np.sin(COUNT[:, None] / 9 + np.arange(7)) / 2
    np.savez(tmp_path / "a.npz", action=steps, state=steps.cumsum(0) - steps)
    assert "cannot show a lag" in report(tmp_path / "a.npz", "libero")


def test_an_arm_that_mostly_rests_on_its_target_is_no_copy(tmp_path):
    rows = np.concatenate((ROWS, ROWS[-1:].repeat(2000, 0)))
    assert "copy" not in report(lerobot(tmp_path, "v3.0", [rows]))


def test_timestamps_that_contradict_the_declared_rate_are_named(tmp_path):
    lerobot(tmp_path, "v3.0", [ROWS] * 2, timed_hz=15)
    note = "declares 30 rows a second, but the timestamps of 2 of 2 episodes say 15"
    assert note in report(tmp_path)
    assert "timestamps" not in report(tmp_path, hz=15)
    result = run("profiles", "--from", tmp_path)
    assert note in result.stderr
    assert "# CONFIRM: the rows a second of your policy\nhz = 30" in result.stdout
