"""A profile compiled for arithmetic: which columns add, which turn, and how large a step is."""

import math
from collections.abc import Sequence
from itertools import pairwise
from operator import add

import numpy as np

from freespeed.motion import rotation
from freespeed.motion.gauge import Array as Array
from freespeed.motion.gauge import Gauge
from freespeed.motion.gripper import Finger, Gripper, Grips
from freespeed.motion.profile import Group, Limit, Profile
from freespeed.motion.turn import Turn, radians

Row = list[float]

_RELEASE = 0.6
"""The share of their travel time after which opening fingers are clear of what they held."""


class Space:
    """The action space that a profile describes.

    A *step* is a row of the same width as an action. It holds the motion of one source step in the
    moving columns and zero elsewhere. A rotation target, quaternion or 6-D increment has its
    rotation vector in the first three of its columns.
    """

    def __init__(self, profile: Profile) -> None:
        self.profile = profile
        self.width, self.max_rows = profile.width, profile.max_rows
        moving = [group for group in profile.groups if group.moves]
        turning = [
            g for g in moving if g.kind == "rotation" and (g.targets or g.frame != "additive")
        ]
        straight = [group for group in moving if group not in turning]
        self.relative = [c for g in straight if not g.targets for c in g.columns]
        self.absolute = [c for g in straight if g.targets for c in g.columns]
        self.relative_turns = [Turn(g, profile.hz) for g in turning if not g.targets]
        self.absolute_turns = [Turn(g, profile.hz) for g in turning if g.targets]
        self.velocities = [c for g in moving if g.mode == "velocity" for c in g.columns]
        self.targets = [c for g in moving if g.targets for c in g.columns]
        self.increments = [c for g in moving if g.mode == "increment" for c in g.step_columns]
        self.has_offsets = any(group.mode == "offset" for group in moving)

        # Increments of three angles are their own step, and scale column by column.
        self.spelt_turns = [turn for turn in self.relative_turns if len(turn.columns) > 3]
        self.angle_turns = [turn for turn in self.relative_turns if len(turn.columns) == 3]
        self._scalable_columns = self.relative + [c for t in self.angle_turns for c in t.columns]
        self.scalable = self.mask(self._scalable_columns)
        self.absolute_mask = self.mask(self.absolute)
        self.target_mask = self.mask(self.targets)
        self.velocity_mask = self.mask(self.velocities)
        self._counted = self.scalable + self.absolute_mask
        # Part of one row is a plain multiple of it, except in these turns.
        self.curved_turns = [turn for turn in self.relative_turns if turn.form.name != "rotvec"]
        self.proportional = self.relative + [
            c for turn in self.relative_turns if turn not in self.curved_turns for c in turn.columns
        ]
        self.wide_turns = [t for t in self.spelt_turns + self.absolute_turns if len(t.columns) > 3]
        """Those whose numbers may spell no rotation at all."""

        self.grippers = {
            c: Gripper(g, profile.hz)
            for g in profile.groups
            if g.kind == "gripper"
            for c in g.columns
        }
        self.opening = {c: g.open == "high" for g in profile.groups if g.open for c in g.columns}
        """Whether each gripper opens upward, if the profile says."""
        self.fingers = {c: Finger(g.stroke) for g in moving if g.stroke for c in g.columns}
        """They lie on the path as joints do, and are guarded as grippers are."""
        self.gripping = self.grippers | self.fingers
        self.arm_targets = [c for c in self.targets if c not in self.fingers] or self.targets
        """Those that a hold takes from the measured state. Fingers would lose their grip by it."""
        self.arm_mask = self.mask([c for c in self.targets if c not in self.fingers])
        self.wraps = {column: turn for g in moving for column, turn in g.turns.items()}
        forward = [group for group in profile.groups if group.mode == "acceleration"]
        self.accelerations = [c for group in forward for c in group.columns]
        """They go with the path, but are no part of a step."""
        self.max_acceleration = Gauge((g, g.max_acceleration) for g in forward)

        hz = profile.hz
        self.top_step = Gauge((g, g.top_step) for g in moving)
        self.max_step = Gauge((g, g.max_step or g.top_step) for g in moving)
        self.max_change = Gauge((g, g.max_change or g.top_step) for g in moving)
        self.max_jump = Gauge((g, g.max_jump) for g in moving)
        self.range = Gauge((g, g.range) for g in moving)
        self.range_binds = any(g.range not in (None, g.max_step or g.top_step) for g in moving)
        """Whether a command of one policy period may be inside max_step and outside the range."""
        self.acceleration = Gauge(
            (g, limit)
            for g in moving
            if g.mode == "velocity"
            for limit in (g.max_change or g.top_step, g.acceleration.times(1 / hz))
        )
        """For the change of the velocities in one policy period."""
        self.has_inertia = any(g.targets and (g.max_acceleration or g.max_jerk) for g in moving)
        """Whether some targets have a limit on acceleration or jerk."""
        self.spin = Gauge(
            (g, Limit(length=1 / (radians(g, hz) * hz))) for g in moving if g.kind == "rotation"
        )
        """The size of a step on it is its angular speed at 1×, in radians a second."""
        self.progress = np.zeros(self.width)
        """Weights for products of steps, by which a top step counts the same in every column."""
        self.progress[self.top_step.columns] = self.top_step.bounds**-2

        self.top_steps = np.zeros(self.width)
        """How far a top step may go in each column."""
        self.top_steps[self.top_step.columns] = self.top_step.bounds

        self.low, self.high = np.full(self.width, -np.inf), np.full(self.width, np.inf)
        self.bounded = any(group.bounds for group in profile.groups)
        for group in profile.groups:
            if group.bounds:
                self.low[list(group.columns)] = group.bounds.min
                self.high[list(group.columns)] = group.bounds.max
        self.low[list(self.wraps)], self.high[list(self.wraps)] = -np.inf, np.inf
        self._bounds = [(c, float(self.low[c]), float(self.high[c])) for c in self.absolute]

        self.neutral: Row = [0.0] * self.width
        for turn in self.relative_turns + self.absolute_turns:
            turn.write(self.neutral, rotation.IDENTITY)
        self.still = {c: self.neutral[c] for g in moving if not g.targets for c in g.columns}
        self.still |= dict.fromkeys(self.accelerations, 0.0)
        self.arms = self._arms(moving)

    def grasps(self, before: Grips, after: Grips) -> bool:
        """Whether a gripper acts between the two, and is not known to open."""
        return any(
            after[column].differs(grip) and (after[column] > grip) != self.opening.get(column)
            for column, grip in before.items()
        )

    def effort(self, before: Grips, after: Grips) -> float:
        """The share of their travel time that the fingers need to get from one to the other."""
        efforts = (self.gripping[c].effort(grip, after[c]) for c, grip in before.items())
        most = max(efforts, default=0.0)
        return most if self.grasps(before, after) else _RELEASE * most

    def mask(self, columns: Sequence[int]) -> Array:
        """A row with 1 in those columns, and 0 in the others."""
        mask = np.zeros(self.width)
        mask[list(columns)] = 1.0
        return mask

    def _arms(self, moving: list[Group]) -> Array:
        """For each arm, weights that pick the columns whose direction tells its inconsistency."""
        arms = []
        for arm in dict.fromkeys(group.arm for group in moving):
            own = [group for group in moving if group.arm == arm]
            kind = min((g.kind for g in own), key=("position", "joints", "rotation", "hand").index)
            weights = np.zeros(self.width)
            for group in own:
                if group.kind == kind and group.top_step:
                    top = group.top_step.length or np.max(group.top_step.per_axis or 1.0)
                    weights[list(group.columns)] = top**-2
            arms.append(weights)
        return np.array(arms)

    def steps(self, rows: Array, anchor: Sequence[float] | None = None) -> Array:
        """The step of each row. Targets set out from `anchor`, or else from the first row."""
        steps = rows * self._counted
        for turn in self.spelt_turns:
            steps[:, turn.columns[:3]] = [rotation.log(turn.decode(row)) for row in rows.tolist()]
        if self.absolute:
            targets = rows * self.absolute_mask
            steps[1:] -= targets[:-1]
            steps[0] -= targets[0] if anchor is None else self.absolute_mask * anchor
        for column, whole in self.wraps.items():
            steps[:, column] -= whole * np.round(steps[:, column] / whole)
        for turn in self.absolute_turns:
            points = rows.tolist()
            poses = [
                turn.decode(point) for point in (points[0] if anchor is None else anchor, *points)
            ]
            steps[:, turn.columns[:3]] = [
                rotation.log(rotation.multiply(b, rotation.inverse(a)), 1 / turn.form.unit)
                for a, b in pairwise(poses)
            ]
        return steps

    def gap(self, start: Sequence[float], end: Sequence[float]) -> Row:
        """The step from the targets of one row to those of another."""
        step = [0.0] * self.width
        for column in self.absolute:
            step[column] = end[column] - start[column]
        for column, whole in self.wraps.items():
            step[column] = math.remainder(step[column], whole)
        for turn in self.absolute_turns:
            for column, angle in zip(turn.columns, turn.gap(start, end), strict=False):
                step[column] = angle / turn.form.unit
        return step

    def step(self, before: Sequence[float], row: Sequence[float], periods: float = 1.0) -> Row:
        """The step of `row`, whose targets set out from `before`, over that many policy periods."""
        step = self.gap(before, row)
        for column in self._scalable_columns:
            step[column] = row[column]
        for column in self.velocities:
            step[column] *= periods
        for turn in self.spelt_turns:
            for column, angle in zip(turn.columns, rotation.log(turn.decode(row)), strict=False):
                step[column] = angle
        return step

    def size(self, step: Row, periods: float, slow_rate: float | None) -> float:
        """The size of `step`, over that many policy periods, against the limits on it.

        Below 1× one of them is the `slow_rate` times top_step.
        """
        size = self.max_step.size(step)
        if slow_rate:
            size = max(size, self.top_step.size(step) / slow_rate)
        return max(size / periods, self.range.size(step))

    def moved(
        self, row: Sequence[float], step: Sequence[float], before: Sequence[float] = ()
    ) -> Row:
        """`row` with `step` added to its targets, increments and velocities.

        It goes no further outside the bounds than `row` or the command `before` it are: an arm may
        set out from there.
        """
        moved, before = list(row), before or row
        for column in self._scalable_columns:
            moved[column] += step[column]
        for column, low, high in self._bounds:
            if not low <= (value := row[column] + step[column]) <= high:
                near = (row[column], before[column])
                value = min(max(value, min(low, *near)), max(high, *near))
            moved[column] = value
        for turn in self.absolute_turns:
            if any(vector := turn.read(step)[:3]):
                extra = rotation.exp(vector, turn.form.unit)
                turn.write(moved, rotation.multiply(extra, turn.decode(row)), row)
        for turn in self.spelt_turns:
            if any(vector := turn.read(step)[:3]):
                turn.write(moved, rotation.exp([*map(add, vector, rotation.log(turn.decode(row)))]))
        return moved

    def shifted(self, rows: Array, shifts: Array) -> Array:
        """`rows`, each moved by its own step."""
        return np.array(list(map(self.moved, rows.tolist(), shifts.tolist())))

    def between(self, start: Sequence[float], end: Sequence[float], fraction: float) -> Row:
        """`end`, with its targets only that fraction of the way from those of `start`."""
        row = list(end)
        if fraction < 1:
            for column in self.absolute:
                row[column] = start[column] + fraction * (end[column] - start[column])
            for column, whole in self.wraps.items():
                row[column] = _short_way(start[column], end[column], fraction, whole)
            for turn in self.absolute_turns:
                part = rotation.exp(turn.gap(start, end), fraction)
                near = start if fraction < 0.5 else end
                turn.write(row, rotation.multiply(part, turn.decode(start)), near)
        return row

    def scaled(self, rows: Array, factor: float) -> Array:
        """`rows` with their increments and velocities multiplied by `factor`, as speed does."""
        scaled = rows * np.where(self.scalable, factor, 1.0)
        scaled[:, self.accelerations] *= factor**2
        for turn in self.spelt_turns:
            scaled[:, turn.columns] = [
                turn.form.encode(turn.part(row, factor)) for row in rows.tolist()
            ]
        return scaled

    def from_offsets(self, rows: Array, origin: Sequence[float]) -> Array:
        """`rows` with their offsets from `origin` turned into absolute targets."""
        rows = rows.copy()
        turns = {turn.group.name: turn for turn in self.absolute_turns}
        for group in self.profile.groups:
            columns = list(group.columns)
            turn = turns.get(group.name)
            if group.mode == "offset" and turn and group.frame != "additive":
                start = turn.decode(origin)
                rows[:, columns] = [
                    turn.form.encode(turn.then(start, turn.decode(row)), turn.read(origin))
                    for row in rows.tolist()
                ]
            elif group.mode == "offset":
                rows[:, columns] += np.take(origin, columns)
        return rows

    def with_targets(self, row: Sequence[float], targets: Sequence[float]) -> Row:
        """`row`, with the target columns of `targets`."""
        combined = list(row)
        for column in self.targets:
            combined[column] = float(targets[column])
        return combined

    def with_arms_at(self, row: Sequence[float], state: Sequence[float]) -> Row:
        """`row`, with the arms' targets where they were measured."""
        return [state[c] if c in self.arm_targets else value for c, value in enumerate(row)]

    def hold(self, last: Sequence[float]) -> Row:
        """The command that stays where `last` left the robot."""
        row = list(last)
        for column, value in self.still.items():
            row[column] = value
        return row


def _short_way(start: float, end: float, fraction: float, whole: float) -> float:
    """That fraction of the way between two angles, in the range that they are both spelt in."""
    gap = math.remainder(end - start, whole)
    middle = round((start + end) / whole) * whole / 2
    choices = (start + fraction * gap, end - (1 - fraction) * gap)
    return min(choices, key=lambda angle: abs(angle - middle))
