"""A source's rate, and its rows at another one."""

import math
import re
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from freespeed.data.store import DataError
from freespeed.engine.offline import MAX_RECORDING_ROWS
from freespeed.motion.names import plain
from freespeed.motion.path import Path
from freespeed.motion.space import Array, Space

_UNITS = {
    r"s|sec(ond)?s?": 1.0,
    r"ms|millis(ec(ond)?s?)?": 1e-3,
    r"us|micros(ec(ond)?s?)?": 1e-6,
    r"ns|nanos(ec(ond)?s?)?": 1e-9,
}
_UNUSUAL = 1.5  # A period of this many times the usual one is no jitter.
_SUSTAINED = 8  # This many such periods in a row are another rate.
_LONGEST_PERIOD = 2.0
_FEWEST_TO_JUDGE = 20


def seconds_of(times: Array, key: str) -> Array | None:
    """The column `key` in seconds from its first row; None if it tells no time.

    Without a unit in its name, it has the largest unit that gives a rate which a profile can have.
    """
    if not np.isfinite(times).all():
        raise DataError(f"{key} is not a time in every row; --hz states the rate without it")
    periods = np.diff(times)
    if not periods.any():
        return None
    if periods.min() < 0:
        raise DataError(f"{key} runs backwards; --hz states the rate without it")
    last = plain(key.replace("(", "").replace("[", "")).split("_")[-1]
    unit = next((unit for names, unit in _UNITS.items() if re.fullmatch(names, last)), None)
    if unit is None:
        if np.median(periods) == 1 and (periods == periods.round()).all():
            if plain(key) == "t" and times[0] in (0, 1):  # It counts the steps.
                return None
            raise DataError(
                f"{key} rises by 1 a row, which could be a step, a second or a millisecond: state "
                "the rows a second with --hz, or end the column's name in its unit, such as _ms"
            )
        period, units = 1 / rate_of(times), list(_UNITS.values())
        unit = next((unit for unit in units if period * unit <= _LONGEST_PERIOD), units[-1])
    seconds: Array = (times - times[0]) * unit
    return seconds


def rate_of(seconds: Array) -> float:
    """The usual rows a second. Gaps do not count."""
    periods = np.diff(seconds)
    usual = float(np.median(periods))
    return 1 / float(periods[periods <= _UNUSUAL * usual].mean() if usual else periods.mean())


def is_clock(values: Array) -> bool:
    """Whether a column rises, but for a new start here and there. A duration does not."""
    change = np.diff(values, axis=0)
    return bool((change > 0).sum() > 4 * (change < 0).sum())


def is_even(seconds: Array, hz: float) -> bool:
    """Whether the rows keep to that rate throughout, but for jitter."""
    rows, moments = _ticks(seconds)
    return bool(np.ptp(moments * hz - rows) <= 1)


def other_rate(seconds: Array, hz: float) -> float | None:
    """A rate far from `hz` that the rows keep up for a while. A stall is none."""
    rows, moments = _ticks(seconds)
    if len(rows) <= _SUSTAINED:
        return None
    rates = sliding_window_view(np.diff(rows) / np.diff(moments), _SUSTAINED)
    off = (rates.max(1) < hz / _UNUSUAL) | (rates.min(1) > hz * _UNUSUAL)
    return float(np.median(rates[off.argmax()])) if off.any() else None


def _ticks(seconds: Array) -> tuple[Array, Array]:
    """The rows at which the clock moves on, and its time there. A coarse one repeats itself."""
    moments, rows = np.unique(seconds, return_index=True)
    return rows.astype(float), moments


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


def row_ends(space: Space, count: int, hz: float, seconds: Array | None) -> Array:
    """Where the profile's rows begin and end, among `count` at those `seconds`, or else at `hz`."""
    each = hz / space.profile.hz
    # Places on the path, and when it is there, in rows at `hz`.
    places = due = np.array([0.0, count])
    if seconds is not None:
        if len(space.velocities) or len(space.accelerations):
            raise DataError(
                "its rows are unevenly timed, so its velocities or accelerations cannot be "
                "resampled; --hz states one rate for all rows"
            )
        ticks, moments = _ticks(seconds)
        places, due = np.append(0, ticks + 1), np.append(0, moments * hz + 1)
        if rest := count - places[-1]:
            places, due = np.append(places, count), np.append(due, due[-1] + rest)
    if due[-1] / each > MAX_RECORDING_ROWS:
        raise DataError(f"resampled, it would have more than {MAX_RECORDING_ROWS} rows")
    ends = np.interp(np.arange(math.ceil(due[-1] / each - 1e-6) + 1) * each, due, places)
    return np.unique(np.where(np.abs(ends - ends.round()) < 1e-3, ends.round(), ends))


def states_at(states: Array, ends: Array) -> Array:
    """The state for each row between those `ends`.

    It is taken in the middle, since a target that is held leads a smooth one by half its period.
    """
    middles = (ends[:-1] + ends[1:] - 1) / 2
    return np.column_stack([np.interp(middles, range(len(states)), own) for own in states.T])


def resampled(space: Space, rows: Array, hz: float, ends: Array, commands: bool) -> Array:
    """The motion of `rows` at `hz`, as one row of the profile between each two `ends`."""
    path, each = Path(space, rows, rows[0].tolist(), {}), hz / space.profile.hz
    spans = list(pairwise(ends.tolist()))
    result = np.array([path.command(a, b, each) for a, b in spans])
    if commands and each > 1:
        # A command that straddles two source steps has the later one's opening or closing.
        for row, (_, end) in zip(result, spans, strict=True):
            for column, kind in space.grippers.items():
                if not kind.continuous or int(end) in path.gripper_rows:
                    row[column] = rows[int(end) - 1, column]
    return result
