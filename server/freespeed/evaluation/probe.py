"""An episode that shows how the robot follows its commands."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from freespeed.motion.checks import check_rows
from freespeed.motion.space import Row, Space

SHAKE = 0.15
"""Of top_step. A policy's own increments are too smooth and too alike to tell the axes apart."""
_SMOOTHNESS = 0.6


class Probe:
    """A policy whose increments are shaken, and an `env` that keeps a log."""

    def __init__(self, space: Space, env: Any, policy: Any) -> None:
        self._space, self._policy = space, policy
        self._sizes = np.zeros(space.width)
        for group in space.profile.groups:
            if group.takes_response and not group.targets:
                self._sizes[list(group.step_columns)] = SHAKE * np.array(group.top_steps)
        self.env = _Watched(env, space.width)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._policy, name)

    def reset(self, seed: int) -> None:
        """As the policy's."""
        self._generator = np.random.default_rng([seed, 4])
        if hasattr(self._policy, "reset"):
            self._policy.reset(seed)

    def __call__(self, observation: Any) -> ArrayLike:
        chunk: ArrayLike = self._policy(observation)
        if not self._sizes.any():
            return chunk
        rows = check_rows(self._space, chunk, self._space.max_rows)
        shakes = self._generator.normal(0, self._sizes, rows.shape)
        for row in range(1, len(shakes)):
            shakes[row] += _SMOOTHNESS * shakes[row - 1]
        return self._space.shifted(rows, shakes)


class _Watched:
    def __init__(self, env: Any, width: int) -> None:
        self._env, self._width = env, width
        self.actions: list[Row] = []
        self.states: list[Row] = []
        """One for the reset and one for each step, up to the first that is missing."""

    def reset(self, seed: int) -> Any:
        return self._noted(self._env.reset(seed=seed))

    def step(self, action: Any) -> Any:
        self.actions.append(action.tolist())
        return self._noted(self._env.step(action))

    def _noted(self, result: Any) -> Any:
        state = result[-1].get("measured_state")
        if state is not None and len(self.states) == len(self.actions):
            row = np.asarray(state, float).ravel()
            if len(row) == self._width:
                self.states.append(row.tolist())
        return result
