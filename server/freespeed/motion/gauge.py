"""Measuring steps against a profile's limits: a size of 1 is exactly at the limit."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from freespeed.motion.profile import Group, Limit

Array = NDArray[np.float64]


class Gauge:
    """One kind of limit, over some groups."""

    def __init__(self, limits: Iterable[tuple[Group, Limit | None]], width: int) -> None:
        self.constraints: list[tuple[str, Sequence[int], float]] = []
        """For each, the group, its columns, and the length that a step may have in them."""
        for group, limit in limits:
            if limit and limit.length is not None:
                self.constraints.append((group.name, group.columns, limit.length))
            elif limit and limit.per_axis is not None:
                bounds = np.broadcast_to(limit.per_axis, len(group.columns)).tolist()
                for column, bound in zip(group.columns, bounds, strict=True):
                    self.constraints.append((group.name, [column], bound))
        self.weights = np.zeros((len(self.constraints) or 1, width))
        """Times a squared step, they give its squared size under each constraint."""
        for weights, (_, columns, bound) in zip(self.weights, self.constraints, strict=False):
            weights[list(columns)] = bound**-2

    def sizes(self, steps: Array) -> Array:
        """The size of each row of `steps`."""
        sizes: Array = np.sqrt(np.maximum.reduce(self.weights.dot((steps * steps).T)))
        return sizes

    def size(self, step: Sequence[float]) -> float:
        """The size of one step."""
        largest = 0.0
        for _, columns, bound in self.constraints:
            squared = 0.0
            for column in columns:
                squared += step[column] * step[column]
            squared /= bound * bound
            if squared > largest:
                largest = squared
        return math.sqrt(largest)

    def worst(self, step: Array) -> tuple[str, float, float]:
        """The group in which `step` is largest, how far it goes there, and the limit."""
        name, columns, bound = self.constraints[int(self.weights.dot(step * step).argmax())]
        return name, float(np.linalg.norm(step[list(columns)])), bound


class Gauges:
    """Several gauges, read at once: on a chunk's few rows, it is the calls to numpy that cost."""

    def __init__(self, *gauges: Gauge) -> None:
        most, width = max(gauge.weights.shape for gauge in gauges)
        weights = np.zeros((len(gauges), most, width))
        for own, gauge in zip(weights, gauges, strict=True):
            own[: len(gauge.weights)] = gauge.weights
        self._weights, self._shape = weights.reshape(-1, width), (len(gauges), most, -1)

    def sizes(self, steps: Array) -> list[list[float]]:
        """For each gauge, the size of each row of `steps`."""
        squared = self._weights.dot((steps * steps).T).reshape(self._shape)
        sizes: list[list[float]] = np.sqrt(np.maximum.reduce(squared, 1)).tolist()
        return sizes
