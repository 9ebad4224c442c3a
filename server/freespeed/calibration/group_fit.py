"""The engine's own fitting, on all the windows of some traces at once."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from freespeed.calibration.traces import Trace
from freespeed.motion import fitting
from freespeed.motion.fitting import Fit, Speeds
from freespeed.motion.profile import Group
from freespeed.motion.space import Array

_IDEAL = Fit(0.0, 0.0, 1.0)
_ALL = slice(None)


class GroupFit(NamedTuple):
    """What some traces show of one group."""

    moved: bool
    """Whether it was told to move enough to show anything."""
    fit: Fit | None
    explained: float
    """The share of the measured motion that the fit predicts from the commands alone."""
    ideal: float
    """The same for a robot with no lag."""
    top_speeds: tuple[float, ...]
    """Of each step column, in its unit a second; 0 where it did not saturate."""


def fit_group(group: Group, hz: float, traces: Sequence[Trace], part: slice = _ALL) -> GroupFit:
    """Fit the delay, the lag and the top speeds of `group`, or of a `part` of its columns."""
    columns, tops, period = list(group.step_columns[part]), np.array(group.top_steps[part]), 1 / hz
    size = max(fitting.FEWEST_MOVES, math.ceil(fitting.WINDOW_SECONDS * hz - 1e-9))
    parts = [(_totals(t.steps[:, columns] / tops, hz), t.moves[1:, columns] / tops) for t in traces]
    windows = [
        (totals[first : first + size + 1], moves[first : first + size])
        for totals, moves in parts
        for first in range(0, len(moves) - size + 1, size)
        if fitting.moves_enough(np.diff(totals[first : first + size + 1, 0], axis=0))
    ]
    verdicts = [fitting.fit_window(*window, group.targets, period, period) for window in windows]
    fit = fitting.cautious([verdict.fit for verdict in verdicts if verdict.fit])
    gain = fit.gain if fit and not group.targets else 1.0
    speeds = Speeds(np.zeros(len(columns)), np.zeros(len(columns)))
    for totals, moves in windows if group.kind != "rotation" and (fit or group.targets) else ():
        speeds = speeds.after(np.diff(totals[:, 0], axis=0), moves / gain, period)

    def explained(by: Fit) -> float:
        weights = fitting.weights_of(by, period, period)
        predicted = np.concatenate([np.diff(weights @ totals, axis=0) for totals, _ in parts])
        measured = np.concatenate([moves for _, moves in parts])
        errors = ((gain * predicted - measured) ** 2).sum()
        return max(0.0, 1 - float(errors / ((measured**2).sum() + 1e-300)))

    top_speeds = tuple(float(f"{speed:.3g}") for speed in speeds.tops * tops * hz)
    return GroupFit(bool(windows), fit, explained(fit or _IDEAL), explained(_IDEAL), top_speeds)


def _totals(steps: Array, hz: float) -> Array:
    """For each row, the sum of the steps then and at each row before, the latest first."""
    depth = fitting.depth_of(1 / hz)
    totals = np.pad(steps.cumsum(0), ((depth - 1, 0), (0, 0)), mode="edge")
    return sliding_window_view(totals, depth, 0).swapaxes(1, 2)[:, ::-1]
