"""The commands that take a modelled robot along a path at another speed.

Over the next few policy periods, they minimise

    |position − planned position|² + r² · |lead − the policy's own lead, scaled with the speed|²

The solution is linear in all that is known, so it is one matrix. An *offset* is how far the sum of
the commands is from the path's point at the cursor.
"""

import math
from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from freespeed.motion.gauge import Array
from freespeed.motion.response import Model
from freespeed.motion.robot import Robot

_FEWEST_AHEAD, _MOST_AHEAD = 6, 16
_R_OF_LAGS = 0.3
_R_OF_INCREMENTS = 0.4
_SMOOTHED_ROWS = 5
_SMOOTHING = np.bartlett(2 * _SMOOTHED_ROWS + 3)[1:-1] / (_SMOOTHED_ROWS + 1)


def noise(steps: Array) -> Array:
    """How much of each row is the policy's noise, which a lead would amplify.

    That is its distance from the mean of its neighbours, as far as the rows are rough all along.
    """
    if len(steps) <= 2 * _SMOOTHED_ROWS:
        return np.zeros_like(steps)
    points = steps.cumsum(0)
    padded = np.pad(points, ((_SMOOTHED_ROWS,) * 2, (0, 0)), "reflect", reflect_type="odd")
    smooth = sliding_window_view(padded, len(_SMOOTHING), 0) @ _SMOOTHING
    # Not np.median, whose first call imports a module and would hold up a tick.
    changes = np.sort(np.abs(np.diff(steps, 2, axis=0)), 0)
    rough = (changes[len(changes) // 2] + changes[(len(changes) - 1) // 2]) / 2
    noises: Array = (points - smooth).clip(-rough, rough)
    return noises


def table(model: Model, states: Array, steps: Array, noises: Array) -> Array:
    """At the start of each row: the sum of the `steps`, the robot's trail, and its leads' sum.

    The robot has those `states` at 1×, on the path less its `noises`.
    """
    trails = states.dot(model.trail.T) + noises
    return np.hstack([steps.cumsum(0), trails, states[:, model.size :].cumsum(0)])


class Tracking:
    """The solution for a robot, and for ticks of that many policy periods."""

    def __init__(self, robot: Robot, periods: float) -> None:
        model, spacing = robot.model, max(1.0, periods)
        size, count = model.size, _count(model, spacing)
        self.times = spacing * np.arange(count + 1)
        """The policy periods from now at which the table is read."""
        gain, first = np.zeros((size, 3 * (count + 2), size)), 0
        for part in robot.parts:
            block = slice(first, first := first + part.size)
            solution, stable = _solve(part, spacing, count)
            gain[block, :, block] = stable * solution.reshape(part.size, -1, part.size)
        spread, width = robot.spread, robot.spread.shape[1]
        known = spread.T @ gain.reshape(size, -1) * periods / spacing
        own, offset, path = np.split(known, [2 * size, 3 * size], 1)
        self.feedforward: Array = path.T.copy()
        """What the table at `times`, as one row, adds to the next offset."""
        self.outlook: Array = np.block(
            [
                [own, offset @ spread + spread.T @ spread],
                [spread.T @ model.trail, np.zeros((width, width))],
                [np.eye(2 * size, 2 * size + width)],
            ]
        )
        """From the state and the offset to the rest of the next offset, the trail and the state."""
        (carried, driven), (of_state, of_offset) = (
            model.over(periods),
            np.split(self.outlook, [2 * size], 1),
        )
        self.tick: Array = np.hstack([of_state @ carried, of_offset, of_state @ driven @ spread])
        """The same, from the state before a tick, and that tick's offset and step."""


def settles(model: Model) -> bool:
    """Whether commands that make up for `model` come to rest."""
    return _solve(model, 1.0, _count(model, 1.0))[1]


def _count(model: Model, spacing: float) -> int:
    return min(_MOST_AHEAD, max(_FEWEST_AHEAD, math.ceil(model.lags.max(initial=0) / spacing)))


@lru_cache(maxsize=256)
def _solve(model: Model, spacing: float, count: int) -> tuple[Array, bool]:
    """From all that is known to the next change of the offset, and whether that loop is stable."""
    size, (carried, driven) = model.size, model.over(spacing)
    r = np.where(model.summed, _R_OF_LAGS, _R_OF_INCREMENTS)[:, None]

    # Each quantity is a matrix, to be multiplied with the unknown offsets and what is known.
    unknown = count * size
    basis = np.eye(unknown + 3 * size * (count + 2))
    later, state, offset, rows = np.split(basis, np.cumsum([unknown, 2 * size, size]))
    offsets = [offset, *np.split(later, count)]
    path, trail, leads = rows.reshape(count + 1, 3, size, -1).swapaxes(0, 1)
    errors = []
    for k in range(1, count + 1):
        step = path[k] - path[k - 1] + offsets[k] - offsets[k - 1]
        state = carried @ state + driven @ step
        errors.append(offsets[k] - model.trail @ state + trail[k])
        errors.append(r * (state[size:] - (leads[k] - leads[k - 1]) / spacing))
    weighted = (np.array(errors) / model.scale[:, None]).reshape(2 * unknown, -1)
    free, known = weighted[:, :unknown], weighted[:, unknown:]
    change = -np.linalg.solve(free.T @ free, free.T)[:size] @ known - offset[:, unknown:]

    loop = np.eye(3 * size)
    loop[: 2 * size, : 2 * size] = carried
    loop += np.vstack([driven, np.eye(size)]) @ change[:, : 3 * size]
    return change, bool(np.abs(np.linalg.eigvals(loop)).max() < 1)
