"""A robot whose arm lags and whose fingers take time, and a policy that keeps it busy."""

import numpy as np

from freespeed.motion.profile_files import load_profile, validate_profile
from tests.engine.robots import Servo

LAG, TRAVEL_TIME = 0.2, 0.2
METRES = 0.05
"""In an increment of 1."""


def changed(profile, **fields):
    return validate_profile(load_profile(profile).fields() | fields, "changed")


def figures(status):
    """Those that were learnt, by name."""
    return {figure.name: figure.values[0] for figure in status.figures if figure.learnt}


class Chore:
    """The first two columns trace a figure. The last is a gripper, which closes every 60 rows."""

    def __init__(self, profile):
        self.profile = load_profile(profile)
        self.targets = self.profile.groups[0].targets
        self.open = -1.0 if self.profile.groups[-1].gripper == "binary" else 0.0
        self.arm, self.goal, self.fingers = Servo([0, 0], LAG), np.zeros(2), 0.0
        self.ticks = 0

    def plan(self, position):
        """The chunk that goes on after so many source steps."""
        rows = round(position) + np.arange(41)
        places = (1 - np.cos(np.outer(rows, [0.11, 0.19]))) * [0.15, 0.08]
        chunk = np.zeros((40, self.profile.width))
        chunk[:, :2] = places[1:] if self.targets else np.diff(places, axis=0) / METRES
        chunk[:, -1] = np.where(rows[1:] % 60 < 30, self.open, 1.0)
        return chunk

    def send(self, action):
        """One tick."""
        tick, self.ticks = 1 / self.profile.hz, self.ticks + 1
        if action is not None:
            self.goal = action[:2] if self.targets else self.goal + METRES * np.array(action[:2])
            reach = tick / TRAVEL_TIME
            self.fingers += np.clip(max(0.0, action[-1]) - self.fingers, -reach, reach)
        self.arm.take(self.goal)
        self.arm.run(tick)

    def state(self):
        """In the action's columns, with the fingers in the command's units."""
        fingers = self.open + (1 - self.open) * self.fingers
        return np.r_[self.arm.pose, np.zeros(self.profile.width - 3), fingers]

    def libero_state(self):
        return np.r_[self.state()[:6], np.array([0.04, -0.04]) * (1 - self.fingers)]

    def drive(self, step, ticks):
        """`step` gives the command for a state."""
        for _ in range(ticks):
            self.send(step(self.state()).action)
