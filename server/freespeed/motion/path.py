"""A predicted path, and the command for any stretch of it."""

import math
from collections.abc import Mapping, Sequence

from freespeed.motion import gripper, rotation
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
        self.points: list[Row] = [list(anchor), *rows.tolist()]
        self.levels: dict[int, list[Level]] = {}
        self.gripper_changes: set[int] = set()
        for column, thresholds in space.grippers.items():
            level = before.get(column)
            found = gripper.levels(rows[:, column].tolist(), thresholds, level)
            self.levels[column] = [level, *found]
            self.gripper_changes.update(gripper.changes(found, level))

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
        action = space.between(before, final, fraction)
        # An opening or closing is sent whole: part of a short one might not cross the threshold.
        if fraction < 1 and last not in self.gripper_changes:
            for column in space.continuous_grippers:
                action[column] = before[column] + fraction * (final[column] - before[column])
        if start != last or fraction != 1:
            if first == last:
                parts = [(final, end - start)]
            else:
                whole = [(row, 1.0) for row in points[first + 2 : last + 1]]
                parts = [(points[first + 1], first + 1 - start), *whole, (final, fraction)]
            for column in space.relative:
                total = 0.0
                for row, share in parts:
                    total += share * row[column]
                action[column] = total
            for turn in space.relative_turns:
                turned = rotation.IDENTITY
                for row, share in parts:
                    turned = turn.then(turned, turn.part(row, share))
                turn.write(action, turned)
        if periods != 1:
            for column in space.velocities:
                action[column] /= periods
        return action
