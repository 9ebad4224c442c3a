"""How a robot follows its commands: a linear model, for one policy period at a time.

    move[t] = a · move[t−1] + b0 · lead[t] + b1 · lead[t−1]

`lead` is the sum of the commands' steps less the modelled position, or for the increments of a
`[response]` the increment itself. The model's *state* is the last move and the last lead, and its
input is the step of the commands. So it needs no absolute position, and a rotation is three columns
like any other.
"""

import math
from functools import lru_cache

import numpy as np

from freespeed.motion.gauge import Array
from freespeed.motion.profile_fields import MAX_LAG

_MOST_UNEVEN = 1e4
"""How much less a robot may answer to some mix of commands than to another."""


def servo(lag: float, hz: float) -> tuple[float, float, float]:
    """a, b0 and b1 of a critically damped servo that trails a ramp by `lag` seconds."""
    x = 2 / max(lag * hz, 0.02)
    pole = math.exp(-x)
    return pole * (1 - x), 1 - pole * (1 + x), pole * (pole - 1 + x)


class Model:
    """The equation above, over some columns. With no columns, it is that of an ideal robot.

    Distances are in the units of the commands: a robot at rest is where their steps add up to.
    """

    def __init__(self, matrices: Array, summed: Array, scale: Array) -> None:
        """`matrices` are a, b0 and b1. `summed` is 1 where the lead adds up the steps, and `scale`
        is each column's top step."""
        self.matrices, self.summed, self.scale = matrices, summed, scale
        self.size = size = len(summed)
        (a, b0, b1), held = matrices, np.diag(summed)
        self.carried = np.block([[a - b0 @ held, b0 @ held + b1], [-held, held]])
        """The next state is `carried · state + driven · step`."""
        self.driven = np.vstack([b0, np.eye(size)])
        ever = np.linalg.pinv(np.eye(2 * size) - self.carried)
        self._steady = ever @ self.driven
        self.to_commands: Array = np.linalg.pinv(self._steady[:size])
        """From a move to the step that it takes."""
        self.trail: Array = self.to_commands @ ever[:size] @ self.carried
        """From a state to how far the robot has yet to go."""
        self.lags: Array = np.maximum(0.0, np.diag(self.trail @ self._steady)) + 0.5
        """The policy periods by which each column trails a ramp."""

    def check(self, hz: float) -> None:
        """Raise a ValueError that says why no robot can behave so, if none can."""
        if not np.abs(np.linalg.eigvals(self.carried)).max() < math.exp(-0.5 / (MAX_LAG * hz)):
            raise ValueError("it is unstable: a robot like that would not come to rest")
        even = self._steady[: self.size] * self.scale
        even /= np.linalg.norm(even, axis=1, keepdims=True) + 1e-12
        if not np.linalg.norm(even, -2) > 1 / _MOST_UNEVEN:
            raise ValueError("it says that some commands do not move the robot")

    def over(self, periods: float) -> tuple[Array, Array]:
        """`carried` and `driven`, for a step that takes that many policy periods."""
        count, width = math.ceil(periods - 1e-9), 2 * self.size
        once = np.eye(width + self.size)
        once[:width, :width] += periods / count * (self.carried - np.eye(width))
        once[:width, width:] = self.driven / count
        whole = np.linalg.matrix_power(once, count)[:width]
        return whole[:, :width], whole[:, width:]

    def simulate(self, state: Array, steps: Array, periods: float = 1.0) -> Array:
        """`state`, and the state after each of `steps`, which take that many policy periods."""
        carried, driven = (self.carried, self.driven) if periods == 1 else self.over(periods)
        states = np.empty((len(steps) + 1, len(state)))
        states[0], states[1:] = state, steps.dot(driven.T)
        for row in states[1:] if self.size else ():
            row += carried.dot(state)
            state = row
        return states


@lru_cache(maxsize=256)
def lagging(lag: float, hz: float) -> Model:
    """The model of one column with that lag."""
    return Model(np.reshape(servo(lag, hz), (3, 1, 1)), np.ones(1), np.ones(1))


def side_by_side(parts: list[Model], scale: Array) -> Model:
    """One model of all the columns of `parts`, which have no effect on one another."""
    matrices, first = np.zeros((3, len(scale), len(scale))), 0
    for part in parts:
        own = slice(first, first := first + part.size)
        matrices[:, own, own] = part.matrices
    return Model(matrices, np.array([x for part in parts for x in part.summed]), scale)
