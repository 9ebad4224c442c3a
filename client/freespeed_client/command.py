"""What a driver gets for one tick."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Command(NamedTuple):
    """What a driver is to do for one tick.

    Attributes:
        action: One row, of shape (columns,). It is None before the first chunk, and whenever
            targets have been let go: send nothing then.
        hold: Whether the action stays still. Send it all the same.
        hold_reason: Why, as a word such as "paused"; else empty. A hold that the client makes
            itself has "expired" or "disconnected", and repeats the last `sequence`.
        sequence: Counts up by one for each command.
        episode: Counts up from 1.
        source_position: The source steps covered in this episode, with this command.
        stride: The source steps covered in one policy period; 0 for a hold.
        rate: What the operator asked for; 0 is paused.
        valid_for: The seconds after which the command expires.
    """

    action: NDArray[np.float64] | None
    hold: bool
    hold_reason: str
    sequence: int
    episode: int
    source_position: float
    stride: float
    rate: float
    valid_for: float
