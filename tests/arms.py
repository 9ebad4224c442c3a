"""A robot that does not follow perfectly."""

import numpy as np


class Arm:
    """Its first joint lags by `lag` seconds, hangs `sag` below its target and stops at `wall`."""

    def __init__(self, width, hz, lag=0.0, sag=0.0, wall=np.inf):
        self.hz, self.lag, self.sag, self.wall = hz, lag, sag, wall
        self.joint, self.targets, self._width = 0.0, [0.0], width

    def state(self):
        return np.r_[self.joint, np.zeros(self._width - 1)]

    def observe(self):
        return {"state": self.state()}

    def send(self, action):
        """One tick. Without an action, the controller keeps its target."""
        self.targets.append(self.targets[-1] if action is None else action[0])
        step = (self.targets[-1] - self.sag - self.joint) / (1 + self.lag * self.hz)
        self.joint = min(self.wall, self.joint + step)

    @property
    def largest_step(self):
        return np.abs(np.diff(self.targets)).max()


class Onward:
    """A policy that turns the first joint by `step` a row, from where it saw it."""

    def __init__(self, step, rows=25):
        self.step, self.rows, self.asked = step, rows, 0

    def __call__(self, observation):
        self.asked += 1
        chunk = np.tile(observation["state"], (self.rows, 1))
        chunk[:, 0] += self.step * np.arange(1, self.rows + 1)
        return chunk
