"""The units, sizes and goal of the pick-and-stack task.

An observation holds, in metres and radians:
- `hand`, `cube`, `block`: x, y, z and yaw;
- `tilt`: the hand's roll and pitch;
- `gripper`: the gap between the fingers, and the last gripper command (−1 open, +1 close).
"""

import math

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float64]
Observation = dict[str, Vector]

CONTROL_HZ = 20
METRES_PER_UNIT = 0.05
RADIANS_PER_UNIT = 0.5
INPUT_RANGE = 4.0
CHUNK_ROWS = 24
HORIZON = 12
SUCCESS_STEPS = 10

OPEN_WIDTH = 0.09
CUBE_WIDTH = 0.045
STACK_RISE = 0.05  # from the block's centre to the centre of a cube that rests on it


def square_angle(angle: float) -> float:
    """Reduce an angle to ±45°, since a square looks the same every quarter turn."""
    return math.remainder(angle, math.pi / 2)


def is_stacked(observation: Observation) -> bool:
    """Whether the cube is on the block, within 2 cm of its centre and 0.2 rad of square."""
    x, y, z, yaw = (observation["cube"] - observation["block"]).tolist()
    return math.hypot(x, y) < 0.02 and abs(z - STACK_RISE) < 0.003 and abs(square_angle(yaw)) < 0.2
