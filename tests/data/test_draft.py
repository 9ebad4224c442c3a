"""From a data set to a profile."""

import re
import shlex

import numpy as np
import pytest
import tomli

from freespeed import load_profile
from freespeed.calibration.draft import draft
from freespeed.calibration.fit import fit
from freespeed.calibration.inputs import read_sources
from freespeed.data.episodes import Choice, read_episodes
from freespeed.errors import FreeSpeedError
from freespeed.motion.checks import check_chunk, check_start
from freespeed.motion.profile_files import validate_profile
from freespeed.motion.space import Space
from freespeed_client import OperatorClient
from tests.data.writers import lerobot, read, so101, table, trailing
from tests.support import ROOT, recording, run

EPISODES = [so101(number) for number in range(3)]


def drafted(path, **choice):
    text, notes = draft(list(read_episodes(path, None, Choice(**choice))), "mine")
    return validate_profile(tomli.loads(text), "draft"), "\n".join([text, *notes])


def calibrated(path, profile="so101"):
    return fit(*read_sources([path], load_profile(profile), Choice()))


def test_the_manuals_page_leads_from_a_data_set_to_a_sidecar(tmp_path, serve, monkeypatch):
    lerobot(tmp_path / "my-data-set", "v3.0", EPISODES, fps=15)
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs" / "data.md").read_text(encoding="utf-8")
    *steps, last = re.findall(r"^freespeed (.*)", page.split("\n## ")[1], re.M)
    assert [step.split()[0] for step in steps] == ["profiles", "calibrate", "retime"]
    for command, _, output in (step.partition(" > ") for step in steps):
        result = run(*shlex.split(command))
        assert result.returncode == 0, result.stderr
        (tmp_path / (output or "nothing")).write_text(result.stdout)
    assert (tmp_path / "fast.png").read_bytes().startswith(b"\x89PNG")
    with OperatorClient(serve(*shlex.split(last)[1:]).address) as operator:
        assert operator.status().profile_fields["hz"] == 15


def test_calibrate_takes_the_rate_the_state_and_no_step_between_episodes(tmp_path):
    profile, notes = calibrated(lerobot(tmp_path, "v3.0", EPISODES, fps=15))
    arm = profile.groups[0]
    assert (profile.hz, arm.top_step.per_axis, arm.max_step.per_axis) == (15, 1.5, 6)
    assert (arm.lag or 0) + arm.delay == pytest.approx(2.5 / 15, abs=0.04)
    assert "single_arm: the targets lead the robot by up to 4.5" in notes[-1]


def test_a_higher_rate_never_lets_the_robot_go_faster(tmp_path):
    arm = calibrated(lerobot(tmp_path, "v3.0", EPISODES, fps=60)).profile.groups[0]
    assert (arm.max_step.per_axis, arm.max_change.per_axis) == (3, 0.75)


def test_a_draft_has_the_data_s_names_rate_and_ranges_and_marks_the_rest(tmp_path):
    names = ["left_x", "left_y", "left_roll", "left_pitch", "left_yaw", 'left "grip"\n']
    profile, text = drafted(lerobot(tmp_path, "v2.1", EPISODES, fps=15, names=names))
    assert (profile.hz, profile.column_names) == (15, [name.strip() for name in names])
    position, rotation, gripper = profile.groups
    assert (position.kind, position.mode, position.arm) == ("position", "absolute", "left")
    assert (rotation.form, gripper.thresholds) == ("euler", pytest.approx((18, 22), abs=0.6))
    assert position.top_step.length == pytest.approx(1.87, abs=0.01)
    marked = set(re.findall(r"# CONFIRM.*\n(\w+)", text))
    assert marked == {"horizon", "mode", "max_step", "max_jump", "form", "bounds"}


def test_a_draft_finds_a_hand_and_a_joint_that_wraps(tmp_path):
    rows = np.radians(so101())
    rows[:, 1] = (rows[:, 1] - 2 + np.pi) % (2 * np.pi) - np.pi
    path = table(tmp_path / "a.csv", ["q0", "q1", "q2", "thumb", "finger_1", "finger_2"], rows)
    profile, text = drafted(path, hz=30)
    arm, hand = profile.groups
    assert (arm.turns, hand.kind, hand.stroke) == ({1: 2 * np.pi}, "hand", 0.1)
    assert (arm.top_step.per_axis < 0.03, hand.max_jump.per_axis > 1) == (True, True)
    assert {"wrap", "stroke"} < set(re.findall(r"# CONFIRM.*\n(\w+)", text))


def test_a_draft_never_guesses_a_rate_without_saying_so(tmp_path):
    path = table(tmp_path / "a.csv", "abc", so101()[:, :3])
    with pytest.raises(FreeSpeedError, match="give it with --hz"):
        drafted(path)
    assert drafted(path, hz=25)[0].hz == 25
    path = table(tmp_path / "a.csv", "tabc", np.arange(120) / 25, so101()[:, :3])
    assert "# CONFIRM: the rows a second of your policy\nhz = 25.0" in drafted(path)[1]


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize(
    "name", ["aloha", "droid-joints-3", "droid-pose-2", "droid-velocity-1", "libero", "pusht-1"]
)
def test_a_draft_for_a_real_recording_takes_it_and_has_its_meaning_by_name(tmp_path, name, header):
    own = load_profile(name.rstrip("-123"))
    rows = np.loadtxt(recording(name), delimiter=",", skiprows=1)
    path = recording(name) if header else table(tmp_path / "a.csv", [], rows)
    profile, text = drafted(path, hz=own.hz)
    if header:
        assert [(g.kind, g.columns, g.mode) for g in profile.groups] == [
            (g.kind, g.columns, g.mode) for g in own.groups
        ]
    else:
        assert re.search(f"if this robot is that of profile .*{own.name}", text)
    assert "takes 1 of 1 episodes" in text
    assert (read(path, profile) == rows).all()


def test_an_unknown_robot_is_not_taken_for_a_built_in_one_by_its_width(tmp_path):
    path = table(tmp_path / "a.csv", [], so101())
    with pytest.raises(FreeSpeedError, match=r"--hz; or, if this robot is that of profile so101"):
        drafted(path)
    profile, text = drafted(path, hz=30)
    assert ([group.name for group in profile.groups], profile.horizon) == (["joints"], 15)
    assert re.search(r"is a guess(?s:.*)# CONFIRM.*\ncolumns", text)
    rows = np.column_stack((np.radians(so101()[:, :5]), (so101()[:, 5] / 25).clip(max=1)))
    kinds = [group.kind for group in drafted(table(path, [], rows), hz=30)[0].groups]
    assert kinds == ["joints", "gripper"]


def sent(profile, rows, state):
    """Raises what the sidecar would, for the first chunk of a robot in that state."""
    space = Space(profile)
    check_chunk(space, rows, profile.horizon)
    check_start(space, rows[0].tolist(), state.tolist(), None)


def test_a_draft_takes_an_idle_arm_that_rests_off_its_target(tmp_path):
    working = np.radians(so101()[:, :3])
    rows = np.hstack([0.5 + 0.03 * working, working])
    states = trailing(rows) + np.repeat([0.055, 0], 3)
    names = [f"{side}_joint_{joint}" for side in ("left", "right") for joint in range(3)]
    profile, text = drafted(lerobot(tmp_path, "v3.0", [rows], names=names, state=lambda _: states))
    sent(profile, rows, states[0])
    assert 0.055 < profile.groups[0].max_jump.per_axis < 0.08
    assert "takes 1 of 1 episodes" in text


def test_a_draft_takes_an_episode_that_sets_out_far_from_its_first_target(tmp_path):
    states = trailing(EPISODES[0])
    states[0, 0] += 12
    profile, _ = drafted(lerobot(tmp_path, "v3.0", EPISODES[:1], state=lambda _: states))
    sent(profile, EPISODES[0], states[0])
    assert profile.groups[0].max_jump.per_axis == pytest.approx(15, abs=0.1)


def test_a_draft_has_bounds_just_beyond_each_joints_travel(tmp_path):
    profile, text = drafted(lerobot(tmp_path, "v3.0", EPISODES))
    bounds, rows = profile.groups[0].bounds, np.concatenate(EPISODES)[:, :5]
    assert bounds.min == pytest.approx(rows.min(0) - 8, abs=0.3)
    assert bounds.max == pytest.approx(rows.max(0) + 8, abs=0.3)
    assert len(re.findall(r"# CONFIRM.*\nbounds", text)) == 2


@pytest.mark.parametrize(("leap", "taken"), [(-5.5, 3), (500, 2)])
def test_a_draft_takes_a_leap_but_loosens_no_limit_for_a_glitch(tmp_path, leap, taken):
    rows = EPISODES[1].copy()
    rows[50:, 0] += leap
    path = lerobot(tmp_path, "v3.0", [EPISODES[0], rows, EPISODES[2]])
    profile, text = drafted(path, state_columns="")
    assert profile.groups[0].max_step.per_axis == 1.5
    assert profile.groups[0].max_jump.per_axis < 7.5
    assert f"takes {taken} of 3 episodes" in text
    assert (
        ("episode 1: row 5" in text)
        == ("It refuses 1 of" in text.replace("\n# ", " "))
        == (taken < 3)
    )


def test_a_state_that_drops_out_or_has_another_unit_does_not_widen_max_jump(tmp_path):
    def dropout(rows):
        return trailing(rows) * (np.arange(len(rows)) != 50)[:, None]

    for name, state in {"a": dropout, "b": np.radians}.items():
        profile, text = drafted(lerobot(tmp_path / name, "v3.0", EPISODES, state=state))
        assert profile.groups[0].max_jump.per_axis < 6
    assert "measured state: it is not used, since it lies far from the targets" in text


def test_a_robot_that_stands_still_gives_no_draft(tmp_path):
    with pytest.raises(FreeSpeedError, match="its actions change in 0 rows"):
        drafted(table(tmp_path / "a.csv", "abc", np.ones((50, 3))), hz=10)
