"""What the measures send."""

import numpy as np
from numpy.typing import NDArray

_IMAGES = np.random.default_rng(0).integers(0, 256, (2, 224, 224, 3), np.uint8)

OBSERVATION = {
    "observation/image": _IMAGES[0],
    "observation/wrist_image": _IMAGES[1],
    "prompt": "stack the blocks",
}
"""300 kB, as LIBERO's client sends."""


def waves(rows: int, columns: int, size: float = 0.3) -> NDArray[np.float64]:
    """A smooth curve: each column is a sine of its own phase, with a period of 63 rows."""
    return size * np.sin(0.1 * np.arange(rows)[:, None] + np.arange(columns))
