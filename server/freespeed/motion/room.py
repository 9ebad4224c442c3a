"""How far a command may be from the path, and still lie among the policy's own coming targets.

For increments, the targets are their sums.
"""

import numpy as np

from freespeed.motion.gauge import Array


def room(steps: Array) -> tuple[Array, Array]:
    """From the end of each row, the step to the lowest and to the highest of the later rows."""
    ends = steps.cumsum(0)[::-1]
    return (np.minimum.accumulate(ends) - ends)[::-1], (np.maximum.accumulate(ends) - ends)[::-1]
