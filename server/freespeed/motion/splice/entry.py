"""Where on a reply the cursor sets out, and what becomes of the gap that is left.

The reply is simulated at 1× from the robot as it was observed. The cursor enters that path at the
point nearest to the robot as it is now, and the gap between the two fades.

A policy sees the effect of a correction only one latency later. If each reply made up the whole
gap, the next would undo it, for ever. So the fading adds at most `_EXTRA` times the largest step
that the reply itself asks for, and a reply that says "stay" moves nothing.
"""

import math

import numpy as np
from msgspec import Struct

from freespeed.motion.path import at
from freespeed.motion.robot import Robot
from freespeed.motion.space import Array, Row, Space

_PULL = 0.1
"""The cost of entering one row away from the source steps covered, in squared top steps."""
_FADE_SECONDS = 0.2
_EXTRA = 0.5
_UNDONE = 0.5
"""The share that is made up of a gap that only undoes the last correction, so that it dies out."""
_LEAST_BEHIND = 0.05
"""Of top_step. A first target that is less far behind the robot is noise."""


class Progress(Struct, frozen=True):
    """What the commands did between a reply's observation and its arrival."""

    source_steps: float
    travel: Array
    """The sum of their steps."""
    corrected: Array
    """What the last entry added to the increments and velocities."""
    stride: float
    """At the observation."""
    then: Array
    now: Array
    """The robot's state at the observation, and now."""


class Prediction:
    """The robot's way on `rows` at 1×. Distances count from the `last` command."""

    def __init__(
        self, space: Space, robot: Robot, rows: Array, last: Row, since: Progress, asked: Array
    ) -> None:
        """`asked` has the largest step that they take in each column."""
        self._space, self._rows, self._last, self._asked = space, rows, last, asked
        self._modelled = bool(robot.columns)
        # The policy saw a place and no speed, so it plans for the momentum of 1×.
        seen = since.then / max(1.0, since.stride)
        at_1x, then, self._trail = robot.trails(np.array([seen, since.then, since.now]))
        start, steps = at_1x - then - since.travel, space.steps(rows, last)
        self._sums = np.vstack([np.zeros(space.width), steps.cumsum(0)])
        """Of the steps before each row."""
        points = self._sums + start * (1 - space.target_mask)
        points[0] = start
        # Of an ideal robot, the first row is taken to step as the second does.
        ideal = space.target_mask > robot.modelled
        points[0, ideal] = (points[1] - steps[min(1, len(rows) - 1)])[ideal]
        # The way to the first target is the policy's own step, within reason.
        way = np.where(ideal, 0.0, start) - steps[0]
        most = (1 + _EXTRA) * asked
        self._excess: Array = (way - way.clip(-most, most)) * space.target_mask
        self._first = points[0] - self._excess * robot.modelled
        points[1:] += self._excess * robot.modelled
        self.states = robot.simulate(seen, np.diff(points, axis=0))
        """The robot's, at the start of each row."""
        self._trails = robot.trails(self.states)
        self._places = points - self._trails + self._trail
        """The step from the arm as it is now to its place at the start of each row."""

    def nearest(self, covered: float, stop: int) -> float:
        """The position nearest to the arm, sought from the source steps `covered`, up to `stop`."""
        space, places = self._space, self._places[: stop + 1]
        if self._modelled:
            return _nearest(space, places, covered, 0.0, _PULL) if covered else 0.0
        # A real arm is behind an ideal one, and so are the targets that were planned from it.
        passed = _nearest(space, places, covered, covered, 0.0) if space.targets else covered
        return passed if covered or passed > 1 else 0.0

    def footing(self, position: float) -> tuple[Array, Row, Array]:
        """With the arm on the path at `position`: the last command's lead, the anchor, the gap.

        A model that lags more than the arm puts the anchor far behind both the command and the
        reply. The commands would go back there, so that much of the lead is given up instead.
        """
        space, offset = self._space, self._trail - at(self._trails, position)
        if not offset.any():
            return offset, self._last, self._gap(position, self._last)
        gap = self._gap(position, anchor := self._anchor(offset))
        false = (-gap).clip(offset.clip(max=0.0), offset.clip(min=0.0)) * space.target_mask
        if (false := false * (np.abs(false) > space.top_steps)).any():
            return offset - false, self._anchor(offset - false), gap + false
        return offset, anchor, gap

    def fade(
        self, position: float, end: int, anchor: Row, gap: Array, corrected: Array
    ) -> tuple[Array, Array]:
        """Shift the rows by `gap` to `anchor` at `position`, in place, and fade it by row `end`.

        Returns the shift of the targets that is left after the last row, and what was added to the
        increments and velocities. The last entry had added `corrected`.
        """
        space, rows, first = self._space, self._rows, int(position)
        if not gap.any():
            return gap, gap
        gap = gap - (1 - _UNDONE) * gap.clip(np.minimum(0.0, corrected), np.maximum(0.0, corrected))
        gap[np.abs(gap) < 1e-12] = 0.0  # Rounding is no reason to touch a row.
        done = np.arange(1.0, len(rows) - first + 1)[:, None] - (position % 1 if position else 1)
        span = np.clip(done[end - first - 1], 1e-6, math.ceil(_FADE_SECONDS * space.profile.hz))
        allowed = np.minimum(1.0, _EXTRA * self._asked / (np.abs(gap) + 1e-30))
        shifts: Array = gap * np.maximum(0.0, 1 - np.minimum(done / span, done * allowed))
        summed = (at(self._sums, position) + gap) * space.scalable
        shifts = _among(self._sums[first + 1 :] - space.gap(self._last, anchor) - summed, shifts)
        added = np.diff(shifts, axis=0, prepend=gap[None]) * space.scalable
        added[0] /= done[0] or 1.0  # Only the rest of the first row is played.
        moves = shifts * space.target_mask
        changes = moves + added
        if (changed := np.flatnonzero(changes.any(1))).size:
            stop = first + changed[-1] + 1
            rows[first:stop] = space.shifted(rows[first:stop], changes[: stop - first])
        return moves[-1], (shifts[end - first - 1] - gap) * space.scalable

    def _anchor(self, offset: Array) -> Row:
        return self._space.moved(self._last, (-offset * self._space.target_mask).tolist())

    def _gap(self, position: float, anchor: Row) -> Array:
        """The step from the path at `position` to the `anchor` that it is to pass through."""
        space, row = self._space, int(position)
        if not position:
            return self._excess
        before = self._rows[row - 1] if row else space.moved(self._last, self._first.tolist())
        point = space.between(list(before), self._rows[row].tolist(), position - row)
        gap: Array = space.gap(point, anchor) - at(self._places, position) * space.scalable
        return gap


def rows_behind(space: Space, rows: Array, stop: int, last: Row, heading: Array) -> int:
    """How many first rows only retrace the way along `heading` that the robot has just come."""
    weights, places = space.progress, (space.steps(rows, last) * space.target_mask).cumsum(0)
    squares = (places * places).dot(weights)
    if weights.dot(places[0] * heading) >= 0 or squares[0] < _LEAST_BEHIND**2 or stop < 2:
        return 0
    behind = 1 + int(_nearest(space, places[:stop], 0.0, 0.0, 0.0) + 1e-9)
    return behind if 2 <= behind < len(rows) and squares[behind - 1] < squares[0] / 4 else 0


def _among(ways: Array, shifts: Array) -> Array:
    """`shifts`, cut so that they take no target beyond all the `ways`, which count from the anchor.

    A target that is ahead of the reply is only early. If it is outside already, it only comes back.
    For increments and velocities, the targets are their sums.
    """
    shifted = ways + shifts
    low = np.minimum(ways.min(0), np.maximum.accumulate(shifted.clip(min=0.0)))
    high = np.maximum(ways.max(0), np.minimum.accumulate(shifted.clip(max=0.0)))
    cut: Array = shifts.clip(low - ways, high - ways)
    return cut


def _nearest(space: Space, places: Array, start: float, earliest: float, pull: float) -> float:
    """Where the line through `places` stops coming closer to 0, going from the position `start`.

    `pull` is the cost of one row's distance from `start`, in squared top steps.
    """
    if start >= len(places) - 1:
        return start
    steps, rows, pull = np.diff(places, axis=0), np.arange(len(places) - 1), pull + 1e-12
    toward = pull * (start - rows) - (places[:-1] * steps).dot(space.progress)
    shares = (toward / (pull + (steps * steps).dot(space.progress))).tolist()
    row = int(start)
    while shares[row] >= 1 and row + 1 < len(shares):
        row += 1
    while shares[row] <= 0 and earliest < row <= start:
        row -= 1
    return round(max(earliest, row + min(1.0, max(0.0, float(shares[row])))), 6)
