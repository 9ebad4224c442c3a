"""Tells from the measured state that a client has put its robot somewhere else."""

import math
from collections import deque
from statistics import median

import numpy as np

from freespeed.motion.checks import is_jump
from freespeed.motion.space import Array, Row, Space

_FIRST_GAIN = 0.2  # DROID's radians for a top step; LIBERO's metres are fewer.
_OVERSHOOT = 1.5
_SLACK_STEPS = 1.5
_LAG_ROWS = 2
_USUAL_MISSES = 4.0
_MEMORY = 15
_LEAST_TO_LEARN = 0.1  # Top steps. Less is mostly noise.


class Jumps:
    """Follows one connection.

    Targets are compared with the state directly. Increments are in other units, so their *gain*,
    how far the state moves for a top step, is learnt from the requests. The position or joint
    columns should then move along the line that was commanded: less far if the arm is blocked,
    but not much further, and not off to the side.
    """

    def __init__(self, space: Space) -> None:
        self._space = space
        per_top_step = np.sqrt(space.arms.sum(axis=0))
        self._columns = np.flatnonzero(per_top_step)
        self._per_top_step = per_top_step[self._columns]
        self._rows: list[Row] = []
        self._before: Array | None = None
        self._lag = 0.0
        self._gains: deque[float] = deque(maxlen=_MEMORY)
        self._misses: deque[float] = deque([0.0], maxlen=_MEMORY)

    def sent(self, rows: list[Row]) -> None:
        """The client was given `rows`."""
        self._rows = rows

    def jumped(self, state: Array) -> bool:
        """Whether the last rows cannot have led to `state`."""
        if self._space.targets:
            return bool(self._rows) and is_jump(self._space, self._rows[-1], state.tolist())
        place = np.zeros(len(self._columns))
        measured = state[self._columns[self._columns < len(state)]]
        place[: len(measured)] = measured
        before, self._before = self._before, place
        return before is not None and self._strayed(place - before)

    def _strayed(self, move: Array) -> bool:
        steps = np.array(self._rows)[:, self._columns] * self._per_top_step
        line = steps.sum(axis=0)
        length = math.hypot(*line)
        gain = median(self._gains or [_FIRST_GAIN])
        along = min(max(move @ line / length**2, 0), _OVERSHOOT * gain) if length > 1e-9 else 0
        miss = math.dist(move, along * line)
        # An arm still owes its last rows when it is measured, and makes up for them afterwards.
        owed, self._lag = self._lag, math.hypot(*steps[-_LAG_ROWS:].sum(axis=0))
        # A state with other axes than the action's misses every time.
        allowed = max(
            gain * (_SLACK_STEPS + max(owed, self._lag)), _USUAL_MISSES * median(self._misses)
        )
        self._misses.append(miss)
        if length > _LEAST_TO_LEARN:
            self._gains.append(math.hypot(*move) / length)
        return miss > allowed
