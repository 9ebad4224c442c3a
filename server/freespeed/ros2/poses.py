"""The poses of end effectors, from a PoseStamped or from tf."""

import math
import time
from typing import Any

from geometry_msgs.msg import PoseStamped
from rclpy.node import Node
from rclpy.time import Time

from freespeed.ros2.graph import Inbox, optional
from freespeed.ros2.measures import Pose, pose_key, unflipped
from freespeed.ros2.readings import Readings
from freespeed.ros2.settings import PoseSettings, Settings

_UNIT_TOLERANCE = 0.01


class Poses:
    """Each is required, and goes stale as a joint does."""

    def __init__(self, node: Node, settings: Settings) -> None:
        self._given = {pose_key(name): pose for name, pose in settings.poses.items()}
        self.readings = Readings(node, settings.joint_state_timeout, settings.use_stamps)
        self._inboxes = {
            key: Inbox(node, PoseStamped, pose.topic)
            for key, pose in self._given.items()
            if pose.topic
        }
        self._stamps: dict[str, Any] = {}
        self.use_tf = len(self._inboxes) < len(self._given)
        if self.use_tf:
            self._tf = optional("tf2_ros", "Buffer")()
            self._listener = optional("tf2_ros", "TransformListener")(self._tf, node)
            self._tf_error = optional("tf2_ros", "TransformException")

    def problem(self) -> str:
        """Takes in what has come. Says why the robot must hold; empty if all is fresh."""
        for key, given in self._given.items():
            if given.link:
                self._look_up(key, given)
            for message in self._inboxes.get(key, ()):
                self._note(key, message.header, message.pose.position, message.pose.orientation)
        for key, given in self._given.items():
            if why := self.readings.problem(key, time.monotonic()):
                source = f"on {given.topic}" if given.topic else f"of {given.link} in tf"
                return f"stale pose {source}: {why}"
        return ""

    def _look_up(self, key: str, given: PoseSettings) -> None:
        try:
            found = self._tf.lookup_transform(given.frame, given.link, Time())
        except self._tf_error as error:
            self.readings.flaws[key] = f"{error!s:.300}"
            return
        if found.header.stamp != self._stamps.get(key):  # tf answers with its last for ever.
            self._stamps[key] = found.header.stamp
            self._note(key, found.header, found.transform.translation, found.transform.rotation)

    def _note(self, key: str, header: Any, at: Any, turn: Any) -> None:
        position, q = (at.x, at.y, at.z), (turn.w, turn.x, turn.y, turn.z)
        readings, frame = self.readings, self._given[key].frame
        if header.frame_id != frame:
            readings.flaws[key] = f"its frame is {header.frame_id!r:.100}, not {frame!r}"
        elif not (math.isfinite(sum(position)) and abs(math.hypot(*q) - 1) < _UNIT_TOLERANCE):
            readings.flaws[key] = "it has a NaN, or no unit quaternion"
        else:
            last = readings.latest[key].value.orientation if key in readings.latest else None
            readings.note(header, {key: Pose(position, unflipped(q, last))})
