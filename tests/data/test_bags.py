"""ROS 2 bags, without ROS."""

import numpy as np
import pytest

from freespeed import load_profile
from freespeed.calibration.inputs import read_sources
from freespeed.data import store
from freespeed.data.episodes import Choice, read_episodes
from freespeed.data.store import DataError
from tests.data.writers import (
    SO101,
    bag,
    joint_state,
    message,
    multi_array,
    read,
    so101,
    teleoperation,
    trailing,
    trajectory,
)

ROWS = so101(count=60)
PROFILE = load_profile("so101")


def episode(path, profile=PROFILE, **choice):
    (found,) = read_episodes(path, profile, Choice(**choice))
    return found


def forward(topic, rows):
    return [(topic, number / 30, multi_array(row)) for number, row in enumerate(rows)]


def reports(topic, names, rows):
    return [(topic, number / 30, joint_state(names, row)) for number, row in enumerate(rows)]


@pytest.mark.parametrize(("storage", "suffix"), [("MCAP", "mcap"), ("SQLITE3", "db3")])
def test_commands_and_state_each_at_their_own_rate(tmp_path, storage, suffix):
    folder = bag(tmp_path / "a", storage, teleoperation(ROWS))
    for path in (folder, *folder.glob(f"*.{suffix}")):
        found = episode(path)
        assert (found.rows == ROWS).all()
        assert found.states == pytest.approx(trailing(ROWS), abs=0.15)
        assert found.hz == pytest.approx(30)
        assert read_sources([path], PROFILE, Choice())[1][0].traces


def test_a_folder_of_bags_is_an_episode_each(tmp_path):
    for number in (2, 10):
        bag(tmp_path / f"episode_{number}", "MCAP", forward("/arm/commands", ROWS + number))
    assert (read(tmp_path, "so101", episode=10) == ROWS + 10).all()
    assert len([*read_episodes(tmp_path, PROFILE, Choice())]) == 2


def test_a_gripper_on_its_own_topic_holds_its_last_command(tmp_path):
    grips = [("/gripper/commands", at, multi_array([to])) for at, to in ((0.09, 30), (0.99, 5))]
    path = bag(tmp_path / "a", "MCAP", forward("/position/commands", ROWS[:, :5]) + grips)
    rows = read(path, "so101")
    assert (rows[:, :5] == ROWS[3:, :5]).all(), "rows begin once each column has a command"
    assert rows[:, 5].tolist() == [30] * 27 + [5] * 30


def test_commands_without_names_get_a_state_only_by_the_profiles_names(tmp_path):
    # Two publishers share the topic, and the state begins late.
    states = reports("/joint_states", SO101[4::-1], ROWS[:, 4::-1] + 1)[5:]
    states += reports("/joint_states", SO101[5:], ROWS[:, 5:] + 1)[5:]
    path = bag(tmp_path / "a", "SQLITE3", forward("/arm/commands", ROWS) + states)
    assert np.isnan(episode(path).states[:5]).all()
    assert episode(path).states[5:] == pytest.approx(ROWS[5:] + 1)
    assert "none was found among /joint_states (6)" in episode(path, None).about_states
    named = episode(path, None, state_columns=",".join(SO101))
    assert named.states[5:] == pytest.approx(ROWS[5:] + 1)


def test_a_trajectory_is_played_until_the_next_replaces_it(tmp_path):
    messages = [
        ("/arm/joint_trajectory", first / 30 - 1e-6, trajectory(SO101[::-1], rows[:, ::-1], 1 / 30))
        for first, rows in ((0, np.vstack((ROWS[:30], ROWS[:9]))), (30, ROWS[30:]))
    ]
    messages[1] = (messages[1][0], 1 - 2e-6, messages[1][2])
    assert (read(bag(tmp_path / "a", "MCAP", messages), "so101") == ROWS).all()


def test_twists_and_poses_have_names(tmp_path):
    linear, angular = (message("geometry_msgs/msg/Vector3", x=x, y=2.0, z=3.0) for x in (1.0, 4.0))
    twist = message("geometry_msgs/msg/Twist", linear=linear, angular=angular)
    point = message("geometry_msgs/msg/Point", x=1.0, y=2.0, z=3.0)
    turn = message("geometry_msgs/msg/Quaternion", x=0.0, y=0.6, z=0.0, w=0.8)
    pose = message("geometry_msgs/msg/Pose", position=point, orientation=turn)
    messages = [
        ("/delta_twist_cmds", 0, message("geometry_msgs/msg/TwistStamped", twist=twist)),
        ("/tool", 0, message("geometry_msgs/msg/PoseStamped", pose=pose)),
    ]
    path = bag(tmp_path / "a", "MCAP", messages)
    for key, values in {
        None: {"x": 1, "y": 2, "z": 3, "rx": 4, "ry": 2, "rz": 3},
        "/tool": {"x": 1, "y": 2, "z": 3, "qx": 0, "qy": 0.6, "qz": 0, "qw": 0.8},
    }.items():
        found = episode(path, None, key=key)
        assert dict(zip(found.names, found.rows[0], strict=True)) == values


def test_no_topic_is_guessed(tmp_path):
    arms = [reports(f"/{arm}/joint_states", SO101, ROWS + i) for i, arm in enumerate("abc")]
    with pytest.raises(DataError, match="/a/joint_states: named as observations"):
        read(bag(tmp_path / "one", "MCAP", arms[0]), "so101")
    path = bag(tmp_path / "two", "MCAP", arms[0] + arms[1])
    with pytest.raises(DataError, match=r"--key, from: /a/joint_states \(6\), /b/joint_states"):
        read(path, "so101")
    assert episode(path, key="/a/joint_states").states == pytest.approx(ROWS + 1)
    path = bag(tmp_path / "three", "MCAP", arms[0] + arms[1] + arms[2])
    assert episode(path, key="/a/joint_states").states is None
    path = bag(
        tmp_path / "four", "MCAP", forward("/a/commands", ROWS) + forward("/b/commands", ROWS)
    )
    with pytest.raises(DataError, match="--key, from: /a/commands"):
        read(path, "so101")


def test_a_bag_of_pictures_is_named_as_a_bag(tmp_path):
    messages = [("/image", 0, b"x"), ("/depth", 0, multi_array(np.zeros(640)))]
    with pytest.raises(DataError, match="a ROS 2 bag, but has no message of the types JointState"):
        read(bag(tmp_path / "a", "MCAP", messages), "so101")


def test_a_topic_past_the_limit_is_refused_by_its_count(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "MAX_BYTES", 5000)
    with pytest.raises(DataError, match="/arm/commands is larger than"):
        read(bag(tmp_path / "a", "MCAP", forward("/arm/commands", ROWS)), "so101")
