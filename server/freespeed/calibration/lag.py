"""The lag of a group of targets. Arrays go by row, trace and column."""

import math
from typing import Any

import numpy as np

from freespeed.calibration.misfit import AT_REST, CONTACT, LEAST_EXPLAINED, explained_by
from freespeed.motion.profile import Group
from freespeed.motion.profile_fields import MAX_LAG
from freespeed.motion.response import servo
from freespeed.motion.space import Array

_SHORTEST_LAG = 0.6
"""In policy periods. Even a robot that is there at once trails a ramp by half of one."""
_CLOSER, _ALIKE = 0.6, 0.15
"""Each column gets a lag of its own if that leaves one of them such a share of its error, and
differs from the shared lag by more than such a share."""


def _lag_errors(lags: Array, steps: Array, moves: Array, valid: Any) -> Array:
    """The modelled less the measured moves, for a lag in policy periods in each column."""
    a, b0, b1 = np.transpose([servo(lag, 1.0) for lag in lags.tolist()])
    # A second robot gets no steps, and shows what a lead at the start does.
    given = np.stack([steps, np.zeros_like(steps)], 1)
    found, lead = np.zeros_like(given), given[0].copy()
    found[0, 0], lead[1] = moves[0], 1.0
    for row in range(1, len(given)):
        before, lead = lead, lead - found[row - 1] + given[row]
        found[row] = a * found[row - 1] + b0 * lead + b1 * before
    errors, start = found[:, 0] - moves, found[:, 1] * valid[..., None]
    # Some of the first lead may be a sag, so each trace gets the one that suits it best.
    errors -= start * (errors * start).sum(0) / ((start * start).sum(0) + 1e-300)
    return np.asarray(errors[valid])


def _best_lags(steps: Array, moves: Array, valid: Any, longest: float, shared: bool) -> Array:
    """For each column, or one that is `shared` by all. In policy periods, on ever finer grids."""
    columns = np.arange(steps.shape[2])
    low, high = np.full(len(columns), 0.1), np.full(len(columns), longest)
    for _ in range(3):
        grid, losses = np.geomspace(low, high, 12), []
        for lags in grid:
            squares = _lag_errors(lags, steps, moves, valid) ** 2
            squares = np.sort(squares.sum(1, keepdims=True) if shared else squares, 0)
            losses.append(squares[: math.ceil((1 - CONTACT) * len(squares))].sum(0))
        best = np.argmin(losses, 0)
        low, found, high = (grid[(best + at).clip(0, 11), columns] for at in (-1, 0, 1))
    return np.asarray(found)


def fit_lag(
    group: Group, hz: float, steps: Array, moves: Array, valid: Any, own: dict[str, Any]
) -> str:
    """Put it into the group's `own` fields, if there is one. Returns a note."""
    given = (steps := steps / group.top_steps, moves := moves / group.top_steps, valid)
    lags = _best_lags(*given, MAX_LAG * hz, shared=True)
    errors = _lag_errors(lags, *given)
    if group.kind != "rotation":
        each = _best_lags(*given, MAX_LAG * hz, shared=False)
        closer = (_lag_errors(each, *given) ** 2).sum(0) < _CLOSER * (errors**2).sum(0)
        moving = (steps[valid] ** 2).mean(0) > AT_REST**2
        if (closer & moving & (np.abs(np.log(each / lags)) > _ALIKE)).any():
            lags = np.where(moving, each, lags)
            errors = _lag_errors(lags, *given)
    explained = explained_by(errors, moves[valid])
    ideal = explained_by((steps - moves)[1:][valid[1:]], moves[1:][valid[1:]])
    if explained < LEAST_EXPLAINED or lags.max() > 0.99 * MAX_LAG * hz:
        return (
            f"{group.name}: no lag is fitted, since the measured state does not follow the "
            f"targets: the best one predicts {explained:.0%} of its motion"
        )
    if lags.max() < _SHORTEST_LAG:
        own.pop("lag", None)
        return f"{group.name}: no lag, since the robot reaches each target within a step"
    seconds = [float(f"{lag / hz:.2g}") for lag in lags]
    own["lag"] = seconds if len(set(seconds)) > 1 else seconds[0]
    return (
        f"{group.name}: lag {own['lag']} s, which predicts {explained:.1%} of the measured motion "
        f"({ideal:.1%} with no lag)"
    )
