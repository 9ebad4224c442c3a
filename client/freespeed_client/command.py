"""What a driver gets for one tick."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Command(NamedTuple):
    """The proto's `Command` explains each field.

    A hold that the client makes itself repeats the last sequence number, and its `hold_reason` is
    "expired" or "disconnected".
    """

    action: NDArray[np.float64] | None
    """None before the first chunk, and whenever targets have been let go: send nothing."""
    hold: bool
    hold_reason: str
    sequence: int
    episode: int
    source_position: float
    stride: float
    rate: float
    valid_for: float
