"""How far each command is from the path, so that the robot is on it.

That step is the *offset*: of a target, or of the sum of the increments. Two modelled robots give
it. One gets the commands. The other gets the path at 1×, as the policy meant it, and the first is
made to be where the second is at the cursor.

Whatever the model says, each command is safe as the last one. In every column it lies among the
policy's own coming targets, and it steps back no further than they do. So an offset is never taken
back: the command waits until the cursor has caught up with it.
"""

import math
from collections.abc import Callable

import numpy as np

from freespeed.engine.governor import Governor
from freespeed.engine.pursuit import Pursuit
from freespeed.engine.sent import Sent
from freespeed.engine.tracker import Tracker
from freespeed.motion import tracking
from freespeed.motion.robot import Robot
from freespeed.motion.room import fitting_strides, room
from freespeed.motion.space import Array, Row, Space
from freespeed.motion.splice.layout import Splice

Fits = Callable[[Row, Row, Row], bool]
"""Whether one action may be followed by another, which makes the step that is given last."""

_COASTING_ROWS = 32
"""For so many rows the path is continued as a hold, for a tick to look ahead to."""
_HALVINGS = 8


class Lead:
    """For an ideal robot the offset is 0, and the commands are the path."""

    def __init__(self, space: Space, robot: Robot, tracker: Tracker) -> None:
        self._space, self._tracker, self._zero = space, tracker, [0.0] * space.width
        self._columns = [
            c for g in space.profile.groups if g.takes_response for c in g.step_columns
        ]
        self._pursuit: Pursuit | None = None
        self.set_out(robot, robot.at_rest(), 0, self._zero)

    def set_out(self, robot: Robot, state: Array, row: int, offset: Row | None = None) -> None:
        """At the start of that row of the next path, the policy means `robot` to have `state`.

        The last command has that `offset` from the path; by default, the one that it had.
        """
        self._robot, self._meant, self._first = robot, state[None], row
        self.offset: Row = offset or self.offset

    def follow(self, splice: Splice, row: int, sent: Sent) -> tuple[Array, Array | None]:
        """Go on along a path, whose cursor was in `row` before it was laid out.

        Returns the robot's move in each row at 1×, and the highest stride whose lead fits there.
        """
        robot, steps, first = self._robot, splice.path.steps, int(splice.position)
        self._periods, self._pursuit = sent.periods, None
        if robot.columns or any(self.offset):
            self._room = np.stack(
                [steps[: splice.stop], *room(self._space, steps[: splice.stop], robot.spare)], 1
            )
        if not robot.columns:
            return steps, None
        model, count = robot.model, len(steps) - first
        coming, noises = np.zeros((2, count + _COASTING_ROWS + 1, model.size))
        coming[1 : count + 1] = steps[first:, robot.columns]
        noises[1 : count + 1] = tracking.noise(coming[1 : count + 1])
        meant = model.simulate(self._meant[row - self._first], coming[1:] - np.diff(noises, axis=0))
        self._meant, self._first = meant, first
        table, state = tracking.table(model, meant, coming, noises), sent.state(robot, sent.count)
        self._pursuit = Pursuit(robot, sent.periods, table, first, state, self.offset)
        states, moves = meant[np.arange(1 - first, count + 1).clip(0)], steps.copy()
        moves[:, robot.columns] = states[:, : model.size].dot(model.to_commands.T)
        return moves, fitting_strides(
            self._space, robot.trails(states), self._room[:, 1], self._room[:, 2]
        )

    def command(
        self, last: Row, before: Row, action: Row, begin: float, governor: Governor, fits: Fits
    ) -> tuple[Row, Row]:
        """The command after `last`, and its step, for the path's stretch from `before` to `action`.

        That stretch lies between the position `begin` and the cursor.
        """
        space, pursuit = self._space, self._pursuit
        if not (pursuit or any(self.offset)):
            return action, space.step(last, action, self._periods)
        still = space.gap(action, last)
        """The offset of a command that does not move."""
        if space.increments:
            own = space.step(before, action)
            for column in space.increments:
                still[column] = self.offset[column] - own[column]
        if not governor.rate:
            offset = self._least(still)
        elif pursuit:
            offset = self._kept_safe(pursuit.wanted(begin, governor), still, governor.position)
        else:
            offset = self._kept_safe(self._zero.copy(), still, governor.position)
        if not fits(last, *(command := self._with(offset, action, last))):
            offset = self._within_limits(last, action, offset, still, fits)
            command = self._with(offset, action, last)
        self.offset = offset
        if pursuit:
            pursuit.take(offset, command[1])
        return command

    def coast(self) -> None:
        """A tick passes with a hold."""
        if self._pursuit:
            self._pursuit.take(self.offset, self._zero)

    def _kept_safe(self, offset: Row, still: Row, position: float) -> Row:
        """`offset`, changed in place to lie among the coming targets, and not to step back."""
        row = math.ceil(position) - 1
        steps, lows, highs = self._room[row].tolist()
        trails, left = self._pursuit.trail if self._pursuit else self._zero, row + 1 - position
        curve = self._tracker.curve(position) or self._zero
        for column in self._columns:
            rest, stays, value = left * steps[column] - curve[column], still[column], offset[column]
            low, high = min(0.0, lows[column] + rest), max(0.0, highs[column] + rest)
            # An offset against the arm's own motion is no lead, but a reply's correction.
            if stays > 0 <= trails[column]:
                value = max(value, min(low + stays, max(0.0, self.offset[column])))
            elif stays < 0 >= trails[column]:
                value = min(value, max(high + stays, min(0.0, self.offset[column])))
            offset[column] = low if value < low else high if value > high else value
        return offset

    def _least(self, still: Row) -> Row:
        """The offset that shrinks as far as the cursor catches up, and no further."""
        pairs = zip(still, self.offset, strict=True)
        return [min(max(stays, min(0.0, old)), max(0.0, old)) for stays, old in pairs]

    def _with(self, offset: Row, action: Row, last: Row) -> tuple[Row, Row]:
        """A command and its step. Targets take the offset, and increments take its change."""
        space, shift = self._space, offset.copy()
        for column in space.increments:
            shift[column] -= self.offset[column]
        command = space.moved(action, shift, last)
        return command, space.step(last, command, self._periods)

    def _within_limits(self, last: Row, action: Row, wanted: Row, still: Row, fits: Fits) -> Row:
        """As far toward `wanted` as `fits`."""

        def fitting(offset: Array) -> bool:
            return fits(last, *self._with(offset.tolist(), action, last))

        # The led groups stand still if they must. The others stop too only if nothing else fits.
        least, stopped = np.array(self._least(still)), np.array(still)
        safe = next(filter(fitting, (least, np.where(self._robot.modelled, still, least))), stopped)
        more = wanted - safe
        for _ in range(_HALVINGS):
            more = more / 2
            safe = safe + more * fitting(safe + more)
        offset: Row = safe.tolist()
        return offset
