"""The delay and the lag of one group, by the engine's own model, from all of some traces."""

import math
from collections.abc import Sequence
from itertools import compress, product
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from freespeed.calibration.traces import Trace
from freespeed.engine.sent import Sent
from freespeed.motion import fitting
from freespeed.motion.fitting import Fit, Speeds
from freespeed.motion.profile import Group
from freespeed.motion.space import Array, Space

_ALL = slice(None)
_LONGEST, _COARSE = 120, 4
"""The longest lag or delay that is tried, and the first grid's spacing, in 0.01 s."""


class GroupFit(NamedTuple):
    """What some traces show of one group."""

    best: Fit
    """The figures that predict its free motion best."""
    cautious: Fit | None
    """As the sidecar would learn them, but no more lag. None unless enough windows agree."""
    explained: float
    """The share of all the measured motion that `best` predicts from the commands alone."""
    ideal: float
    """The same for a robot with no lag."""
    top_speeds: tuple[float, ...]
    """Of each step column, in its unit a second; 0 where it did not saturate."""


class _Motion(NamedTuple):
    """In top steps, as `fitting.fit_window` takes them."""

    totals: Array
    moves: Array


def fit_group(
    space: Space, group: Group, traces: Sequence[Trace], part: slice = _ALL
) -> GroupFit | None:
    """Fit `group`, or a `part` of its columns. None if it is hardly told to move."""
    columns, tops = list(group.step_columns[part]), np.array(group.top_steps[part])
    sent = Sent(space, 1.0)
    size = max(fitting.FEWEST_MOVES, math.ceil(fitting.WINDOW_SECONDS / sent.sample - 1e-9))
    whole = [_motion(t.steps[:, columns] / tops, t.moves[:, columns] / tops, sent) for t in traces]
    windows = [
        _Motion(totals[first : first + size + 1], moves[first : first + size])
        for totals, moves in whole
        for first in range(0, len(moves) - size + 1, size)
        if fitting.moves_enough(np.diff(totals[first : first + size + 1, 0], axis=0) / sent.spacing)
    ]
    if not windows:
        return None
    verdicts = [
        fitting.fit_window(*each, group.targets, sent.sample, sent.tick) for each in windows
    ]
    cautious = fitting.cautious([verdict.fit for verdict in verdicts if verdict.fit])
    # A few windows that nothing explains are contact. If most are such, the arm is just noisy.
    free = list(compress(windows, (verdict.explained for verdict in verdicts)))
    best = _Scores(free if 2 * len(free) > len(windows) else windows, group, sent).best()
    if cautious and cautious.lag > best.lag:  # The commands lead by the lag, and not by the delay.
        cautious = cautious._replace(lag=best.lag, delay=cautious.delay + cautious.lag - best.lag)
    speeds = Speeds(np.zeros(len(columns)), np.zeros(len(columns)))
    for totals, moves in (
        windows if group.kind != "rotation" and (cautious or group.targets) else ()
    ):
        told = np.diff(totals[:, 0], axis=0)
        speeds = speeds.after(told / sent.spacing, moves / best.gain / sent.spacing, sent.sample)
    top_speeds = tuple(float(f"{speed:.3g}") for speed in speeds.tops * tops / sent.tick)
    scores = _Scores(whole, group, sent)
    explained, ideal = scores.of(best.lag, best.delay)[0], scores.of(0.0, 0.0)[0]
    return GroupFit(best, cautious, max(0.0, explained), max(0.0, ideal), top_speeds)


def _motion(steps: Array, moves: Array, sent: Sent) -> _Motion:
    """A sample apart, as the sidecar reads its commands and the measured state."""
    totals, places = (each.cumsum(0)[:: sent.spacing] for each in (steps, moves))
    totals = np.pad(totals, ((sent.depth - 1, 0), (0, 0)), mode="edge")
    before = sliding_window_view(totals, sent.depth, 0).swapaxes(1, 2)[:, ::-1]
    return _Motion(before, np.diff(places, axis=0))


class _Scores:
    """How well any lag and delay predict some motion, by least squares."""

    def __init__(self, motions: Sequence[_Motion], group: Group, sent: Sent) -> None:
        self._targets, self._sent = group.targets, sent
        self._squares, self._overlaps = np.zeros((sent.depth, sent.depth)), np.zeros(sent.depth)
        self._energy = 1e-300
        for totals, moves in motions:
            for told, measured in zip(totals.T, moves.T, strict=True):
                steps = np.diff(told)
                self._squares += steps @ steps.T
                self._overlaps += steps @ measured
                self._energy += measured @ measured

    def of(self, lag: float, delay: float) -> tuple[float, Fit]:
        """The share of the squared motion that they predict, and they with their gain."""
        weights = fitting.weights_of(Fit(lag, delay, 1.0), self._sent.sample, self._sent.tick)
        square, overlap = weights @ self._squares @ weights + 1e-300, weights @ self._overlaps
        gain = 1.0 if self._targets else max(1e-9, float(overlap / square))
        return float(gain * (2 * overlap - gain * square) / self._energy), Fit(lag, delay, gain)

    def best(self) -> Fit:
        """From a coarse grid, and then a fine one around its best. The shortest wins a tie."""
        lags = delays = range(0, _LONGEST + 1, _COARSE)
        for _ in range(2):
            tried = (self.of(lag / 100, delay / 100) for lag, delay in product(lags, delays))
            fit = max(tried, key=lambda each: round(each[0], 6))[1]
            lags, delays = (
                range(max(0, round(100 * x) - 2 * _COARSE), round(100 * x) + 2 * _COARSE)
                for x in fit[:2]
            )
        return fit
