"""What has been sent to the grippers, across chunks."""

from collections.abc import Mapping
from typing import NamedTuple

from freespeed.motion.gripper import Level
from freespeed.motion.splice import GripperHistory


class Grippers(NamedTuple):
    """By column: the level last sent, how many changes there were, and when the last one was.

    Times are in policy periods. The value is immutable, so that an observation can keep one.
    """

    levels: Mapping[int, Level] = {}
    changes: Mapping[int, int] = {}
    changed_at: Mapping[int, float] = {}

    def sent(self, levels: Mapping[int, Level], clock: float) -> "Grippers":
        """The record after a command with these levels."""
        changed = [c for c, level in levels.items() if self.levels.get(c) not in (None, level)]
        return Grippers(
            levels,
            {**self.changes, **{column: self.changes.get(column, 0) + 1 for column in changed}},
            {**self.changed_at, **dict.fromkeys(changed, clock)},
        )

    def settling(self, clock: float, span: float) -> dict[int, float]:
        """For each gripper, how much of `span` is left since its last change."""
        return {column: at + span - clock for column, at in self.changed_at.items()}

    def since(self, observed: "Grippers", clock: float, span: float) -> GripperHistory:
        """What happened after `observed`."""
        changes = {c: count - observed.changes.get(c, 0) for c, count in self.changes.items()}
        return GripperHistory(observed.levels, self.levels, changes, self.settling(clock, span))
