"""What the robot reports: joints, poses and cameras, and whether they are fresh.

The executor's thread decodes the frames. All else happens on the thread of the ticks.
"""

import math
import time
from functools import partial
from typing import Any

import numpy as np
from rclpy.node import Node
from rclpy.qos import QoSProfile
from sensor_msgs.msg import CompressedImage, Image, JointState

from freespeed.ros2 import images
from freespeed.ros2.graph import PATIENCE_SECONDS, Inbox
from freespeed.ros2.poses import Poses
from freespeed.ros2.readings import Reading, Readings
from freespeed.ros2.settings import Settings, by_key
from freespeed.ros2.wiring import Wiring

_ANY_JOINT = ""
"""Stands for the message itself, which must keep coming even if no joint is read from it."""
_JOINT_BACKLOG = 200
"""Enough that an arm's messages at 1 kHz do not push out a gripper's between two ticks."""
_DISCOVERY_SECONDS = 5.0
"""Messages come before their publisher's name does. Behind a bridge, the name may never come."""


class Sensors:
    """Makes the measured state and the observation."""

    def __init__(self, node: Node, settings: Settings, wiring: Wiring) -> None:
        self._node, self._settings, self._wiring = node, settings, wiring
        self._names = wiring.joint_names
        self._wanted = list(dict.fromkeys([*self._names, *wiring.optional_names]))
        self._joints = Readings(node, settings.joint_state_timeout, settings.use_stamps)
        self._frames = Readings(node, settings.camera_timeout, settings.use_stamps)
        self._observed: dict[str, Reading] = {}
        topics = settings.joint_topics or ("joint_states",)
        self._inboxes = [Inbox(node, JointState, topic, _JOINT_BACKLOG) for topic in topics]
        self._topic = " or ".join(inbox.topic for inbox in self._inboxes)
        self._poses = Poses(node, settings)
        self._relay, self._looked_at, self._doubt_until = "", -math.inf, math.inf
        self.measured: dict[str, Any] = {}
        """Each joint's position and each pose, at the last `read`."""
        self._cameras = by_key(settings.cameras)
        self._subscribed: set[str] = set()
        for topic in self._cameras.values():
            node.resolve_topic_name(topic)  # A bad name is refused at the start.

    def problem(self) -> str:
        """Why the robot must hold; empty if all is fresh."""
        for key in self._cameras.keys() - self._subscribed:
            self._subscribe(key, self._cameras[key])
        for inbox in self._inboxes:
            for message in {tuple(each.name): each for each in inbox}.values():
                self._on_joints(message)
        stale_pose, now = self._poses.problem(), time.monotonic()
        if why := self._joints.problem(_ANY_JOINT, now):
            return f"stale JointState on {self._topic}: {why}"
        for name in self._names:
            if why := self._joints.problem(name, now):
                return f"stale JointState for the joint {name!r} on {self._topic}: {why}"
        for key, topic in self._cameras.items():
            if why := self._frames.problem(key, now):
                return f"stale image on {topic}: {why}"
        return stale_pose or self._relayed(now)

    def read(self, again: bool) -> tuple[list[float] | None, dict[str, Any] | None]:
        """The measured state, if any joint shows it; and an observation, if there is a new
        frame from every camera or the last is wanted `again`. Only while there is no `problem`."""
        wiring, latest = self._wiring, self._joints.latest | self._poses.readings.latest
        self.measured = measured = {name: reading.value for name, reading in latest.items()}
        state = wiring.state(measured)
        frames = self._frames.latest.copy()
        if not again and any(frame is self._observed.get(key) for key, frame in frames.items()):
            return state, None
        self._observed = frames
        observation = {key: frame.value for key, frame in frames.items()}
        for key, vector in wiring.states.items():
            observation[key] = np.array([each.read(measured) for each in vector], np.float32)
        if prompt := self._node.get_parameter("prompt").value:
            observation["prompt"] = prompt
        return state, observation

    def _relayed(self, now: float) -> str:
        """No stamp shows that joint_state_publisher's positions are frozen. tf is made of them."""
        if self._settings.joint_topics and not self._poses.use_tf:
            return ""
        if now - self._looked_at > PATIENCE_SECONDS:
            topic = self._node.resolve_topic_name("joint_states")
            names = [offer.node_name for offer in self._node.get_publishers_info_by_topic(topic)]
            self._relay = next((name for name in names if "joint_state_publisher" in name), "")
            if names and "_NODE_NAME_UNKNOWN_" not in names:  # Or discovery is still under way.
                self._looked_at, self._doubt_until = now, now
            self._doubt_until = min(self._doubt_until, now + _DISCOVERY_SECONDS)
            if now < self._doubt_until:
                return f"ROS has not said who publishes {topic}"
        return self._relay and (
            f"{self._relay} gives old positions new stamps on joint_states: set joint_topics to "
            "the driver's own topics, and take no pose from tf"
        )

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
