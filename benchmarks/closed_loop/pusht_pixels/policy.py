"""The frozen policy, on numpy alone: convolutions find keypoints, and a flow gives the chunk."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from benchmarks.closed_loop.pusht import SIDE, Array
from freespeed.sim.flow import Floats, FlowPolicy

ENCODER_WEIGHTS = Path(__file__).parent.parent / "weights" / "pusht_pixels_encoder.npz"
HEAD_WEIGHTS = ENCODER_WEIGHTS.with_name("pusht_pixels_head.npz")
CHUNK_ROWS = 16
CLOSE_RANGE = 40.0
"""The ways from the pusher to the keypoints are also given saturated at about this distance."""


class Convolution(NamedTuple):
    channels: int
    size: int
    stride: int
    padding: int


CONVOLUTIONS = (
    Convolution(32, 8, 4, 2),
    Convolution(32, 3, 1, 1),
    Convolution(32, 3, 1, 1),
    Convolution(12, 3, 1, 1),
)
"""A ReLU lies between them. Each channel of the last is the heat map of one keypoint."""
_CENTRES = (np.arange(24, dtype=np.float32) + 0.5) * SIDE / 24
CELLS = np.stack(np.meshgrid(_CENTRES, _CENTRES), axis=-1).reshape(-1, 2)
"""The x and y on the table of each cell of a heat map."""


def darkness(pixels: NDArray[np.uint8]) -> Floats:
    """The encoder's input. The white table is 0, as the padding is."""
    return (255 - pixels).astype(np.float32) / 128


def features(keypoints: Floats, pusher: Array) -> Array:
    """The head's input, from K × 2 keypoints."""
    near = np.tanh((keypoints - pusher) / CLOSE_RANGE)
    return np.concatenate([pusher, keypoints.ravel(), near.ravel()])


class Encoder:
    """Maps a frame to its keypoints, each the mean place under the softmax of a heat map."""

    def __init__(self) -> None:
        with np.load(ENCODER_WEIGHTS, allow_pickle=False) as stored:
            self._arrays: dict[str, Floats] = {k: stored[k].astype(np.float32) for k in stored}

    def __call__(self, pixels: NDArray[np.uint8]) -> Floats:
        values = darkness(pixels)
        for index, (_, size, stride, padding) in enumerate(CONVOLUTIONS):
            values = np.maximum(values, 0) if index else values
            padded = np.pad(values, ((padding, padding), (padding, padding), (0, 0)))
            patches = sliding_window_view(padded, (size, size), axis=(0, 1))[::stride, ::stride]
            weight, bias = self._arrays[f"weight_{index}"], self._arrays[f"bias_{index}"]
            values = np.tensordot(patches, weight, axes=([2, 3, 4], [1, 2, 3])) + bias
        heat = values.reshape(len(CELLS), -1)
        shares = np.exp(heat - heat.max(axis=0))
        keypoints: Floats = (shares / shares.sum(axis=0)).T @ CELLS
        return keypoints


class Policy:
    """Predicts 16 targets from one frame. Its only state is its sampling noise."""

    def __init__(self) -> None:
        self._encoder, self._head = Encoder(), FlowPolicy(HEAD_WEIGHTS)

    def reset(self, seed: int | None) -> None:
        self._head.reset(seed)

    def __call__(self, observation: dict[str, Any]) -> Array:
        pusher: Array = observation["agent_pos"]
        offsets = self._head(features(self._encoder(observation["pixels"]), pusher))
        return (pusher + offsets).clip(0, SIDE)
