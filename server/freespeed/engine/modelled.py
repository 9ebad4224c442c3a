"""Where the response says that the robot is."""

import numpy as np

from freespeed.motion.response import Model
from freespeed.motion.space import Array, Row


class ModelledRobot:
    """The model, driven by the commands that go out."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self.set_clock(1.0)
        self.halt()

    def set_clock(self, periods: float) -> None:
        """A tick lasts that many policy periods."""
        model, size = self._model, self._model.size
        tick = np.eye(4 * size, 5 * size)
        tick[: 2 * size, : 2 * size], tick[: 2 * size, 4 * size :] = model.over(periods)
        tick[2 * size : 3 * size, 4 * size :] = np.eye(size)
        share = -np.expm1(-2 * periods / model.lags)[:, None]
        tick[3 * size :] += share * (model.to_commands @ tick[:size] - tick[3 * size :])
        self._tick = tick

    def halt(self) -> None:
        """It is at rest."""
        self.now: Array = np.zeros(4 * self._model.size)
        """Its state, the sum of the steps, and its speed smoothed over half its lag: a robot that
        is early by some time is ahead of it by that time at that speed. Never changed in place."""

    @property
    def state(self) -> Array:
        """The model's."""
        return self.now[: 2 * self._model.size]

    def take(self, step: Row) -> None:
        """A tick passes, with that step in the model's columns."""
        self.now = self._tick.dot(self.now.tolist() + step)
