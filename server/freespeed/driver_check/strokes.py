"""The motion that the check sends."""

import math

import numpy as np

from freespeed.motion.space import Row, Space

_SECONDS, _FEWEST_TICKS = 0.4, 4
_SLOWER = 8
"""Than the profile's top_step."""


class Strokes:
    """Short, slow moves of the first column of each group of positions or joints.

    They lead two strokes away from the start, and then to and fro between one and two. So the robot
    never rests where a row of zeros would leave it too.
    """

    def __init__(self, space: Space, hz: float, state: Row | None) -> None:
        self._space, profile = space, space.profile
        self.ticks = max(_FEWEST_TICKS, math.ceil(_SECONDS * hz))
        self.seconds = self.ticks / hz
        moving = [group for group in profile.groups if group.moves]
        groups = [g for g in moving if g.kind in ("position", "joints")] or moving[:1]
        self.columns = [group.columns[0] for group in groups]
        self.hold: Row | None = None if space.targets and not state else self._start(state)
        """The action that stays where the last one led. None if targets have nowhere to start."""
        self._step, self._travelled = np.zeros(space.width), 0
        for column in self.columns:
            unit = np.eye(space.width)[column].tolist()
            top = 1 / max(g.size(unit) for g in (space.top_step, space.max_step, space.range))
            step = top / _SLOWER * (1 if column in space.velocities else min(1, profile.hz / hz))
            if self.hold and column in space.targets:
                step = min(step, 0.5 / space.max_jump.size(unit) / self.ticks)
                if self.hold[column] + 3 * self.ticks * step > space.high[column]:
                    step = -step
            self._step[column] = step

    @property
    def direction(self) -> int:
        """That of the next stroke: 1 is away from the start."""
        return 1 if self._travelled < 1.5 * self.ticks else -1

    def decelerations(self, seconds: float) -> dict[int, float]:
        """For each velocity that a stroke has, the rate that brakes it in that time."""
        moving = [column for column in self.columns if column in self._space.velocities]
        return {column: abs(self._step[column]) / seconds for column in moving}

    def ahead(self, direction: int, ticks: int) -> Row | None:
        """The action that many ticks into a stroke."""
        return self._moved(direction, ticks, 1)

    def leap(self) -> Row | None:
        """One action that shows as well as one can: a whole stroke's targets, and top speed."""
        return self._moved(self.direction, self.ticks, _SLOWER)

    def advance(self, direction: int) -> Row | None:
        """The next action of a stroke, from which holds and later strokes go on."""
        if action := self.ahead(direction, 1):
            self.hold = self._space.hold(action)
        self._travelled += direction
        return action

    def _moved(self, direction: int, of_targets: int, of_others: int) -> Row | None:
        times = direction * np.where(self._space.target_mask, of_targets, of_others)
        return self.hold and self._space.moved(self.hold, times * self._step)

    def _start(self, state: Row | None) -> Row:
        """Grippers are kept off zero, so that a hold of zeros shows in them."""
        space, row = self._space, self._space.neutral.copy()
        for column, gripper in space.grippers.items():
            row[column] = gripper.high + (0 if gripper.continuous else abs(gripper.high) or 1)
        row = np.clip(row, space.low, space.high).tolist()
        return space.with_targets(row, state or row)
