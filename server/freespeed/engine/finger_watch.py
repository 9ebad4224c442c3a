"""Learning how long a gripper's fingers take."""

from itertools import pairwise

from msgspec.structs import replace

from freespeed.engine.learnt import Evidence
from freespeed.motion.gripper import Gripper
from freespeed.motion.profile import Group
from freespeed.motion.profile_fields import MAX_TRAVEL_TIME

_KEPT_TIMES = 5
_ARRIVED = 0.9
"""The share of their way after which the fingers count as there."""
_STILL_SECONDS, _STILL_SHARE = 0.25, 0.04
"""They rest once they have moved by less than that share of their way in that time."""
_MOST_DETOUR = 1.5
"""A reading that goes back and forth by more, over its way, is noise."""


class FingerWatch:
    """Times one column from each change of its command until it rests, in whatever unit."""

    def __init__(self, group: Group, column: int, gripper: Gripper) -> None:
        self.group, self.column, self._gripper = group, column, gripper
        self._opening = {"high": 1, "low": -1}.get(group.open or "")
        self.evidence = Evidence(f"{group.name}/{column}")
        self.forget()

    @property
    def travel_time(self) -> float:
        """In seconds; the upper quartile of the last grasps, or 0 until one has been timed."""
        times = sorted(self.evidence.travel_times)
        return times[int(0.7 * len(times))] if times else 0.0

    def recall(self, evidence: Evidence) -> None:
        """Go on from `evidence`."""
        self.evidence = evidence

    def forget(self) -> None:
        """The fingers may have moved unseen."""
        self._level, self._last = 0, (0.0, 0.0)
        self._stroke: list[tuple[float, float]] = []

    def closes(self, command: float) -> bool:
        """Whether a first `command` moves fingers that were measured, and is not known to open."""
        return 0 != -self._level == self._gripper.level(command) != self._opening

    def note(self, seconds: float, command: float | None, reading: float) -> bool:
        """The fingers are at `reading` after `command`, if any. Returns whether it timed them."""
        before = self._level
        self._level = self._gripper.level(reading if command is None else command, before)
        if before and before != self._level:
            self._stroke = [self._last] if self._level != self._opening else []
        self._last = (seconds, reading)
        if not (stroke := self._stroke):
            return False
        stroke.append(self._last)
        began, way = stroke[0][0], abs(reading - stroke[0][1])
        lately = [abs(value - reading) for at, value in stroke if at >= seconds - _STILL_SECONDS]
        if seconds - began > MAX_TRAVEL_TIME:
            self._stroke = []
        elif len(lately) > 1 and max(lately) < _STILL_SHARE * way:
            self._stroke = []
            return self._time(stroke, way)
        return False

    def _time(self, stroke: list[tuple[float, float]], way: float) -> bool:
        steps = [abs(b[1] - a[1]) for a, b in pairwise(stroke)]
        # A reading that is there at once may be a copy of the command.
        if sum(steps) > _MOST_DETOUR * way or max(steps) > _ARRIVED * way:
            return False
        (began, start), times = stroke[0], self.evidence.travel_times
        ended = next(at for at, value in stroke if abs(value - start) >= _ARRIVED * way)
        times = (*times, round(ended - began, 3))[-_KEPT_TIMES:]
        self.evidence = replace(self.evidence, travel_times=times)
        return True
