"""How far what a policy sees is from what it was trained on."""

import numpy as np
from numpy.typing import ArrayLike

from freespeed.errors import FreeSpeedError

NEIGHBOURS = 5


def neighbour_distance(vector: ArrayLike, training: ArrayLike) -> float:
    """The mean distance from `vector` to its 5 nearest rows of `training`."""
    vector, training = np.asarray(vector), np.asarray(training)
    if training.ndim != 2 or not training.size or vector.shape != training.shape[1:]:
        raise FreeSpeedError(
            f"the policy's conditioning has shape {vector.shape} and its training_conditioning "
            f"{training.shape}: they must be (K,) and (N, K)"
        )
    offsets = training - vector
    squares = np.einsum("ij,ij->i", offsets, offsets)
    count = min(NEIGHBOURS, len(squares))
    return float(np.sqrt(np.partition(squares, count - 1)[:count]).mean())
