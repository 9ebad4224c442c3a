"""Simulated robots in real time, whose controllers keep what they were last told."""

import time

import numpy as np
import pytest

from freespeed.motion.profile_files import load_profile, validate_profile
from freespeed.motion.space import Space

_GRIPPER = {"name": "gripper", "kind": "gripper", "gripper": "binary", "thresholds": [0.0]}
_WHEELS = {"name": "wheels", "kind": "joints", "mode": "velocity", "top_step": {"per_axis": 1.0}}
_LIFT = {
    "name": "lift",
    "kind": "joints",
    "mode": "absolute",
    "top_step": {"per_axis": 0.05},
    "max_jump": {"per_axis": 0.4},
}


def _profile(name, *groups):
    groups = [{**group, "columns": [column]} for column, group in enumerate(groups)]
    fields = {"version": 1, "name": name, "hz": 20, "horizon": 10, "groups": groups}
    return validate_profile(fields, name)


TARGETS, INCREMENTS = load_profile("ur5"), load_profile("libero")
VELOCITIES = _profile("base", _WHEELS, _GRIPPER)
MIXED = _profile("lift", _WHEELS, _LIFT, _GRIPPER)

_DRIVE = {"kind": "position", "mode": "velocity", "top_step": {"length": 0.5}}
_TURN = {"kind": "joints", "mode": "velocity", "top_step": {"per_axis": 1.0}}
_BASE = [
    {**_DRIVE, "name": "drive", "columns": [0, 1], "max_acceleration": {"length": 0.5}},
    {**_TURN, "name": "turn", "columns": [2], "max_acceleration": {"per_axis": 2.0}},
    {**_GRIPPER, "columns": [3]},
]
BASE = validate_profile(
    {"version": 1, "name": "base", "hz": 20, "horizon": 200, "groups": _BASE}, "base"
)
CRUISE = np.tile([0.42, 0.1, 0.3, 1], (200, 1))


def assert_brakes(actions, hz, printed=1e-9):
    """From `CRUISE`, they come to rest at the limit of `BASE`, on the same arc."""
    actions = np.array(actions)
    braking = actions[np.flatnonzero(actions[:, 0] > 0.42 - printed)[-1] :]
    speeds = np.hypot(*braking[:, :2].T)
    assert speeds == pytest.approx(
        np.maximum(0, speeds[0] - 0.5 / hz * np.arange(len(speeds))), abs=printed
    )
    assert braking[-1].tolist() == [0, 0, 0, 1]
    assert braking[:, 2] == pytest.approx(braking[:, 0] * 0.3 / 0.42, abs=printed)


class Robot:
    """Its state trails by `lag` seconds. Increments and velocities are measured in other units."""

    def __init__(self, profile, lag=0.05, sag=0.0, noise=0.0):
        self._space, self._lag, self._sag, self._noise = Space(profile), lag, sag, noise
        self._state, self._goal, self._velocity = np.zeros((3, profile.width))
        self._random, self._time = np.random.default_rng(0), time.monotonic()
        self.actions = []

    def send(self, action):
        self._pass_time()
        self.actions.append(list(action))
        for column, value in enumerate(action):
            if column in self._space.velocities:
                self._velocity[column] = value
            elif column in self._space.still:
                self._goal[column] += -0.02 * value
            else:
                self._goal[column] = value - self._sag

    def state(self):
        self._pass_time()
        return (self._state + self._random.normal(0, self._noise, len(self._state))).tolist()

    def _pass_time(self):
        before, self._time = self._time, time.monotonic()
        self._goal += self._velocity * (self._time - before)
        self._state += (self._goal - self._state) * -np.expm1((before - self._time) / self._lag)
