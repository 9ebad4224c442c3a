"""The learned policy for the pick-and-stack task."""

from pathlib import Path

import numpy as np

from freespeed.sim.flow import Floats, FlowPolicy
from freespeed.sim.task import STACK_RISE, Observation, Vector

WEIGHTS = Path(__file__).with_name("stack.npz")

_NEAR = np.array([0.02, 0.02, 0.02, 0.2])


def features(observation: Observation) -> Vector:
    """The network's input: the state, and the two offsets that matter, magnified near zero."""
    hand, cube = observation["hand"], observation["cube"]
    to_cube = cube - hand
    to_stack = observation["block"] - cube + np.array([0, 0, STACK_RISE, 0])
    state = [hand[2:], observation["tilt"], observation["gripper"], to_cube, to_stack]
    return np.concatenate([*state, np.tanh(to_cube / _NEAR), np.tanh(to_stack / _NEAR)])


class StackPolicy:
    """Predicts 24 actions from one observation. The first 12 are its horizon.

    Its noise generator is its only state, so it can be asked at any time.
    """

    def __init__(self, weights: str | Path = WEIGHTS) -> None:
        self._flow = FlowPolicy(weights)
        self.training_conditioning = self._flow.training_conditioning

    def reset(self, seed: int | None = None) -> None:
        """Restart the noise, so that the same observations give the same chunks."""
        self._flow.reset(seed)

    def conditioning(self, observation: Observation) -> Floats:
        """What the network sees, in the units of `training_conditioning`."""
        return self._flow.normalise(features(observation))

    def __call__(self, observation: Observation) -> Vector:
        """Sample a 24 × 7 chunk, whose gripper column is exactly −1 or +1."""
        chunk = self._flow(features(observation))
        chunk[:, 6] = np.where(chunk[:, 6] > 0, 1.0, -1.0)
        return chunk
