"""Tells from the measured state that a client has put its robot somewhere else."""

import math
from collections import deque
from operator import mul, sub
from statistics import median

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
        weights = space.arms.sum(axis=0).tolist()
        self._per_top_step = {column: math.sqrt(w) for column, w in enumerate(weights) if w}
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
        if self._space.targets:
            # An arm that lags or is blocked is still somewhere on the way that it was sent.
            way = [*self._rows[::-1], self._before] if self._rows and self._before else []
            self._before = state
            return bool(way) and all(is_jump(self._space, place, state) for place in way)
        place = [state[column] if column < len(state) else 0.0 for column in self._per_top_step]
        before, self._before = self._before, place
        return before is not None and self._strayed(list(map(sub, place, before)))

    def _travel(self, rows: list[Row]) -> Row:
        """The sum of `rows`, in top steps."""
        columns = list(zip(*rows, strict=True))
        return [sum(columns[column]) * scale for column, scale in self._per_top_step.items()]

    def _strayed(self, move: Row) -> bool:
        line = self._travel(self._rows)
        length = math.hypot(*line)
        gain = median(self._gains or [_FIRST_GAIN])
        along = sum(map(mul, move, line)) / length**2 if length > 1e-9 else 0.0
        along = min(max(along, 0.0), _OVERSHOOT * gain)
        miss = math.dist(move, [along * part for part in line])
        # An arm still owes its last rows when it is measured, and makes up for them afterwards.
        owed, self._lag = self._lag, math.hypot(*self._travel(self._rows[-_LAG_ROWS:]))
        # A state with other axes than the action's misses every time.
        allowed = max(
            gain * (_SLACK_STEPS + max(owed, self._lag)), _USUAL_MISSES * median(self._misses)
        )
        self._misses.append(miss)
        if length > _LEAST_TO_LEARN:
            self._gains.append(math.hypot(*move) / length)
        return miss > allowed
