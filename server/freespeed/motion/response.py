"""How the robot follows its commands: a linear model, for one policy period at a time.

    move[t] = a · move[t−1] + b0 · lead[t] + b1 · lead[t−1]

`lead` is an increment, or a target less the modelled position. `move` is in the units of the
measured state. The model's *state* is the last move and the last lead, and its input is the step of
the commands, so it needs no absolute position, and a rotation is three columns like any other.
"""

import math
from functools import lru_cache

import numpy as np

from freespeed.motion.fitted import Response
from freespeed.motion.gauge import Array
from freespeed.motion.profile import Group, Profile
from freespeed.motion.profile_fields import MAX_LAG

_MOST_UNEVEN = 1e4
"""How much less a robot may answer to some mix of commands than to another."""


def servo(lag: float, hz: float) -> tuple[float, float, float]:
    """a, b0 and b1 of a critically damped servo that trails a ramp by `lag` seconds."""
    x = 2 / max(lag * hz, 0.02)
    pole = math.exp(-x)
    return pole * (1 - x), 1 - pole * (1 + x), pole * (pole - 1 + x)


class Model:
    """The lags and the response of some groups, over their step columns.

    Distances are in the units of the commands: a robot at rest is where their steps add up to.
    A ValueError says why no robot can behave so.
    """

    def __init__(self, groups: tuple[Group, ...], response: Response | None, hz: float) -> None:
        """Those of the `response` come first in `groups`."""
        self.groups, self.hz = groups, hz
        each = [(group, column) for group in groups for column in group.step_columns]
        self.columns = [column for _, column in each]
        self.size = size = len(each)
        self.targets = np.array([float(group.targets) for group, _ in each])
        self.scale = np.array([top for group in groups for top in group.top_steps])

        a, b0, b1 = matrices = np.zeros((3, size, size))
        if response:
            count = len(response.a)
            matrices[:, :count, :count] = response.a, response.b0, response.b1
        lags = [lag for group in groups for lag in group.lags]
        for index, lag in enumerate(lags, size - len(lags)):
            matrices[:, index, index] = servo(lag, hz)
        held, one = np.diag(self.targets), np.eye(2 * size)
        self.carried = np.block([[a - b0 @ held, b0 @ held + b1], [-held, held]])
        """The next state is `carried · state + driven · step`."""
        self.driven = np.vstack([b0, np.eye(size)])
        if not np.abs(np.linalg.eigvals(self.carried)).max() < math.exp(-0.5 / (MAX_LAG * hz)):
            raise ValueError("it is unstable: a robot like that would not come to rest")

        ever = np.linalg.inv(one - self.carried)
        steady = ever @ self.driven
        even = steady[:size] * self.scale
        even /= np.linalg.norm(even, axis=1, keepdims=True) + 1e-300
        if not np.linalg.cond(even) < _MOST_UNEVEN:
            raise ValueError("it says that some commands do not move the robot")
        self.to_commands: Array = np.linalg.inv(steady[:size])
        """From a move to the step that it takes."""
        self.trail: Array = self.to_commands @ ever[:size] @ self.carried
        """From a state to how far the robot has yet to go."""
        self.lags: Array = np.maximum(0.0, np.diag(self.trail @ steady)) + 0.5
        """The policy periods by which each column trails a ramp."""

    def simulate(self, state: Array, steps: Array) -> Array:
        """`state`, and the state after each of `steps`."""
        states = np.empty((len(steps) + 1, len(state)))
        states[0], states[1:] = state, steps.dot(self.driven.T)
        for row in states[1:]:
            row += self.carried.dot(state)
            state = row
        return states

    def over(self, periods: float) -> tuple[Array, Array]:
        """`carried` and `driven`, for a step that takes that many policy periods."""
        count, width = math.ceil(periods - 1e-9), 2 * self.size
        once = np.eye(width + self.size)
        once[:width, :width] += periods / count * (self.carried - np.eye(width))
        once[:width, width:] = self.driven / count
        whole = np.linalg.matrix_power(once, count)[:width]
        return whole[:, :width], whole[:, width:]


def model_of(profile: Profile) -> Model | None:
    """None if `profile` takes the robot to be where it was told to be."""
    groups = profile.modelled
    return _model(groups, profile.response or None, profile.hz) if groups else None


_model = lru_cache(Model)
