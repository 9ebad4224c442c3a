"""When the cursor will be where, if nothing changes."""

import math
from bisect import bisect_left
from itertools import accumulate

import numpy as np

from freespeed.motion.rules.envelope import TINY
from freespeed.motion.space import Array

_LONG = 1e6
"""In policy periods."""


class Timetable:
    """Times are policy periods from the start of the path."""

    def __init__(self, strides: list[float], stop: int) -> None:
        """For rows with those `strides`, of which those from `stop` on may never be played."""
        self._strides, self._stop = strides, stop
        self._arrivals = [0.0, *accumulate(1 / stride for stride in strides)]

    def arrival(self, row: int) -> float:
        """When the cursor is at the start of `row`; infinite if that is out of sight."""
        return self._arrivals[row] if row < len(self._arrivals) else math.inf

    def time_at(self, position: float) -> float:
        """When it is at `position`."""
        row = min(int(position), len(self._strides) - 1)
        return self._arrivals[row] + (position - row) / self._strides[row]

    def row_at(self, time: float) -> int:
        """The first row that it has not entered by then."""
        return bisect_left(self._arrivals, time - TINY)

    def positions_at(self, times: Array) -> Array:
        """Where it is at `times`. It is taken to go on at the stride of its last row."""
        stop = self._stop
        arrivals = [*self._arrivals[: stop + 1], self._arrivals[stop] + _LONG]
        rows = [*range(stop + 1), stop + _LONG * self._strides[stop - 1]]
        positions: Array = np.interp(times, arrivals, rows)
        return positions
