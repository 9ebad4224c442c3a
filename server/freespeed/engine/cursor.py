"""A position on a path, and how far one tick moves it."""

import math
from bisect import bisect_left
from itertools import accumulate

from freespeed.engine.ramp import Ramp
from freespeed.motion.guarded import Limiter, Strides
from freespeed.motion.path import Path

_EPSILON = 1e-9


class Cursor:
    """Crosses each row of `path`, up to `end`, at that row's stride."""

    def __init__(self, path: Path, position: float, end: int) -> None:
        self.path, self.position, self.end = path, position, end
        self.strides: list[float] = []
        self.limiters: list[Limiter] = []
        self._arrivals: list[float] = []

    def set_strides(self, strides: Strides) -> None:
        """Use these strides from now on. They are all zero for a pause."""
        self.strides, self.limiters = strides.values, strides.limiters
        if self.strides[0]:
            self._arrivals = [0.0, *accumulate([1 / stride for stride in self.strides])]

    def periods_to(self, row: int) -> float:
        """The policy periods until the cursor reaches the start of `row`; negative if past it."""
        own = int(self.position)
        elapsed = (self.position - own) / self.strides[own]
        return self._arrivals[row] - self._arrivals[own] - elapsed

    def row_after(self, periods: float) -> int:
        """The first row that the cursor has not entered after that many policy periods."""
        time = periods - self.periods_to(0)
        return bisect_left(self._arrivals, time - _EPSILON)

    def even_share(self, periods: float) -> float:
        """At most `periods`, such that a whole number of such ticks ends exactly at `end`.

        Otherwise a chunk's last command would be a leftover scrap, and the arm would stutter.
        """
        left = self.periods_to(self.end)
        return min(periods, left / max(1, math.ceil(left / periods - _EPSILON)))

    def reach(self, periods: float, ramp: Ramp | None) -> tuple[float, float]:
        """The position after that many policy periods, and the stride there.

        A tick ends in a row that changes a gripper, so that no change is passed over.
        """
        position, row = self.position, int(self.position)
        strides, changes = self.strides, self.path.gripper_changes
        while True:
            stride = ramp.stride(row, strides[row]) if ramp else strides[row]
            reached = position + stride * periods
            if reached < row + 1 - _EPSILON:
                return reached, stride
            if reached < row + 1 + _EPSILON or row + 1 == self.end:
                return row + 1.0, stride
            if row in changes and row >= self.position:
                return row + 1.0, stride
            periods -= (row + 1 - position) / stride
            position = row = row + 1
