"""Measuring steps against a profile's limits: a size of 1 is exactly at the limit."""

import math
from collections.abc import Iterable, Sequence
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from freespeed.motion.profile import Group, Limit

Array = NDArray[np.float64]


class Gauge:
    """One kind of limit, over some groups. It is false if none of them has that limit."""

    def __init__(self, limits: Iterable[tuple[Group, Limit | None]]) -> None:
        self.constraints: list[tuple[str, Sequence[int], float]] = []
        """For each, the group, its columns, and the length that a step may have in them."""
        for group, limit in limits:
            if limit and limit.length is not None:
                self.constraints.append((group.name, group.columns, limit.length))
            elif limit and limit.per_axis is not None:
                bounds = np.broadcast_to(limit.per_axis, len(group.columns)).tolist()
                for column, bound in zip(group.columns, bounds, strict=True):
                    self.constraints.append((group.name, [column], bound))
        constraints = self.constraints or [("", [0], np.inf)]
        self.columns = np.array([c for _, columns, _ in constraints for c in columns])
        self.bounds = np.array([bound for _, columns, bound in constraints for _ in columns])
        """The limit that each of `columns` counts against."""
        self._starts = np.array([0, *accumulate(len(c) for _, c, _ in constraints)][:-1])

    def __bool__(self) -> bool:
        return bool(self.constraints)

    def each(self, steps: Array | Sequence[float]) -> Array:
        """The size of a step under each constraint, on the last axis."""
        shares = np.asarray(steps).take(self.columns, -1) / self.bounds
        sizes: Array = np.sqrt(np.add.reduceat(shares * shares, self._starts, -1))
        return sizes

    def sizes(self, steps: Array) -> Array:
        """The size of each row of `steps`."""
        if len(self._starts) == len(self.columns):  # Each constraint has one column.
            each = np.abs(np.asarray(steps).take(self.columns, -1) / self.bounds)
        else:
            each = self.each(steps)
        sizes: Array = np.maximum.reduce(each, -1)
        return sizes

    def size(self, step: Sequence[float]) -> float:
        """The size of one step. Every tick needs some, and numpy's overhead would dominate."""
        largest = 0.0
        for _, columns, bound in self.constraints:
            squared = 0.0
            for column in columns:
                squared += step[column] * step[column]
            if squared > largest * bound * bound:
                largest = squared / (bound * bound)
        return math.sqrt(largest)

    def worst(self, step: Sequence[float]) -> tuple[str, float, float]:
        """The group in which `step` is largest, how far it goes there, and the limit."""
        name, columns, bound = self.constraints[int(self.each(step).argmax())]
        return name, math.hypot(*map(step.__getitem__, columns)), bound
