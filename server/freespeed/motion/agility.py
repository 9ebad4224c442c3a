"""What max_acceleration and max_jerk allow of targets, for ticks of one length.

The mean of the last n targets has the acceleration of those targets, and at most 2 / n of it as a
change from one tick to the next. So a limit on jerk becomes a short average, and a lower limit on
acceleration where that average would be too long.
"""

import math

import numpy as np

from freespeed.motion.gauge import Array
from freespeed.motion.profile import Profile

_LONGEST_AVERAGE_SECONDS = 0.1
_SHARE, _SHARE_OF_ROTATIONS = 0.999, 0.8
"""A controller that checks its limits allows for no rounding, and turns do not quite add up."""


class Agility:
    """The limits of a profile that has some."""

    def __init__(self, profile: Profile, periods: float) -> None:
        """A tick lasts that many policy periods."""
        tick = periods / profile.hz
        acceleration, jerk = np.full((2, profile.width), np.inf)
        self.mask = np.zeros(profile.width, bool)
        """The columns of the groups that have a limit."""
        for group in (group for group in profile.groups if group.targets):
            columns = list(group.step_columns)
            share = _SHARE_OF_ROTATIONS if group.kind == "rotation" else _SHARE
            for bounds, limit in ((acceleration, group.max_acceleration), (jerk, group.max_jerk)):
                if limit:  # Of a length, each column gets an equal part.
                    bounds[columns] = limit.per_axis or (limit.length or 0) / len(columns) ** 0.5
                    bounds[columns] *= share
                    self.mask[list(group.columns)] = True
        jerked = np.isfinite(jerk)
        needed = (2 * acceleration[jerked] / jerk[jerked]).max(initial=0)
        longest = math.floor(_LONGEST_AVERAGE_SECONDS / tick)
        self.ticks = max(1, math.ceil(min(needed / tick - 1e-9, longest)))
        """Over how many the targets are averaged."""
        acceleration = np.minimum(acceleration, jerk * self.ticks * tick / 2)
        self.columns = np.flatnonzero(np.isfinite(acceleration))
        """The step columns that have a limit."""
        self.change: Array = acceleration[self.columns] * tick**2
        """By how much the step in each of them may differ from that of the tick before."""

    def sizes(self, changes: Array) -> Array:
        """The size of each row of `changes` of a tick's step."""
        sizes: Array = (np.abs(changes[..., self.columns]) / self.change).max(-1)
        return sizes
