"""A predicted path, and the command for any stretch of it."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from freespeed.motion import gripper
from freespeed.motion.gripper import Grip, Grips
from freespeed.motion.space import Array, Row, Space


class Path:
    """Rows laid end to end. Position `i` is the start of row `i`, and `i + 1` is its end.

    `anchor` is the command before the first row: targets and continuous grippers set out from it.
    `before` has the grippers there. `steps` are those of the rows, if they are known already.
    """

    def __init__(
        self,
        space: Space,
        rows: Array,
        anchor: Sequence[float],
        before: Grips,
        steps: Array | None = None,
    ) -> None:
        self.space, self.rows, self._anchor, self._before = space, rows, list(anchor), before
        self.steps = space.steps(rows, anchor) if steps is None else steps
        self._grips: dict[int, list[Grip]] = {}
        self.gripper_rows: set[int] = set()
        """Those in which a gripper changes or arrives."""
        for column, kind in space.gripping.items():
            grips = self._grips[column] = kind.follow(rows[:, column].tolist(), before.get(column))
            self.gripper_rows.update(gripper.acts(grips, before.get(column)))

    def __len__(self) -> int:
        return len(self.rows)

    def point(self, position: int) -> Row:
        """The row that ends at `position`, or the anchor."""
        row: Row = self.rows[position - 1].tolist() if position else self._anchor.copy()
        return row

    def grips_at(self, position: int) -> Grips:
        """The grippers once the rows before `position` have been sent."""
        if not position:
            return self._before
        return {column: grips[position - 1] for column, grips in self._grips.items()}

    @cached_property
    def open_grippers(self) -> NDArray[np.bool_]:
        """Whether each gripper is open in each row, for those whose open end the profile gives."""
        opening = self.space.opening
        highs = [self.space.grippers[column].high for column in opening]
        is_open: NDArray[np.bool_] = (self.rows[:, list(opening)] > highs) == list(opening.values())
        return is_open

    def command(self, start: float, end: float, periods: float = 1.0) -> Row:
        """The action that covers the path from `start` to `end` in that many policy periods.

        Grippers and opaque columns come from the row that it ends in.
        """
        space = self.space
        first, last = int(start), math.ceil(end) - 1
        final: Row = self.rows[last].tolist()
        action, fraction = final.copy(), end - last
        if fraction < 1:
            before = self.point(last)
            action = space.between(before, final, fraction) if space.targets else action
            for column, kind in space.grippers.items():
                # An act is sent whole: part of a short one might not cross the threshold.
                if kind.continuous and last not in self.gripper_rows:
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
        if space.accelerations:
            self._accelerate(action, start, end, periods)
        return action

    def _accelerate(self, action: Row, start: float, end: float, periods: float) -> None:
        """Put into `action` the stretch's mean accelerations, times the square of its stride."""
        space, edges = self.space, np.arange(int(start), math.ceil(end) + 1)
        shares = np.diff(np.clip(edges, start, end))
        row = shares.dot(self.rows[edges[:-1]]) * (end - start) / periods**2
        # A tick that spans a fast row and a hard one would ask for more than either.
        row /= max(1.0, space.max_acceleration.size(row.tolist()))
        for column in space.accelerations:
            action[column] = float(row[column])

    def _add_up(self, action: Row, first: int, head: float, last: int, tail: float) -> None:
        """Put into `action` those shares of the rows `first` and `last`, and all between them."""
        opening, *whole, final = self.rows[first : last + 1].tolist()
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


def at(table: Array, position: float) -> Array:
    """The value at `position` of a `table` that has one for the start of each row."""
    row, share = int(position), position % 1
    between: Array = table[row] + share * (table[min(row + 1, len(table) - 1)] - table[row])
    return between
