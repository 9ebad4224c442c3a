"""The commands that take a modelled robot along a path at another speed.

Over the next few policy periods, they minimise

    |position − planned position|² + r² · |lead − the policy's own lead, scaled with the speed|²

The solution is linear in all that is known, so it is one matrix. An *offset* is how far the sum of
the commands is from the path's point at the cursor.
"""

import math
from functools import lru_cache

import numpy as np

from freespeed.motion.gauge import Array
from freespeed.motion.response import Model

_FEWEST_AHEAD, _MOST_AHEAD = 6, 16
_R_OF_TARGETS = 0.1
_R_OF_INCREMENTS = 0.4


def table(model: Model, states: Array, steps: Array) -> Array:
    """For a path with those `steps`, and the robot's `states` along it at 1×: at each row, the sum
    of the steps, how far the robot trails it, and the sum of the leads."""
    size = model.size
    rows = np.empty((len(states), 3 * size))
    rows[0, :size], rows[1:, :size] = 0.0, steps.cumsum(0)
    rows[:, size : 2 * size] = states.dot(model.trail.T)
    rows[:, 2 * size :] = states[:, size:].cumsum(0)
    return rows


class Tracking:
    """The solution for ticks of that many policy periods."""

    def __init__(self, model: Model, periods: float) -> None:
        size, spacing = model.size, max(1.0, periods)
        count = min(_MOST_AHEAD, max(_FEWEST_AHEAD, math.ceil(model.lags.max() / spacing)))
        self.times = spacing * np.arange(count + 1)
        """The policy periods from now at which the table is read."""
        carried, driven = model.over(spacing)
        r = np.where(model.targets, _R_OF_TARGETS, _R_OF_INCREMENTS)[:, None]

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
        gain = change * periods / spacing
        self.feedback: Array = gain[:, : 3 * size].copy()
        """From the state and the offset to a tick's change of the offset."""
        self.feedforward: Array = gain[:, 3 * size :].T.copy()
        """What the table at `times`, as one row, adds to that."""

        loop = np.eye(3 * size)
        loop[: 2 * size, : 2 * size] = carried
        loop += np.vstack([driven, np.eye(size)]) @ change[:, : 3 * size]
        self.settles = bool(np.abs(np.linalg.eigvals(loop)).max() < 1)


@lru_cache
def tracking_of(model: Model, periods: float) -> Tracking | None:
    """None if commands that made up for `model` at that tick would keep growing."""
    return found if (found := Tracking(model, periods)).settles else None
