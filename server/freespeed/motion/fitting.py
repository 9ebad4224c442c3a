"""Fitting a delay and a lag to how a group moved, one short window of motion at a time.

Contact and friction make an arm look slower than it is. So each window is fitted by itself, those
that no candidate explains are left out, and the lower quartile of the rest counts.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from statistics import median
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from freespeed.motion.gauge import Array

WINDOW_SECONDS = 0.6
FEWEST_MOVES = 4
"""In a window, however far apart the measured states are."""
HISTORY_SECONDS = 3.0
"""A command that is older than this is taken to have been carried out."""

_LAGS = np.append(0.0, np.geomspace(0.02, 1.2, 40))
_DELAYS = np.array([0, 15, 30, 45, 60, 80, 100, 125, 150, 200, 270, 350, 450, 600, 800, 1000]) / 1e3
_CANDIDATES = np.array([(lag, delay) for lag in _LAGS for delay in _DELAYS])
_TOTALS = _CANDIDATES.sum(1)
_FITS_TO_PROVE = 2
_SMALL_PRODUCT = 2**18
_UNEXPLAINED = 0.1
"""The share of a window's squared motion that its fit may leave."""
_GAINS_OF_TARGETS = (0.8, 1.1)
"""The share of its targets' motion that an arm makes. Friction costs some of it."""
_GAINS_OF_INCREMENTS = (1e-9, 1e9)
"""The state has a unit of its own, but an arm that all but stands still shows no gain."""
_LEAST_MOTION = 0.08
"""In top steps a policy period. A slower arm shows its friction, and not its lag."""
_PLATEAU_SECONDS = 0.2
_SAME_SPEED, _RUNNING_AWAY, _LOWEST_TOP_SPEED = 0.06, 1.5, 0.15


class Fit(NamedTuple):
    """How a group follows its commands."""

    lag: float
    """Seconds by which it trails a ramp, as a critically damped servo, once it follows."""
    delay: float
    """Seconds before it begins to follow."""
    gain: float
    """How far the measured state moves for a step of 1."""


class Verdict(NamedTuple):
    """What one window shows."""

    explained: bool
    """Whether some candidate predicts the motion."""
    fit: Fit | None
    """None unless the motion tells the candidates apart. A steady speed suits them all."""


def depth_of(sample: float) -> int:
    """How many sums of the commands' steps, `sample` seconds apart, a prediction reads."""
    return math.ceil(HISTORY_SECONDS / sample) + 1


def weights_of(fit: Fit, sample: float, tick: float) -> Array:
    """The robot's place as a mix of those sums, the latest first."""
    return _weights(np.array([[fit.lag, fit.delay]]), sample, tick).ravel()


def moves_enough(told: Array) -> bool:
    """Whether commands at those speeds, in top steps a policy period, can show anything."""
    return bool(np.abs(told).mean(0).max() >= _LEAST_MOTION)


def fit_window(totals: Array, moves: Array, targets: bool, sample: float, tick: float) -> Verdict:
    """Fit the `moves` between some measured states, by state and column, in like units.

    `totals[i, j]` is the sum of the commands' steps, `j` samples before state `i`.
    """
    told = np.diff(totals, axis=0).swapaxes(0, 1).reshape(totals.shape[1], -1)
    # BLAS hands a larger product to other threads, and a tick would then wait for them to wake.
    size = math.gcd(len(_DELAYS), 2 ** max(0, (_SMALL_PRODUCT // told.size).bit_length() - 1))
    predicted = (_bank(sample, tick).reshape(-1, size, len(told)) @ told).reshape(len(_TOTALS), -1)
    measured = moves.ravel()
    energy, overlap = measured @ measured + 1e-300, np.einsum("ij,j->i", predicted, measured)
    squares = np.einsum("ij,ij->i", predicted, predicted) + 1e-300
    gains = (overlap / squares).clip(*(_GAINS_OF_TARGETS if targets else _GAINS_OF_INCREMENTS))
    errors = 1 + gains * (gains * squares - 2 * overlap) / energy
    if errors[best := errors.argmin()] > _UNEXPLAINED:
        return Verdict(False, None)
    alike = _TOTALS[errors <= 1.5 * errors[best] + 0.001]
    if not _alike(alike.min(), alike.max(), max(0.04, sample)):
        return Verdict(True, None)
    lag, delay = _CANDIDATES[best].tolist()
    return Verdict(True, Fit(lag, delay, float(gains[best])))


def cautious(fits: Sequence[Fit]) -> Fit | None:
    """One fit for those of several windows; None unless enough of them agree.

    Too low a lag only leads too little, so the lower quartile counts.
    """
    if len(fits) < _FITS_TO_PROVE:
        return None
    totals = sorted(fit.lag + fit.delay for fit in fits)
    total = totals[len(fits) // 4]
    alike = [fit for fit in fits if _alike(fit.lag + fit.delay, total, 0.02)]
    if len(alike) < max(_FITS_TO_PROVE, len(fits) / 2):
        return None
    delay = min(total, median(fit.delay for fit in alike))
    return Fit(total - delay, delay, median(fit.gain for fit in alike))


class Speeds(NamedTuple):
    """Of each column, in top steps a policy period."""

    fastest: Array
    """The highest that it has been seen to keep up."""
    tops: Array
    """That at which it saturates; 0 if it has not been seen to."""

    def after(self, told: Array, measured: Array, seconds: float) -> "Speeds":
        """With those commanded and `measured` speeds, by sample and column, `seconds` apart.

        A column saturates if it keeps to its highest speed while its commands run away from it.
        A lag explains a smaller difference. Contact holds an arm back too, but at lower speeds than
        it has shown elsewhere.
        """
        count = max(3, math.ceil(_PLATEAU_SECONDS / seconds - 1e-9))
        if len(measured) < count:
            return self
        told, measured = (sliding_window_view(each, count, 0) for each in (told, measured))
        speeds = np.abs(mean := measured.mean(-1))
        steady = np.abs(measured - mean[..., None]).max(-1) < _SAME_SPEED * speeds
        fastest = np.maximum(self.fastest, np.abs(measured).min(-1).max(0))
        held = steady & (told.mean(-1) * np.sign(mean) > _RUNNING_AWAY * speeds)
        held &= speeds > np.maximum(_LOWEST_TOP_SPEED, (1 - _SAME_SPEED) * fastest)
        kept = self.tops * (fastest < (1 + _SAME_SPEED) * self.tops)
        return Speeds(fastest, np.where(kept > 0, kept, (held * speeds).max(0)))


def _alike(one: float, other: float, seconds: float) -> bool:
    """Whether two times are about the same, give or take `seconds`."""
    return max(one, other) <= 1.6 * min(one, other) + seconds


def _weights(candidates: Array, sample: float, tick: float) -> Array:
    """A sample's step is spread over its ticks, and each of them takes effect as it begins."""
    ages = sample * np.arange(depth_of(sample) - 1) + (sample + tick) / 2
    phase = 2 * np.maximum(0.0, ages - candidates[:, 1:]) / np.maximum(candidates[:, :1], 1e-6)
    weights: Array = np.diff(1 - (1 + phase) * np.exp(-phase), prepend=0.0, append=1.0)
    return weights


@lru_cache(maxsize=8)
def _bank(sample: float, tick: float) -> Array:
    return _weights(_CANDIDATES, sample, tick)
