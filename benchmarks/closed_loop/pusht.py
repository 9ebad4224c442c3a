"""PushT, with a flow-matching policy that a student of Berkeley's CS 285 trained.

The policy learnt from the demonstrations that people recorded for Diffusion Policy (Chi et al.).
Its weights are not part of this project: `pusht-policy.npz` lies in the folder FREESPEED_TEST_DATA.
"""

import os
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

DATA = Path(os.environ.get("FREESPEED_TEST_DATA", ""))
WEIGHTS = DATA / "pusht-policy.npz"
SIDE = 512
"""Of the table, in the units of the actions."""
COVERAGE = 0.8
"""The share of the goal that counts as success. The policy seldom reaches the stock 95%."""
EULER_STEPS = 10


class Task(gymnasium.Wrapper):
    """The stock simulator, which also tells success at `COVERAGE` and where the pusher is."""

    def __init__(self, sees: str = "state") -> None:
        super().__init__(gymnasium.make("gym_pusht:gym_pusht/PushT-v0", obs_type=sees))

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(**options)
        return observation, info | {"measured_state": info["pos_agent"]}

    def step(self, action: Array) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        *result, info = self.env.step(action)
        told = {"measured_state": info["pos_agent"], "is_success": info["coverage"] > COVERAGE}
        return *result, info | told


def with_pixels() -> Task:
    """The observation is `pixels`, 96 × 96 × 3 bytes, and `agent_pos`, where the pusher is."""
    return Task("pixels_agent_pos")


class Policy:
    """Predicts 8 targets from the state. Its only state is its sampling noise."""

    def __init__(self) -> None:
        with np.load(WEIGHTS, allow_pickle=False) as stored:
            self._arrays = dict(stored)
        self._layers = [(self._arrays[f"weight_{i}"], self._arrays[f"bias_{i}"]) for i in range(4)]
        self.reset(0)

    def reset(self, seed: int | None) -> None:
        self._rng = np.random.default_rng(seed)

    def __call__(self, observation: Array) -> Array:
        arrays = self._arrays
        state = (observation - arrays["state_mean"]) / arrays["state_scale"]
        chunk = self._rng.standard_normal(16)
        for step in range(EULER_STEPS):
            values = np.concatenate([state, chunk, [step / EULER_STEPS]], dtype=np.float32)
            for weight, bias in self._layers[:-1]:
                values = np.maximum(weight @ values + bias, 0)
            weight, bias = self._layers[-1]
            chunk += (weight @ values + bias) / EULER_STEPS
        targets = chunk.reshape(-1, 2) * arrays["action_scale"] + arrays["action_mean"]
        return targets.clip(0, SIDE)
