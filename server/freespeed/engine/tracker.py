"""The fifth stage: the command for the cursor's place on the path.

For a driver at the policy's Hz or below, that is the point on the path. A faster one would feel
each corner between two rows as a blow, so it gets a curve. Velocities and targets change speed no
faster than the profile allows, whatever the cursor does.
"""

import math

import numpy as np

from freespeed.engine.inertia import Inertia
from freespeed.motion.path import at
from freespeed.motion.room import room
from freespeed.motion.space import Array, Row, Space
from freespeed.motion.splice.layout import Splice

_FEWEST_TICKS_TO_AVERAGE = 4
_LONGEST_AVERAGE_SECONDS = 0.1
_SECONDS_TO_COME = 0.25
"""For so long a path is taken to go on, if more rows are sure to follow."""


class Tracker:
    """Turns stretches of path into actions. An *offset* is a step from the path to the curve."""

    last: Row | None
    """The action for the cursor's place, while targets are held and grippers are known."""
    sent: Row | None
    """The last action that went out. It may trail `last`, and outlasts it while braking."""
    stop: Row | None
    """Once they are let go, the targets at which that braking ends."""
    _splice: Splice

    def __init__(self, space: Space) -> None:
        self._space = space
        self._zero, self._relative = np.zeros(space.width), 1 - space.target_mask
        self.set_clock(1.0, lockstep=False)

    def set_clock(self, periods: float, lockstep: bool) -> None:
        """A tick lasts that many policy periods.

        Averaging over half a period smooths what nobody could see coming too: a start, a stop, a
        splice. But it delays the motion, and needs a few ticks. Otherwise corners are rounded.
        """
        self._periods, self.tail = periods, 0
        """For how many ticks the commands go on after the cursor has stopped."""
        if not lockstep and periods * _FEWEST_TICKS_TO_AVERAGE <= 1 + 1e-9:
            half = min(0.5, _LONGEST_AVERAGE_SECONDS * self._space.profile.hz)
            self.tail = int(half / periods + 1e-9)
        self._rounds = periods < 1 and not self.tail
        self._per_offset = np.where(self._space.velocity_mask, 1 / periods, 1.0)
        self._recent = np.zeros((self.tail + 1, self._space.width))
        self._weights = np.full(self.tail + 1, 1 / (self.tail + 1))
        self.inertia = Inertia(self._space, periods) if self._space.has_inertia else None
        self.let_go(brake=False)

    @property
    def trailing(self) -> bool:
        """Whether the averaged commands have yet to reach the cursor."""
        return self._ticks_left > 0

    @property
    def braking(self) -> bool:
        """Whether the last action had a velocity, or targets that cannot stop at once."""
        if self.sent is None:
            return False
        inertia = self.inertia
        return any(self.sent[c] for c in self._space.velocities) or bool(inertia and inertia.moves)

    @property
    def braking_periods(self) -> float:
        """The policy periods that those need to come to rest."""
        ticks = self.inertia.braking_ticks if self.inertia else 0.0
        return max(ticks * self._periods, self._space.acceleration.size(self._velocity.tolist()))

    def halt(self) -> None:
        """The robot has come to rest by itself, whatever the last action said."""
        self._velocity = self._zero
        if self.inertia and self.sent:
            self.inertia.rest_at(self.sent)

    def let_go(self, brake: bool) -> None:
        """Hold no targets any more. Unless it is to `brake`, the robot is at rest already."""
        self.last, self._offset, self._trail = None, self._zero, self._zero
        self._recent[:] = self._ticks = self._ticks_left = 0
        if not (brake and self.braking):
            self.sent, self._velocity = None, self._zero
        self.stop = self.inertia.stop() if self.inertia and self.sent else self.sent

    def brake_from(self, action: Row, inertia: Row | None = None) -> None:
        """With nothing held, take `action` for the last one that went out.

        Its targets stand still, unless there is a snapshot of their `inertia`.
        """
        self.sent = action
        self.halt()
        self._velocity = action * self._space.velocity_mask
        if self.inertia and inertia:
            self.inertia.restore(inertia)
        self.let_go(brake=True)

    def new_path(self, start: Row) -> None:
        """The next path begins at the action `start`, and so has no offset."""
        self._offset = self._zero
        if self.inertia and not (self.last or self.braking):
            self.inertia.rest_at(start)

    def follow(self, splice: Splice, brakes: bool) -> None:
        """Go on along a path that was just laid out. Unless it `brakes`, more rows will follow."""
        self._splice, position = splice, splice.position
        if self.inertia:
            steps = splice.path.steps[: splice.stop]
            more = 0 if brakes else math.ceil(_SECONDS_TO_COME * self._space.profile.hz)
            steps = np.concatenate((steps, steps[-1:].repeat(more, 0)))
            self._room = np.stack(room(self._space, steps, self._zero), 1)
        if self._rounds:
            # A corner may have come or gone too late. The curve then eases over to the new one.
            self._until = min(splice.stop, int(position) + 2)
            self._mismatch = (self._offset - self._corner(position)) / (self._until - position)
            self._first = first = int(position)
            steps = splice.path.steps[first : min(splice.stop, self._until + 1)]
            self._points = np.vstack([self._zero, steps.cumsum(0)])
            among = np.vstack([at(self._points, position - first) + self._offset, self._points[1:]])
            self._lowest, self._highest = among.min(0), among.max(0)

    def command(self, begin: float, end: float) -> Row:
        """The action for that stretch of the path. Nothing changes until it is sent."""
        action = self._splice.path.command(begin, end, self._periods)
        if self._rounds:
            return self._with_offset(action, self._offset, self._offset_at(end))
        return action

    def curve(self, position: float) -> Row | None:
        """The offset at `position`, if corners are rounded."""
        return self._offset_at(position).tolist() if self._rounds else None

    def excess(self, before: Row, action: Row, spans_rows: bool, slow_rate: float | None) -> float:
        """The size of `action` against the limits on a step, where the envelope cannot know it.

        A curve speeds up before a long row, and rotations that are each inside a limit on every
        axis can compose to one slightly outside.
        """
        space = self._space
        if not (self._rounds or (space.angle_turns and (spans_rows or space.curved_turns))):
            return 0.0
        return space.size(space.step(before, action, self._periods), self._periods, slow_rate)

    def send(self, action: Row, step: Row, end: float | None, slow_rate: float | None) -> Row:
        """What goes out for `action`, which makes that `step` and takes a cursor to `end`."""
        self.last = action
        if self._rounds and end is not None:
            self._offset = self._offset_at(end)
        if self.tail:
            self._ticks_left = self.tail
            action = self._average(action, step)
        if self.inertia and end is None:
            action = self.inertia.follow(action, self.last, None, slow_rate)
        elif self.inertia and end:
            row = math.ceil(end)
            ahead = self._splice.path.point(row)
            action = self.inertia.follow(action, ahead, self._room[row - 1], slow_rate)
        return self._accelerate(action)

    def coast(self, slow_rate: float | None) -> Row | None:
        """What goes out while the cursor stands still: the rest of a stop, and then a hold."""
        known = self.last
        if not known and self.sent and self.stop and self.braking:
            known = self._space.with_targets(self.sent, self.stop)
        if known is None:
            return None
        action = self._space.hold(known)
        if self.trailing:
            self._ticks_left -= 1
            action = self._average(action, self._zero)
        if self.inertia:
            action = self.inertia.follow(action, known, None, slow_rate)
        return self._accelerate(action)

    def _corner(self, position: float) -> Array:
        """The offset of the quadratic B-spline, whose acceleration is that of the rows."""
        corner, steps = math.floor(position + 0.5), self._splice.path.steps
        if not 0 < corner < self._splice.stop:
            return self._zero
        offset: Array = (
            (steps[corner] - steps[corner - 1]) * (0.5 - abs(position - corner)) ** 2 / 2
        )
        return offset

    def _offset_at(self, position: float) -> Array:
        """Easing over takes the curve no further than the coming targets, so it passes no stop."""
        corner = self._corner(position)
        if position >= self._until:
            return corner
        curve = at(self._points, position - self._first) + corner
        least, most = (self._lowest - curve).clip(max=0.0), (self._highest - curve).clip(min=0.0)
        offset: Array = corner + (self._mismatch * (self._until - position)).clip(least, most)
        return offset

    def _average(self, action: Row, step: Row | Array) -> Row:
        """`action`, with the mean of the last steps in place of its own."""
        self._ticks += 1
        self._recent[self._ticks % len(self._recent)] = step
        before = self._trail
        self._trail = (
            before + self._weights.dot(self._recent) - step if self.trailing else self._zero
        )
        return self._with_offset(action, before, self._trail)

    def _with_offset(self, action: Row, before: Array, offset: Array) -> Row:
        """Targets take the offset, and increments and velocities take its change."""
        step = (offset - before * self._relative) * self._per_offset
        return self._space.moved(action, step.tolist(), self.sent or ())

    def _accelerate(self, action: Row) -> Row:
        space = self._space
        if space.velocities:
            change = action * space.velocity_mask - self._velocity
            excess = space.acceleration.size(change.tolist()) / self._periods
            if excess > 1 + 1e-9:
                velocity = self._velocity + change / excess
                action = np.where(space.velocity_mask, velocity, action).tolist()
            self._velocity = action * space.velocity_mask
        self.sent = action
        return action
