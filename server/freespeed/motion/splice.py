"""Joining a new chunk to motion that went on while the policy was thinking."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from msgspec import Struct

from freespeed.motion import gripper, rotation
from freespeed.motion.gripper import Level
from freespeed.motion.space import Array, Row, Space

BLEND_SECONDS = 0.25
CARRY_SECONDS = 0.15
# Below this share of top_step, a first target behind the robot is noise, not lag.
_LAG = 0.05


def catch_up(space: Space, rows: Array, start: float, stop: int, last: Sequence[float]) -> float:
    """The position from `start` on at which the targets stop coming closer to the `last` one.

    An arm lags its targets, so a policy that starts from the measured state starts behind them.
    The search ends at `stop` and at the first gripper change.
    """
    start = max(start, 1.0)
    for column, thresholds in space.grippers.items():
        found = gripper.levels(rows[:stop, column].tolist(), thresholds, None)
        stop = min([stop, *(row for row in gripper.changes(found, None) if row >= int(start))])
    weights = space.arms.sum(0) * space.absolute_mask
    position = start
    for row in range(int(start), stop):
        step = rows[row] - rows[row - 1]
        squared = float(weights.dot(step * step))
        if squared == 0:
            continue
        nearest = float(weights.dot((last - rows[row - 1]) * step)) / squared
        if nearest > 0:
            position = max(position, row + min(nearest, 1.0))
        if nearest < 1:
            break
    return position


def rows_behind(space: Space, rows: Array, stop: int, last: Row, heading: Array) -> int:
    """How many first rows only retrace the way along `heading` that the robot has just come."""
    weights = space.arms.sum(0) * space.absolute_mask
    gap = rows[0] - last
    if weights.dot(gap * heading) >= 0 or weights.dot(gap * gap) < _LAG**2:
        return 0
    behind = int(catch_up(space, rows, 0.0, stop, last))
    if not 2 <= behind < stop:
        return 0
    left = rows[behind - 1] - last
    return behind if weights.dot(left * left) < weights.dot(gap * gap) / 4 else 0


def blend(space: Space, points: Array, fraction: float, here: Row, last: Row, end: int) -> None:
    """Shift `points` so that the path passes through `last` in place of `here`.

    `here` lies `fraction` of the way from the first point to the second. The shift fades out over
    the rows that follow, and is gone by point `end`.
    """
    held = math.ceil(fraction)
    span = min(end - held, math.ceil(BLEND_SECONDS * space.profile.hz))
    shift = np.subtract(last, here) * space.absolute_mask
    turns = [(turn, turn.gap(here, last)) for turn in space.absolute_turns]
    for index in range(held + span):
        share = min(1.0, 1 - (index - held) / span)
        row = np.clip(points[index] + share * shift, space.low, space.high).tolist()
        for turn, gap in turns:
            turn.write(row, rotation.multiply(rotation.exp(gap, share), turn.decode(row)), row)
        points[index] = row
    # Bounds may have moved the second point; the first is free to keep the line through `last`.
    behind = last - (points[1] - last) * fraction / (1 - fraction)
    points[0, space.absolute] = behind[space.absolute]


def carry(space: Space, rows: Array, start: float, end: int, travelled: Row) -> None:
    """Add to the rows from `start` on what the skipped rows ask for beyond what was `travelled`.

    A policy puts its corrections in its first rows. The robot ran the last chunk's rows in their
    place, so merely skipping them would lose every correction.
    """
    first = int(start)
    asked = rows[:first].sum(0) + (start - first) * rows[first]
    stop = min(end, first + 1 + math.ceil(CARRY_SECONDS * space.profile.hz))
    rows[first:stop] += (asked - travelled) * space.scalable / (stop - start)


class GripperHistory(Struct):
    """What the grippers did since a chunk's observation, by column."""

    observed: Mapping[int, Level]
    """The level at the observation."""
    current: Mapping[int, Level]
    """The level that was last sent."""
    changes: Mapping[int, int]
    """How many changes were sent since."""
    settling: Mapping[int, float]
    """For how many more policy periods the last of them may not be undone."""


def outdated(space: Space, rows: Array, start: float, history: GripperHistory) -> bool:
    """Whether a gripper has changed since the observation, and the chunk would change it back.

    Such a chunk is a plan for a world that no longer exists. Following it, and then the next one
    that saw the change, makes the gripper open and close in turn.
    """
    for column, thresholds in space.grippers.items():
        if history.changes.get(column):
            values = rows[: int(start) + 1, column].tolist()
            found = gripper.levels(values, thresholds, history.observed.get(column))
            if found[-1] != history.current[column]:
                return True
    return False


def reconcile_grippers(
    space: Space, rows: Array, start: float, last: Row, history: GripperHistory
) -> list[tuple[int, float]]:
    """Make the rows from `start` on agree with what was sent, in place.

    Returns the (column, value) of each change in the skipped rows that was never sent and that
    the rows left do not show either.
    """
    first = int(start)
    owed = []
    for column, thresholds in space.grippers.items():
        before, sent = history.observed.get(column), history.changes.get(column, 0)
        found = gripper.levels(rows[:, column].tolist(), thresholds, before)
        unsent = gripper.changes(found[:first], before)[sent:]
        if unsent and found[unsent[-1]] == found[first]:
            # The last one goes out with the first row, which may lie between the thresholds.
            shown = unsent.pop()
            if gripper.levels([rows[first, column]], thresholds, None) != [found[first]]:
                rows[first, column] = rows[shown, column]
        if sent and (settling := history.settling.get(column, 0.0)) > 0:
            for row in range(first, min(len(rows), math.ceil(start + settling))):
                if found[row] != history.current[column]:
                    rows[row, column] = last[column]
        else:
            owed += [(row, column, float(rows[row, column])) for row in unsent]
    return [(column, value) for _, column, value in sorted(owed)]
