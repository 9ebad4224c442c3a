"""How much the direction of motion changes: near 0 in transit, high around a grasp."""

import numpy as np

from freespeed.motion.space import Array, Space

_TINY = 1e-300


def chunk_inconsistency(space: Space, steps: Array) -> float:
    """The paper's score: the largest 1 − cos between consecutive steps of any arm.

    `steps` are those of the rows to be executed. A pair with a zero step scores 1, and so does a
    chunk with no pair.
    """
    if space.targets:
        steps = steps[1:]  # The way to the first target is not the policy's own step.
    if len(steps) < 2:
        return 1.0
    lengths = np.sqrt(space.arms.dot((steps * steps).T))
    dots = space.arms.dot((steps[:-1] * steps[1:]).T)
    cosine = float((dots / (lengths[:, :-1] * lengths[:, 1:] + _TINY)).min())
    return min(2.0, max(0.0, 1.0 - cosine))


def local_inconsistency(space: Space, steps: Array, seconds: float) -> Array:
    """For each row, 1 − cos between the motion that leads up to it and the motion that follows.

    Each side adds up the row and `seconds` more, so that encoder noise and repeated rows are not
    taken for turns. An arm counts by its share of the motion: an idle one does not hold back the
    other. Where nothing moves, the score is 1.
    """
    count, window = len(steps), max(1, round(seconds * space.profile.hz))
    total = np.zeros((count + 2 * window + 1, space.width))
    total[window + 1 : window + 1 + count] = steps
    total = total.cumsum(0)
    sums = total[window + 1 :] - total[: -window - 1]
    lengths = np.sqrt(space.arms.dot((sums * sums).T))
    motion = lengths[:, :count] * lengths[:, window:]
    dots = space.arms.dot((sums[:count] * sums[window:]).T)
    scores: Array = (np.maximum.reduce(motion - dots) + _TINY) / (np.maximum.reduce(motion) + _TINY)
    return np.maximum(scores, 0.0)
