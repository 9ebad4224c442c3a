"""A profile compiled for arithmetic: which columns add, which turn, and how large a step is."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray

from freespeed.motion import rotation
from freespeed.motion.profile import Group, Limit, Profile
from freespeed.motion.rotation import Form, Quaternion

Array = NDArray[np.float64]
Row = list[float]


def _radians(group: Group, hz: float) -> float:
    """How far a value of 1.0 in a rotation group turns in one policy period."""
    return (group.unit or 1.0) / (hz if group.mode == "velocity" else 1.0)


class Turn:
    """A rotation group that composes as rotations do, and not column by column."""

    def __init__(self, group: Group, hz: float) -> None:
        assert group.form is not None
        self.group = group
        self.columns = list(group.columns)
        self.read: Callable[[Sequence[float]], Sequence[float]] = itemgetter(*group.columns)
        self.form = Form(group.form, group.order, _radians(group, hz))

    def decode(self, row: Sequence[float]) -> Quaternion:
        """The rotation in this group's columns of `row`."""
        return self.form.decode(self.read(row))

    def write(self, row: Row, q: Quaternion, near: Sequence[float] | None = None) -> None:
        """Put `q` into this group's columns of `row`, spelt as in the row `near`."""
        values = self.form.encode(q, None if near is None else self.read(near))
        for column, value in zip(self.columns, values, strict=True):
            row[column] = value

    def then(self, first: Quaternion, second: Quaternion) -> Quaternion:
        """`first` followed by the increment `second`, in this group's frame."""
        if self.group.frame == "body":
            return rotation.multiply(first, second)
        return rotation.multiply(second, first)

    def part(self, row: Sequence[float], fraction: float) -> Quaternion:
        """That fraction of the increment in `row`, about the same axis."""
        if self.form.name == "rotvec":
            return rotation.exp(self.read(row), self.form.unit * fraction)
        return rotation.exp(rotation.log(self.decode(row)), fraction)

    def gap(self, start: Sequence[float], end: Sequence[float]) -> list[float]:
        """The rotation vector, in radians about the fixed axes, from one target to another."""
        back = rotation.inverse(self.decode(start))
        return rotation.log(rotation.multiply(self.decode(end), back))


class Gauge:
    """Measures steps against one kind of limit: a size of 1 is exactly at the limit."""

    def __init__(self, limits: list[tuple[Group, Limit | None]], width: int) -> None:
        # Squared steps times `weights` give each single constraint's squared size.
        constraints: list[tuple[str, Sequence[int], float]] = []
        for group, limit in limits:
            if limit and limit.length is not None:
                constraints.append((group.name, group.columns, limit.length))
            elif limit and limit.per_axis is not None:
                bounds = np.broadcast_to(limit.per_axis, len(group.columns)).tolist()
                for column, bound in zip(group.columns, bounds, strict=True):
                    constraints.append((group.name, [column], bound))
        self.constraints = constraints
        self._of_group = {
            group.name: [each[1:] for each in constraints if each[0] == group.name]
            for group, _ in limits
        }
        self._weights = np.zeros((len(constraints) or 1, width))
        for weights, (_, columns, bound) in zip(self._weights, constraints, strict=False):
            weights[list(columns)] = bound**-2

    def sizes(self, steps: Array) -> Array:
        """The size of each row of `steps`."""
        sizes: Array = np.sqrt(np.maximum.reduce(self._weights.dot((steps * steps).T)))
        return sizes

    def size_of(self, group: str, step: Sequence[float]) -> float:
        """The size of one group's part of one step."""
        size = 0.0
        for columns, bound in self._of_group[group]:
            squared = 0.0
            for column in columns:
                squared += step[column] * step[column]
            size = max(size, math.sqrt(squared) / bound)
        return size

    def worst(self, step: Array) -> tuple[str, float, float]:
        """The group in which `step` is largest, how far it goes there, and the limit."""
        name, columns, bound = self.constraints[int(self._weights.dot(step * step).argmax())]
        return name, float(np.linalg.norm(step[list(columns)])), bound


class Space:
    """The action space that a profile describes.

    A *step* is a row of the same width as an action. It holds the motion of one source step in the
    moving columns and zero elsewhere. A rotation target, quaternion or 6-D increment has its
    rotation vector in the first three of its columns.
    """

    def __init__(self, profile: Profile) -> None:
        self.profile = profile
        self.width = profile.width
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
        self.has_offsets = any(group.mode == "offset" for group in moving)

        # Increments of three angles are their own step, and scale column by column.
        self.spelt_turns = [turn for turn in self.relative_turns if len(turn.columns) > 3]
        self.angle_turns = [turn for turn in self.relative_turns if len(turn.columns) == 3]
        self.scalable = self._mask(self.relative + [c for t in self.angle_turns for c in t.columns])
        self.absolute_mask = self._mask(self.absolute)
        self.target_mask = self._mask(self.targets)

        grippers = [(c, g) for g in profile.groups if g.kind == "gripper" for c in g.columns]
        self.grippers = {column: group.thresholds or () for column, group in grippers}
        self.continuous_grippers = [c for c, group in grippers if group.gripper == "continuous"]

        self.top_step = Gauge([(g, g.top_step) for g in moving], self.width)
        # The size of a step on this gauge is its angular speed at 1×, in radians a second.
        rotations = [(g, _radians(g, profile.hz)) for g in moving if g.kind == "rotation"]
        self.spin = Gauge(
            [(g, Limit(length=1 / (r * profile.hz))) for g, r in rotations], self.width
        )
        self.max_step = Gauge([(g, g.max_step or g.top_step) for g in moving], self.width)
        self.max_change = Gauge([(g, g.max_change or g.top_step) for g in moving], self.width)
        self.max_jump = Gauge([(g, g.max_jump) for g in moving], self.width)

        self.low, self.high = np.full(self.width, -np.inf), np.full(self.width, np.inf)
        self.bounded = any(group.bounds for group in profile.groups)
        for group in profile.groups:
            if group.bounds:
                self.low[list(group.columns)] = group.bounds.min
                self.high[list(group.columns)] = group.bounds.max

        self.neutral: Row = [0.0] * self.width
        for turn in self.relative_turns + self.absolute_turns:
            turn.write(self.neutral, rotation.IDENTITY)
        self.still = {c: self.neutral[c] for g in moving if not g.targets for c in g.columns}
        self.arms = self._arms(moving)

    def _mask(self, columns: list[int]) -> Array:
        mask = np.zeros(self.width)
        mask[columns] = 1.0
        return mask

    def _arms(self, moving: list[Group]) -> Array:
        """For each arm, weights that pick the columns whose direction tells its inconsistency."""
        arms = []
        for arm in dict.fromkeys(group.arm for group in moving):
            own = [group for group in moving if group.arm == arm]
            kind = min((g.kind for g in own), key=("position", "joints", "rotation").index)
            weights = np.zeros(self.width)
            for group in own:
                if group.kind == kind and group.top_step:
                    top = group.top_step.length or np.max(group.top_step.per_axis or 1.0)
                    weights[list(group.columns)] = top**-2
            arms.append(weights)
        return np.array(arms)

    def steps(self, rows: Array, anchor: Sequence[float] | None = None) -> Array:
        """The step of each row. Targets set out from `anchor`, or else from the first row."""
        steps = rows * self.scalable
        for turn in self.spelt_turns:
            steps[:, turn.columns[:3]] = [rotation.log(turn.decode(row)) for row in rows.tolist()]
        if self.targets:
            points = np.concatenate((rows[:1] if anchor is None else [anchor], rows))
            steps += (points[1:] - points[:-1]) * self.absolute_mask
            for turn in self.absolute_turns:
                poses = [turn.decode(point) for point in points.tolist()]
                steps[:, turn.columns[:3]] = [
                    rotation.log(rotation.multiply(b, rotation.inverse(a)), 1 / turn.form.unit)
                    for a, b in pairwise(poses)
                ]
        return steps

    def between(self, start: Sequence[float], end: Sequence[float], fraction: float) -> Row:
        """`end`, with its targets only that fraction of the way from those of `start`."""
        row = list(end)
        if fraction < 1:
            for column in self.absolute:
                row[column] = start[column] + fraction * (end[column] - start[column])
            for turn in self.absolute_turns:
                part = rotation.exp(turn.gap(start, end), fraction)
                near = start if fraction < 0.5 else end
                turn.write(row, rotation.multiply(part, turn.decode(start)), near)
        return row

    def scaled(self, rows: Array, factor: float) -> Array:
        """`rows` with their increments and velocities multiplied by `factor`."""
        scaled = rows * np.where(self.scalable, factor, 1.0)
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

    def hold(self, last: Sequence[float]) -> Row:
        """The command that stays where `last` left the robot."""
        row = list(last)
        for column, value in self.still.items():
            row[column] = value
        return row
