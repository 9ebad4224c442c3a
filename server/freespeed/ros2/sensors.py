"""What the robot reports: joints and cameras, and whether they are fresh.

The executor's thread writes, and the thread of the ticks reads.
"""

import math
import time
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from rclpy.node import Node
from rclpy.qos import QoSProfile, qos_profile_sensor_data
from sensor_msgs.msg import CompressedImage, Image, JointState

from freespeed.ros2 import images
from freespeed.ros2.settings import Settings, by_key
from freespeed.ros2.wiring import Wiring

_ANY_JOINT = ""
"""Stands for the message itself, which must keep coming even if no joint is read from it."""


class _Reading(NamedTuple):
    value: Any
    stamp: int
    arrived: float
    delay: float
    """How old its stamp said that it was by then."""


class _Readings:
    """The latest value under each name."""

    def __init__(self, node: Node, timeout: float, use_stamps: bool) -> None:
        self._clock, self._timeout, self._use_stamps = node.get_clock(), timeout, use_stamps
        self.latest: dict[str, _Reading] = {}
        self.flaws: dict[str, str] = {}

    def note(self, header: Any, values: dict[str, Any]) -> None:
        now = time.monotonic()
        stamp = header.stamp.sec * 10**9 + header.stamp.nanosec if self._use_stamps else 0
        delay = max(0.0, (self._clock.now().nanoseconds - stamp) / 1e9) if stamp else 0.0
        for name, value in values.items():
            before = self.latest.get(name)
            if not (stamp and before and before.stamp == stamp):  # Or it was only sent again.
                self.latest[name] = _Reading(value, stamp, now, delay)
                self.flaws.pop(name, None)

    def problem(self, name: str, now: float) -> str:
        reading = self.latest.get(name)
        if reading and now - reading.arrived + reading.delay <= self._timeout:
            return ""
        if flaw := self.flaws.get(name):
            return flaw
        if reading is None:
            return "none has come"
        if reading.delay > self._timeout:
            return (
                f"its stamp is over {self._timeout:g} s old when it comes: check the clocks and "
                "use_sim_time, or set use_stamps to false"
            )
        return f"no new one for {self._timeout:g} s"


class Sensors:
    """Makes the measured state and the observation."""

    def __init__(self, node: Node, settings: Settings, wiring: Wiring) -> None:
        self._node, self._settings, self._wiring = node, settings, wiring
        self._names = wiring.joint_names
        self._wanted = list(dict.fromkeys([*self._names, *wiring.optional_names]))
        self._joints = _Readings(node, settings.joint_state_timeout, settings.use_stamps)
        self._frames = _Readings(node, settings.camera_timeout, settings.use_stamps)
        self._observed: dict[str, _Reading] = {}
        self._topic = node.resolve_topic_name("joint_states")
        node.create_subscription(
            JointState, "joint_states", self._on_joints, qos_profile_sensor_data
        )
        self._cameras = by_key(settings.cameras)
        self._subscribed: set[str] = set()
        for topic in self._cameras.values():
            node.resolve_topic_name(topic)  # A bad name is refused at the start.

    def problem(self) -> str:
        """Why the robot must hold; empty if all is fresh."""
        for key in self._cameras.keys() - self._subscribed:
            self._subscribe(key, self._cameras[key])
        now = time.monotonic()
        if why := self._joints.problem(_ANY_JOINT, now):
            return f"stale JointState on {self._topic}: {why}"
        for name in self._names:
            if why := self._joints.problem(name, now):
                return f"stale JointState for the joint {name!r} on {self._topic}: {why}"
        for key, topic in self._cameras.items():
            if why := self._frames.problem(key, now):
                return f"stale image on {topic}: {why}"
        return ""

    def read(self) -> tuple[list[float] | None, dict[str, Any] | None]:
        """The measured state, if any joint shows it; and an observation, if there is a new
        frame from every camera. Only while there is no `problem`."""
        wiring, latest = self._wiring, self._joints.latest.copy()
        positions = {name: reading.value for name, reading in latest.items()}
        state = wiring.state(positions)
        frames = self._frames.latest.copy()
        if any(frame is self._observed.get(key) for key, frame in frames.items()):
            return state, None
        self._observed = frames
        observation = {key: frame.value for key, frame in frames.items()}
        for key, joints in wiring.states.items():
            observation[key] = np.array([joint.read(positions) for joint in joints], np.float32)
        if prompt := self._node.get_parameter("prompt").value:
            observation["prompt"] = prompt
        return state, observation

    def _subscribe(self, key: str, topic: str) -> None:
        """As reliably as the camera allows: at best effort, DDS loses most large frames."""
        offers = self._node.get_publishers_info_by_topic(self._node.resolve_topic_name(topic))
        if offers:
            compressed = offers[0].topic_type.endswith("/CompressedImage")
            qos = QoSProfile(depth=1, reliability=offers[0].qos_profile.reliability)
            self._node.create_subscription(
                CompressedImage if compressed else Image, topic, partial(self._on_frame, key), qos
            )
            self._subscribed.add(key)

    def _on_joints(self, message: Any) -> None:
        """A message may have only some of the joints: a gripper often has its own publisher."""
        names, positions = message.name, message.position
        whole = len(names) == len(positions)
        given = dict(zip(names, positions, strict=True)) if whole else dict.fromkeys(names)
        found: dict[str, float | None] = {_ANY_JOINT: None}
        for name in self._wanted:
            if name not in given:
                if name not in self._joints.latest:
                    self._joints.flaws.setdefault(name, f"it has only {', '.join(names):.300}")
            elif (position := given[name]) is None:
                self._joints.flaws[name] = f"it has {len(positions)} positions for {len(names)}"
            elif math.isfinite(position):
                found[name] = position
            else:
                self._joints.flaws[name] = f"its position is {position}"
        self._joints.note(message.header, found)

    def _on_frame(self, key: str, message: Any) -> None:
        decode = images.raw_pixels if isinstance(message, Image) else images.compressed_pixels
        try:
            pixels = decode(message)
            if size := self._settings.image_size:
                pixels = images.fitted(pixels, *size)
        except ValueError as error:
            self._frames.flaws[key] = str(error)
            return
        if self._settings.channels_first:
            pixels = pixels.transpose(2, 0, 1)
        self._frames.note(message.header, {key: np.ascontiguousarray(pixels)})
