"""The report and the draft say how the arm follows, as far as the data shows it."""

import re

import numpy as np
import pytest
from msgspec.structs import replace

from freespeed import load_profile
from freespeed.calibration.fit import fit
from freespeed.calibration.gains import keep_gains
from freespeed.calibration.inputs import read_sources
from freespeed.data.episodes import Choice
from tests.data.test_draft import calibrated, drafted
from tests.data.writers import lerobot, trailing
from tests.support import recording, run


def reaches(count=600):
    """Each joint of an SO-101 goes from one place to the next, and the wrist fastest."""
    random, window = np.random.default_rng(0), np.hanning(15) / np.hanning(15).sum()
    columns = []
    for size in (40, 40, 40, 40, 110):
        rows = random.integers(15, 50, count // 15).cumsum()
        places = np.interp(range(count + 14), rows, random.uniform(-size, size, len(rows)))
        columns.append(np.convolve(places, window, "valid"))
    return np.column_stack([*columns, np.full(count, 15.0)])


def followed(rows, seconds=0.06, wrist=np.inf):
    """By an arm with a first-order lag, whose wrist has that top speed."""
    states, tops = [rows[0]], np.array([np.inf] * 4 + [wrist, np.inf]) / 30
    for row in rows[:-1]:
        move = (row - states[-1]) * (1 - np.exp(-1 / 30 / seconds))
        states.append(states[-1] + move.clip(-tops, tops))
    return np.array(states)


ROWS = reaches()


def test_a_pure_delay_is_named(tmp_path):
    path = lerobot(tmp_path, "v3.0", [ROWS / 3], state=lambda rows: trailing(rows, 25))
    for profile, report in (drafted(path), calibrated(path)):
        assert (profile.groups[0].delay, profile.groups[0].lag) == (0.8, None)
        assert "after a delay of 0.8 s" in str(report)


def test_a_wrist_that_saturates_has_its_top_speed(tmp_path):
    path = lerobot(tmp_path, "v3.0", [ROWS], state=lambda rows: followed(rows, wrist=46))
    profile, text = drafted(path)
    fastest = 30 * np.abs(np.diff(ROWS, axis=0)).max(0)
    assert fastest[4] > 150
    assert profile.groups[0].top_speed == pytest.approx([*fastest[:4], 46], rel=0.02)
    assert re.search(r"# CONFIRM.*\ntop_speed", text)
    again, notes = calibrated(path, profile)
    assert again.groups[0].top_speed == profile.groups[0].top_speed
    for report in (text, "\n".join(notes)):
        assert re.findall(r"(\S+) saturates at (\d+)", report) == [("wrist_roll.pos", "46")]


def test_the_report_says_why_a_top_speed_is_written_though_it_costs(tmp_path):
    lerobot(tmp_path, "v3.0", [ROWS[:300]], state=lambda rows: followed(rows, wrist=46))
    result = run("calibrate", tmp_path, "--profile", "so101")
    assert "top_speed" in result.stdout
    assert "The given figures are out of reach" in result.stderr


def test_one_arm_is_fitted_though_the_actions_of_the_other_copy_its_state(tmp_path):
    rows = np.hstack([ROWS[:, :3], ROWS[:, :3]])
    states = np.hstack([followed(ROWS, 0.15)[:, :3], ROWS[:, :3]])
    names = [f"{side}_joint_{joint}" for side in ("left", "right") for joint in range(3)]
    profile, text = drafted(lerobot(tmp_path, "v3.0", [rows], names=names, state=lambda _: states))
    assert [bool(group.lag) for group in profile.groups] == [True, False]
    assert "the actions of right_joints are a copy of it" in text
    assert "right_joints: no lag" not in text


def test_a_lag_that_the_data_contradicts_is_replaced_whatever_the_forecast(tmp_path):
    path = lerobot(tmp_path, "v3.0", [ROWS[:200] / 3], state=lambda rows: followed(rows, 0.6))
    plain, sources = read_sources([path], load_profile("so101"), Choice())
    kept, notes = keep_gains(plain, fit(plain, sources).profile, sources)
    assert kept.groups[0].lag is None
    assert any(note.startswith("not written: the lag and the delay") for note in notes)
    wrong = replace(plain, groups=(replace(plain.groups[0], lag=0.1), plain.groups[1]))
    assert keep_gains(wrong, fit(wrong, sources).profile, sources).profile.groups[0].lag > 0.3


def reported(text):
    """The lag plus the delay of the best fit, and the share of the motion that it predicts."""
    found = re.search(r"lag (\S+) s after a delay of (\S+) s, which predicts (\S+)%", text)
    return float(found[1]) + float(found[2]), float(found[3])


@pytest.mark.parametrize(
    ("name", "columns", "seconds"), [("droid-followed", "0-6", 0.23), ("unitree-g1", "7-13", 0.13)]
)
def test_a_real_arms_best_lag_is_reported_and_a_little_less_is_written(name, columns, seconds):
    profile, text = drafted(recording(name).with_suffix(".npz"), columns=columns)
    (arm,), (best, share) = profile.groups, reported(text)
    assert best == pytest.approx(seconds, abs=0.011)
    assert 0.75 * seconds < arm.lag + (arm.delay or 0) < best
    assert share > 93


def test_the_delay_of_an_arm_too_noisy_to_learn_from_is_named_and_not_written(tmp_path):
    noise = np.random.default_rng(0).normal(0, 0.3, ROWS.shape)
    path = lerobot(tmp_path, "v3.0", [ROWS / 3], state=lambda rows: trailing(rows, 25) + noise)
    profile, text = drafted(path)
    assert reported(text)[0] == pytest.approx(0.82, abs=0.03)
    assert (profile.groups[0].delay, profile.groups[0].lag) == (None, None)
    assert "the profile gets neither" in text


def test_contact_does_not_lengthen_the_reported_lag(tmp_path):
    rows = ROWS / 3
    states = rows.copy()
    for row in range(1, 600):  # For a second in every five, something drags on the arm.
        share = 0.05 if row % 150 > 120 else 0.3
        states[row] = states[row - 1] + share * (rows[row - 1] - states[row - 1])
    _, text = drafted(lerobot(tmp_path, "v3.0", [rows], state=lambda _: states))
    assert reported(text)[0] == pytest.approx(1 / 30 / 0.3 - 1 / 60, abs=0.008)


@pytest.mark.parametrize("arm", ["0-4", "-,-,-,-,-"])
def test_the_fingers_are_timed_over_all_grasps_whatever_their_unit(tmp_path, arm):
    rows = ROWS / 3
    rows[:, 5] = 30 * (np.arange(600) // 40 % 2)
    states = followed(rows)
    for row in range(1, 600):  # They take 0.6 s, but only 0.2 s in the last third.
        step = 30 / (18 if row < 400 else 6)
        states[row, 5] = states[row - 1, 5] + (rows[row - 1, 5] - states[row - 1, 5]).clip(
            -step, step
        )
    path = lerobot(tmp_path, "v3.0", [rows], state=lambda _: states * [1, 1, 1, 1, 1, 0.001])
    given, sources = read_sources([path], load_profile("so101"), Choice(state_columns=f"{arm},5"))
    profile, notes = fit(given, sources)
    assert profile.groups[1].travel_time == pytest.approx(0.57, abs=0.04)
    assert any(note.startswith("gripper: travel_time 0.5") for note in notes)


def test_fingers_that_are_there_at_once_get_no_travel_time(tmp_path):
    rows = ROWS / 3
    rows[:, 5] = 30 * (np.arange(600) // 40 % 2)
    profile, text = drafted(lerobot(tmp_path, "v3.0", [rows]))
    assert profile.groups[1].travel_time is None
    assert "no travel_time is fitted" in text
