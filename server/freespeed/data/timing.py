"""A source's rate, and its rows at another one."""

import math
from itertools import pairwise

import numpy as np

from freespeed.data.store import DataError
from freespeed.motion.names import plain
from freespeed.motion.path import Path
from freespeed.motion.space import Array, Space

_UNITS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_LONGEST_PERIOD = 2.0
_FEWEST_TO_JUDGE = 20


def rate_of(times: Array, key: str) -> float | None:
    """The rows a second, by the column `key`. Gaps do not count.

    Without a unit in its name, it has the largest unit that gives a rate which a profile can have.
    """
    periods = np.diff(times)
    if not np.isfinite(times).all():
        raise DataError(f"{key} is not a time in every row; --hz states the rate without it")
    if not periods.any():
        return None
    usual = float(np.median(periods))
    period = float(periods[periods <= 1.5 * usual].mean() if usual else periods.mean())
    words = plain(key.replace("(", "").replace("[", "")).split("_")
    if unit := _UNITS.get(words[-1]):
        return 1 / (period * unit)
    if (periods == 1).all():  # It counts the steps.
        return None
    unit = next((u for u in _UNITS.values() if period * u <= _LONGEST_PERIOD), _UNITS["ns"])
    return 1 / (period * unit)


def begins_with_time(rows: Array, hz: float | None) -> bool:
    """Whether the first of some columns is a clock or a count, beside real motion."""
    if rows.ndim != 2 or len(rows) < _FEWEST_TO_JUDGE or rows.shape[1] < 2:
        return False
    first, others = rows[:, 0], rows[:, 1:]
    periods = np.diff(first)
    usual = float(np.median(periods))
    if periods.min() <= 0 or np.median(np.abs(periods - usual)) > 0.1 * usual:
        return False
    if np.abs(np.diff(others, 2, axis=0)).max() <= 1e-9:
        return False
    counts = (periods == 1).all() and first[0] in (0, 1)
    ticks = hz is not None and math.isclose(usual * hz, 1, rel_tol=0.02) and len(rows) > 2 * hz
    return bool(counts or ticks or first[0] > 10 * np.abs(others).max())


def resampled(space: Space, rows: Array, hz: float) -> Array:
    """Rows that are `hz` to the second, as the same motion at the profile's rate."""
    path, each = Path(space, rows, rows[0].tolist(), {}), hz / space.profile.hz
    ends = np.minimum(np.arange(math.ceil(len(rows) / each - 1e-6) + 1) * each, len(rows))
    ends = np.where(np.abs(ends - ends.round()) < 1e-3, ends.round(), ends).tolist()
    return np.array([path.command(a, b, each) for a, b in pairwise(ends) if b > a])
