"""A ROS 2 bag, in MCAP or SQLite. A field is a topic, and a row is a command on the first.

Every message counts at the time at which it was recorded: that is the one clock that they share.
"""

from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from rosbags.rosbag2 import Reader
from rosbags.typesys import Stores, get_typestore

from freespeed.data.roles import is_commanded
from freespeed.data.store import DataError, Field, Part, Store, as_columns, check_size, reading
from freespeed.motion.names import listed
from freespeed.motion.profile_fields import MAX_COLUMNS
from freespeed.motion.space import Array

_TIME = "time_s"
_LOOK_AHEAD = 1000
"""Messages of a topic in which its joints are looked for. Each publisher may send only some."""
_TYPES = get_typestore(Stores.LATEST)

_Column = str | int
_Point = tuple[float, Iterable[tuple[_Column, float]]]
"""The seconds from a message until it commands these values."""


def _axes(prefix: str, vector: Any, axes: str = "xyz") -> list[tuple[_Column, float]]:
    return [(prefix + axis, getattr(vector, axis)) for axis in axes]


def _twist(twist: Any) -> list[_Point]:
    return [(0, _axes("", twist.linear) + _axes("r", twist.angular))]


def _pose(pose: Any) -> list[_Point]:
    return [(0, _axes("", pose.position) + _axes("q", pose.orientation, "xyzw"))]


def _trajectory(message: Any) -> Iterator[_Point]:
    """A point is the target from the moment at which the point before it is due."""
    start = 0.0
    for point in message.points:
        yield start, zip(message.joint_names, point.positions.tolist(), strict=False)
        start = point.time_from_start.sec + point.time_from_start.nanosec / 1e9


_POINTS: dict[str, Callable[[Any], Iterable[_Point]]] = {
    "sensor_msgs/msg/JointState": lambda m: [
        (0, zip(m.name or range(len(m.position)), m.position.tolist(), strict=False))
    ],
    "trajectory_msgs/msg/JointTrajectory": _trajectory,
    "std_msgs/msg/Float64MultiArray": lambda m: [(0, enumerate(m.data.tolist()))],
    "std_msgs/msg/Float32MultiArray": lambda m: [(0, enumerate(m.data.tolist()))],
    "std_msgs/msg/Float64": lambda m: [(0, [(0, m.data)])],
    "std_msgs/msg/Float32": lambda m: [(0, [(0, m.data)])],
    "geometry_msgs/msg/Twist": _twist,
    "geometry_msgs/msg/TwistStamped": lambda m: _twist(m.twist),
    "geometry_msgs/msg/Pose": _pose,
    "geometry_msgs/msg/PoseStamped": lambda m: _pose(m.pose),
}


def open_store(path: Path) -> Store:
    """Its topics of those types. No other message is decoded."""
    with reading("a ROS 2 bag"), Reader(path) as bag:
        topics = sorted({c.topic for c in bag.connections if c.msgtype in _POINTS})
        columns = {topic: found for topic in topics if (found := _columns(bag, topic))}
    if not columns:
        types = listed([name.rpartition("/")[2] for name in _POINTS])
        raise DataError(f"it is a ROS 2 bag, but has no message of the types {types}")
    fields = {
        topic: Field(len(own), [name for name in own if isinstance(name, str)])
        for topic, own in columns.items()
    }
    commands = [topic for topic in columns if is_commanded(topic) or topic.endswith("_trajectory")]
    arms = [topic for topic in commands if "grip" not in topic]
    actions = arms + [topic for topic in commands if "grip" in topic] if len(arms) == 1 else []
    part = Part(partial(_commands, path, columns), None, partial(_measured, path, columns))
    return Store(fields | {_TIME: Field()}, [part], None, actions)


def _points(bag: Reader, topic: str) -> Iterator[_Point]:
    """Those of a topic, at the seconds since the bag began."""
    connections = [c for c in bag.connections if c.topic == topic and c.msgtype in _POINTS]
    began = bag.start_time
    for connection, recorded, data in bag.messages(connections):
        message = _TYPES.deserialize_cdr(data, connection.msgtype)
        for after, values in _POINTS[connection.msgtype](message):
            yield (recorded - began) / 1e9 + after, values


def _columns(bag: Reader, topic: str) -> list[_Column]:
    """None if there are more than a profile can have, as in an array that holds a depth image."""
    columns: dict[_Column, float] = {}
    for _, values in islice(_points(bag, topic), _LOOK_AHEAD):
        columns.update(values)
        if len(columns) > MAX_COLUMNS:
            return []
    return list(columns)


def _series(path: Path, topic: str, columns: list[_Column]) -> list[tuple[Array, Array]]:
    """The times and the values of each column. A message ends what an earlier one had planned."""
    series: dict[_Column, tuple[array[float], array[float]]]
    series = defaultdict(lambda: (array("d"), array("d")))
    with reading("a ROS 2 bag"), Reader(path) as bag:
        check_size(topic, 16 * len(columns) * bag.topics[topic].msgcount)
        for seconds, point in _points(bag, topic):
            for column, value in point:
                times, values = series[column]
                while times and times[-1] >= seconds:
                    del times[-1], values[-1]
                times.append(seconds)
                values.append(value)
    return [(np.asarray(series[column][0]), np.asarray(series[column][1])) for column in columns]


def _commands(
    path: Path, columns: dict[str, list[_Column]], keys: Sequence[str]
) -> Mapping[str, Array]:
    """A row for each command on the first topic, once every column has one. The others hold."""
    series = {key: _series(path, key, columns[key]) for key in keys if key != _TIME}
    clock = max((times for times, _ in series[keys[0]]), key=len)
    clock = clock[clock >= max(times[0] for own in series.values() for times, _ in own)]
    return {_TIME: as_columns(clock)} | {
        key: np.column_stack([v[times.searchsorted(clock, "right") - 1] for times, v in own])
        for key, own in series.items()
    }


def _measured(
    path: Path, columns: dict[str, list[_Column]], keys: Sequence[str], rows: Mapping[str, Array]
) -> Mapping[str, Array]:
    """Interpolated at the time of each row. NaN before the first message, and after the last."""
    clock = rows[_TIME][:, 0]
    return {
        key: np.column_stack(
            [np.interp(clock, *own, np.nan, np.nan) for own in _series(path, key, columns[key])]
        )
        for key in keys
    }
