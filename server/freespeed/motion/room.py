"""How far a command may be from the path, and still be safe as the last one.

It stays among the policy's own coming targets, up to the next place where the policy stops. For
increments, the targets are their sums.
"""

import math
from itertools import pairwise

import numpy as np

from freespeed.motion.space import Array, Space

_STOP_SECONDS, _STOP_SHARE = 0.1, 0.15
"""The path stops where its speed over that time is under that share of its highest so far."""
_BEND_ROWS = 4
"""Outside a bend, a command may lie as far as the path goes in so many rows."""


def room(space: Space, steps: Array, spare: Array) -> tuple[Array, Array]:
    """From the end of each row, the step to the lowest and to the highest command.

    An arm takes a bend at speed only if its targets swing wide, so a column that turns back while
    the path goes on has up to a top step more. Each row that is yet to come adds `spare`.
    """
    count, ends = len(steps), steps.cumsum(0)
    window = math.ceil(_STOP_SECONDS * space.profile.hz)
    speeds = space.top_step.sizes(
        ends[np.minimum(np.arange(window, count + window), count - 1)] - ends
    )
    slow = speeds <= _STOP_SHARE * np.maximum.accumulate(speeds)
    stops = (np.flatnonzero(slow[:-1] > slow[1:]) + 1).tolist()
    sizes = space.top_step.sizes(steps)
    wide = np.minimum(1.0, _BEND_ROWS * np.minimum(sizes, np.append(sizes[1:], 0.0)))
    wide = wide[:, None] * space.top_steps
    low, high = np.empty((2, *steps.shape))
    for first, stop in pairwise([0, *stops, count]):
        own, most = ends[first:stop], wide[first:stop]
        beyond = (own - own[-1]).clip(-most, most)
        swung = own + beyond * (beyond * steps[first:stop] > 0)
        low[first:stop] = np.minimum.accumulate(np.minimum(own, swung)[::-1])[::-1]
        high[first:stop] = np.maximum.accumulate(np.maximum(own, swung)[::-1])[::-1]
    more = np.arange(count)[::-1, None] * spare
    return low - ends - more, high - ends + more


def fitting_strides(space: Space, trails: Array, low: Array, high: Array) -> Array:
    """For each row, the highest stride whose lead fits between `low` and `high`.

    At a stride v, the commands lead the path by v − 1 times the robot's `trails`. A column that
    hardly moves would hold back the rest, so each may be short of a little lead: half a top step in
    the one that leads furthest, and up to one more in the others.
    """
    strides, per_top_step = np.full(len(trails), np.inf), np.sqrt(space.progress)
    ahead = np.where(trails[: len(low)] > 0, high, -low) * per_top_step
    sizes = np.abs(trails[: len(low)]) * per_top_step + 1e-30
    short = 1.5 - sizes / sizes.max(1, keepdims=True)
    strides[: len(low)] = 1 + ((ahead + short) / sizes).min(1)
    return strides
