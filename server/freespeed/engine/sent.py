"""The steps of the last few seconds of commands."""

import math
from operator import add

import numpy as np

from freespeed.engine.marks import Mark
from freespeed.motion.fitting import HISTORY_SECONDS, depth_of
from freespeed.motion.robot import Robot
from freespeed.motion.space import Array, Row, Space
from freespeed.motion.splice.entry import Progress

_SHORTEST_SAMPLE = 0.025
_KEPT_SECONDS = HISTORY_SECONDS + 5.0
_SETTLING_LAGS = 4


class Sent:
    """The sum of the steps after each tick. They are read a *sample* apart: one or more ticks."""

    def __init__(self, space: Space, periods: float) -> None:
        """For ticks of that many policy periods, to a robot that is at rest."""
        self.tick = periods / space.profile.hz
        """In seconds, as `sample` is."""
        self.spacing = math.ceil(_SHORTEST_SAMPLE / self.tick - 1e-9)
        """The ticks in a sample."""
        self.sample, self.periods = self.spacing * self.tick, periods
        self.depth = depth_of(self.sample)
        """How many sums `before` gives."""
        self._kept = (math.ceil(_KEPT_SECONDS / self.sample) + 1) * self.spacing
        self._totals = np.zeros((2 * self._kept, space.width))
        self._row, self.count, self.total = self._kept, 0, [0.0] * space.width

    def add(self, step: Row) -> None:
        """A tick passes, with that step."""
        self._row, self.count = self._row + 1, self.count + 1
        if self._row == len(self._totals):
            self._totals[: self._kept], self._row = self._totals[self._kept :], self._kept
        self._totals[self._row] = self.total = list(map(add, self.total, step))

    def settle(self) -> None:
        """The robot has had time to carry them all out."""
        self._totals[: self._row] = self.total

    def before(self, count: int) -> Array:
        """The sums after `count` ticks and at each sample before that, the latest first."""
        span = (self.depth - 1) * self.spacing
        row = max(span, self._row - (self.count - count))
        return self._totals[row - span : row + 1 : self.spacing][::-1]

    def since(self, observed: Mark, now: Mark, robot: Robot, corrected: Array) -> Progress:
        """What they did between an observation and `now`."""
        stride = max(1.0, observed.stride)
        # An arm with a delay was seen further behind its commands than it would be at 1×.
        seen = observed.ticks - round(robot.delay * (1 - 1 / stride) / self.periods)
        unseen = self.before(observed.ticks)[0] - self.before(seen)[0]
        return Progress(
            now.position - observed.position + (observed.ticks - seen) * self.periods * stride,
            unseen + now.total - observed.total,
            corrected,
            stride,
            self.state(robot, seen),
            self.state(robot, now.ticks),
        )

    def state(self, robot: Robot, count: int) -> Array:
        """The state that `count` ticks took `robot` to."""
        if not robot.columns:
            return robot.at_rest()
        periods = self.spacing * self.periods
        samples = math.ceil(_SETTLING_LAGS * robot.model.lags.max() / periods)
        steps = np.diff(self.before(count)[: samples + 1][::-1], axis=0)
        state: Array = robot.simulate(robot.at_rest(), steps, periods)[-1]
        return state
