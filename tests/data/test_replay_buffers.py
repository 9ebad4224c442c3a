"""Replay buffers in zarr, as Diffusion Policy and UMI write them."""

import pickle
import shutil

import numpy as np
import pytest
import zarr

from freespeed.data.episodes import Choice, read_episodes
from freespeed.data.store import DataError
from tests.data.test_draft import drafted
from tests.data.writers import read, replay_buffer, rewrite, so101, trailing

EPISODES = [so101(number, 100 + number) for number in range(3)]
ROWS, LENGTHS = np.concatenate(EPISODES), [100, 101, 102]


@pytest.mark.parametrize("name", ["a.zarr", "a.zarr.zip"])
@pytest.mark.parametrize("zarr_format", [2, 3])
def test_diffusion_policy(tmp_path, name, zarr_format):
    if zarr_format == 3 and zarr.__version__ < "3":
        pytest.skip("zarr 3 needs Python 3.11")
    arrays = {"action": ROWS, "robot_eef_pose": trailing(ROWS), "timestamp": np.arange(303) / 30}
    path = replay_buffer(tmp_path / name, LENGTHS, zarr_format, **arrays)
    found = list(read_episodes(path, None, Choice()))
    assert [e.rows.tolist() for e in found] == [rows.tolist() for rows in EPISODES]
    assert (np.concatenate([e.states for e in found]) == trailing(ROWS)).all()
    assert found[1].hz == pytest.approx(30)
    assert (read(path, "so101", episode=2) == EPISODES[2]).all()


def test_a_buffer_inside_a_zipped_folder(tmp_path):
    replay_buffer(tmp_path / "pusht" / "a.zarr", [303], action=ROWS)
    shutil.make_archive(tmp_path / "one", "zip", tmp_path, "pusht")
    for path in (tmp_path / "one.zip", tmp_path / "pusht"):
        assert (next(read_episodes(path, None, Choice())).rows == ROWS).all()
    replay_buffer(tmp_path / "pusht" / "b.zarr", [303], action=ROWS)
    shutil.make_archive(tmp_path / "two", "zip", tmp_path, "pusht")
    with pytest.raises(DataError, match="holds 2 replay buffers"):
        read(tmp_path / "two.zip", "so101")


def test_umi_has_each_robots_pose_and_gripper_for_actions(tmp_path):
    rows, arrays = ROWS / 100, {}
    for robot in ("robot0", "robot1"):
        arrays[f"{robot}_eef_pos"], arrays[f"{robot}_eef_rot_axis_angle"] = (
            rows[:, :3],
            rows[:, 2:5],
        )
        arrays[f"{robot}_gripper_width"], arrays[f"{robot}_demo_start_pose"] = rows[:, 5:], rows
    path = replay_buffer(tmp_path / "a.zarr.zip", LENGTHS, **arrays)
    profile, _ = drafted(path, hz=60)
    assert [(group.arm, group.kind) for group in profile.groups] == [
        (arm, kind) for arm in ("robot0", "robot1") for kind in ("position", "rotation", "gripper")
    ]
    assert (read(path, profile, episode=0) == rows[:100, [0, 1, 2, 2, 3, 4, 5] * 2]).all()
    del arrays["robot1_gripper_width"]
    with pytest.raises(DataError, match="choose its actions with --key") as refusal:
        read(
            replay_buffer(tmp_path / "b.zarr", LENGTHS, depth=np.ones((303, 4, 4)), **arrays),
            profile,
        )
    assert "depth" not in str(refusal.value)


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ({"dtype": "|O", "filters": [{"id": "pickle"}], "compressor": None}, "no columns of plain"),
        ({"filters": [{"id": "pickle"}], "compressor": None}, "stored with pickle"),
        ({"compressor": {"id": "pickle"}}, "stored with pickle"),
        ({"shape": [10**10, 6]}, "action is larger than 256 MiB"),
        ({"chunks": [10**10, 6]}, "a chunk of action is larger than 256 MiB"),
        ({"shape": ["303", "6"]}, "cannot be read as zarr"),
        ({}, "cannot be read as zarr"),
    ],
)
def test_nothing_is_unpickled_and_nothing_huge_is_read(tmp_path, header, message):
    path = replay_buffer(tmp_path / "a.zarr", [303], action=ROWS)
    rewrite(path / "data/action/.zarray", **header)
    (path / "data/action/0.0").write_bytes(pickle.dumps(Touch(tmp_path / "ran")))
    with pytest.raises(DataError, match=message):
        read(path, "so101")
    assert not (tmp_path / "ran").exists()


def test_other_zarr_data_is_named(tmp_path):
    path = replay_buffer(tmp_path / "a.zarr", [303], action=ROWS)
    shutil.rmtree(path / "meta")
    with pytest.raises(DataError, match="not a replay buffer in zarr: it has no meta/episode_ends"):
        read(path, "so101")
