"""Earlier observations, for a policy that looks back. It was trained on one a source step."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

Batch = dict[str, Any]


class Frames:
    """The batches of the last `past` source steps, each with how far every robot had come."""

    def __init__(self, past: int, kept: Sequence[tuple[Sequence[float], Batch]] = ()) -> None:
        self._past, self._kept = past, kept

    def after(self, positions: Sequence[float], batch: Batch) -> "Frames":
        """With this one as the newest."""
        if not self._past:
            return Frames(0, [(positions, batch)])
        # An environment may write its next observation into the same arrays.
        own = {k: v.clone() if torch.is_tensor(v) else v for k, v in batch.items()}
        kept = [
            (then, frame)
            for then, frame in self._kept
            if (behind := np.subtract(positions, then)).max() > 0 and behind.min() <= self._past + 1
        ]
        return Frames(self._past, [*kept, (positions, own)])

    def batches(self, most: int) -> list[Batch]:
        """The newest, after at most so many earlier ones; the oldest comes first."""
        (now, newest), times = self._kept[-1], np.array([then for then, _ in self._kept])
        steps = range(min(self._past, most), 0, -1)
        nearest = (np.abs(times - np.subtract(now, back)).argmin(0) for back in steps)
        return [*map(self._pick, nearest), newest]

    def _pick(self, numbers: Sequence[int]) -> Batch:
        """A batch that has each robot's part of the frame of that number."""
        frames = [self._kept[number][1] for number in numbers]
        return {
            key: torch.stack([frame[key][robot] for robot, frame in enumerate(frames)])
            if torch.is_tensor(value)
            else value
            for key, value in self._kept[-1][1].items()
        }
