"""Tells from the measured state that a client has put its robot somewhere else."""

import math

import numpy as np

from freespeed.motion.checks import is_jump
from freespeed.motion.gripper import levels
from freespeed.motion.space import Array, Row, Space

_SURPRISE = 3.0
_REQUESTS_TO_LEARN = 2


class Jumps:
    """Follows one episode from its `first` state.

    Targets are compared with the state directly. Increments are in other units than the state, so
    the episode itself shows how far the state moves for a given amount of commanded motion.
    """

    def __init__(self, space: Space, first: Array | None) -> None:
        self._space = space
        self._replies: list[list[Row]] = []
        self._first = self._before = first
        self._moves = 0
        self._longest = self._gain = 0.0

    def sent(self, rows: list[Row]) -> None:
        """The client was given `rows`. An arm lags, so the reply before still counts too."""
        self._replies = [*self._replies[-1:], rows]

    def jumped(self, state: Array) -> bool:
        """Whether the commands that were sent cannot have led to `state`."""
        if self._space.targets:
            return bool(self._replies) and is_jump(
                self._space, self._replies[-1][-1], state.tolist()
            )
        first, before, self._before = self._first, self._before, state
        if first is None or before is None:
            self._first = state
            return False
        if state.shape != before.shape:
            return True
        distance, effort = math.dist(state, before), self._effort()
        too_far = distance > _SURPRISE * self._gain * effort
        back_at_start = distance > max(self._longest, 2 * math.dist(state, first))
        learnt = self._moves >= _REQUESTS_TO_LEARN
        self._moves += distance > 0
        self._longest, self._gain = max(self._longest, distance), max(self._gain, distance / effort)
        return learnt and (too_far or back_at_start)

    def _effort(self) -> float:
        """The motion lately commanded, in top steps, and one more for noise."""
        space = self._space
        rows = np.concatenate(self._replies)
        gripping = any(
            len(set(levels(rows[:, column].tolist(), thresholds, None))) > 1
            for column, thresholds in space.grippers.items()
        )
        return 1 + gripping * len(rows) + float(space.top_step.sizes(space.steps(rows)).sum())
