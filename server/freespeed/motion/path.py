"""A predicted path, and the command for any stretch of it."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property

from freespeed.motion import gripper
from freespeed.motion.gripper import Level
from freespeed.motion.space import Array, Row, Space


class Path:
    """Rows laid end to end. Position `i` is the start of row `i`, and `i + 1` is its end.

    `anchor` is the command before the first row: targets and continuous grippers set out from it.
    `before` is each gripper's level there.
    """

    def __init__(
        self,
        space: Space,
        rows: Array,
        anchor: Sequence[float],
        before: Mapping[int, Level],
        steps: Array | None = None,
    ) -> None:
        self.space = space
        self.rows = rows
        self.steps = space.steps(rows, anchor) if steps is None else steps
        listed: list[Row] = rows.tolist()
        self.points: list[Row] = [list(anchor), *listed]
        self.levels: dict[int, list[Level]] = {}
        self.gripper_changes: set[int] = set()
        for column, thresholds in space.grippers.items():
            level = before.get(column)
            found = gripper.levels([row[column] for row in listed], thresholds, level)
            self.levels[column] = [level, *found]
            self.gripper_changes.update(gripper.changes(found, level))

    @cached_property
    def sizes(self) -> list[list[float]]:
        """Each row's size on the space's `speeds`, which no change of the rate alters."""
        return self.space.speeds.sizes(self.steps)

    def levels_at(self, position: int) -> dict[int, Level]:
        """Each gripper's level once the rows before `position` have been sent."""
        return {column: levels[position] for column, levels in self.levels.items()}

    def command(self, start: float, end: float, periods: float = 1.0) -> Row:
        """The action that covers the path from `start` to `end` in that many policy periods.

        Grippers and opaque columns come from the row that it ends in.
        """
        space, points = self.space, self.points
        first, last = int(start), math.ceil(end) - 1
        before, final = points[last], points[last + 1]
        fraction = end - last
        action = space.between(before, final, fraction) if space.targets else final.copy()
        # An opening or closing is sent whole: part of a short one might not cross the threshold.
        if fraction < 1 and last not in self.gripper_changes:
            for column in space.continuous_grippers:
                action[column] = before[column] + fraction * (final[column] - before[column])
        if first < last:
            self._add_up(action, first, first + 1 - start, last, fraction)
        elif (share := end - start) != 1:
            for column in space.proportional:
                action[column] *= share
            for turn in space.curved_turns:
                turn.write(action, turn.part(final, share))
        if periods != 1:
            for column in space.velocities:
                action[column] /= periods
        return action

    def _add_up(self, action: Row, first: int, head: float, last: int, tail: float) -> None:
        """Put into `action` those shares of the rows `first` and `last`, and all between them."""
        opening, *whole, final = self.points[first + 1 : last + 2]
        for column in self.space.relative:
            total = head * opening[column]
            for row in whole:
                total += row[column]
            action[column] = total + tail * final[column]
        for turn in self.space.relative_turns:
            turned = turn.part(opening, head)
            for row in whole:
                turned = turn.then(turned, turn.part(row, 1.0))
            turn.write(action, turn.then(turned, turn.part(final, tail)))
