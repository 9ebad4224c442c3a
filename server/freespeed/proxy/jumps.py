"""Tells from the measured state that a client has put its robot somewhere else."""

from collections import deque
from math import dist, hypot
from operator import mul
from statistics import median

import numpy as np

from freespeed.motion.checks import is_jump
from freespeed.motion.space import Row, Space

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
        per_top_step = np.sqrt(space.arms.sum(axis=0)).tolist()
        self._per_top_step = {column: x for column, x in enumerate(per_top_step) if x}
        """For each position or joint column."""
        self._rows: list[Row] = []
        self._before: Row | None = None
        self._lag = 0.0
        self._gains: deque[float] = deque(maxlen=_MEMORY)
        self._misses: deque[float] = deque([0.0], maxlen=_MEMORY)

    def sent(self, rows: list[Row]) -> None:
        """The client was given `rows`."""
        self._rows = rows

    def jumped(self, state: Row) -> bool:
        """Whether the last rows cannot have led to `state`."""
        before, self._before = self._before, state
        if before is None or not self._rows:
            return False
        if self._space.targets:
            # An arm that lags or is blocked is still somewhere on the way that it was sent.
            return all(is_jump(self._space, place, state) for place in [*self._rows[::-1], before])
        return self._strayed([state[column] - before[column] for column in self._per_top_step])

    def _strayed(self, move: Row) -> bool:
        line = self._top_steps(self._rows)
        length = hypot(*line)
        gain = median(self._gains or [_FIRST_GAIN])
        along = sum(map(mul, move, line)) / length**2 if length > 1e-9 else 0.0
        along = min(max(along, 0.0), _OVERSHOOT * gain)
        miss = dist(move, [along * x for x in line])
        # An arm still owes its last rows when it is measured, and makes up for them afterwards.
        owed, self._lag = self._lag, hypot(*self._top_steps(self._rows[-_LAG_ROWS:]))
        # A state with other axes than the action's misses every time.
        allowed = max(
            gain * (_SLACK_STEPS + max(owed, self._lag)), _USUAL_MISSES * median(self._misses)
        )
        self._misses.append(miss)
        if length > _LEAST_TO_LEARN:
            self._gains.append(hypot(*move) / length)
        return miss > allowed

    def _top_steps(self, rows: list[Row]) -> Row:
        """Their sum. For so few numbers, numpy's overhead would dominate."""
        columns = list(zip(*rows, strict=True))
        return [sum(columns[column]) * x for column, x in self._per_top_step.items()]
