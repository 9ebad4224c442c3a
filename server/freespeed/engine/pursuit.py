"""Tick by tick, the offset that keeps a modelled robot on one path."""

from functools import lru_cache
from operator import add

import numpy as np

from freespeed.engine.governor import Governor
from freespeed.engine.timetable import Timetable
from freespeed.motion.robot import Robot
from freespeed.motion.space import Array, Row
from freespeed.motion.tracking import Tracking

_TICKS_AT_ONCE = 8

_tracking = lru_cache(maxsize=16)(Tracking)


class Pursuit:
    """The robot gets the commands that go out, whatever became of the offset that was wanted."""

    trail: Row
    """How far the robot has yet to go."""

    def __init__(
        self, robot: Robot, periods: float, table: Array, first: int, state: Array, offset: Row
    ) -> None:
        """For ticks of that many policy periods, along a `table` that begins at the row `first`.

        The robot has `state`, after a command with that `offset`.
        """
        self._tracking, self._periods = _tracking(robot, periods), periods
        self._table, self._first = table, first
        self._timetable: Timetable | None = None
        self._coming: list[tuple[float, float, Row]] = []
        """For the next ticks on it, last first: when each begins and ends, and what the path
        adds to its offset."""
        self._read(self._tracking.outlook.dot(np.append(state, offset)).tolist(), len(offset))

    def wanted(self, begin: float, governor: Governor) -> Row:
        """The offset for a tick that covers the path from `begin` to the cursor."""
        timetable, ramping, coming = governor.timetable, governor.ramping, self._coming
        began, ends = timetable.time_at(begin), timetable.time_at(governor.position)
        expected = coming and abs(coming[-1][0] - began) + abs(coming[-1][1] - ends) < 1e-7
        if ramping or not (expected and timetable is self._timetable):
            self._foresee(timetable, began, ends, ramping)
        return list(map(add, self._unaided, self._coming.pop()[2]))

    def take(self, offset: Row, step: Row) -> None:
        """A tick passes, with a command that has that `offset` and makes that `step`."""
        self._read(self._tracking.tick.dot(self._state + offset + step).tolist(), len(offset))

    def _read(self, outlook: Row, width: int) -> None:
        self._unaided, self.trail = outlook[:width], outlook[width : 2 * width]
        self._state = outlook[2 * width :]

    def _foresee(self, timetable: Timetable, began: float, ends: float, ramping: float) -> None:
        """Read the path for this tick and the next few at once, which costs little more.

        The cursor comes to the speed of the `timetable` within `ramping` policy periods.
        """
        edges = began + (ends - began) * np.arange(_TICKS_AT_ONCE + 1)
        ahead = self._tracking.times - self._periods
        if ramping:
            # This tick's surplus speed fades evenly, from the middle of the tick on.
            left = np.maximum(0.0, ramping - self._periods / 2 - np.append(0.0, ahead))
            surplus = (ends - began) / self._periods - 1
            ahead = ahead + surplus * (left[0] ** 2 - left[1:] ** 2) / (2 * ramping)
        times = edges[1:, None] + ahead
        times[:, 0] = edges[:-1]
        places = (timetable.positions_at(times) - self._first).clip(0, len(self._table) - 2)
        rows = places.astype(int)
        table = self._table[rows]
        table += (places - rows)[..., None] * (self._table[rows + 1] - table)
        added = table.reshape(_TICKS_AT_ONCE, -1).dot(self._tracking.feedforward).tolist()
        self._coming = list(zip(edges[:-1].tolist(), edges[1:].tolist(), added, strict=True))[::-1]
        self._timetable = timetable
