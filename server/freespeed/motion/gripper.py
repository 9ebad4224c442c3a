"""When a gripper acts, and what has been sent to it.

It *changes* when it crosses its thresholds. A continuous one also *arrives* at the end of every
stroke, wherever that lies: fingers that close on a wide object may never reach a threshold. One
that its driver cuts to open or closed changes at that cut, and arrives at its thresholds.
"""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from freespeed.motion.profile import Group

_OF_THRESHOLD, _OF_VALUE = 1 / 4, 1 / 5
"""A move is a wobble if it is under these shares of the larger threshold, or of the values."""
_LASTING_SECONDS = 0.2
"""So is one of under twice that share of the values that is taken back within this time."""
_STROKES_IN_TRAVEL = 7
"""How many of the shortest strokes the whole travel is taken to be."""
_LEAST_EFFORT = 1 / 3
"""The share of their travel time that fingers get for the shortest stroke."""
_CREEP_SECONDS = 1.0
"""A gripper that takes longer for the shortest stroke only creeps, and its fingers keep up."""


class Grip(NamedTuple):
    """A gripper after some row."""

    level: int
    """Which side of its thresholds it is on."""
    arrived: float
    """The value at which its last stroke ended."""
    origin: float
    """Where its next stroke counts from. That creeps after the value."""

    def differs(self, other: "Grip") -> bool:
        """Whether the gripper acts between the two."""
        return self.level != other.level or self.arrived != other.arrived


Grips = Mapping[int, Grip]
"""By column. A gripper of which nothing is known is missing."""


class Gripper:
    """Reads one gripper's values."""

    def __init__(self, group: Group, hz: float) -> None:
        assert group.thresholds
        self.low, self.high = group.thresholds[0], group.thresholds[-1]
        self.continuous = group.gripper == "continuous"
        self.cut = group.cut
        self._scale, self._creep = max(-self.low, self.high), 1 / (_CREEP_SECONDS * hz)
        self._lasting = math.ceil(_LASTING_SECONDS * hz)

    def stroke(self, *ends: float) -> float:
        """The shortest move between those values that is no wobble."""
        return max(_OF_THRESHOLD * self._scale, _OF_VALUE * max(map(abs, ends)))

    def level(self, value: float, before: int = 0) -> int:
        """Between two thresholds a value keeps the level. Exactly on a lone one, it has its own."""
        if self.cut is not None:
            return 1 if value > self.cut else -1
        if self.low <= value <= self.high:
            return before if self.continuous else 0
        return 1 if value > self.high else -1

    def follow(self, values: Sequence[float], before: Grip | None) -> list[Grip]:
        """The grip after each value."""
        grip, grips = before or Grip(0, *[values[0] if self.continuous else 0.0] * 2), []
        for row, (value, following) in enumerate(pairwise([*values, values[-1]])):
            level, arrived, origin = self.level(value, grip.level), grip.arrived, grip.origin
            if self.continuous and (travel := value - origin):
                stroke = self.stroke(value, origin)
                ends = abs(travel) >= stroke and travel * (following - value) <= 0
                if ends and abs(travel) < 2 * _OF_VALUE * max(abs(value), abs(origin)):
                    later = values[row : row + self._lasting + 1]
                    ends = len(later) > 1 and min(abs(each - origin) for each in later) >= stroke
                if ends or self._crosses(arrived, value):
                    arrived = origin = value
                else:
                    origin += math.copysign(min(abs(travel), stroke * self._creep), travel)
            grip = grip if grip == (level, arrived, origin) else Grip(level, arrived, origin)
            grips.append(grip)
        return grips

    def effort(self, before: Grip, after: Grip) -> float:
        """The share of their travel time that the fingers need between the two."""
        if before.level != after.level:
            return 1.0
        if before.arrived == after.arrived:
            return 0.0
        ends = (before.origin, after.arrived)
        share = abs(ends[1] - ends[0]) / (_STROKES_IN_TRAVEL * self.stroke(*ends))
        return min(1.0, max(_LEAST_EFFORT, share))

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
        grip, grips = before or Grip(0, values[0], values[0]), []
        for value in values:
            if abs(value - grip.arrived) >= self.stroke:
                grip = Grip(0, value, value)
            grips.append(grip)
        return grips

    def effort(self, before: Grip, after: Grip) -> float:
        """The share of its travel time that it needs between the two."""
        return before.differs(after) * _LEAST_EFFORT


def acts(grips: Sequence[Grip], before: Grip | None) -> list[int]:
    """The indices at which a gripper changes or arrives."""
    return [i for i, (a, b) in enumerate(pairwise([before, *grips])) if a and b and a.differs(b)]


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
    acts: int = 0
    """How often any of them has changed or arrived."""

    def after(self, grips: Grips, time: float) -> "GripperLog":
        """The log after a command with these grips."""
        if grips == self.grips:
            return self
        changed = [c for c, grip in self.grips.items() if grip.level != grips[c].level]
        return GripperLog(
            grips,
            {**self.changes, **{column: self.changes.get(column, 0) + 1 for column in changed}},
            {**self.changed_at, **dict.fromkeys(changed, time)},
            self.acts + any(grip.differs(grips[c]) for c, grip in self.grips.items()),
        )
