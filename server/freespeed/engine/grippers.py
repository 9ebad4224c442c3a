"""What goes to the grippers, and when. Times are on the player's clock, in policy periods."""

import math
from dataclasses import dataclass

from freespeed.engine.governor import Governor
from freespeed.motion.gripper import GripperLog, Grips
from freespeed.motion.rules.envelope import TINY
from freespeed.motion.space import Row
from freespeed.motion.splice.layout import Splice


@dataclass
class _Early:
    """A change that has gone out before the cursor entered its `row`."""

    row: int
    values: dict[int, float]
    grips: Grips


class Grippers:
    """Each command has the grippers of the row that it ends in, unless a change goes out early, so
    that the fingers start while the arm arrives."""

    def __init__(self, governor: Governor) -> None:
        self._governor, self.log = governor, GripperLog()
        self._early: _Early | None = None

    def since(self, now: float) -> float:
        """The time since a gripper acted. The arm does not wait for one that is still early."""
        return math.inf if self._early else now - self.log.acted_at

    def new_path(self) -> None:
        """The rows of the last one will not be played, whatever has gone out for them."""
        self._early = None

    def cut(self, count: int) -> None:
        """The path has lost that many first rows."""
        if self._early:
            self._early.row -= count

    def hasten(self, splice: Splice, row: int, tick: float, within: float) -> None:
        """With the cursor in `row`, send the next change now if it is due `within` that time.

        It must be sure to come: in a row that will be played, and with no ramp under way. Up to 2×,
        the time shrinks with the speed-up. An episode's first command would not count as a change.
        """
        governor, path = self._governor, splice.path
        due = min((each for each in path.gripper_rows if each >= row), default=row)
        if self._early or not (self.log.grips and row < due < splice.running.end):
            return
        wait = tick * (math.floor(governor.periods_to(due) / tick + TINY) + 1)
        if wait <= within * min(1.0, governor.rate - 1) + TINY and not governor.ramping:
            grips = path.grips_at(due + 1)
            values = {column: float(path.rows[due, column]) for column in grips}
            self._early = _Early(due, values, grips)

    def send(self, action: Row, splice: Splice, row: int, now: float, tick: float) -> None:
        """`action` ends in `row`. It gets the values of an early change, in place."""
        early = self._early
        if early and row < early.row:
            for column, value in early.values.items():
                action[column] = value
            self.log = self.log.after(early.grips, now)
            return
        self.log, self._early = self.log.after(splice.path.grips_at(row + 1), now), None
        if early:
            self._governor.guard_since(self.since(now + tick))
