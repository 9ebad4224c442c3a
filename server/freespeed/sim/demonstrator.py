"""Scripted demonstrations of the pick-and-stack task."""

import math
from collections.abc import Iterator

import numpy as np

from freespeed.sim.env import StackEnv
from freespeed.sim.task import (
    CHUNK_ROWS,
    CUBE_WIDTH,
    OPEN_WIDTH,
    STACK_RISE,
    Observation,
    Vector,
    is_stacked,
)

_OPEN, _CLOSE = -1.0, 1.0
_TREMOR = np.array([0.015, 0.015, 0.015, 0.003, 0.003, 0.004])
_SHOVE = np.array([0.6, 0.6, 0.45, 0.05, 0.05, 0.2])
_STEP_BUDGET = 400


class Demonstrator:
    """A scripted operator: brisk in transit, slow near contact, and a little unsteady.

    It hesitates before each grasp and release, and waits for the fingers. What it does next
    follows from the observation, so it recovers from a shove, a miss or a dropped cube,
    unless the cube lands so near the block that the open fingers do not fit.
    """

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self._pace = rng.uniform(0.8, 1.0)
        self._hesitation = rng.integers(4, 7)
        self._waited = 0
        self._motion = np.zeros(6)
        self._tremor = np.zeros(6)

    def __call__(self, observation: Observation) -> Vector:
        """The next action."""
        offset, clearance, gripper = self._intent(observation)
        speed = self._pace * min(1.0, 0.15 + 8 * clearance)
        translation = 26 * offset[:3]
        translation *= speed / max(speed, math.hypot(*translation))
        turn = max(-0.3, min(0.3, 1.3 * offset[3]))
        wanted = np.concatenate([translation, -0.6 * observation["tilt"], [turn]])
        self._motion += 0.6 * (wanted - self._motion)
        self._tremor = 0.8 * self._tremor + 0.6 * _TREMOR * self._rng.standard_normal(6)
        return np.append(self._motion + self._tremor, gripper)

    def _intent(self, observation: Observation) -> tuple[Vector, float, float]:
        """Where to move the hand (x, y, z, yaw), how far contact is, and the gripper value."""
        hand, cube, block = observation["hand"], observation["cube"], observation["block"]
        gap, gripper = observation["gripper"]
        to_cube = cube - hand
        reach = math.hypot(*to_cube[:3])
        if gripper == _OPEN:
            if is_stacked(observation):
                rise = 0.17 - hand[2] if gap > OPEN_WIDTH - 0.015 else 0.0
                return np.array([0, 0, rise, 0]), reach, _OPEN
            ready = reach < 0.008 and abs(to_cube[3]) < 0.1 and gap > CUBE_WIDTH + 0.015
            return _from_above(to_cube), reach, _CLOSE if self._decided(ready) else _OPEN
        if reach > 0.025 or gap < CUBE_WIDTH - 0.005:
            return np.zeros(4), 0.0, _OPEN
        if gap > CUBE_WIDTH + 0.002:
            return to_cube, 0.0, _CLOSE
        to_stack = block - cube + np.array([0, 0, STACK_RISE, 0])
        distance = math.hypot(*to_stack[:3])
        ready = distance < 0.007 and abs(to_stack[3]) < 0.08
        clearance = min(distance, max(0.0, cube[2] - CUBE_WIDTH / 2) + 0.02)
        return _from_above(to_stack), clearance, _OPEN if self._decided(ready) else _CLOSE

    def _decided(self, ready: bool) -> bool:
        self._waited = self._waited + 1 if ready else 0
        return bool(self._waited > self._hesitation)


def _from_above(offset: Vector) -> Vector:
    """Bend the way to a goal: stay high until lined up, and climb first when too low."""
    x, y, z, yaw = offset.tolist()
    misalignment = math.hypot(x, y) + 0.04 * abs(yaw)
    climb = z + min(0.06, 2 * max(0.0, misalignment - 0.008))
    sideways = min(1.0, max(0.1, 1 - (climb - 0.015) / 0.04))
    return np.array([x * sideways, y * sideways, climb * 1.5 if climb > 0 else climb, yaw])


def demonstrate(env: StackEnv, seed: int) -> Iterator[tuple[Observation, Vector]]:
    """Run one episode, and yield observations with the chunk of actions that followed each.

    Now and then the hand is shoved, or the gripper toggled. No chunk spans such a disturbance,
    so a policy learns the recovery and not the fault.
    """
    rng = np.random.default_rng([seed, 1])
    demonstrator = Demonstrator(rng)
    observation, _ = env.reset(seed=seed)
    stretch: list[tuple[Observation, Vector]] = []
    next_shove = rng.integers(0, 100)
    steps_after_success = 0
    for step in range(_STEP_BUDGET):
        if step == next_shove and not steps_after_success:
            gripper = observation["gripper"][1] * (-1 if rng.random() < 0.2 else 1)
            shove = np.append(_SHOVE * rng.standard_normal(6), gripper)
            for _ in range(rng.integers(1, 6)):
                observation, *_ = env.step(shove)
            stretch.clear()
            next_shove += rng.integers(CHUNK_ROWS + 6, 80)
        action = demonstrator(observation)
        stretch.append((observation, action))
        if len(stretch) >= CHUNK_ROWS:
            window = stretch[-CHUNK_ROWS:]
            yield window[0][0], np.array([row for _, row in window])
        observation, _, success, _, _ = env.step(action)
        steps_after_success += success
        if steps_after_success > CHUNK_ROWS:
            return
