"""Data laid out as its makers' own programs lay it out, from synthetic rows."""

import json

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from freespeed import load_profile
from freespeed.data.episodes import Choice, read_recording
from freespeed.motion.space import Space

SO101 = ["shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper"]
NAMES = [f"{name}.pos" for name in SO101]


def read(path, profile, **choice):
    return read_recording(path, Space(load_profile(profile)), Choice(**choice))


def so101(episode=0, count=120):
    """One reach and grasp. Episodes begin 10 degrees apart, which is a step that none takes."""
    turn = np.arange(count)[:, None] / 20 + np.arange(5)
    arm = np.array([0, -60, 60, 50, -40]) + 10 * episode + 30 * np.sin(turn)
    gripper = np.interp(np.arange(count) / count, [0, 0.2, 0.4, 0.7, 0.8], [2, 30, 10, 10, 30])
    return np.column_stack((arm, gripper)).astype(np.float32).astype(float)


def trailing(rows, steps=3):
    return np.concatenate((rows[:1].repeat(steps, 0), rows[:-steps]))


def lerobot(folder, version, episodes, fps=30, names=NAMES, image_bytes=0):
    """Before version 3.0 a file is an episode; since then it holds several."""
    tables = []
    for number, rows in enumerate(episodes):
        count, width = rows.shape
        kind = pa.list_(pa.float32(), -1 if version == "v2.0" else width)
        images = [{"bytes": np.random.bytes(image_bytes), "path": ""} for _ in range(count)]
        columns = {
            "observation.images.top": images,
            "observation.state": pa.array(trailing(rows).tolist(), kind),
            "action": pa.array(rows.tolist(), kind),
            "timestamp": np.arange(count, dtype=np.float32) / fps,
            "frame_index": range(count),
            "episode_index": [number] * count,
            "index": sum(map(len, tables)) + np.arange(count),
            "task_index": [0] * count,
        }
        tables.append(pa.table(columns))
    (data := folder / "data" / "chunk-000").mkdir(parents=True)
    if version == "v3.0":
        for first in range(0, len(tables), 2):
            both = pa.concat_tables(tables[first : first + 2])
            pq.write_table(both, data / f"file-{first // 2:03d}.parquet")
    else:
        for number, table in enumerate(tables):
            pq.write_table(table, data / f"episode_{number:06d}.parquet")
    vector = {"dtype": "float32", "shape": [width], "names": names}
    features = {"action": vector, "observation.state": vector, "index": {"names": None}}
    (folder / "meta").mkdir()
    info = {"codebase_version": version, "fps": fps, "features": features}
    (folder / "meta" / "info.json").write_text(json.dumps(info))
    return folder


def aloha(path, rows):
    """Its images would take gigabytes, and take no room since they are never written."""
    with h5py.File(path, "w") as file:
        file.attrs["sim"] = True
        file.create_dataset(
            "observations/images/top", (len(rows), 4800, 6400, 3), "u1", chunks=True
        )
        file["observations/qpos"], file["observations/qvel"] = trailing(rows), 0 * rows
        file["action"] = rows
    return path


def robomimic(path, episodes, hz=20):
    """LIBERO has the same layout."""
    with h5py.File(path, "w") as file:
        data = file.create_group("data")
        data.attrs["env_args"] = json.dumps({"type": 1, "env_kwargs": {"control_freq": hz}})
        file["mask/train"] = [b"demo_0"]
        for number, rows in enumerate(episodes):
            demo, count = data.create_group(f"demo_{number}"), len(rows)
            demo["actions"], demo["states"] = rows, np.zeros((count, 45))
            demo["rewards"], demo["obs/joint_states"] = np.zeros(count), np.ones((count, 7))
            demo.create_dataset("obs/agentview_rgb", (count, 128, 128, 3), "u1", chunks=True)
    return path


def table(path, names, *columns):
    np.savetxt(path, np.column_stack(columns), "%.17g", ",", header=",".join(names), comments="")
    return path
