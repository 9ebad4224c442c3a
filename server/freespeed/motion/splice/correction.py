"""What to do about a robot that is not where a new chunk expects it.

A policy sees the effect of a correction only one latency later. If each reply made up the whole
error, the next would undo it, for ever. So a correction adds at most `EXTRA` times the largest step
that the reply itself asks for, and one that says "stay" is not corrected at all.
"""

import math

import numpy as np

from freespeed.motion import gripper
from freespeed.motion.space import Array, Row, Space

EXTRA = 0.5
UNDONE = 0.5
"""The share that is made up of an error that only undoes the last correction, so that it dies out.
Halving every error would cost tasks with a late policy 5 to 9 points of success."""
BLEND_SECONDS = 0.25
CARRY_SECONDS = 0.15
# Below this share of top_step, a first target behind the robot is noise, not lag.
_LAG = 0.05


def point_at(space: Space, rows: Array, position: float) -> Row:
    """The targets at `position`. The first row is taken to step as the second does."""
    row = int(position)
    end: Row = rows[row].tolist()
    start = rows[row - 1].tolist() if row else space.between(end, rows[1].tolist(), -1.0)
    return space.between(start, end, position - row)


def catch_up(space: Space, rows: Array, start: float, stop: int, last: Row, ahead: Array) -> float:
    """The position from `start` on at which the rows stop coming closer to the `last` command.

    An arm lags its targets, so a policy that starts from the measured state starts behind them.
    All columns have a say: `ahead` is how far the increments and velocities are past `start`.
    The search ends at `stop`, and where a gripper acts.
    """
    for column, kind in (space.grippers | space.fingers).items():
        acts = gripper.acts(kind.follow(rows[:, column].tolist(), None), None)
        stop = min([stop, *(row for row in acts if row >= int(start))])
    if int(start) >= stop:
        return start
    ahead = ahead + space.gap(point_at(space, rows, start), last)
    position, before = start, point_at(space, rows, int(start))
    for row in range(int(start), stop):
        step = np.array(space.step(before, rows[row].tolist()))
        begin, before = max(start, row), rows[row].tolist()
        if squared := float(space.progress.dot(step * step)):
            nearest = begin + float(space.progress.dot(ahead * step)) / squared
            if nearest > begin:
                position = min(nearest, row + 1.0)
            if nearest < row + 1:
                break
            ahead = ahead - (row + 1 - begin) * step
    return position


def rows_behind(space: Space, rows: Array, stop: int, last: Row, heading: Array) -> int:
    """How many first rows only retrace the way along `heading` that the robot has just come."""
    weights, gap = space.progress, _gap(space, last, rows[0])
    if weights.dot(gap * heading) >= 0 or weights.dot(gap * gap) < _LAG**2 or stop < 2:
        return 0
    behind = int(catch_up(space, rows, 0.0, stop, last, np.zeros(space.width)))
    if not 2 <= behind < stop:
        return 0
    left = _gap(space, last, rows[behind - 1])
    return behind if weights.dot(left * left) < weights.dot(gap * gap) / 4 else 0


def blend(space: Space, rows: Array, start: float, end: int, last: Row, asked: Array) -> Array:
    """Shift the targets so that they pass through `last` at `start`, in place.

    The shift fades out by row `end`, as far as the largest steps `asked` allow. Returns what is
    left of it after the last row.
    """
    first = int(start)
    if start:
        shift = _gap(space, point_at(space, rows, start), last)
    else:  # The way to the first target is the policy's own step, within reason.
        back, most = -_gap(space, last, rows[0]), (1 + EXTRA) * asked
        shift = back - np.clip(back, -most, most)
    shift[np.abs(shift) < 1e-12] = 0.0  # Rounding is no reason to touch a row.
    faded = np.arange(len(rows) - first)[:, None] + (start > 0 and start == first)
    span = np.clip(faded[end - first - 1], 1, math.ceil(BLEND_SECONDS * space.profile.hz))
    allowed = np.minimum(1.0, EXTRA * asked / (np.abs(shift) + 1e-30))
    shifts: Array = shift * np.maximum(0.0, 1 - np.minimum(faded / span, faded * allowed))
    if count := int(shifts.any(1).sum()):
        # A finger that is ahead of the reply is early, and must not close further than any row.
        fingers = list(space.fingers)
        asked_for = np.concatenate((rows[:, fingers], np.take([last], fingers, 1)))
        rows[first : first + count] = space.shifted(rows[first : first + count], shifts[:count])
        rows[:, fingers] = rows[:, fingers].clip(asked_for.min(0), asked_for.max(0))
    left: Array = shifts[-1]
    return left


def travel_to(space: Space, rows: Array, position: float) -> Array:
    """The sum of the increments and velocities up to `position`."""
    row = int(position)
    total: Array = (rows[:row].sum(0) + (position - row) * rows[row]) * space.scalable
    return total


def carry(space: Space, rows: Array, start: float, end: int, travel: Array, before: Array) -> Array:
    """Add to the rows from `start` on what the skipped ones ask beyond `travel`, in place.

    A policy puts its corrections in its first rows. The robot ran the last chunk's rows in their
    place, so merely skipping them would lose every correction. Returns the sum of what was added,
    which `before` is for the last reply.
    """
    first = int(start)
    stop = min(end, first + 1 + math.ceil(CARRY_SECONDS * space.profile.hz))
    missed = travel_to(space, rows, start) - travel
    undoing = np.clip(missed, np.minimum(0.0, -before), np.maximum(0.0, -before))
    extra = (missed - (1 - UNDONE) * undoing) / (stop - start)
    planned = rows[first:stop].copy()
    for group in space.profile.groups:
        if space.scalable[(columns := list(group.columns))[0]]:
            most = (1 + EXTRA) * np.linalg.norm(rows[:end, columns], axis=1).max()
            corrected = planned[:, columns] + extra[columns]
            lengths = np.linalg.norm(corrected, axis=1, keepdims=True)
            rows[first:stop, columns] = corrected * np.minimum(1.0, most / (lengths + 1e-30))
    added: Array = (rows[first:stop] - planned).mean(0) * (stop - start)
    return added


def _gap(space: Space, start: Array | Row, end: Array | Row) -> Array:
    return np.array(space.gap(list(start), list(end)))
