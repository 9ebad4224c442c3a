"""Data opens as it is stored."""

import sys

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from freespeed import load_profile
from freespeed.data.episodes import Choice, read_episodes
from freespeed.data.store import DataError
from freespeed.errors import MissingExtraError
from tests.data.writers import NAMES, aloha, lerobot, read, robomimic, so101, table, trailing

EPISODES = [so101(number) for number in range(3)]
STEPS = [np.random.default_rng(seed).uniform(-1, 1, (30, 7)) for seed in range(12)]


def episodes(path, profile="so101"):
    return list(read_episodes(path, load_profile(profile), Choice()))


@pytest.mark.parametrize("version", ["v2.0", "v2.1", "v3.0"])
def test_a_lerobot_data_set(tmp_path, version):
    lerobot(tmp_path, version, EPISODES)
    for rows, episode in zip(EPISODES, episodes(tmp_path), strict=True):
        assert (episode.rows == rows).all()
        assert (episode.states == trailing(rows)).all()
        assert (read(tmp_path, "so101", episode=episode.number) == rows).all()
    with pytest.raises(DataError, match="choose one with --episode; its episodes are 0 to 2"):
        read(tmp_path, "so101")
    with pytest.raises(DataError, match="no episode 3; its episodes are 0 to 2"):
        read(tmp_path, "so101", episode=3)


@pytest.mark.parametrize("spelt", [list, lambda names: [names], lambda names: {"motors": names}])
def test_its_names_give_the_order_also_in_one_of_its_files(tmp_path, spelt):
    lerobot(tmp_path, "v2.1", [so101()[:, ::-1]], names=spelt(NAMES[::-1]))
    for path in (tmp_path, *tmp_path.glob("data/*/*")):
        (episode,) = episodes(path)
        assert (episode.rows == so101()).all()
        assert (episode.states == trailing(so101())).all()


def test_images_are_never_read(tmp_path):
    (file,) = lerobot(tmp_path, "v2.1", [so101()], image_bytes=1000).glob("data/*/*")
    with file.open("r+b") as stream:  # The images are the first column.
        stream.write(b"PAR1" + bytes(100_000))
    with pytest.raises(OSError, match="header"):
        pq.read_table(file)
    assert (read(tmp_path, "so101") == so101()).all()


def test_a_lone_parquet_file_of_named_columns(tmp_path):
    times = (np.arange(120) * 1e9 / 15).astype("M8[ns]")
    columns = {"task": ["pick"] * 120, "time": times, **dict(zip(NAMES, so101().T, strict=True))}
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    (episode,) = episodes(tmp_path / "a.parquet")
    assert (episode.rows == so101()).all()
    assert episode.hz == pytest.approx(15)


def test_a_folder_of_aloha_episodes(tmp_path):
    made = {number: np.tile(STEPS[number], 2) / 100 for number in (2, 10)}
    for number, rows in made.items():
        aloha(tmp_path / f"episode_{number}.hdf5", rows)
    (tmp_path / "metadata.yaml").write_text("operator: Kim")  # It is no ROS 2 bag for that.
    for rows, episode in zip(made.values(), episodes(tmp_path, "aloha"), strict=True):
        assert (episode.rows == rows).all()
        assert (episode.states == trailing(rows)).all()
    assert (read(tmp_path, "aloha", episode=10) == made[10]).all()
    assert not read(tmp_path / "episode_2.hdf5", "aloha", key="observations/qvel").any()
    with pytest.raises(DataError, match="its episodes are 2, 10"):
        read(tmp_path, "aloha")


def test_robomimic_and_libero(tmp_path):
    path = robomimic(tmp_path / "a.hdf5", STEPS)
    found = episodes(path, "libero")
    assert [(e.number, e.hz) for e in found] == [(number, 20) for number in range(12)]
    assert (read(path, "libero", episode=10) == STEPS[10]).all()
    with pytest.raises(DataError, match=r"no key 'act'; it has actions \(7\), obs/joint_states"):
        read(path, "libero", key="act")


@pytest.mark.parametrize("name", ["data/demo_{}", "data/demo_{}_success", "traj_{}", "episode{}"])
def test_demonstrations_are_found_beside_other_things(tmp_path, name):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["data/mask/train"], file["data/total"] = [b"demo_0"], 360
        for number, rows in enumerate(STEPS):
            file[f"{name.format(number)}/actions"] = rows
    found = episodes(tmp_path / "a.h5", "libero")
    assert [(e.number, e.rows.tolist()) for e in found] == [
        *enumerate(map(np.ndarray.tolist, STEPS))
    ]


def test_numbered_cameras_are_no_episodes(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["action"], file["camera_0/pose"], file["camera_1/pose"] = STEPS[:3]
    assert (read(tmp_path / "a.h5", "libero") == STEPS[0]).all()


def test_npz(tmp_path):
    path, rows = tmp_path / "a.npz", np.concatenate(STEPS[:3])
    np.savez(path, action=rows, img=np.zeros((90, 4, 4, 3)), episode_ends=[30, 60, 90], fps=20)
    assert (read(path, "libero", episode=1) == STEPS[1]).all()
    np.savez(path, rows)
    assert (read(path, "libero") == rows).all()
    np.savez(path, grip=rows[:, 6], arm=rows[:, :6], force=rows[:, :3])
    with pytest.raises(DataError, match=r"--key, from: arm \(6\), force \(3\), grip"):
        read(path, "libero")
    assert (read(path, "libero", key="arm,grip") == rows).all()
    np.savez(path, action=rows, episode_ends=[30, 80])
    with pytest.raises(DataError, match="episode_ends does not rise to the 90 rows"):
        read(path, "libero")


def test_npz_is_never_unpickled(tmp_path):
    np.savez(tmp_path / "a.npz", action=STEPS[0].astype(object))
    with pytest.raises(DataError, match="no columns of plain numbers"):
        read(tmp_path / "a.npz", "libero")


@pytest.mark.parametrize(
    ("name", "marks"),
    [
        ("episode", np.repeat([0, 1], 120)),
        ("frame_index", np.tile(range(120), 2)),
        ("timestamp", np.tile(np.arange(120) / 30, 2)),
    ],
)
def test_one_table_of_several_episodes(tmp_path, name, marks):
    path = table(tmp_path / "a.csv", [name, *NAMES], marks, np.concatenate(EPISODES[:2]))
    assert (read(path, "so101", episode=1) == EPISODES[1]).all()
    assert (read(path, "so101", episode=1, hz=30) == EPISODES[1]).all()


def test_an_index_within_each_chunk_parts_no_episode(tmp_path):
    marks = np.zeros(120), np.arange(120) % 10
    path = table(tmp_path / "a.csv", ["episode", "step", *NAMES], *marks, so101())
    assert (read(path, "so101") == so101()).all()


def test_times_that_cannot_be_read_have_a_way_out(tmp_path):
    (path := tmp_path / "a.csv").write_text("time,x,y\n10:00:01,1,2\n10:00:02,3,4\n")
    with pytest.raises(DataError, match="'10:00:01' is not a finite number; --hz"):
        read(path, "pusht")
    assert read(path, "pusht", hz=10).tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize("suffix", [".parquet", ".hdf5", ".npz", ".npy", ".zip", ".mcap", ".db3"])
@pytest.mark.parametrize("content", [b"", b"x,y\n1,2\n"])
def test_a_file_that_is_not_what_it_is_called(tmp_path, suffix, content):
    (path := tmp_path / f"a{suffix}").write_bytes(content)
    with pytest.raises(DataError, match=f"^{path}: .*(cannot be read as|is not a)"):
        read(path, "pusht")


def test_a_data_set_that_is_not_whole(tmp_path):
    with pytest.raises(DataError, match=r"no meta/info\.json.* and no recordings"):
        read(tmp_path, "so101")
    (file,) = lerobot(tmp_path, "v2.1", [so101()]).glob("data/*/*")
    file.write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(DataError, match="git lfs pull"):
        read(tmp_path, "so101")
    file.unlink()
    with pytest.raises(DataError, match="no Parquet files"):
        read(tmp_path, "so101")
    (tmp_path / "meta" / "info.json").write_text('{"codebase_version": "v1.6"}')
    with pytest.raises(DataError, match="format 2 or 3"):
        read(tmp_path, "so101")


def test_an_array_past_the_limit_is_refused_unread(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("action", (10**10, 2), "f8", chunks=True)
    with pytest.raises(DataError, match="action is larger than 256 MiB"):
        read(tmp_path / "a.h5", "pusht")


def test_the_missing_extra_is_named(tmp_path, monkeypatch):
    path = aloha(tmp_path / "a.hdf5", np.zeros((9, 14)))
    monkeypatch.setitem(sys.modules, "h5py", None)
    monkeypatch.delitem(sys.modules, "freespeed.data.hdf5", raising=False)
    with pytest.raises(MissingExtraError, match="'data' extra"):
        read(path, "aloha")
