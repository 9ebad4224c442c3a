"""A small flow-matching chunk policy that runs on numpy alone."""

from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from freespeed.errors import FreeSpeedError

Floats = NDArray[np.float32]

_TIME_FREQUENCIES = np.pi * np.array([0.5, 1.0, 2.0, 4.0], dtype=np.float32)


def time_features(time: Floats) -> Floats:
    """Encode N flow times, from 0 (noise) to 1 (a clean chunk), as N rows of network input."""
    angles = time[:, None] * _TIME_FREQUENCIES
    return np.concatenate([np.sin(angles), np.cos(angles)], axis=1, dtype=np.float32)


class FlowPolicy:
    """Samples a chunk for a conditioning vector, from weights that `fit_flow` wrote.

    The network maps (conditioning, noisy chunk, time) to the clean chunk. Sampling follows
    the straight flow from Gaussian noise toward that prediction in `steps` Euler steps.

    Attributes:
        chunk_shape: The rows and columns of a chunk.
        training_conditioning: N × k training vectors, in the units of `normalise`.
    """

    def __init__(self, path: str | Path, *, seed: int | None = 0, steps: int = 10) -> None:
        with np.load(path, allow_pickle=False) as stored:
            arrays: dict[str, Floats] = {name: stored[name].astype(np.float32) for name in stored}
        depth = sum(name.startswith("weight_") for name in arrays)
        self._layers = [(arrays[f"weight_{i}"], arrays[f"bias_{i}"]) for i in range(depth)]
        self._mean, self._scale = arrays["conditioning_mean"], arrays["conditioning_scale"]
        self._chunk_mean, self._chunk_scale = arrays["chunk_mean"], arrays["chunk_scale"]
        self._times = time_features((np.arange(steps) / steps).astype(np.float32))
        self.chunk_shape = self._chunk_mean.shape
        self.training_conditioning = arrays["training_conditioning"]
        self.reset(seed)

    def reset(self, seed: int | None) -> None:
        """Restart the noise, so that the same queries give the same chunks."""
        self._rng = np.random.default_rng(seed)

    def normalise(self, conditioning: ArrayLike) -> Floats:
        """Express a conditioning vector in standard deviations from the training mean."""
        vector = np.asarray(conditioning, dtype=np.float32)
        if vector.shape != self._mean.shape:
            raise FreeSpeedError(
                f"the policy takes a conditioning vector of shape {self._mean.shape}, "
                f"not {vector.shape}"
            )
        return (vector - self._mean) / self._scale

    def __call__(self, conditioning: ArrayLike) -> NDArray[np.float64]:
        """Sample one chunk. Both vector and chunk are in the units of the training data."""
        vector = self.normalise(conditioning)
        chunk = self._rng.standard_normal(self._chunk_mean.size, dtype=np.float32)
        for done, time in enumerate(self._times):
            clean = self._predict(np.concatenate([vector, chunk, time]))
            chunk += (clean - chunk) / (len(self._times) - done)
        rows = chunk.reshape(self.chunk_shape) * self._chunk_scale + self._chunk_mean
        return rows.astype(np.float64)

    def _predict(self, values: Floats) -> Floats:
        for weight, bias in self._layers[:-1]:
            values = weight @ values + bias
            values *= 0.5 + 0.5 * np.tanh(0.5 * values)  # SiLU, in a form that cannot overflow
        weight, bias = self._layers[-1]
        return weight @ values + bias
