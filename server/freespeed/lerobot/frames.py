"""A batch of tensors, as the `History` of each robot in it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from freespeed_client import History

Batch = dict[str, Any]


class Frames:
    """The newest batch, and those of the `past` source steps before it."""

    def __init__(self, past: int) -> None:
        self._past = past
        self._histories: list[History] = []
        self._newest: Batch = {}

    def note(self, positions: Sequence[float], batch: Batch) -> None:
        """The robots were seen so, after that many source steps each."""
        self._newest = batch
        if not self._past:
            return
        if len(self._histories) != len(positions):
            self._histories = [History(self._past + 1) for _ in positions]
        arrays = {key: x.numpy(force=True) for key, x in batch.items() if torch.is_tensor(x)}
        for robot, history in enumerate(self._histories):
            history.note({key: array[robot] for key, array in arrays.items()}, positions[robot])

    def batches(self, most: int) -> list[Batch]:
        """The newest, after at most so many earlier ones; the oldest comes first."""
        newest = self._newest
        if not self._past:
            return [newest]
        robots = [history.stacked() for history in self._histories]

        def frame(key: str, index: int) -> Any:
            arrays = np.stack([robot[key][index] for robot in robots])
            return torch.from_numpy(arrays).to(newest[key].device)

        steps = range(max(0, self._past - most), self._past + 1)
        return [newest | {key: frame(key, index) for key in robots[0]} for index in steps]
