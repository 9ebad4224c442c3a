"""The benchmark's frozen policies: one flow-matching network a task, conditioned on state."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from benchmarks.closed_loop.geometry import Array, grasp_yaw, hand_yaw
from freespeed.sim.flow import FlowPolicy

CHUNK_ROWS = 24
HORIZON = 12
CLOSE_RANGE = 0.025
"""Offsets are also given saturated at about this many metres, to resolve the last few."""
FAR_RANGE = 0.25
"""Of a goal further than this many metres, only the direction is given."""
CUBE_LIFTED = 0.835
"""The height, in metres, above which the cube is off the table."""


@dataclass(frozen=True)
class Encoding:
    """How one task's observations and chunks are presented to its network."""

    name: str
    is_cube: bool
    takes_joints: bool
    history: ClassVar[int | None] = None

    @property
    def weights(self) -> Path:
        return Path(__file__).parent / "weights" / f"{self.name}.npz"

    def features(self, observation: dict[str, Array]) -> Array:
        """The arm's pose but not its speed, as a policy that sees one camera frame has it."""
        hand = observation["hand_position"][0]
        rotation = observation["hand_rotation"][0]
        item = observation["object_position"][0]
        to_item, to_goal = item - hand, observation["goal_position"][0] - item
        gap, previous_gap = observation["fingers"]
        yaw = hand_yaw(rotation)
        # Where the hand is and how far a distant goal lies would let a network that has seen so
        # few scenes tell them apart, and learn each by heart. Only joint targets depend on them.
        heading = to_goal / max(1.0, float(np.linalg.norm(to_goal[:2])) / FAR_RANGE)
        place, goal = (hand, to_goal) if self.takes_joints else (hand[2:], heading[:2])
        parts = [place, rotation[:2, 2], [yaw], gap, gap - previous_gap]
        parts += [observation["gripper_command"][0], to_item, np.tanh(to_item / CLOSE_RANGE), goal]
        if self.is_cube:
            turn = grasp_yaw(observation["object_rotation"][0], to_goal) - yaw
            parts += [np.tanh(to_goal[:2] / CLOSE_RANGE), [turn if item[2] < CUBE_LIFTED else 0.0]]
        if self.takes_joints:
            parts += [observation["joints"][0]]
        return np.concatenate(parts)

    def origin(self, observation: dict[str, Array]) -> Array:
        """What the network's rows are offsets from."""
        return np.append(observation["joints"][0], 0.0) if self.takes_joints else np.zeros(7)


class TwoFrames(Encoding):
    """For observations that are stacked on a first axis, the older one first."""

    history: ClassVar = 2

    def features(self, observation: dict[str, Array]) -> Array:
        """As from one frame, and how far the hand and the fingers have moved since the other."""
        # Each frame's own row of one tick earlier is left out, so speed shows only between frames.
        frames = {name: stacked[::-1, 0] for name, stacked in observation.items()}
        hand, earlier = frames["hand_position"]
        yaw, earlier_yaw = map(hand_yaw, frames["hand_rotation"])
        return np.concatenate([super().features(frames), hand - earlier, [yaw - earlier_yaw]])


CAN = Encoding("can", is_cube=False, takes_joints=False)
CAN2 = TwoFrames("can2", is_cube=False, takes_joints=False)
STACK = Encoding("stack", is_cube=True, takes_joints=False)
STACK_JOINTS = Encoding("stack_joints", is_cube=True, takes_joints=True)


class Policy:
    """Maps an observation to a chunk. Its only state is its sampling noise."""

    def __init__(self, encoding: Encoding) -> None:
        self._encoding = encoding
        self.history = encoding.history
        self._flow = FlowPolicy(encoding.weights)
        self.training_conditioning = self._flow.training_conditioning

    def reset(self, seed: int | None) -> None:
        self._flow.reset(seed)

    def conditioning(self, observation: dict[str, Array]) -> NDArray[np.float32]:
        """The network's input, in the units of `training_conditioning`."""
        return self._flow.normalise(self._encoding.features(observation))

    def __call__(self, observation: dict[str, Array]) -> Array:
        chunk = self._flow(self._encoding.features(observation))
        chunk += self._encoding.origin(observation)
        chunk[:, -1] = np.where(chunk[:, -1] > 0, 1.0, -1.0)
        return chunk


def can() -> Policy:
    """For the task `can`."""
    return Policy(CAN)


def can2() -> Policy:
    """For the task `can`. It sees two frames, and so its own speed."""
    return Policy(CAN2)


def stack() -> Policy:
    """For the task `stack`."""
    return Policy(STACK)


def stack_joints() -> Policy:
    """For the task `stack_joints`."""
    return Policy(STACK_JOINTS)
