"""Data laid out as its makers' own programs lay it out, from synthetic rows."""

import json
import shutil

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import zarr
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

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


def lerobot(
    folder,
    version,
    episodes,
    fps=30,
    names=NAMES,
    image_bytes=0,
    state=trailing,
    state_names=None,
    timed_hz=None,
):
    """Before version 3.0 a file is an episode; since then it holds several."""
    tables = []
    for number, rows in enumerate(episodes):
        count, width = rows.shape
        images = [{"bytes": np.random.bytes(image_bytes), "path": ""} for _ in range(count)]
        columns = {
            "observation.images.top": images,
            "observation.state": _vectors(state(rows), version),
            "action": _vectors(rows, version),
            "timestamp": np.arange(count, dtype=np.float32) / (timed_hz or fps),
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
    measured = vector | {"names": state_names or names}
    features = {"action": vector, "observation.state": measured, "index": {"names": None}}
    (folder / "meta").mkdir()
    info = {"codebase_version": version, "fps": fps, "features": features}
    (folder / "meta" / "info.json").write_text(json.dumps(info))
    return folder


def _vectors(rows, version):
    return pa.array(
        rows.tolist(), pa.list_(pa.float32(), -1 if version == "v2.0" else rows.shape[1])
    )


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


def rtde(path, targets, actual, hz=125):
    """As `record.py` of Universal Robots' client writes it."""
    speeds = np.gradient(targets, axis=0) * hz
    series = {
        "target_q": targets,
        "target_qd": speeds,
        "actual_q": actual,
        "actual_qd": speeds,
        "actual_TCP_pose": actual / 2,
        "target_TCP_pose": targets / 2,
    }
    names = ["timestamp", *(f"{key}_{i}" for key in series for i in range(6))]
    times, ones = 4029.539 + np.arange(len(targets)) / hz, np.ones(len(targets))
    rows = np.column_stack((times, *series.values(), ones, ones / 5))
    header = " ".join([*names, "target_speed_fraction", "actual_execution_time"])
    np.savetxt(path, rows, header=header, comments="")
    return path


def replay_buffer(path, lengths, zarr_format=2, **arrays):
    """A folder, or a zip file of one. The image has UMI's codec, which is not installed."""
    folder = path.with_suffix("") if path.suffix == ".zip" else path
    # zarr 2, which Python 3.10 gets, knows only its own format.
    options = {"zarr_format": zarr_format} if zarr.__version__ >= "3" else {}
    zarr.open_group(str(folder), mode="w", **options)
    arrays = {f"data/{key}": rows for key, rows in arrays.items()}
    for key, rows in (arrays | {"meta/episode_ends": np.cumsum(lengths)}).items():
        chunks = (1000, *rows.shape[1:])
        zarr.array(rows, store=str(folder), path=key, chunks=chunks, **options)
    if zarr_format == 2:
        shape = (sum(lengths), 224, 224, 3)
        zarr.create(shape, dtype="u1", store=str(folder), path="data/camera0_rgb", **options)
        rewrite(folder / "data/camera0_rgb/.zarray", compressor={"id": "imagecodecs_jpegxl"})
    if folder != path:
        shutil.make_archive(folder, "zip", folder)
        shutil.rmtree(folder)
    return path


def rewrite(header, **fields):
    header.write_text(json.dumps(json.loads(header.read_text()) | fields))


ROS = get_typestore(Stores.LATEST)


def message(kind, **fields):
    """With a stamp of 0, as from a clock that has nothing to do with the recorder's."""
    if "header" in dict(ROS.fielddefs[kind][1]):
        stamp = ROS.types["builtin_interfaces/msg/Time"](0, 0)
        fields["header"] = ROS.types["std_msgs/msg/Header"](stamp, "")
    return ROS.types[kind](**fields)


def joint_state(names, values):
    none = np.empty(0)
    fields = {"name": list(names), "position": np.array(values), "velocity": none, "effort": none}
    return message("sensor_msgs/msg/JointState", **fields)


def multi_array(values):
    layout = message("std_msgs/msg/MultiArrayLayout", dim=[], data_offset=0)
    return message("std_msgs/msg/Float64MultiArray", layout=layout, data=np.array(values, float))


def trajectory(names, rows, period):
    unused = dict.fromkeys(("velocities", "accelerations", "effort"), np.empty(0))
    points = []
    for number, row in enumerate(rows, 1):
        seconds, nanoseconds = divmod(round(number * period * 1e9), 10**9)
        due = message("builtin_interfaces/msg/Duration", sec=seconds, nanosec=nanoseconds)
        fields = {"positions": np.array(row), "time_from_start": due, **unused}
        points.append(message("trajectory_msgs/msg/JointTrajectoryPoint", **fields))
    return message("trajectory_msgs/msg/JointTrajectory", joint_names=list(names), points=points)


def bag(path, storage, messages):
    """Each is a topic, its seconds and a message. Bytes go as an image that cannot be decoded."""
    with Writer(path, version=9, storage_plugin=StoragePlugin[storage]) as writer:
        connections = {}
        for topic, seconds, each in sorted(messages, key=lambda entry: entry[1]):
            kind = getattr(each, "__msgtype__", "sensor_msgs/msg/Image")
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, kind, typestore=ROS)
            data = each if isinstance(each, bytes) else ROS.serialize_cdr(each, kind)
            writer.write(connections[topic], 17 * 10**17 + round(seconds * 1e9), data)
    return path


def teleoperation(rows, image_bytes=9):
    """Commands at 30 Hz, and an arm 0.1 s behind them that reports at 100 Hz in its own order."""
    times, order = np.arange(len(rows)) / 30, np.argsort(SO101)
    for seconds, row in zip(times, rows, strict=True):
        yield "/arm/joint_commands", seconds, joint_state(SO101, row)
        yield "/camera/image_raw", seconds, bytes(image_bytes)
    reports = np.arange(0, times[-1] + 0.02, 0.01)
    states = np.column_stack([np.interp(reports - 0.1, times, own) for own in rows.T[order]])
    for seconds, state in zip(reports, states, strict=True):
        yield "/joint_states", seconds, joint_state(sorted(SO101), state)
