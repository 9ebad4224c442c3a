"""With a response: how far each command must be from the path, for the robot to be on it.

Two modelled robots are kept. One gets the commands. The other gets the path at 1×, as the policy
meant it, and the first is made to be where the second is at the cursor. The measured state can
only say where both set out from on a new path.
"""

from collections.abc import Callable
from operator import truediv

import numpy as np

from freespeed.engine.modelled import ModelledRobot
from freespeed.engine.timetable import Timetable
from freespeed.motion import tracking
from freespeed.motion.path import Path
from freespeed.motion.response import Model
from freespeed.motion.space import Array, Row, Space
from freespeed.motion.tracking import Tracking

Fits = Callable[[Row, Row], bool]
"""Whether one action may follow another."""

_COASTING_ROWS = 32
"""For so many rows the path is continued as a hold, for a tick to look ahead to."""
_HALVINGS = 8
_TICKS_AT_ONCE = 12
_CRAWL = 0.001
"""Of top_step. An offset that shrinks more slowly is held up by a limit."""


class Lead:
    """Adds an *offset* to the path's commands: to a target, and to the sum of the increments."""

    last: Row | None
    """The last action with its offset, while targets are held."""
    stuck: bool
    """Whether a limit kept the last change of the offset from being made."""

    def __init__(self, space: Space, model: Model) -> None:
        self._space, self.model, self.robot = space, model, ModelledRobot(model)
        self._meant, self._first, self._stride = np.zeros((1, 2 * model.size)), 0, 1.0
        self._cursor: float | None = None
        """Where it is on that path, if the last tick was tracked."""
        self._targets = [(i, c) for i, c in enumerate(model.columns) if model.targets[i]]
        self._scales: Row = model.scale.tolist()
        self._timetable: Timetable | None = None
        self._coming: list[tuple[float, float, Array]] = []
        """For the next ticks on it, last first: when each begins and ends, and what the path
        adds to its change of the offset."""
        self.set_clock(1.0)

    def set_clock(self, periods: float) -> None:
        """A tick lasts that many policy periods."""
        self._periods, self.tracking = periods, tracking.tracking_of(self.model, periods)
        self.robot.set_clock(periods)
        self.let_go()

    def let_go(self) -> None:
        """Hold no targets any more."""
        self.last, self.stuck = None, False
        self._offset: Row = [0.0] * self.model.size

    @property
    def off_path(self) -> bool:
        """Whether there is an offset."""
        return any(self._offset)

    @property
    def offset_size(self) -> float:
        """In top steps."""
        return self._size(self._offset)

    @property
    def ahead(self) -> bool:
        """Whether the offset points the way that the modelled robot is moving."""
        return bool((self.robot.move / self.model.scale**2).dot(self._offset) > 0)

    def drop(self) -> None:
        """The path is given up, and so are the increments that it was still owed."""
        self._offset = (self.model.targets * self._offset).tolist()

    def set_out(self, row: int, anew: bool) -> None:
        """From that row of the next path on, the policy means the robot to go on as now, at 1×.

        A path that was planned `anew` begins where the robot is, whatever it was owed.
        """
        model, size, state = self.model, self.model.size, self.robot.state
        factor, trail = 1 / self._stride, model.trail.dot(state)
        if factor > 1:
            # A robot that has yet to slow down to the stride was not meant to go faster still.
            meant = state if self._cursor is None else self._meant[int(self._cursor) - self._first]
            now, at_1x = (self._size(model.trail.dot(each).tolist()) for each in (state, meant))
            factor = min(factor, max(1.0, at_1x / (now + 1e-30)))
        meant, self._cursor = factor * state, None
        meant[size:] = np.where(model.targets, meant[:size] + trail - self._offset, meant[size:])
        if anew:
            ahead = trail - model.trail.dot(meant)
            self._offset = np.where(model.targets, self._offset, ahead).tolist()
        self._meant, self._first = meant[None], row

    def follow(self, path: Path, cut: int) -> Array:
        """The robot's move in each row at 1×. `path` lacks `cut` rows of the last one."""
        model, size, count = self.model, self.model.size, len(path)
        first = max(0, self._first - cut)
        steps = np.zeros((count + _COASTING_ROWS - first, size))
        steps[: count - first] = path.steps[first:, model.columns]
        self._meant = model.simulate(self._meant[max(0, cut - self._first)], steps)
        self._table, self._first = tracking.table(model, self._meant, steps), first
        self._cursor = self._cursor and self._cursor - cut
        states = self._meant[np.arange(1 - first, count + 1 - first).clip(0)]
        moves = path.steps.copy()
        moves[:, model.columns] = states[:, :size].dot(model.to_commands.T)
        return moves

    def tracked(self, timetable: Timetable, begin: float, end: float, ramping: float) -> Row:
        """The change of the offset for a tick that covers that stretch of the path.

        The cursor comes to the speed of the `timetable` within `ramping` policy periods.
        """
        assert self.tracking is not None
        began, ends, coming = timetable.time_at(begin), timetable.time_at(end), self._coming
        expected = coming and abs(coming[-1][0] - began) + abs(coming[-1][1] - ends) < 1e-7
        if ramping or not (expected and timetable is self._timetable):
            self._foresee(self.tracking, timetable, began, ends, ramping)
        self._cursor = end
        own = self.tracking.feedback.dot(self.robot.state.tolist() + self._offset)
        change: Row = (own + self._coming.pop()[2]).tolist()
        return change

    def given_up(self, share: float, speed: float) -> Row:
        """The change that takes away that share of the offset, or that many top steps a period."""
        self._cursor = None
        if size := self.offset_size:
            share = min(1.0, max(share, speed * self._periods / size))
        return [-share * offset for offset in self._offset]

    @property
    def speed(self) -> float:
        """The modelled robot's, in top steps a period."""
        return self._size(self.robot.move.tolist())

    def offset_by(self, change: Row, last: Row, action: Row, stride: float, fits: Fits) -> Row:
        """`action`, to follow `last`, with as much of `change` to its offset as `fits`."""
        space, columns, led, share = self._space, self.model.columns, action, 1.0
        if any(change) or self.off_path:
            wanted = [0.0] * space.width
            for column, more in zip(columns, change, strict=True):
                wanted[column] = more
            for index, column in self._targets:
                wanted[column] += self._offset[index]
            if not fits(last, led := space.moved(action, wanted, last)):
                share, led = self._within_limits(last, action, wanted, fits)
            before = self._offset
            offset = [old + share * more for old, more in zip(before, change, strict=True)]
            if self._targets:  # Their bounds may have cut it short too.
                gap = space.gap(action, led)
                for index, column in self._targets:
                    offset[index] = gap[column]
            self._offset = offset if self._size(offset) > 1e-9 else [0.0] * len(offset)
            if not stride:
                self.stuck = self._size(before) - self._size(offset) < _CRAWL * self._periods
        step = space.step(last, led)
        self.robot.take([step[column] for column in columns])
        self.last, self._stride, self.stuck = led, stride or 1.0, self.stuck and not stride
        return led

    def coast(self) -> None:
        """A tick passes with a hold."""
        self.robot.take([0.0] * self.model.size)
        self._stride, self._cursor = 1.0, None

    def _size(self, offset: Row) -> float:
        return float(max(map(abs, map(truediv, offset, self._scales))))

    def _foresee(
        self, solution: Tracking, timetable: Timetable, began: float, ends: float, ramping: float
    ) -> None:
        """Read the path for this tick and the next few at once, which costs little more."""
        edges = began + (ends - began) * np.arange(_TICKS_AT_ONCE + 1)
        ahead = solution.times - self._periods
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
        added = table.reshape(_TICKS_AT_ONCE, -1).dot(solution.feedforward)
        self._coming = list(zip(edges[:-1].tolist(), edges[1:].tolist(), added, strict=True))[::-1]
        self._timetable = timetable

    def _within_limits(self, last: Row, action: Row, wanted: Row, fits: Fits) -> tuple[float, Row]:
        """As far toward `wanted` as `fits`, from targets that stay and the path's increments."""
        space = self._space
        safe = np.array(space.gap(action, last)) * space.mask(self.model.columns)

        def at(share: float) -> Row:
            return space.moved(action, (safe + share * (wanted - safe)).tolist(), last)

        share = 0.0
        for halving in range(1, _HALVINGS + 1):
            share += 0.5**halving * fits(last, at(share + 0.5**halving))
        return share, at(share)
