"""When a gripper acts, and what has been sent to it.

It *changes* when it crosses its thresholds. A continuous one also *arrives* at the end of every
stroke, wherever that lies: fingers that close on a wide object may never reach a threshold. One
that its driver cuts to open or closed changes at that cut, and arrives at its thresholds.
"""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from freespeed.motion.profile import Group

STROKE_SHARE = 1 / 6
"""Of the larger threshold. A shorter move is taken for noise."""


class Grip(NamedTuple):
    """A gripper after some row."""

    level: int
    """Which side of its thresholds it is on."""
    arrived: float
    """The value at which its last stroke ended."""


Grips = Mapping[int, Grip]
"""By column. A gripper of which nothing is known is missing."""


class Gripper:
    """Reads one gripper's values."""

    def __init__(self, group: Group) -> None:
        assert group.thresholds
        self.thresholds = group.thresholds
        self.low, self.high = group.thresholds[0], group.thresholds[-1]
        self.continuous = group.gripper == "continuous"
        self.cut = group.cut
        self.stroke = STROKE_SHARE * max(-self.low, self.high)

    def level(self, value: float, before: int = 0) -> int:
        """Between two thresholds a value keeps the level. Exactly on a lone one, it has its own."""
        if self.cut is not None:
            return 1 if value > self.cut else -1
        if self.low <= value <= self.high:
            return before if self.continuous else 0
        return 1 if value > self.high else -1

    def follow(self, values: Sequence[float], before: Grip | None) -> list[Grip]:
        """The grip after each value."""
        grip = before or Grip(0, values[0] if self.continuous else 0.0)
        grips, seen = [], None
        for value, following in pairwise([*values, values[-1]]):
            # Most rows repeat the value before, and a stroke is judged where it stops.
            if value != seen:
                seen, (level, arrived) = value, grip
                level, travel = self.level(value, level), value - arrived
                ends = abs(travel) >= self.stroke and travel * (following - value) <= 0
                if (self.continuous and ends) or self._crosses(arrived, value):
                    arrived = value
                grip = grip if grip == (level, arrived) else Grip(level, arrived)
            grips.append(grip)
        return grips

    def _crosses(self, start: float, end: float) -> bool:
        return self.cut is not None and (start <= self.high < end or end < self.low <= start)


class Finger:
    """Reads one joint of a hand. It has no levels, and arrives anew after each `stroke` of travel.

    So the whole of a grasp is guarded: nothing says at which point the fingers meet the object.
    """

    def __init__(self, stroke: float) -> None:
        self.stroke = stroke

    def follow(self, values: Sequence[float], before: Grip | None) -> list[Grip]:
        """The grip after each value."""
        grip, grips = before or Grip(0, values[0]), []
        for value in values:
            if abs(value - grip.arrived) >= self.stroke:
                grip = Grip(0, value)
            grips.append(grip)
        return grips


def acts(grips: Sequence[Grip], before: Grip | None) -> list[int]:
    """The indices at which a gripper changes or arrives."""
    return [i for i, (a, b) in enumerate(pairwise([before, *grips])) if a not in (None, b)]


def changes(grips: Sequence[Grip], before: Grip | None) -> list[int]:
    """The indices at which it changes."""
    pairs = enumerate(pairwise([before, *grips]))
    return [i for i, (a, b) in pairs if a and b and a.level != b.level]


class GripperLog(NamedTuple):
    """What has been sent to the grippers, across chunks.

    Times are in policy periods. The value is immutable, so that an observation can keep one.
    """

    grips: Mapping[int, Grip] = {}
    changes: Mapping[int, int] = {}
    """How many there were."""
    changed_at: Mapping[int, float] = {}
    acted_at: float = -float("inf")
    """When any of them last changed or arrived."""

    def after(self, grips: Grips, time: float) -> "GripperLog":
        """The log after a command with these grips."""
        if grips == self.grips:
            return self
        changed = [c for c, grip in self.grips.items() if grip.level != grips[c].level]
        return GripperLog(
            grips,
            {**self.changes, **{column: self.changes.get(column, 0) + 1 for column in changed}},
            {**self.changed_at, **dict.fromkeys(changed, time)},
            time if self.grips else self.acted_at,
        )
