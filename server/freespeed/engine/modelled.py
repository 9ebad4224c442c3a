"""Where the response says that the robot is."""

import numpy as np

from freespeed.motion.response import Model
from freespeed.motion.space import Array, Row


class ModelledRobot:
    """The model, driven by the commands that go out.

    `now` has its state, which may have been corrected; its *own* state, which never is; the sum of
    the steps; and its own speed, smoothed over half its lag: a robot that is early by some time is
    ahead of it by that time at that speed.
    """

    def __init__(self, model: Model) -> None:
        self._model, size = model, model.size
        self._own, self._sum = slice(2 * size, 4 * size), slice(4 * size, 5 * size)
        self._speed = slice(5 * size, 6 * size)
        self.set_clock(1.0)
        self.halt()

    def set_clock(self, periods: float) -> None:
        """A tick lasts that many policy periods."""
        model, size = self._model, self._model.size
        tick, step = np.eye(6 * size, 7 * size), slice(6 * size, None)
        carried, driven = model.over(periods)
        for state in (slice(2 * size), self._own):
            tick[state, state], tick[state, step] = carried, driven
        tick[self._sum, step] = np.eye(size)
        share = -np.expm1(-2 * periods / model.lags)[:, None]
        speed = model.to_commands @ tick[self._own][:size]
        tick[self._speed] += share * (speed - tick[self._speed])
        self._tick = tick

    def halt(self) -> None:
        """It is at rest."""
        self.now: Array = np.zeros(6 * self._model.size)
        """Never changed in place."""

    @property
    def state(self) -> Array:
        """The model's."""
        return self.now[: 2 * self._model.size]

    @property
    def move(self) -> Array:
        """Its last one, in the units of the commands."""
        move: Array = self._model.to_commands.dot(self.now[: self._model.size])
        return move

    def take(self, step: Row) -> None:
        """A tick passes, with that step in the model's columns."""
        self.now = self._tick.dot(self.now.tolist() + step)

    def between(self, earlier: Array, later: Array) -> tuple[Array, Array]:
        """Its own move from one `now` to another, and the change of its speed."""
        change = later - earlier
        return change[self._sum] - self._model.trail.dot(change[self._own]), change[self._speed]

    def correct(self, then: Array, gap: Array) -> None:
        """When `now` was `then`, the real robot had `gap` to go to its targets. Take it to be as
        far from the model's own position still."""
        model, now = self._model, self.now.copy()
        own_error = gap - model.trail.dot(then[self._own])
        corrected = model.trail.dot(self.state - now[self._own])
        now[model.size : 2 * model.size] += model.targets * (own_error - corrected)
        self.now = now
